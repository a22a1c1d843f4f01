"""`berth explain`."""

import contextlib
import json
import sys
from dataclasses import replace
from http import HTTPStatus
from pathlib import Path

import click
import orjson
from pydantic import TypeAdapter

from berth import options
from berth.explain import admission
from berth.explain.manifest import only_workload, pod_of
from berth.explain.placement import explain_placement, explain_ranking
from berth.explain.table import print_explanation
from berth.explain.workloads import find
from berth.scorer_access import Ask, NotAllowedError, find_scorer
from kube.annotations import DECISION, DEFAULT_SCHEDULER_NAME
from kube.client import ApiError, Client
from kube.objects import Json, annotations_of, condition, dig, is_subdomain, key_of
from runtime.errors import InputError, quote
from runtime.shape import check_shape, fields
from scheduler.cache.cluster import Cluster
from scheduler.cache.sources import read_cluster
from webhook.rules.model import ENABLED, Namespace, Settings
from webhook.rules.workloads import Workload

# Anyone who may edit a pod can edit its annotation.
_FIGURES = fields(measured=float, inFlight=float)
_ACCOUNT = fields(
    site=str,
    unit=str,
    measured=float,
    inFlight=float,
    reserved=float,
    holdback=float,
    incoming=float,
    tolerance=float,
    headroom=float,
)
_DECISION = TypeAdapter(
    fields(
        values=dict[str, _FIGURES],  # type: ignore[valid-type]
        budgets=dict[str, _ACCOUNT],  # type: ignore[valid-type]
        runnerUp=fields(),
        refused=fields(),
    )
)


@click.command("explain")
@click.argument("name", required=False, metavar="[POD|KIND/NAME]")
@click.option("-f", "--filename", "source", metavar="FILE|-", help="A manifest with one workload.")
@click.option("-n", "--namespace", type=options.resource_name, metavar="NAME")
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
            report, pod = _of_template(client, subject, namespace, settings)
        else:
            report, pod = _of_existing(client, subject, settings)
        if note:
            report["admission"]["notes"].append(note)
        if not report["admission"]["denials"]:
            report |= _placement(client, pod, settings, scorer_url, report["admission"]["notes"])
    except ApiError as error:
        raise InputError(f"{error}. Check the name, --namespace and --kubeconfig.") from error
    if output == "json":
        click.echo(json.dumps(report, indent=2))
    else:
        print_explanation(report)
    sys.exit(1 if report["admission"]["denials"] else 0)


def _placement(
    client: Client, pod: Json, settings: Settings, scorer_url: str | None, notes: list[str]
) -> Json:
    scheduler = pod["spec"].get("schedulerName")
    if scheduler != settings.scheduler_name:
        notes.append(f"Its scheduler is {quote(scheduler)}, so Berth's ranking does not place it.")
    try:
        ask = find_scorer(client, scorer_url)
        return _ask_about(pod, _read_cluster_if_allowed(client, settings), ask, notes)
    except NotAllowedError:
        notes.append("You may not reach the scorer, so there is no ranking. Pass --scorer-url.")
        return {}


def _ask_about(pod: Json, cluster: Cluster | None, ask: Ask, notes: list[str]) -> Json:
    if cluster is None:
        notes.append("You may not read the whole cluster, so Kubernetes' own rules are left out.")
        return explain_ranking(pod, ask)
    try:
        return explain_placement(pod, cluster, ask, notes)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        # Only a manifest that the API server has not vetted can get here.
        raise InputError(f"The pod is not valid ({error!r}). Check it with kubectl.") from error


def _read_cluster_if_allowed(client: Client, settings: Settings) -> Cluster | None:
    try:
        return read_cluster(client, settings.scheduler_name)
    except ApiError as error:
        if error.status != HTTPStatus.FORBIDDEN:
            raise
        return None


def _of_existing(client: Client, pod: Json, settings: Settings) -> tuple[Json, Json]:
    its_namespace, notes = _read_namespace(client, pod["metadata"]["namespace"])
    message = dig(condition(pod, "PodScheduled"), "message")
    report = {
        "pod": key_of(pod),
        "node": pod["spec"].get("nodeName"),
        "status": f"Pending: {message}" if message else pod["status"]["phase"],
        "admission": admission.of_existing(pod, its_namespace, settings),
    }
    report["admission"]["notes"] += notes
    with contextlib.suppress(KeyError, TypeError, ValueError, InputError):
        decision = orjson.loads(annotations_of(pod)[DECISION])
        if decision["node"] == report["node"]:  # A copied pod carries its original's.
            check_shape(decision, _DECISION)
            report["decision"] = decision
    return report, pod


def _of_template(
    client: Client, workload: Workload, namespace: str | None, settings: Settings
) -> tuple[Json, Json]:
    new_pod = pod_of(workload)
    metadata = new_pod["metadata"]
    metadata["namespace"] = namespace or metadata["namespace"] or client.namespace
    its_namespace, notes = _read_namespace(client, metadata["namespace"])
    verdict, pod = admission.of_manifest(client, workload, new_pod, its_namespace, settings)
    verdict["notes"] += notes
    name = key_of(new_pod)
    return {"pod": name, "node": None, "status": "From a manifest.", "admission": verdict}, pod


def _read_namespace(client: Client, name: str) -> tuple[Namespace, list[str]]:
    """With any notes."""
    if not is_subdomain(name):
        raise InputError(f"{quote(name)} is not a namespace's name. Correct metadata.namespace.")
    try:
        return Namespace.parse(client.get(f"/api/v1/namespaces/{name}")), []
    except ApiError as error:
        if error.status != HTTPStatus.FORBIDDEN:
            raise
    note = f"You may not read namespace {name}. It is taken to have opted in, with no defaults."
    return Namespace(name, ENABLED), [note]
