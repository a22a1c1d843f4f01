"""The scheduler's decisions. One thread calls this, and gives it its clock and all of its I/O."""

import functools
import math
from collections.abc import Callable, Hashable
from contextlib import nullcontext

from kube.annotations import unknown_weights
from runtime.logs import logger
from scheduler import metrics
from scheduler.accounting.reservations import Budgets
from scheduler.cache.cluster import Change
from scheduler.placement import preemption
from scheduler.placement.choosing import Choice, Draw, choose, still_stands
from scheduler.placement.decision import encoded
from scheduler.placement.rules import late_binding
from scheduler.placement.victims import Candidate
from scheduler.queue import statuses
from scheduler.queue.lifecycle import Lifecycle
from scheduler.queue.ordering import Cohort
from scheduler.queue.queued_pod import Entry, State
from scheduler.queue.waits import Cause, Reason, Wait, condition_of
from scheduler.shedding.shedder import Relief, Writes
from scoring.model.publication import Publication
from scoring.model.snapshot import Board

_log = logger("scheduler")

TICK_SECONDS = 0.5
# Decisions made far ahead of their binds would be stale, and would bypass newer, urgent pods.
_MOST_WRITES_OPEN = 128
_MOST_REFRESHES = 32
_LONGEST_REST = 5.0


class Engine:
    def __init__(
        self,
        scheduler_name: str,
        *,
        clock: Callable[[], float],
        fetch: Callable[[], Publication | None],
        write: Callable[[Entry, str], object],
        reports: statuses.Reports,
        relief: Writes | None = None,
    ) -> None:
        """`write` starts an entry's writes, given its decision; `pods.on_written` is to follow."""
        self.pods = Lifecycle(scheduler_name, clock, reports)
        self.cluster, self.ledger, self.queue = self.pods.cluster, self.pods.ledger, self.pods.queue
        self._clock, self._fetch, self._write, self._reports = clock, fetch, write, reports
        self.relief = None if relief is None else Relief(self.pods, relief)
        self.last_step = clock()
        self._sites: list[tuple[str, str]] = []
        self._may_preempt = self._is_scorer_up = False
        self._refreshes_left, self._answered = 0, set[Hashable]()
        self._next_tick = self._next_review = self._next_pass = self._rests_until = -math.inf

    def allow_preemption(self, is_allowed: bool) -> None:
        if is_allowed != self._may_preempt:
            self._may_preempt = is_allowed
            self.cluster.changes.update(Change)

    def run(self) -> float:
        """Do all that is due. Returns how long to wait, if no news comes."""
        if (now := self._clock()) >= self._next_tick:
            self._next_tick = now + TICK_SECONDS
            self.pods.tick(now)
        if now >= self._next_review:
            self._next_review = now + 1
            statuses.review(self.pods.entries.values(), self._reports, now)
            metrics.count_waiting((each.wait for each in self.pods.entries.values()), self._sites)
        if self.relief and now >= self.relief.due:
            self.relief.step(self._fetch(), now)
        if self.cluster.changes and self.queue.wake(self.cluster.changes):
            self._next_pass = min(self._next_pass, self._rests_until)
        self.cluster.changes.clear()
        if self.pods.writes_open > _MOST_WRITES_OPEN // 2:
            return self._next_tick - now
        if now < self._next_pass and not self.queue.has_newcomers:
            return min(self._next_tick, self._next_pass) - now
        self._pass()
        return 0.0

    def _pass(self) -> None:
        """Go through the queue in order, under one board. Room frees only between passes."""
        now, draw, writes_before = self._clock(), functools.cache(self._draw), self.pods.writes_open
        self._next_pass, self._refreshes_left, self._answered = math.inf, _MOST_REFRESHES, set()
        self.queue.has_newcomers = self.queue.was_regrouped = False
        if not self._is_scorer_up:
            draw()
        for cohort in self.queue:
            head = cohort.entries[0]
            try:
                self._serve(cohort, draw, now)
            except Exception as error:
                _log.exception("cannot schedule a pod", pod=head.pod.key)
                self.pods.fail(
                    head, f"Berth failed on this pod ({type(error).__name__}); see its log."
                )
            has_changed = self.queue.was_regrouped or Change.POD_LEFT in self.cluster.changes
            self.last_step = self._clock()
            # A slow pass starts afresh on what has happened meanwhile, if it has got anywhere.
            is_old = self.last_step - now > TICK_SECONDS and self.pods.writes_open > writes_before
            if has_changed or is_old or self.pods.writes_open >= _MOST_WRITES_OPEN:
                self._next_pass = now
                return
        # Passes that place nothing take a thirtieth of the time, however many pods wait.
        wasted = (self._clock() - now) * (self.pods.writes_open == writes_before)
        self._rests_until = now + min(30 * wasted, _LONGEST_REST)
        if self._answered or not self._is_scorer_up:
            self._next_pass = min(self._next_pass, max(now + TICK_SECONDS, self._rests_until))

    def _draw(self) -> Budgets | None:
        publication, now = self._fetch(), self._clock()
        self._is_scorer_up = publication is not None
        if publication is None:
            return None
        margins = self.relief.margins(publication, now) if self.relief else ()
        board = Board(publication, self.ledger, now, margins)
        self._sites = board.budgets.site_keys
        self.queue.note_keys({key for each in board.budgets.pod_selectors for key in each})
        self.queue.note_families(board.impact.uses.keys())
        if self.pods.in_state[State.BINDING] or self.pods.in_state[State.AWAITING_WATCH]:
            board.cooldown_left = board.criteria.cooldown  # It runs from when a bind is seen.
        return Budgets(board, self.ledger, self.pods.nominees, now)

    def _serve(self, cohort: Cohort, draw: Draw, now: float) -> None:
        first, wait = cohort.entries[0], cohort.wait
        if now >= cohort.stale_at and self._refreshes_left:
            cohort.is_due, self._refreshes_left = True, self._refreshes_left - 1
        is_answered = wait and wait.on_board and wait.on_board.question in self._answered
        if not wait or cohort.is_due or not (is_answered or still_stands(wait, first, draw)):
            outcome = self._attempt(first, draw, now)
            if outcome is None or self.queue.was_regrouped:
                return
            wait = cohort.wait = outcome
            is_live = wait.on_board and wait.reason.cause is not Cause.COOLDOWN
            cohort.stale_at = now + wait.good_for if is_live else math.inf
            cohort.is_due, cohort.has_newcomers, is_answered = False, True, False
        if cohort.has_newcomers:
            self._share(cohort, wait, now)
        if wait.on_board and not is_answered and (budgets := draw()):
            self._answered.add(wait.on_board.question)
            budgets.keep_for(cohort, wait.on_board.candidates)
            if left := budgets.board.cooldown_left:
                self._next_pass = min(self._next_pass, now + max(left, 0.005))

    def _attempt(self, entry: Entry, draw: Draw, now: float) -> Wait | None:
        """None if the pod has moved on to another state."""
        own_room = [entry.pod] if entry.state is State.KEEPING_ROOM else []
        with self.cluster.supposing(entry.node, removed=own_room) if own_room else nullcontext():
            outcome = choose(entry, self.cluster, draw)
        if isinstance(outcome, Choice):
            self._assume(entry, outcome)
            return None
        if entry.wait and entry.wait.reason.cause is Cause.VICTIMS:
            entry.since = now  # Its patience with a limit runs from when they are gone.
        wait: Wait | Candidate = outcome
        if not self._may_preempt:
            wait = preemption.declined(entry.pod, outcome, self.cluster)
        elif not own_room:
            wait = preemption.consider(entry, outcome, self.cluster, draw, now)
        if isinstance(wait, Candidate):
            self._preempt(entry, wait)
            return None
        if entry.node and not preemption.is_worth_keeping(entry, wait, self.cluster, draw, now):
            self.pods.enqueue(entry)
            return None
        return wait

    def _preempt(self, entry: Entry, found: Candidate) -> None:
        node, priority = self.cluster.nodes.names[found.slot], entry.pod.footprint.priority
        for rival in list(self.pods.in_state[State.NOMINATED]):
            if rival.node == node and rival.pod.footprint.priority < priority:
                self.pods.enqueue(rival)
        self.pods.enter(entry, State.PREEMPTING, node)
        entry.victims = [*found.victims, *found.leaving]
        statuses.tell(entry, preemption.awaiting(node), self._reports, entry.since)
        metrics.ATTEMPTS.labels("preempting").inc()
        victims = [each.key for each in found.victims]
        _log.info("preempting", pod=entry.pod.key, node=node, victims=victims)
        self._write(entry, "")

    def _share(self, cohort: Cohort, wait: Wait, now: float) -> None:
        untold = [entry for entry in cohort.entries if entry.wait is not wait]
        for entry in untold:
            statuses.tell(entry, wait, self._reports, now)
        if wait.reason.cause is not Cause.COOLDOWN:  # Such a pod's turn has yet to come.
            metrics.ATTEMPTS.labels(wait.condition.reason).inc(len(untold))
        cohort.has_newcomers = False

    def _assume(self, entry: Entry, choice: Choice) -> None:
        pod, board, node = entry.pod, choice.board, choice.decision["node"]
        plan = tuple(late_binding.plan(pod, self.cluster, node)) if pod.footprint.volumes else ()
        self.pods.enter(entry, State.WRITING_VOLUMES if plan else State.BINDING, node, plan)
        board.assume(board.impact.demand(pod.footprint.requests, pod.family), choice.column)
        entry.wait = entry.told = None
        entry.warnings = unknown_weights(pod.weights, board.criteria.metrics)
        if plan:
            entry.told = condition_of(Cause.VOLUMES, f"waiting for the pod's volumes on {node}")
            entry.wait, entry.told_at = Wait(Reason(Cause.VOLUMES), entry.told), entry.since
        else:
            board.cooldown_left = board.criteria.cooldown
        self._reports.set_status(pod, entry.told, node)
        metrics.PLACED.inc()
        _log.info("volumes requested" if plan else "placed", pod=pod.key, **choice.decision)
        self._write(entry, encoded(choice.decision | choice.details))
