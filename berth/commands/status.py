"""`berth status`."""

import contextlib
import json
import sys

import click

from berth import options
from berth.scorer_access import find_scorer
from berth.status_table import print_status
from kube.client import ApiError, Client
from kube.objects import Json, key_of
from runtime.errors import InputError
from scoring.server.activity import read_activity

_MOST_NODES_LISTED = 50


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
        "configIsCurrent": None,
        "budgets": [],
        "pastLimits": [],
        "heldLimits": [],
        "notStarted": [],
        "throttled": [],
        "curtailments": [],
        "faults": [],
    }
    try:
        standing = find_scorer(client, scorer_url)("/internal/standing", {})
        _name_pods(client, [*standing["notStarted"], *standing["throttled"]])
    except InputError as error:  # Who waits matters all the more then.
        activity.problems.append(f"Budgets and limits are not known: {error}")
    status = activity.beside(standing)
    if output == "json":
        click.echo(json.dumps(status, indent=2))
    else:
        print_status(status)
    sys.exit(2 if status["problems"] else 0)


def _name_pods(client: Client, entries: list[Json]) -> None:
    """The API server's proxy passes on no credentials, so the scorer may have withheld them."""
    nodes = list(dict.fromkeys(each["node"] for each in entries if each["pod"] is None))
    names = {}
    with contextlib.suppress(ApiError):
        for node in nodes[:_MOST_NODES_LISTED]:
            for pod in client.items("/api/v1/pods", {"fieldSelector": f"spec.nodeName={node}"}):
                names[pod["metadata"]["uid"]] = key_of(pod)
    for each in entries:
        each["pod"] = each["pod"] or names.get(each["uid"], each["uid"])
