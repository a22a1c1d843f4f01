"""Who goes first under a budget. A pass meets pods in order, so what it keeps binds later ones."""

import numpy as np

from scheduler.cache.pods import PendingPod
from scheduler.queue import Cohort
from scheduler.waits import Cause, Reason
from scoring.model.arrays import Floats, Mask
from scoring.model.board import Board
from scoring.model.ledger import Ledger

# For this long, pods of equal priority may pass one that waits.
PATIENCE_SECONDS = 300.0


class Budgets:
    def __init__(self, board: Board, ledger: Ledger, now: float) -> None:
        self.board = board
        self._ledger = ledger
        self._now = now
        self._floors = np.full(len(board.criteria.budgets), -np.inf)
        """The lowest priority that may take from each budget."""

    def spent_for(self, pod: PendingPod, demand: Floats) -> tuple[Reason, str] | None:
        board = self.board
        if not board.criteria.budgets:
            return None
        is_over = board.over_budget(demand)
        is_kept = (pod.footprint.priority < self._floors) & (demand @ board.impact.on_budgets > 0)
        if not (is_spent := is_over | is_kept).any():
            return None
        message = board.budget_message(at := int(is_spent.argmax()), demand)
        ahead = "" if is_over[at] else ", counting a pod that goes first"
        return Reason(Cause.BUDGET, board.criteria.budgets[at]), message + ahead

    def keep_for(self, cohort: Cohort, candidates: Mask) -> None:
        """Keep the budgets that a cohort's first pod is short of, unless it could never fit."""
        board, first = self.board, cohort.entries[0]
        priority, demand = (
            first.pod.footprint.priority,
            board.impact.demand(first.pod.footprint.requests),
        )
        floor = priority + (self._now - first.waiting_since >= PATIENCE_SECONDS)
        if not (to_keep := board.over_budget(demand) & (self._floors < floor)).any():
            return
        below = self._ledger.below(board.impact.resources, priority, first.pod.created)
        if not board.over_budget(demand, below).any() and board.within_limits(
            demand, candidates, below
        ):
            # A pod that ends is below it no more, yet stays in the measured value for a while.
            cohort.could_fit_until = self._now + board.impact.budget_windows[to_keep].max()
        if self._now <= cohort.could_fit_until:
            self._floors[to_keep] = floor
