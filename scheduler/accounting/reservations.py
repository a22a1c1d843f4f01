"""Who goes first under a budget. A pass meets pods in order, so what it keeps binds later ones."""

import copy
import math
from collections.abc import Sequence, Set

import numpy as np

from scheduler.cache.pods import Pod
from scheduler.queue.ordering import SignatureGroup
from scheduler.queue.queued_pod import QueuedPod
from scoring.model.arrays import Floats, Mask
from scoring.model.draw import PodCost
from scoring.model.ledger import Ledger
from scoring.model.snapshot import Snapshot

# For this long, pods of equal priority may pass one that waits.
PATIENCE_SECONDS = 300.0


class Budgets:
    def __init__(
        self, snapshot: Snapshot, ledger: Ledger, nominees: Set[QueuedPod], now: float
    ) -> None:
        self.snapshot, self._ledger, self._nominees, self._now = snapshot, ledger, nominees, now
        self._counted: set[tuple[QueuedPod, str | None]] = set()
        self._kept: dict[int, Floats] = {}
        """By a priority: how much of each site is kept from the pods below it."""

    def cost_of(self, queued: QueuedPod) -> PodCost:
        """This also turns the board to the pod, so ask it before asking the board."""
        own, snapshot = queued.pod.footprint, self.snapshot
        if (self._nominees or self._counted) and snapshot.impact.matters.any():
            self._count_nominees_ahead_of(queued)
        age = self._now - queued.waiting_since
        pod = snapshot.cost_of(own.requests, queued.pod.workload, own.priority, own.labels, age)
        return pod._replace(kept=self._kept_from(own.priority)) if self._kept else pod

    def without(self, pods: Sequence[Pod]) -> "Budgets":
        """As they would be with today's readings, and none of these pods in flight."""
        after = copy.copy(self)
        after._counted = set()
        with self._ledger.without({pod.key: pod.uid for pod in pods}):
            after.snapshot = Snapshot(
                self.snapshot.publication, self._ledger, self._now, self.snapshot.holdbacks
            )
        return after

    def keep_for(self, signature_group: SignatureGroup, candidates: Mask) -> None:
        """Keep all of each site that a pod is short of, and its share of those nodes' others."""
        snapshot, first, now = self.snapshot, signature_group.entries[0], self._now
        if not snapshot.budgets.names:
            return
        pod, priority = self.cost_of(first)._replace(kept=None), first.pod.footprint.priority
        floor = priority + (now - first.waiting_since >= PATIENCE_SECONDS)
        site_of, kept = snapshot.budgets.site_of, self._kept_from(floor - 1)
        is_short = snapshot.spending.spent(pod) & candidates
        if not (is_short if kept is None else is_short & np.isfinite(kept[site_of])).any():
            return
        below = self._ledger.below(snapshot.impact.resources, priority, first.pod.created)
        able = snapshot.would_fit(pod, below) & candidates
        # A pod that ends is below it no more, yet stays in the measured value for a while.
        until = now + snapshot.impact.budget_windows[is_short].max()
        keys, remembered = snapshot.budgets.site_keys, signature_group.could_fit_until
        remembered.update((keys[at], until) for at in np.unique(site_of[is_short & able]))
        sites = [
            at for at in np.unique(site_of[is_short]) if now <= remembered.get(keys[at], -math.inf)
        ]
        if sites:
            amounts = snapshot.spending.share_by_site(
                pod, np.isin(site_of, sites).any(axis=0) & candidates
            )
            amounts[sites] = np.inf
            self._keep(floor, amounts)

    def _count_nominees_ahead_of(self, queued: QueuedPod) -> None:
        """They count as in flight, so that their victims do not go in vain."""
        # Two nominees of one priority go by age, or each could wait for the other.
        bound = queued.order if queued.nominated else (queued.order[0], math.inf)
        snapshot, ahead = self.snapshot, {(e, e.node) for e in self._nominees if e.order < bound}
        for each, node in ahead ^ self._counted:
            if (column := snapshot.criteria.columns.get(node or "")) is not None:
                demand = snapshot.impact.demand(each.pod.footprint.requests, each.pod.workload)
                snapshot.assume(demand if (each, node) in ahead else -demand, column)
        self._counted = ahead

    def _keep(self, floor: int, amounts: Floats) -> None:
        self._kept[floor] = np.maximum(amounts, 0.0) + self._kept.get(floor, 0.0)

    def _kept_from(self, priority: int) -> Floats | None:
        kept = [amounts for floor, amounts in self._kept.items() if priority < floor]
        return np.sum(kept, axis=0) if kept else None
