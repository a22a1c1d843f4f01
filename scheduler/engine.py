"""The scheduling loop's state and decisions. Only the loop's thread calls this."""

import time
from collections import Counter
from collections.abc import Callable

import numpy as np
import orjson

from runtime.logs import logger
from scheduler import metrics
from scheduler.assumed import Reservation, Reservations
from scheduler.cache.cluster import Cluster
from scheduler.cache.pods import Condition, PendingPod, Pod
from scheduler.cache.sources import Source
from scheduler.placing import PAUSED, UNSCHEDULABLE, Choice, Wait, Wake, choose
from scheduler.queue import Entry, Queue
from scheduler.rules import late_binding
from scheduler.writes.reporting import Reporter
from scoring.model.board import Board
from scoring.model.tracing import log_hold, log_ranking

_log = logger("scheduler")

SCHEDULER_ERROR = "SchedulerError"


class Engine:
    def __init__(
        self, reporter: Reporter, *, carry_out: Callable[[Reservation, str], None]
    ) -> None:
        """`carry_out` starts a reservation's writes, given the text that records the decision."""
        self.cluster = Cluster()
        self.queue = Queue()
        self.reservations = Reservations(self.cluster)
        self._reporter = reporter
        self._carry_out = carry_out

    def on_object(self, source: Source, key: str, value: object) -> None:
        if source.store(self.cluster, key, value):
            self.queue.wake(Wake.CLUSTER)

    def on_pod(self, key: str, pod: Pod | None) -> None:
        before, was_nominated = self.cluster.placement(key), key in self.cluster.nominated
        self.reservations.release_if_replaced(key, pod.uid if pod else None)
        entry = self.queue.entries.get(key)
        if entry and isinstance(pod, PendingPod) and pod.uid == entry.pod.uid:
            self._update(entry, pod)
            return
        if entry:
            self.queue.remove(key)
            self._reporter.forget(entry.pod)
        self.reservations.confirm(key)
        self.cluster.set_pod(key, pod)
        if isinstance(pod, PendingPod):
            self.queue.add(pod)
        after = self.cluster.placement(key)
        if was_nominated or (before is not None and before != after):
            self.queue.wake(Wake.CLUSTER)
        elif before is None and after is not None:
            self.queue.wake(Wake.POD_PLACED)

    def on_failure(self, reservation: Reservation, message: str) -> None:
        entry = reservation.entry
        if self.reservations.by_key.get(entry.pod.key) is reservation:
            self.reservations.release(entry.pod.key)
            self.queue.wake(Wake.CLUSTER)
            self._fail(entry, message)

    def on_board(self, board: Board) -> None:
        self.queue.wake(Wake.METRICS)
        for entry in self.queue.parked_for(Wake.HOLD_LIFTED):
            reason = board.hold(board.layout.demand(entry.pod.footprint.requests))
            if reason is None or (entry.condition and reason not in entry.condition.message):
                self.queue.make_ready(entry)

    def finish_volume_waits(self, now: float) -> None:
        for reservation, failure in self.reservations.done_waiting(now):
            if failure:
                self.on_failure(reservation, f"The pod is not bound: {failure}.")
            else:
                self.reservations.keep_only_room(reservation.entry.pod.key)
                self.queue.make_ready(reservation.entry)

    def attempt(self, entry: Entry, board: Board | None) -> None:
        pod = entry.pod
        if pod.needs.is_gated:
            return  # Removing a gate is an update, which makes the pod ready again.
        try:
            outcome = self._choose(pod, board)
            if board and outcome.ranking:
                log_ranking(_log, pod.key, board, outcome.ranking)
            if isinstance(outcome, Wait):
                self._wait(entry, outcome, board)
            elif board:
                self._reserve(entry, outcome, board)
        except Exception as error:
            _log.exception("cannot schedule a pod", pod=pod.key)
            self.reservations.release(pod.key)
            self._fail(entry, f"Berth failed on this pod ({type(error).__name__}); see its log.")

    def publish_gauges(self) -> None:
        entries = self.queue.entries.values()
        reasons = Counter(entry.condition.reason for entry in entries if entry.condition)
        for reason in (UNSCHEDULABLE, PAUSED, SCHEDULER_ERROR):
            metrics.PENDING.labels(reason).set(reasons[reason])

    def _choose(self, pod: PendingPod, board: Board | None) -> Choice | Wait:
        held = self.reservations.by_key.get(pod.key)
        if held is None:
            return choose(pod, self.cluster, board)
        # Its new volume may tie it to this node, so while only metrics hold it, it keeps the room.
        self.cluster.remove(pod.key)
        outcome = choose(pod, self.cluster, board)
        if isinstance(outcome, Wait) and outcome.wakes_on & (Wake.HOLD_LIFTED | Wake.METRICS):
            self.cluster.place(pod.key, pod.footprint, held.node)
        else:
            self.reservations.release(pod.key)
            self.queue.wake(Wake.CLUSTER)
        return outcome

    def _update(self, entry: Entry, pod: PendingPod) -> None:
        has_changed = (pod.footprint, pod.needs) != (entry.pod.footprint, entry.pod.needs)
        entry.pod = pod
        if reservation := self.reservations.by_key.get(pod.key):
            self.cluster.place(pod.key, pod.footprint, reservation.node)
        elif has_changed:
            self.queue.make_ready(entry)
        if entry.condition:
            self._reporter.set_condition(pod, entry.condition)

    def _reserve(self, entry: Entry, choice: Choice, board: Board) -> None:
        pod, node = entry.pod, self.cluster.nodes.names[choice.slot]
        plan = late_binding.plan(pod, self.cluster, choice.slot)
        decision = {
            "node": node,
            "score": round(float(choice.ranking.scores[choice.column]), 2),
            "preferences": round(choice.bonus, 2),
            "candidates": int(np.count_nonzero(choice.ranking.eligible)),
            "rankedBy": choice.ranking.basis,
        }
        reservation = Reservation(entry, node, plan, time.monotonic())
        self.reservations.hold(reservation)
        board.assume(choice.demand, choice.column, is_binding=not plan)
        self.queue.wake(Wake.POD_PLACED)
        metrics.ATTEMPTS.labels("placed").inc()
        if plan:
            message = f"Scheduling is paused: waiting for the pod's volumes on {node}."
            entry.condition = Condition(PAUSED, message)
            self._reporter.set_condition(pod, entry.condition)
        else:
            entry.condition = None
            self._reporter.forget(pod)
        _log.info("volumes requested" if plan else "placed", pod=pod.key, **decision)
        self._carry_out(reservation, orjson.dumps(decision).decode())

    def _wait(self, entry: Entry, wait: Wait, board: Board | None) -> None:
        if board and wait.condition.reason == PAUSED:
            log_hold(_log, entry.pod.key, board, wait.condition.message)
        self.queue.park(entry, wait.wakes_on, time.monotonic())
        self._report(entry, wait.condition)

    def _fail(self, entry: Entry, message: str) -> None:
        self.queue.retry_later(entry, time.monotonic())
        self._report(entry, Condition(SCHEDULER_ERROR, message))

    def _report(self, entry: Entry, condition: Condition) -> None:
        pod = entry.pod
        metrics.ATTEMPTS.labels(condition.reason).inc()
        if condition != (entry.condition or pod.condition):
            _log.info("waiting", pod=pod.key, reason=condition.reason, detail=condition.message)
            self._reporter.set_condition(pod, condition)
            self._reporter.failed_scheduling(pod, condition.message)
        entry.condition = condition
