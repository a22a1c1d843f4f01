"""Who goes first under a budget. A pass meets pods in order, so what it keeps binds later ones."""

import copy
from collections.abc import Iterator, Sequence

import numpy as np

from scheduler.cache.pods import Pod
from scheduler.queue import Cohort
from scoring.model.arrays import Floats, Mask
from scoring.model.board import Board
from scoring.model.ledger import Ledger

# For this long, pods of equal priority may pass one that waits.
PATIENCE_SECONDS = 300.0


class Budgets:
    def __init__(self, board: Board, ledger: Ledger, now: float) -> None:
        self.board, self._ledger, self._now = board, ledger, now
        self._kept: list[tuple[int, Floats]] = []
        """How much of each budget is kept from the pods below a priority."""

    def without(self, pods: Sequence[Pod]) -> "Budgets":
        """As they would be with today's readings, and none of these pods in flight."""
        after = copy.copy(self)
        with self._ledger.without({pod.key: pod.uid for pod in pods}):
            after.board = Board(self.board.publication, self._ledger, self._now)
        return after

    def nodes_for(self, priority: int, demand: Floats) -> Mask:
        """The nodes that limits and budgets allow such a pod."""
        eligible = self.board.rank(demand, {}).eligible
        return eligible & (not any(self.spent_for(priority, demand)))

    def spent_for(self, priority: int, demand: Floats) -> Iterator[tuple[str, str]]:
        """Each budget that has no room for such a pod, with the words for that."""
        board = self.board
        if board.criteria.budgets:
            kept = np.where(demand @ board.impact.on_budgets > 0, self._kept_from(priority), 0.0)
            for at in np.flatnonzero(board.over_budget(demand, kept)).tolist():
                ahead = "" if board.over_budget(demand)[at] else ", counting a pod that goes first"
                yield board.criteria.budgets[at], board.budget_message(at, demand) + ahead

    def keep_share(self, pod: Pod) -> None:
        """For a pod that is making room for itself, so that its victims do not go in vain."""
        if self.board.criteria.budgets:
            share = self.board.impact.demand(pod.footprint.requests) @ self.board.impact.on_budgets
            self._kept.append((pod.footprint.priority + 1, share))

    def keep_for(self, cohort: Cohort, candidates: Mask) -> None:
        """Keep all of each budget that a pod is short of, and its share of the others."""
        board, first = self.board, cohort.entries[0]
        own = first.pod.footprint
        demand, floor = board.impact.demand(own.requests), own.priority
        floor += self._now - first.waiting_since >= PATIENCE_SECONDS
        is_short = board.over_budget(demand)
        if not (is_short & np.isfinite(self._kept_from(floor - 1))).any():
            return
        below = self._ledger.below(board.impact.resources, own.priority, first.pod.created)
        if board.would_fit(demand, candidates, below):
            # A pod that ends is below it no more, yet stays in the measured value for a while.
            cohort.could_fit_until = self._now + board.impact.budget_windows[is_short].max()
        if self._now <= cohort.could_fit_until:
            self._kept.append((floor, np.where(is_short, np.inf, demand @ board.impact.on_budgets)))

    def _kept_from(self, priority: int) -> Floats | float:
        return sum((amounts for floor, amounts in self._kept if priority < floor), 0.0)
