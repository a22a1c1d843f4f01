"""The collections that make up the cluster: where each is, and where it goes."""

from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any, NamedTuple

from kube import jobs
from kube.client import ApiError, Client
from kube.gangs import COSCHEDULING, VOLCANO
from kube.objects import Json, dig, key_of
from kube.watch import NOT_ENDED, UNAVAILABLE
from scheduler.cache import devices, storage
from scheduler.cache.cluster import Change, Cluster
from scheduler.cache.jobs import Job
from scheduler.cache.nodes import Node
from scheduler.cache.pods import parse_pod
from scheduler.cache.workloads import DisruptionBudget, parse_service_selector

Store = Callable[[Cluster, str, Any], None]
"""Sets a key's value, or deletes it for None."""


class Source(NamedTuple):
    path: str
    parse: Callable[[Json], Any]
    store: Store
    is_optional: bool = False
    """Whether Berth goes on without it, where it may not be read or does not exist."""


def _storing_in(table_of: Callable[[Cluster], dict[str, Any]], change: Change) -> Store:
    def store(cluster: Cluster, key: str, value: Any) -> None:
        table = table_of(cluster)
        if table.pop(key, None) != value:
            cluster.changes.add(change)
        if value is not None:
            table[key] = value

    return store


def _source(
    path: str, parse: Callable[[Json], Any], table: str, change: Change = Change.STORAGE
) -> Source:
    return Source(path, parse, _storing_in(attrgetter(table), change))


def _by_namespace(path: str, parse: Callable[[Json], Any], table: str) -> Source:
    """For what changes no pod's answer, only its choice of node."""

    def store(cluster: Cluster, key: str, value: Any) -> None:
        namespace, _, name = key.partition("/")
        tables = getattr(cluster, table)
        tables.setdefault(namespace, {})[name] = value
        if value is None:
            del tables[namespace][name]
        if not tables[namespace]:
            del tables[namespace]

    return Source(path, parse, store, is_optional=True)


def _of_devices(kind: str, parse: Callable[[Json], Any], table: str) -> Source:
    source = _source(f"/apis/resource.k8s.io/v1/{kind}", parse, f"devices.{table}", Change.DEVICES)
    return source._replace(is_optional=True)


def _pod_groups(api_group: str, version: str) -> Source:
    def parse(pod_group: Json) -> int:
        return int(dig(pod_group, "spec", "minMember") or 1)

    store = _storing_in(lambda cluster: cluster.pod_group_sizes[api_group], Change.POD_GROUP)
    return Source(f"/apis/{api_group}/{version}/podgroups", parse, store, is_optional=True)


def _labels(obj: Json) -> dict[str, str]:
    return obj["metadata"].get("labels") or {}


_CORE = "/api/v1"
_STORAGE = "/apis/storage.k8s.io/v1"
PODS = f"{_CORE}/pods"
DISRUPTION_BUDGETS = _by_namespace(
    "/apis/policy/v1/poddisruptionbudgets", DisruptionBudget.parse, "disruption_budgets"
)
JOBS = Source(jobs.JOBS, Job.parse, Cluster.set_job, is_optional=True)
SOURCES = (
    Source(f"{_CORE}/nodes", Node.parse, Cluster.set_node),
    _source(f"{_CORE}/namespaces", _labels, "namespace_labels", Change.NAMESPACE),
    _source(f"{_CORE}/persistentvolumeclaims", storage.Claim.parse, "storage.claims"),
    _source(f"{_CORE}/persistentvolumes", storage.Volume.parse, "storage.volumes"),
    _source(f"{_STORAGE}/storageclasses", storage.StorageClass.parse, "storage.classes"),
    _source(f"{_STORAGE}/csistoragecapacities", storage.Capacity.parse, "storage.capacities"),
    _source(f"{_STORAGE}/volumeattachments", storage.Attachment.parse, "storage.attachments"),
    _source(f"{_STORAGE}/csinodes", storage.parse_attach_limits, "storage.attach_limits"),
    _source(f"{_STORAGE}/csidrivers", storage.Driver.parse, "storage.drivers"),
    _by_namespace(f"{_CORE}/services", parse_service_selector, "service_selectors"),
    _of_devices("deviceclasses", devices.DeviceClass.parse, "classes"),
    _of_devices("resourceslices", devices.Slice.parse, "slices"),
    _of_devices("resourceclaims", devices.Claim.parse, "claims"),
    _of_devices("resourceclaimtemplates", devices.Claim.parse, "templates"),
    _pod_groups(COSCHEDULING, "v1alpha1"),
    _pod_groups(VOLCANO, "v1beta1"),
)


def read_cluster(client: Client, scheduler_name: str) -> Cluster:
    """Read once, for asking the rules about a pod from outside the scheduler."""
    cluster = Cluster()
    read_into(cluster, client, (*SOURCES, DISRUPTION_BUDGETS))
    for obj in client.items(PODS, NOT_ENDED):
        cluster.set_pod(key_of(obj), parse_pod(obj, scheduler_name))
    return cluster


def read_into(cluster: Cluster, client: Client, sources: Iterable[Source]) -> None:
    for source in sources:
        try:
            for obj in client.items(source.path):
                source.store(cluster, key_of(obj), source.parse(obj))
        except ApiError as error:
            if not (source.is_optional and error.status in UNAVAILABLE):
                raise
