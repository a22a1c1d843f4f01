"""`berth status`."""

import json
import sys

import click

from berth import options
from berth.scorer_access import find_scorer
from berth.status_table import print_status
from kube.client import Client
from kube.objects import Json
from runtime.errors import InputError
from scoring.server.activity import read_activity


@click.command("status")
@options.table_or_json
@options.scorer_url
@options.scheduler_name
@options.kubeconfig
def command(
    output: str, scorer_url: str | None, scheduler_name: str, kubeconfig: str | None
) -> None:
    """Show budgets, nodes past a limit, waiting pods and recent evictions."""
    client = Client(kubeconfig)
    activity = read_activity(client, scheduler_name)
    standing: Json = {
        "outage": None,
        "leader": None,
        "budgets": [],
        "pastLimits": [],
        "heldLimits": [],
        "notStarted": [],
    }
    try:
        standing = find_scorer(client, scorer_url)("/internal/standing", {})
    except InputError as error:  # Who waits matters all the more then.
        activity.problems.append(f"Budgets and limits are not known: {error}")
    status = activity.beside(standing)
    if output == "json":
        click.echo(json.dumps(status, indent=2))
    else:
        print_status(status)
    sys.exit(2 if status["problems"] else 0)
