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
from scheduler.queue.ordering import SignatureGroup
from scheduler.queue.queued_pod import QueuedPod, State
from scheduler.queue.waits import Cause, Reason, Wait, condition_of
from scheduler.shedding.shedder import Shedder, Writes
from scoring.model.publication import Publication
from scoring.model.snapshot import Snapshot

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
        write: Callable[[QueuedPod, str], object],
        reports: statuses.Reports,
        shedder: Writes | None = None,
    ) -> None:
        """`write` starts an entry's writes, given its decision; `pods.on_written` is to follow."""
        self.pods = Lifecycle(scheduler_name, clock, reports)
        self.cluster, self.ledger, self.queue = self.pods.cluster, self.pods.ledger, self.pods.queue
        self._clock, self._fetch, self._write, self._reports = clock, fetch, write, reports
        self.shedder = None if shedder is None else Shedder(self.pods, shedder)
        self.last_step = clock()
        self._sites: list[tuple[str, str]] = []
        self._may_preempt = self._is_scorer_up = False
        self._refreshes_left, self._answered = 0, set[Hashable]()
        self._next_tick = self._next_review = self._next_cycle = self._rests_until = -math.inf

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
        if self.shedder and now >= self.shedder.due:
            self.shedder.step(self._fetch(), now)
        if self.cluster.changes and self.queue.wake(self.cluster.changes):
            self._next_cycle = min(self._next_cycle, self._rests_until)
        self.cluster.changes.clear()
        if self.pods.writes_open > _MOST_WRITES_OPEN // 2:
            return self._next_tick - now
        if now < self._next_cycle and not self.queue.has_newcomers:
            return min(self._next_tick, self._next_cycle) - now
        self._cycle()
        return 0.0

    def _cycle(self) -> None:
        """Go through the queue in order, under one board. Room frees only between passes."""
        now, draw, writes_before = self._clock(), functools.cache(self._draw), self.pods.writes_open
        self._next_cycle, self._refreshes_left, self._answered = math.inf, _MOST_REFRESHES, set()
        self.queue.has_newcomers = self.queue.was_regrouped = False
        if not self._is_scorer_up:
            draw()
        for signature_group in self.queue:
            head = signature_group.entries[0]
            try:
                self._serve(signature_group, draw, now)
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
                self._next_cycle = now
                return
        # Passes that place nothing take a thirtieth of the time, however many pods wait.
        wasted = (self._clock() - now) * (self.pods.writes_open == writes_before)
        self._rests_until = now + min(30 * wasted, _LONGEST_REST)
        if self._answered or not self._is_scorer_up:
            self._next_cycle = min(self._next_cycle, max(now + TICK_SECONDS, self._rests_until))

    def _draw(self) -> Budgets | None:
        publication, now = self._fetch(), self._clock()
        self._is_scorer_up = publication is not None
        if publication is None:
            return None
        holdbacks = self.shedder.holdbacks(publication, now) if self.shedder else ()
        snapshot = Snapshot(publication, self.ledger, now, holdbacks)
        self._sites = snapshot.budgets.site_keys
        self.queue.note_keys({key for each in snapshot.budgets.pod_selectors for key in each})
        self.queue.note_workloads(snapshot.impact.uses.keys())
        if self.pods.in_state[State.BINDING] or self.pods.in_state[State.AWAITING_WATCH]:
            snapshot.cooldown_left = snapshot.criteria.cooldown  # It runs from when a bind is seen.
        return Budgets(snapshot, self.ledger, self.pods.nominees, now)

    def _serve(self, signature_group: SignatureGroup, draw: Draw, now: float) -> None:
        first, wait = signature_group.entries[0], signature_group.wait
        if now >= signature_group.stale_at and self._refreshes_left:
            signature_group.is_due, self._refreshes_left = True, self._refreshes_left - 1
        is_answered = wait and wait.on_snapshot and wait.on_snapshot.question in self._answered
        if (
            not wait
            or signature_group.is_due
            or not (is_answered or still_stands(wait, first, draw))
        ):
            outcome = self._attempt(first, draw, now)
            if outcome is None or self.queue.was_regrouped:
                return
            wait = signature_group.wait = outcome
            is_live = wait.on_snapshot and wait.reason.cause is not Cause.COOLDOWN
            signature_group.stale_at = now + wait.good_for if is_live else math.inf
            signature_group.is_due, signature_group.has_newcomers, is_answered = False, True, False
        if signature_group.has_newcomers:
            self._share(signature_group, wait, now)
        if wait.on_snapshot and not is_answered and (budgets := draw()):
            self._answered.add(wait.on_snapshot.question)
            budgets.keep_for(signature_group, wait.on_snapshot.candidates)
            if left := budgets.snapshot.cooldown_left:
                self._next_cycle = min(self._next_cycle, now + max(left, 0.005))

    def _attempt(self, queued: QueuedPod, draw: Draw, now: float) -> Wait | None:
        """None if the pod has moved on to another state."""
        own_room = [queued.pod] if queued.state is State.KEEPING_ROOM else []
        with self.cluster.supposing(queued.node, removed=own_room) if own_room else nullcontext():
            outcome = choose(queued, self.cluster, draw)
        if isinstance(outcome, Choice):
            self._assume(queued, outcome)
            return None
        if queued.wait and queued.wait.reason.cause is Cause.VICTIMS:
            queued.since = now  # Its patience with a limit runs from when they are gone.
        wait: Wait | Candidate = outcome
        if not self._may_preempt:
            wait = preemption.declined(queued.pod, outcome, self.cluster)
        elif not own_room:
            wait = preemption.consider(queued, outcome, self.cluster, draw, now)
        if isinstance(wait, Candidate):
            self._preempt(queued, wait)
            return None
        if queued.node and not preemption.is_worth_keeping(queued, wait, self.cluster, draw, now):
            self.pods.enqueue(queued)
            return None
        return wait

    def _preempt(self, queued: QueuedPod, found: Candidate) -> None:
        node, priority = self.cluster.nodes.names[found.slot], queued.pod.footprint.priority
        for rival in list(self.pods.in_state[State.NOMINATED]):
            if rival.node == node and rival.pod.footprint.priority < priority:
                self.pods.enqueue(rival)
        self.pods.enter(queued, State.PREEMPTING, node)
        queued.victims = [*found.victims, *found.leaving]
        statuses.tell(queued, preemption.awaiting(node), self._reports, queued.since)
        metrics.ATTEMPTS.labels("preempting").inc()
        victims = [each.key for each in found.victims]
        _log.info("preempting", pod=queued.pod.key, node=node, victims=victims)
        self._write(queued, "")

    def _share(self, signature_group: SignatureGroup, wait: Wait, now: float) -> None:
        untold = [queued for queued in signature_group.entries if queued.wait is not wait]
        for queued in untold:
            statuses.tell(queued, wait, self._reports, now)
        if wait.reason.cause is not Cause.COOLDOWN:  # Such a pod's turn has yet to come.
            metrics.ATTEMPTS.labels(wait.condition.reason).inc(len(untold))
        signature_group.has_newcomers = False

    def _assume(self, queued: QueuedPod, choice: Choice) -> None:
        pod, snapshot, node = queued.pod, choice.snapshot, choice.decision["node"]
        plan = tuple(late_binding.plan(pod, self.cluster, node)) if pod.footprint.volumes else ()
        self.pods.enter(queued, State.WRITING_VOLUMES if plan else State.BINDING, node, plan)
        snapshot.assume(snapshot.impact.demand(pod.footprint.requests, pod.workload), choice.column)
        queued.wait = queued.told = None
        queued.warnings = unknown_weights(pod.weights, snapshot.criteria.metrics)
        if plan:
            queued.told = condition_of(Cause.VOLUMES, f"waiting for the pod's volumes on {node}")
            queued.wait, queued.told_at = Wait(Reason(Cause.VOLUMES), queued.told), queued.since
        else:
            snapshot.cooldown_left = snapshot.criteria.cooldown
        self._reports.set_status(pod, queued.told, node)
        metrics.PLACED.inc()
        _log.info("volumes requested" if plan else "placed", pod=pod.key, **choice.decision)
        self._write(queued, encoded(choice.decision | choice.details))
