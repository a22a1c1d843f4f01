"""Gathering an explanation, from as much of the cluster as the user may read."""

import contextlib
from http import HTTPStatus

import orjson
from pydantic import TypeAdapter

from berth.explain import admission
from berth.explain.manifest import pod_of
from berth.explain.placement import explain_placement, explain_ranking
from berth.scorer_access import Ask, NotAllowedError, find_scorer
from kube.annotations import DECISION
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


def of_existing(client: Client, pod: Json, settings: Settings) -> Json:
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
    return report


def of_template(
    client: Client, workload: Workload, namespace: str | None, settings: Settings
) -> tuple[Json, Json]:
    """The report, and the pod as it would be stored."""
    new_pod = pod_of(workload)
    metadata = new_pod["metadata"]
    metadata["namespace"] = namespace or metadata["namespace"] or client.namespace
    its_namespace, notes = _read_namespace(client, metadata["namespace"])
    verdict, pod = admission.of_manifest(client, workload, new_pod, its_namespace, settings)
    verdict["notes"] += notes
    name = key_of(new_pod)
    return {"pod": name, "node": None, "status": "From a manifest.", "admission": verdict}, pod


def placement_of(
    client: Client, pod: Json, settings: Settings, scorer_url: str | None, notes: list[str]
) -> Json:
    """The ranking and the refusals. What had to be left out is added to `notes`."""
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
