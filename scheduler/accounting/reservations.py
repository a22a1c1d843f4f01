"""Who goes first under a budget. A pass meets pods in order, so what it keeps binds later ones."""

import copy
import math
from collections.abc import Sequence, Set

import numpy as np

from scheduler.cache.pods import Pod
from scheduler.queue.ordering import Cohort
from scheduler.queue.queued_pod import Entry
from scoring.model.arrays import Floats, Mask
from scoring.model.draw import Applicant
from scoring.model.ledger import Ledger
from scoring.model.snapshot import Board

# For this long, pods of equal priority may pass one that waits.
PATIENCE_SECONDS = 300.0


class Budgets:
    def __init__(self, board: Board, ledger: Ledger, nominees: Set[Entry], now: float) -> None:
        self.board, self._ledger, self._nominees, self._now = board, ledger, nominees, now
        self._counted: set[tuple[Entry, str | None]] = set()
        self._kept: dict[int, Floats] = {}
        """By a priority: how much of each site is kept from the pods below it."""

    def applicant(self, entry: Entry) -> Applicant:
        """This also turns the board to the pod, so ask it before asking the board."""
        own, board = entry.pod.footprint, self.board
        if (self._nominees or self._counted) and board.impact.matters.any():
            self._count_nominees_ahead_of(entry)
        age = self._now - entry.waiting_since
        pod = board.applicant(own.requests, entry.pod.family, own.priority, own.labels, age)
        return pod._replace(kept=self._kept_from(own.priority)) if self._kept else pod

    def without(self, pods: Sequence[Pod]) -> "Budgets":
        """As they would be with today's readings, and none of these pods in flight."""
        after = copy.copy(self)
        after._counted = set()
        with self._ledger.without({pod.key: pod.uid for pod in pods}):
            after.board = Board(self.board.publication, self._ledger, self._now, self.board.margins)
        return after

    def keep_for(self, cohort: Cohort, candidates: Mask) -> None:
        """Keep all of each site that a pod is short of, and its share of those nodes' others."""
        board, first, now = self.board, cohort.entries[0], self._now
        if not board.budgets.names:
            return
        pod, priority = self.applicant(first)._replace(kept=None), first.pod.footprint.priority
        floor = priority + (now - first.waiting_since >= PATIENCE_SECONDS)
        site_of, kept = board.budgets.site_of, self._kept_from(floor - 1)
        is_short = board.spending.spent(pod) & candidates
        if not (is_short if kept is None else is_short & np.isfinite(kept[site_of])).any():
            return
        below = self._ledger.below(board.impact.resources, priority, first.pod.created)
        able = board.would_fit(pod, below) & candidates
        # A pod that ends is below it no more, yet stays in the measured value for a while.
        until = now + board.impact.budget_windows[is_short].max()
        keys, remembered = board.budgets.site_keys, cohort.could_fit_until
        remembered.update((keys[at], until) for at in np.unique(site_of[is_short & able]))
        sites = [
            at for at in np.unique(site_of[is_short]) if now <= remembered.get(keys[at], -math.inf)
        ]
        if sites:
            amounts = board.spending.share_by_site(
                pod, np.isin(site_of, sites).any(axis=0) & candidates
            )
            amounts[sites] = np.inf
            self._keep(floor, amounts)

    def _count_nominees_ahead_of(self, entry: Entry) -> None:
        """They count as in flight, so that their victims do not go in vain."""
        # Two nominees of one priority go by age, or each could wait for the other.
        bound = entry.order if entry.nominated else (entry.order[0], math.inf)
        board, ahead = self.board, {(e, e.node) for e in self._nominees if e.order < bound}
        for each, node in ahead ^ self._counted:
            if (column := board.criteria.columns.get(node or "")) is not None:
                demand = board.impact.demand(each.pod.footprint.requests, each.pod.family)
                board.assume(demand if (each, node) in ahead else -demand, column)
        self._counted = ahead

    def _keep(self, floor: int, amounts: Floats) -> None:
        self._kept[floor] = np.maximum(amounts, 0.0) + self._kept.get(floor, 0.0)

    def _kept_from(self, priority: int) -> Floats | None:
        kept = [amounts for floor, amounts in self._kept.items() if priority < floor]
        return np.sum(kept, axis=0) if kept else None
