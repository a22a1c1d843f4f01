"""`berth restore`."""

import itertools
import sys

import click

from berth import options
from berth.restoring import restore_pods, resume_jobs
from kube.client import ApiError, Client
from runtime.errors import InputError


@click.command("restore")
@options.scheduler_name
@options.kubeconfig
def command(scheduler_name: str, kubeconfig: str | None) -> None:
    """Restore throttled pods and resume suspended Jobs, once the scheduler is gone."""
    client = Client(kubeconfig)
    outcomes = []
    try:
        for outcome in itertools.chain(restore_pods(client, scheduler_name), resume_jobs(client)):
            outcomes.append(outcome)
            if outcome.failure:
                click.echo(f"Cannot restore {outcome.subject}: {outcome.failure}", err=True)
            else:
                click.echo(f"Restored {outcome.subject}.")
    except ApiError as error:
        raise InputError(f"cannot list pods and Jobs: {error}") from error
    if not outcomes:
        click.echo("Nothing is throttled or suspended.")
    sys.exit(1 if any(each.failure for each in outcomes) else 0)
