"""`--shadow`: each pod that another scheduler binds is judged as if Berth had had it just then."""

import time
from collections.abc import Callable, Set
from typing import Any

import numpy as np

from kube.client import Client
from kube.objects import Json
from kube.watch import Watch
from runtime.logs import logger
from scheduler import metrics
from scheduler.accounting.reservations import Budgets
from scheduler.cache.cluster import Cluster
from scheduler.cache.pods import PendingPod, Pod, parse_pod
from scheduler.engine import TICK_SECONDS
from scheduler.following import Follower
from scheduler.placement.choosing import Choice, choose
from scheduler.placement.filtering import find_feasible
from scheduler.queue.queued_pod import QueuedPod
from scheduler.queue.waits import PAUSED
from scheduler.scorer_client import ScorerClient
from scoring.model.ledger import Ledger
from scoring.model.publication import Publication
from scoring.model.snapshot import Snapshot
from scoring.ranking.report import refusal_reason

_log = logger("shadow")

AGREED, OTHERWISE, REFUSED, WAITED = metrics.SHADOW_OUTCOMES


def judge(queued: QueuedPod, node: str, cluster: Cluster, budgets: Budgets) -> tuple[str, str]:
    """An outcome, and the reason. Another node with the same total counts as agreement."""
    snapshot, own = budgets.snapshot, choose(queued, cluster, lambda: budgets)
    if not isinstance(own, Choice):
        return WAITED if own.condition.reason == PAUSED else REFUSED, own.condition.message
    instead = f"Berth would have chosen {own.decision['node']}."
    column, slot = snapshot.criteria.columns[node], cluster.nodes.slots[node]
    if own.totals[column] >= own.totals[own.column] - 1e-6:
        return AGREED, ""
    if np.isfinite(own.totals[column]):
        return OTHERWISE, instead
    pod = budgets.cost_of(queued)
    by_rules = (
        each.reason for each in find_feasible(queued.pod, cluster).refusals if each.nodes[slot]
    )
    by_limits = refusal_reason(snapshot, snapshot.rank(pod, {}), column)
    return REFUSED, f"{next(by_rules, by_limits) or 'its budget has no room'}. {instead}"


class Shadow(Follower):
    def __init__(
        self, client: Client, scorer: ScorerClient, *, is_leader: Callable[[], bool]
    ) -> None:
        super().__init__(client, is_leader)
        self._scorer, self._cluster, self._ledger = scorer, Cluster(), Ledger("")
        self._pending: dict[str, PendingPod] = {}
        self._publication: Publication | None = None
        self._fetched_at, self._has_listed = 0.0, False
        self._follow(self._cluster, _parse, self._on_pod)

    def _turn(self, seen: Set[Watch[Any]]) -> float:
        if not self._has_listed:
            _log.info("shadowing")
        self._has_listed = True
        return 1.0

    def _on_pod(self, key: str, pod: Pod | None, clock_offset: float) -> None:
        was, now = self._pending.pop(key, None), time.monotonic()
        if isinstance(pod, PendingPod):
            self._pending[key], pod = pod, None
        try:
            if was and pod and pod.node and pod.uid == was.uid and self._has_listed:
                self._count(QueuedPod(was, (0, 0, 0), was.created - clock_offset), pod.node, now)
        finally:
            self._cluster.set_pod(key, pod)
            self._ledger.set(key, pod.resident if pod else None, now, clock_offset)

    def _count(self, queued: QueuedPod, node: str, now: float) -> None:
        if now - self._fetched_at > TICK_SECONDS:
            self._publication, self._fetched_at = self._scorer.fetch(), now
        owner, published = queued.pod.owner, self._publication
        is_known = published and node in published.criteria.columns
        if not (published and is_known) or (owner and owner.kind == "DaemonSet"):
            return
        budgets = Budgets(Snapshot(published, self._ledger, now), self._ledger, set(), now)
        outcome, reason = judge(queued, node, self._cluster, budgets)
        metrics.SHADOW.labels(outcome).inc()
        tell = _log.debug if outcome == AGREED else _log.info
        tell("shadow decision", pod=queued.pod.key, node=node, outcome=outcome, detail=reason)


def _parse(pod: Json) -> Pod | None:
    """Every pod without a node counts as pending here, and none with one as Berth's."""
    spec = pod["spec"]
    return parse_pod(pod, "" if spec.get("nodeName") else spec.get("schedulerName"))
