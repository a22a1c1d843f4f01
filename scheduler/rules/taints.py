"""NoSchedule and NoExecute taints must be tolerated. PreferNoSchedule ones count against a node."""

from collections import defaultdict

import numpy as np

from kube.taints import Taint, Toleration
from scheduler.cluster import Cluster
from scheduler.nodes import NodeTable
from scheduler.pods import PendingPod
from scheduler.rules.interface import Refusals
from scoring.arrays import Floats, Ints, Mask

_SOFT = "PreferNoSchedule"
# With a taint for each node, a message that named them all would be unreadable.
_MOST_NAMED = 8


def refusals(pod: PendingPod, cluster: Cluster) -> Refusals:
    table, tolerations = cluster.nodes, pod.needs.tolerations
    yield from table.cached(("taints", tolerations), lambda: _untolerated(table, tolerations))


def preference(pod: PendingPod, cluster: Cluster, candidates: Mask) -> Floats | None:
    table, tolerations = cluster.nodes, pod.needs.tolerations
    counts = table.cached(("soft taints", tolerations), lambda: _soft_counts(table, tolerations))
    if counts is None or not (most := counts[candidates].max()):
        return None
    result: Floats = 100.0 - 100 * counts // most
    return result


def _untolerated(table: NodeTable, tolerations: tuple[Toleration, ...]) -> list[tuple[str, Mask]]:
    by_reason: dict[str, list[int]] = defaultdict(list)
    for taints, slots in _slots_by_taints(table).items():
        hard = (taint for taint in _not_tolerated(taints, tolerations) if taint.effect != _SOFT)
        if taint := next(hard, None):
            reason = f"node(s) had untolerated taint {{{taint.key}: {taint.value}}}"
            if reason not in by_reason and len(by_reason) >= _MOST_NAMED:
                reason = "node(s) had other untolerated taints"
            by_reason[reason] += slots
    return [(reason, table.mask_of(slots)) for reason, slots in by_reason.items()]


def _soft_counts(table: NodeTable, tolerations: tuple[Toleration, ...]) -> Ints | None:
    counts = np.zeros(table.size, dtype=np.int64)
    for taints, slots in _slots_by_taints(table).items():
        counts[slots] = sum(each.effect == _SOFT for each in _not_tolerated(taints, tolerations))
    return counts if counts.any() else None


def _not_tolerated(taints: tuple[Taint, ...], tolerations: tuple[Toleration, ...]) -> list[Taint]:
    return [taint for taint in taints if not any(each.tolerates(taint) for each in tolerations)]


def _slots_by_taints(table: NodeTable) -> dict[tuple[Taint, ...], list[int]]:
    def compute() -> dict[tuple[Taint, ...], list[int]]:
        groups = defaultdict(list)
        for slot, node in table.nodes.items():
            if node.taints:
                groups[node.taints].append(slot)
        return dict(sorted(groups.items()))

    return table.cached("slots by taints", compute)
