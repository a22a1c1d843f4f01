"""The scheduler's decisions. One thread calls this, and gives it its clock and all of its I/O."""

import functools
import itertools
import math
from collections.abc import Callable, Hashable, Sequence

import orjson

from runtime.logs import logger
from scheduler import assumed, metrics, statuses
from scheduler.budgets import Budgets
from scheduler.cache.cluster import Change, Cluster
from scheduler.cache.pods import PendingPod, Pod
from scheduler.cache.storage import LateBinding
from scheduler.entries import Entry, State
from scheduler.placing import Choice, Draw, choose, still_stands
from scheduler.queue import Cohort, Queue
from scheduler.rules import late_binding
from scheduler.waits import Cause, Reason, Wait, condition_of
from scoring.model.board import Board
from scoring.model.ledger import Ledger
from scoring.model.publication import Publication

_log = logger("scheduler")

TICK_SECONDS = 0.5
# Decisions made far ahead of their binds would be stale, and would bypass newer, urgent pods.
_MOST_WRITES_OPEN = 64
_MOST_REFRESHES = 32
_LONGEST_BACKOFF = _LONGEST_REST = 5.0
_WRITING = (State.WRITING_VOLUMES, State.BINDING)


class Engine:
    def __init__(
        self,
        scheduler_name: str,
        *,
        clock: Callable[[], float],
        fetch: Callable[[], Publication | None],
        write: Callable[[Entry, str], object],
        reports: statuses.Reports,
    ) -> None:
        """`write` starts an entry's writes, given its decision; `on_written` is to follow."""
        self.cluster, self.ledger, self.queue = Cluster(), Ledger(scheduler_name), Queue()
        self.entries: dict[str, Entry] = {}
        self._in_state: dict[State, set[Entry]] = {state: set() for state in State}
        self._clock, self._fetch, self._write, self._reports = clock, fetch, write, reports
        self._arrivals, self._is_scorer_up = itertools.count(), False
        self._refreshes_left, self._answered = 0, set[Hashable]()
        self._next_tick = self._next_review = self._next_pass = self._rests_until = -math.inf

    def on_pod(self, key: str, pod: Pod | None, clock_offset: float = 0.0) -> None:
        """`clock_offset` is how far the API server's clock is ahead of the engine's."""
        now, entry = self._clock(), self.entries.get(key)
        if pod:
            self.queue.note_selectors(pod)
        if entry and isinstance(pod, PendingPod) and pod.uid == entry.pod.uid:
            self._update(entry, pod)
            return
        if entry:
            self._enter(self.entries.pop(key), State.GONE)
            self._reports.set_condition(entry.pod, None)
        self.cluster.set_pod(key, pod)
        self.ledger.set(key, pod.resident if pod else None, now, clock_offset)
        if isinstance(pod, PendingPod):
            order = (-pod.footprint.priority, pod.created, next(self._arrivals))
            self.entries[key] = Entry(pod, order, min(pod.created - clock_offset, now))
            self._enqueue(self.entries[key])

    def on_written(self, entry: Entry, failure: str | None) -> None:
        if entry.state in _WRITING and failure:
            self._fail(entry, failure)
        elif entry.state in _WRITING:
            after = State.AWAITING_VOLUMES if entry.plan else State.AWAITING_WATCH
            self._enter(entry, after, entry.node, entry.plan)

    def run(self) -> float:
        """Do all that is due. Returns how long to wait, if no news comes."""
        if (now := self._clock()) >= self._next_tick:
            self._next_tick = now + TICK_SECONDS
            self._tick(now)
        if self.cluster.changes and self.queue.wake(self.cluster.changes):
            self._next_pass = min(self._next_pass, self._rests_until)
        self.cluster.changes.clear()
        if self._writes_open > _MOST_WRITES_OPEN // 2:
            return self._next_tick - now
        if now < self._next_pass:
            return min(self._next_tick, self._next_pass) - now
        self._pass()
        return 0.0

    @property
    def _writes_open(self) -> int:
        return sum(len(self._in_state[state]) for state in _WRITING)

    def _tick(self, now: float) -> None:
        for entry in list(self._in_state[State.BACKING_OFF]):
            if now - entry.since >= min(2 ** min(entry.failures, 9) / 4, _LONGEST_BACKOFF):
                self._enqueue(entry)
        for entry in list(self._in_state[State.AWAITING_VOLUMES]):
            if assumed.has_volumes(entry, self.cluster):
                self._enter(entry, State.KEEPING_ROOM, entry.node)
            elif failure := assumed.volume_failure(entry, self.cluster, now):
                self._fail(entry, f"The pod is not bound: {failure}.")
        if now >= self._next_review:
            self._next_review = now + 1
            statuses.review(self.entries.values(), self._reports, now)

    def _pass(self) -> None:
        """Go through the queue in order, under one board. Room frees only between passes."""
        now, draw, writes_before = self._clock(), functools.cache(self._draw), self._writes_open
        self._next_pass, self._refreshes_left, self._answered = math.inf, _MOST_REFRESHES, set()
        if not self._is_scorer_up:
            draw()
        for cohort in self.queue:
            head = cohort.entries[0]
            try:
                self._serve(cohort, draw, now)
            except Exception as error:
                _log.exception("cannot schedule a pod", pod=head.pod.key)
                self._fail(head, f"Berth failed on this pod ({type(error).__name__}); see its log.")
            if self._writes_open >= _MOST_WRITES_OPEN or Change.POD_LEFT in self.cluster.changes:
                self._next_pass = now
                return
        # Passes that place nothing take a twentieth of the time, however many pods wait.
        wasted = (self._clock() - now) * (self._writes_open == writes_before)
        self._rests_until = now + min(20 * wasted, _LONGEST_REST)
        if self._answered or not self._is_scorer_up:
            self._next_pass = min(self._next_pass, max(now + TICK_SECONDS, self._rests_until))

    def _draw(self) -> Budgets | None:
        publication, now = self._fetch(), self._clock()
        self._is_scorer_up = publication is not None
        if publication is None:
            return None
        board = Board(publication, self.ledger, now)
        if self._in_state[State.BINDING] or self._in_state[State.AWAITING_WATCH]:
            board.cooldown_left = board.criteria.cooldown  # It runs from when a bind is seen.
        return Budgets(board, self.ledger, now)

    def _serve(self, cohort: Cohort, draw: Draw, now: float) -> None:
        first, wait = cohort.entries[0], cohort.wait
        if now >= cohort.stale_at and self._refreshes_left:
            cohort.is_due, self._refreshes_left = True, self._refreshes_left - 1
        is_answered = wait and wait.on_board and wait.on_board.question in self._answered
        if not wait or cohort.is_due or not (is_answered or still_stands(wait, first.pod, draw)):
            with self.cluster.supposing(first.node, removed=[first.pod] if first.node else []):
                outcome = choose(first.pod, self.cluster, draw, wait)
            if isinstance(outcome, Choice):
                self._assume(first, outcome)
                return
            if first.node and outcome.reason.cause is Cause.RULE:
                self._enqueue(first)
                return
            wait = cohort.wait = outcome
            is_live = wait.on_board and wait.reason.cause is not Cause.COOLDOWN
            cohort.stale_at = now + statuses.REWORD_SECONDS if is_live else math.inf
            cohort.is_due, cohort.has_newcomers, is_answered = False, True, False
        if cohort.has_newcomers:
            self._share(cohort, wait, now)
        if wait.on_board and not is_answered and (budgets := draw()):
            self._answered.add(wait.on_board.question)
            budgets.keep_for(cohort, wait.on_board.candidates)
            if left := budgets.board.cooldown_left:
                self._next_pass = min(self._next_pass, now + max(left, 0.005))

    def _share(self, cohort: Cohort, wait: Wait, now: float) -> None:
        untold = [entry for entry in cohort.entries if entry.wait is not wait]
        for entry in untold:
            statuses.tell(entry, wait, self._reports, now)
        if wait.reason.cause is not Cause.COOLDOWN:  # Such a pod's turn has yet to come.
            metrics.ATTEMPTS.labels(wait.condition.reason).inc(len(untold))
        cohort.has_newcomers = False

    def _assume(self, entry: Entry, choice: Choice) -> None:
        pod, board, node = entry.pod, choice.board, choice.decision["node"]
        plan = tuple(late_binding.plan(pod, self.cluster, node))
        self._enter(entry, State.WRITING_VOLUMES if plan else State.BINDING, node, plan)
        board.assume(board.impact.demand(pod.footprint.requests), choice.column)
        entry.wait = entry.told = None
        if plan:
            entry.told = condition_of(Cause.VOLUMES, f"waiting for the pod's volumes on {node}")
            entry.wait, entry.told_at = Wait(Reason(Cause.VOLUMES), entry.told), entry.since
        else:
            board.cooldown_left = board.criteria.cooldown
        self._reports.set_condition(pod, entry.told)
        metrics.ATTEMPTS.labels("placed").inc()
        _log.info("volumes requested" if plan else "placed", pod=pod.key, **choice.decision)
        self._write(entry, orjson.dumps(choice.decision).decode())

    def _update(self, entry: Entry, pod: PendingPod) -> None:
        old, entry.pod = entry.pod, pod
        if entry.node:
            self._enter(entry, entry.state, entry.node, entry.plan)
        elif (pod.footprint, pod.needs) != (old.footprint, old.needs):
            self._enqueue(entry)
        self._reports.set_condition(pod, entry.told)

    def _fail(self, entry: Entry, message: str) -> None:
        entry.failures += 1
        self._enter(entry, State.BACKING_OFF)
        wait = Wait(Reason(Cause.ERROR), condition_of(Cause.ERROR, message))
        statuses.tell(entry, wait, self._reports, entry.since)
        metrics.ATTEMPTS.labels(wait.condition.reason).inc()

    def _enqueue(self, entry: Entry) -> None:
        self._enter(entry, State.GATED if entry.pod.needs.is_gated else State.QUEUED)

    def _enter(
        self, entry: Entry, state: State, node: str | None = None, plan: Sequence[LateBinding] = ()
    ) -> None:
        """Every change of state is made here, and the queue, cache and ledger follow from it."""
        now = self._clock()
        self._in_state[entry.state].discard(entry)
        self.queue.discard(entry)
        entry.since = entry.since if state is entry.state else now
        entry.state, entry.node, entry.plan = state, node, plan
        if state is State.GONE:  # The pod as the watch now shows it takes over its room.
            assumed.set_plan(entry, self.cluster)
            return
        self._in_state[state].add(entry)
        assumed.hold(entry, self.cluster, self.ledger, now)
        if state in (State.QUEUED, State.KEEPING_ROOM):
            self.queue.add(entry)
            self._next_pass = -math.inf
