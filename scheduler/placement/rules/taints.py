"""NoSchedule and NoExecute taints must be tolerated. PreferNoSchedule ones count against a node."""

from collections import defaultdict

import numpy as np

from kube.taints import Taint, Toleration
from scheduler.cache.cluster import Cluster
from scheduler.cache.nodes import NodeTable
from scheduler.cache.pods import Pod
from scheduler.placement.rules.interface import BEST_SCORE, Reads, Refusals, Rule
from scoring.model.arrays import Floats, Ints, Mask

# It names no taint, since one tenant must not learn from its pods' status what others' are.
_REASON = "node(s) had untolerated taint(s)"
_SOFT = "PreferNoSchedule"


def refusals(pod: Pod, cluster: Cluster) -> Refusals:
    table = cluster.nodes
    tolerations = pod.needs.tolerations
    yield _REASON, table.cached(("taints", tolerations), lambda: _barred(table, tolerations))


def preference(pod: Pod, cluster: Cluster, candidates: Mask) -> Floats | None:
    table = cluster.nodes
    tolerations = pod.needs.tolerations
    counts = table.cached(("soft taints", tolerations), lambda: _soft_counts(table, tolerations))
    most = 0 if counts is None else counts[candidates].max()
    if counts is None or not most:
        return None
    result: Floats = float(BEST_SCORE) - BEST_SCORE * counts // most
    return result


def barring(taints: tuple[Taint, ...], tolerations: tuple[Toleration, ...]) -> list[Taint]:
    return [taint for taint in _not_tolerated(taints, tolerations) if taint.effect != _SOFT]


def _barred(table: NodeTable, tolerations: tuple[Toleration, ...]) -> Mask:
    groups = _slots_by_taints(table).items()
    return table.mask_of(
        slot for taints, slots in groups if barring(taints, tolerations) for slot in slots
    )


def _soft_counts(table: NodeTable, tolerations: tuple[Toleration, ...]) -> Ints | None:
    counts = np.zeros(table.size, dtype=np.int64)
    for taints, slots in _slots_by_taints(table).items():
        counts[slots] = [each.effect for each in _not_tolerated(taints, tolerations)].count(_SOFT)
    return counts if counts.any() else None


def _not_tolerated(taints: tuple[Taint, ...], tolerations: tuple[Toleration, ...]) -> list[Taint]:
    return [taint for taint in taints if not any(each.tolerates(taint) for each in tolerations)]


def _slots_by_taints(table: NodeTable) -> dict[tuple[Taint, ...], list[int]]:
    def compute() -> dict[tuple[Taint, ...], list[int]]:
        groups = defaultdict(list)
        for slot, node in table.nodes.items():
            if node.taints:
                groups[node.taints].append(slot)
        return groups

    return table.cached("slots by taints", compute)


RULE = Rule(
    "TaintToleration", refusals, preference=preference, weight=3, reads=Reads.NODES_AND_NEEDS
)
