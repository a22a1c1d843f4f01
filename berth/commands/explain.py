"""`berth explain`."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import click

from berth import options
from berth.explain.manifest import only_workload
from berth.explain.report import of_existing, of_template, placement_of
from berth.explain.table import print_explanation
from berth.explain.workloads import find
from kube.annotations import DEFAULT_SCHEDULER_NAME
from kube.client import ApiError, Client
from kube.objects import Json
from runtime.errors import InputError
from webhook.rules.workloads import Workload


@click.command("explain")
@click.argument("name", required=False, metavar="[POD|KIND/NAME]")
@click.option("-f", "--filename", "source", metavar="FILE|-", help="A manifest with one workload.")
@click.option(
    "-n",
    "--namespace",
    type=options.resource_name,
    metavar="NAME",
    help="Default: the manifest's, or the kubeconfig's.",
)
@options.table_or_json
@options.scorer_url
@options.webhook_config
@options.scheduler_name
@options.kubeconfig
def command(
    name: str | None,
    source: str | None,
    namespace: str | None,
    output: str,
    scorer_url: str | None,
    config: Path | None,
    scheduler_name: str,
    kubeconfig: str | None,
) -> None:
    """Show what admission adds to a pod, and why each node wins, loses or is refused."""
    if (name is None) == (source is None):
        raise click.UsageError("Give a pod's name, a workload's such as deploy/NAME, or -f FILE.")
    settings = options.read_settings(config)
    if scheduler_name != DEFAULT_SCHEDULER_NAME:
        settings = replace(settings, scheduler_name=scheduler_name)
    client = Client(kubeconfig)
    try:
        subject: Json | Workload
        note = None
        if source:
            subject = only_workload(source)
        else:
            subject, note = find(client, str(name), namespace or client.namespace)
        if isinstance(subject, Workload):
            report, pod = of_template(client, subject, namespace, settings)
        else:
            pod = subject
            report = of_existing(client, pod, settings)
        notes = report["admission"]["notes"]
        if note:
            notes.append(note)
        if not report["admission"]["denials"]:
            report |= placement_of(client, pod, settings, scorer_url, notes)
    except ApiError as error:
        raise InputError(f"{error}. Check the name, --namespace and --kubeconfig.") from error
    if output == "json":
        click.echo(json.dumps(report, indent=2))
    else:
        print_explanation(report)
    sys.exit(1 if report["admission"]["denials"] else 0)
