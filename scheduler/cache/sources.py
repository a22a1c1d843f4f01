"""The collections that make up the cluster, other than pods: where each is, and where it goes."""

from collections.abc import Callable
from typing import Any, NamedTuple

from kube.objects import Json
from scheduler.cache import storage
from scheduler.cache.cluster import Cluster
from scheduler.cache.nodes import Node

Store = Callable[[Cluster, str, Any], bool]
"""Sets a key's value, or deletes it for None. Returns whether anything changed."""


class Source(NamedTuple):
    path: str
    parse: Callable[[Json], Any]
    store: Store


def _into(table: Callable[[Cluster], dict[str, Any]]) -> Store:
    def store(cluster: Cluster, key: str, value: Any) -> bool:
        old = table(cluster).pop(key, None)
        if value is not None:
            table(cluster)[key] = value
        return bool(old != value)

    return store


def _labels(obj: Json) -> dict[str, str]:
    return obj["metadata"].get("labels") or {}


_CORE = "/api/v1"
_STORAGE = "/apis/storage.k8s.io/v1"
PODS = f"{_CORE}/pods"
NODES = Source(f"{_CORE}/nodes", Node.parse, Cluster.set_node)
SOURCES = (
    NODES,
    Source(f"{_CORE}/namespaces", _labels, _into(lambda c: c.namespace_labels)),
    Source(
        f"{_CORE}/persistentvolumeclaims", storage.Claim.parse, _into(lambda c: c.storage.claims)
    ),
    Source(f"{_CORE}/persistentvolumes", storage.Volume.parse, _into(lambda c: c.storage.volumes)),
    Source(
        f"{_STORAGE}/storageclasses", storage.StorageClass.parse, _into(lambda c: c.storage.classes)
    ),
    Source(
        f"{_STORAGE}/csistoragecapacities",
        storage.Capacity.parse,
        _into(lambda c: c.storage.capacities),
    ),
    Source(
        f"{_STORAGE}/volumeattachments",
        storage.Attachment.parse,
        _into(lambda c: c.storage.attachments),
    ),
    Source(
        f"{_STORAGE}/csinodes",
        storage.parse_attach_limits,
        _into(lambda c: c.storage.attach_limits),
    ),
    Source(
        f"{_STORAGE}/csidrivers",
        storage.parse_tracks_capacity,
        _into(lambda c: c.storage.tracks_capacity),
    ),
)
