"""Which series are one meter's, which node that is on, and which results they go into."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from scoring.model.fleet import Fleet
from scoring.model.ledger import Ledger
from scoring.model.series import host_of
from scoring.readings.witnesses import POSITION

Labels = Mapping[str, str]
Origin = str | tuple[str, frozenset[tuple[str, str]]] | None

# As Kubernetes' service discovery and the common power exporters name a node.
_NODE_LABELS = ("node", "Hostname", "hostname", "node_name", "nodename", "kubernetes_node")
SCRAPERS = ("job", "prometheus", "prometheus_replica", "replica")
SCRAPE_LABELS = frozenset({*SCRAPERS, "instance", "service", "endpoint", "metrics_path"})
# These change when an exporter restarts, or when a device goes to another pod.
_PASSING_LABELS = frozenset(
    {
        *SCRAPE_LABELS,
        *_NODE_LABELS,
        *("__name__", POSITION),
        *("container", "namespace", "pod", "kubernetes_namespace", "kubernetes_pod_name"),
        *("exported_container", "exported_namespace", "exported_pod"),
        *("container_id", "container_name", "container_namespace"),
        *("pod_id", "pod_name", "pod_namespace"),
        *("controller_revision_hash", "pod_template_generation", "pod_template_hash"),
    }
)
_MOST_LABELS_SHOWN = 4


class Meter(NamedTuple):
    position: int
    """Of its selector or operand."""
    node: str | None
    target: str
    """What names it, where that is no node of the cluster."""
    labels: frozenset[tuple[str, str]]
    """The rest that tell it from others."""

    @property
    def source(self) -> str:
        return self.node or self.target

    @property
    def origin(self) -> Origin:
        """What ties a sum's part to its samples: its node, or else all that names it."""
        is_named = self.target or self.labels
        return self.node or ((self.target, self.labels) if is_named else None)

    @property
    def place(self) -> str:
        """For people. Its labels may name a workload."""
        labels = (f"{key}={text}" for key, text in sorted(self.labels)[:_MOST_LABELS_SHOWN])
        return " ".join(filter(None, [self.source, *labels]))


class Scene(NamedTuple):
    """The cluster, as one reading is judged."""

    fleet: Fleet
    pods: Ledger
    window: float
    poll_interval: float
    now: float
    """When the reading came, by Berth's clock."""

    def meter_of(self, labels: Labels, node_label: str | None) -> Meter:
        """Only the first label that could name a node counts."""
        named = filter(None, map(labels.get, (node_label or "", *_NODE_LABELS, "instance")))
        target = next(named, "")
        node = self.fleet.node_named(host_of(target))
        return Meter(
            position=int(labels.get(POSITION, 0)),
            node=node.name if node else None,
            target="" if node else target,
            labels=frozenset(
                (key, text)
                for key, text in labels.items()
                if key not in _PASSING_LABELS and key != node_label
            ),
        )


class Outputs:
    """Finds the series of a result that a witness's series goes into, by the labels both have."""

    def __init__(self, result: Sequence[Labels], witnessed: Iterable[Labels]) -> None:
        own = {key for labels in result for key in labels}
        theirs = {key for labels in witnessed for key in labels}
        self._shared = sorted((own & theirs) - {"__name__", POSITION})
        self.shares_labels = bool(self._shared)
        self._positions = defaultdict(list)
        for position, labels in enumerate(result):
            self._positions[self.key_of(labels)].append(position)

    def fed_by(self, labels: Labels) -> Sequence[int]:
        return self._positions.get(self.key_of(labels), ())

    def key_of(self, labels: Labels) -> tuple[str | None, ...]:
        return tuple(map(labels.get, self._shared))
