"""Placing admitted pods: each goes to the node with the best ranking plus soft preferences."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from runtime.logs import logger
from scheduler.cache.cluster import Cluster
from scheduler.cache.pods import Pod
from scheduler.commands import Decision
from scheduler.placement.admission import Admission
from scheduler.placement.decision import decision_of
from scheduler.placement.rules.registry import SOFT_RULES
from scheduler.queue.assumed import without_own_room
from scheduler.queue.queued_pod import QueuedPod
from scoring.model.arrays import Floats, Mask
from scoring.model.draw import Demand
from scoring.model.snapshot import Snapshot
from scoring.ranking.tracing import log_scores

_log = logger("scheduler")


class Choice(NamedTuple):
    admission: Admission
    column: int
    totals: Floats
    """Scores plus preferences, by column; -inf for a node that is refused."""
    decision: Decision

    @property
    def queued(self) -> QueuedPod:
        return self.admission.queued

    @property
    def snapshot(self) -> Snapshot:
        return self.admission.accounts.snapshot

    @property
    def node(self) -> str:
        return self.snapshot.criteria.nodes[self.column]

    @property
    def demand(self) -> Demand:
        return self.snapshot.demand_of(self.queued.pod)


def choose(admission: Admission, cluster: Cluster) -> Choice:
    queued = admission.queued
    snapshot = admission.accounts.snapshot
    ranker = admission.accounts.ranker
    ranking = ranker.rank(admission.projection, queued.pod.weights)
    log_scores(_log, queued.pod.key, snapshot, ranking)

    slots = cluster.slots_of(snapshot.criteria)
    eligible = np.zeros(cluster.nodes.size, dtype=bool)
    eligible[slots] = ranking.eligible
    with without_own_room(queued, cluster):
        bonus = preferences(queued.pod, cluster, eligible, snapshot.criteria.preferences)
    totals = ranking.totals(None if bonus is None else bonus[slots])

    favoured = _favoured(queued, eligible, cluster)
    contest = totals if favoured is None else np.where(favoured[slots], totals, -np.inf)
    column = ranker.best(ranking, contest)
    decision = decision_of(snapshot, ranking, totals, column, admission.refused_counts())
    return Choice(admission=admission, column=column, totals=totals, decision=decision)


def preferences(
    pod: Pod, cluster: Cluster, candidates: Mask, weights: Mapping[str, float]
) -> Floats | None:
    """The weighted sum of the pod's soft preferences, by slot; None if none applies."""
    total = None
    for rule in SOFT_RULES:
        weight = rule.weight_under(weights)
        scores = rule.preference(pod, cluster, candidates) if weight else None
        if scores is not None:
            total = weight * scores if total is None else total + weight * scores
    return total


def _favoured(queued: QueuedPod, eligible: Mask, cluster: Cluster) -> Mask | None:
    """The node that a preemption was for; or else those that the pod has no cause to avoid."""
    table = cluster.nodes
    nominated = table.slot_of(queued.nominated)
    if eligible[nominated]:
        return table.mask_of([nominated])
    if shunned := cluster.shunned.get(queued.pod.controller):
        others = eligible & ~table.mask_of(map(table.slot_of, shunned))
        return others if others.any() else None
    return None


@contextlib.contextmanager
def supposing(choice: Choice, cluster: Cluster) -> Iterator[None]:
    with (
        without_own_room(choice.queued, cluster),
        cluster.supposing(choice.node, added=[choice.queued.pod]),
        choice.snapshot.supposing(choice.demand, choice.column),
    ):
        yield
