"""Choosing a pod's node: the hard rules, then the scorer's ranking plus soft preferences."""

from collections.abc import Mapping
from enum import Flag, auto
from typing import NamedTuple

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.cache.pods import Condition, PendingPod
from scheduler.filtering import Cause, find_feasible
from scheduler.rules import node_affinity, pod_affinity, spread, taints
from scheduler.rules.interface import OTHER_ENGINE, SoftRule
from scoring.model.arrays import Floats, Ints, Mask
from scoring.model.board import Board, Ranking
from scoring.model.report import UNKNOWN_NODE

UNSCHEDULABLE = "Unschedulable"
PAUSED = "SchedulingPaused"

SOFT_RULES: dict[str, SoftRule] = {
    "TaintToleration": taints,
    "NodeAffinity": node_affinity,
    "InterPodAffinity": pod_affinity,
    "PodTopologySpread": spread,
}
_LIFTED_BY_EVICTION = (
    "ports",
    "resources",
    "exclusive_volumes",
    "attach_limits",
    "pod_affinity",
    "spread",
)


class Wake(Flag):
    """The kinds of change after which a pod is worth another try."""

    CLUSTER = auto()
    """Anything but a pod's arrival: nodes, storage, namespaces, and pods that leave or change."""
    POD_PLACED = auto()
    METRICS = auto()
    HOLD_LIFTED = auto()


class Choice(NamedTuple):
    slot: int
    column: int
    """The node's place on the board."""
    demand: Floats
    ranking: Ranking
    bonus: float


class Wait(NamedTuple):
    condition: Condition
    wakes_on: Wake
    ranking: Ranking | None = None


def choose(pod: PendingPod, cluster: Cluster, board: Board | None) -> Choice | Wait:
    """`board` is None while the scorer is down."""
    feasible, causes = find_feasible(pod, cluster)
    if not feasible.any():
        return Wait(_unschedulable(pod, cluster, causes, []), _wakes_on(pod))
    if board is None:
        return _paused("Berth's scorer is not answering")
    demand = board.layout.demand(pod.footprint.requests)
    if reason := board.hold(demand):
        return _paused(reason)
    slots = _slots_of(board, cluster)
    candidates = feasible[slots]
    ranking = board.rank(demand, pod.needs.weights, candidates)
    if not ranking.eligible.any():
        counts = [(reason, int(nodes.sum())) for reason, nodes in board.refusals(ranking)]
        counts.append((UNKNOWN_NODE, int(feasible.sum() - candidates.sum())))
        condition = _unschedulable(pod, cluster, causes, counts)
        return Wait(condition, _wakes_on(pod) | Wake.METRICS, ranking)
    eligible = np.zeros_like(feasible)
    eligible[slots] = ranking.eligible
    bonus = preferences(pod, cluster, eligible, board.layout.preferences)
    column = board.best(ranking, None if bonus is None else bonus[slots])
    slot = int(slots[column])
    return Choice(slot, column, demand, ranking, 0.0 if bonus is None else float(bonus[slot]))


def preferences(
    pod: PendingPod, cluster: Cluster, candidates: Mask, weights: Mapping[str, float]
) -> Floats | None:
    """The weighted sum of the pod's soft preferences, by slot; None if none applies."""
    total = None
    for name, rule in SOFT_RULES.items():
        if weights[name] and (scores := rule.preference(pod, cluster, candidates)) is not None:
            total = weights[name] * scores + (0.0 if total is None else total)
    return total


def _slots_of(board: Board, cluster: Cluster) -> Ints:
    table = cluster.nodes
    slots = (table.slots.get(name, 0) for name in board.layout.nodes)
    return table.cached(("board", board.layout.version), lambda: np.fromiter(slots, np.int64))


def _paused(reason: str) -> Wait:
    return Wait(Condition(PAUSED, f"Scheduling is paused: {reason}."), Wake.HOLD_LIFTED)


def _wakes_on(pod: PendingPod) -> Wake:
    needs_company = pod.footprint.affinity or any(each.is_hard for each in pod.needs.spread)
    return Wake.CLUSTER | Wake.POD_PLACED if needs_company else Wake.CLUSTER


def _unschedulable(
    pod: PendingPod, cluster: Cluster, causes: list[Cause], more: list[tuple[str, int]]
) -> Condition:
    if not cluster.nodes.nodes:
        return Condition(UNSCHEDULABLE, "no nodes available to schedule pods")
    counts = [*((cause.reason, int(cause.nodes.sum())) for cause in causes), *more]
    summary = ", ".join(sorted(f"{count} {reason}" for reason, count in counts if count))
    message = f"0/{len(cluster.nodes.nodes)} nodes are available: {summary}."
    if _might_preempt(pod, cluster, causes):
        message += f" The lightweight engine does not preempt; for that, {OTHER_ENGINE}."
    return Condition(UNSCHEDULABLE, message)


def _might_preempt(pod: PendingPod, cluster: Cluster, causes: list[Cause]) -> bool:
    lower = [
        by_slot
        for priority, by_slot in cluster.occupants.priorities.by_key.items()
        if priority < pod.footprint.priority
    ]
    if not (lower and pod.needs.may_preempt):
        return False
    victims = cluster.nodes.counts_of(lower)
    return any(victims[cause.nodes].any() for cause in causes if cause.rule in _LIFTED_BY_EVICTION)
