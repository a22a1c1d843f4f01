"""A series from Prometheus, and the pod or the node that its labels name."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

_DEFAULT_NODE_LABELS = ("node", "instance")
_HOST_AND_PORT = re.compile(r"\[(?P<ipv6>.+)\](?::[0-9]+)?|(?P<host>[^:]+):[0-9]+")
# A pod's label, and those that may go with it for its namespace.
_POD_LABELS = (
    # Prometheus renames a series' own labels where they clash with those of its exporter.
    ("exported_pod", "exported_namespace"),
    ("pod_name", "pod_namespace", "container_namespace"),  # As Kepler has them.
    ("pod",),
)


class Series(NamedTuple):
    labels: Mapping[str, str]
    value: float


def by_pod(result: Iterable[Series], most: float = math.inf) -> dict[str, float]:
    """Sums by `namespace/name`. Series that name no pod, or hold no amount, are left out."""
    sums: dict[str, float] = {}
    for labels, value in result:
        key = pod_named_by(labels)
        if key and 0 <= value < most:
            sums[key] = sums.get(key, 0.0) + value
    return sums


def pod_named_by(labels: Mapping[str, str]) -> str | None:
    for of_pod, *of_namespace in _POD_LABELS:
        if name := labels.get(of_pod):
            namespace = next(filter(None, map(labels.get, (*of_namespace, "namespace"))), None)
            return f"{namespace}/{name}" if namespace else None
    return None


def names_the_measured_pod(labels: Mapping[str, str]) -> bool:
    """A plain `pod` may name only its exporter's."""
    return any(of_pod in labels for of_pod, *_ in _POD_LABELS if of_pod != "pod")


def node_named_by(labels: Mapping[str, str], node_label: str | None) -> str:
    # Only the first label present counts: a gone node's address may now be another's.
    keys = (node_label,) if node_label else _DEFAULT_NODE_LABELS
    return host_of(next(filter(None, map(labels.get, keys)), ""))


def host_of(name: str) -> str:
    """Without any port."""
    parts = _HOST_AND_PORT.fullmatch(name)
    return ((parts["ipv6"] or parts["host"]) if parts else name).lower()
