"""Each pod's way through its states. The queue, the cache and the ledger follow from it."""

import itertools
from collections import deque
from collections.abc import Callable, Sequence

from scheduler import metrics
from scheduler.cache.cluster import Cluster
from scheduler.cache.pods import PendingPod, Pod, Rejection
from scheduler.cache.storage import LateBinding
from scheduler.queue import assumed, statuses
from scheduler.queue.ordering import Queue
from scheduler.queue.queued_pod import QueuedPod, State
from scheduler.queue.waits import Cause, Reason, Wait, condition_of
from scoring.model.ledger import Ledger

_LONGEST_BACKOFF = 5.0
_MOST_DEPARTURES = 500
# How long a workload's pods avoid a node whose kubelet has rejected one of them.
SHUN_SECONDS = 300.0
_AFTER_WRITING = {
    State.PREEMPTING: State.NOMINATED,
    State.WRITING_VOLUMES: State.AWAITING_VOLUMES,
    State.BINDING: State.AWAITING_WATCH,
}


class Lifecycle:
    def __init__(
        self, scheduler_name: str, clock: Callable[[], float], reports: statuses.Reports
    ) -> None:
        self.cluster, self.ledger, self.queue = Cluster(), Ledger(scheduler_name), Queue()
        self.entries: dict[str, QueuedPod] = {}
        self.in_state: dict[State, set[QueuedPod]] = {state: set() for state in State}
        self.nominees: set[QueuedPod] = set()
        self.departures: deque[tuple[float, Pod]] = deque(maxlen=_MOST_DEPARTURES)
        """Bound pods, each when it began to terminate and when it was gone."""
        self._clock, self._reports, self._arrivals = clock, reports, itertools.count()

    @property
    def writes_open(self) -> int:
        return sum(len(self.in_state[state]) for state in _AFTER_WRITING)

    def on_pod(self, key: str, pod: Pod | Rejection | None, clock_offset: float = 0.0) -> None:
        """`clock_offset` is how far the API server's clock is ahead of the engine's."""
        now, queued = self._clock(), self.entries.get(key)
        if isinstance(pod, Rejection):
            if self.cluster.placed(key):  # Otherwise it is old news.
                self.cluster.shunned.setdefault(pod.controller, {})[pod.node] = now + SHUN_SECONDS
            pod = None
        if pod:
            self.queue.note_keys(pod.selected_keys())
        if queued and isinstance(pod, PendingPod) and pod.uid == queued.pod.uid:
            self._update(queued, pod)
            return
        if queued:
            self.enter(self.entries.pop(key), State.GONE)
            self._reports.set_status(queued.pod, None, None)
        if (old := self.cluster.placed(key)) and old.resident:
            is_gone = pod is None or pod.uid != old.uid
            if is_gone or (pod and pod.footprint.is_terminating > old.footprint.is_terminating):
                self.departures.append((now, old))
        self.cluster.set_pod(key, pod)
        self.ledger.set(key, pod.resident if pod else None, now, clock_offset)
        if isinstance(pod, PendingPod):
            order = (-pod.footprint.priority, pod.created, next(self._arrivals))
            self.entries[key] = QueuedPod(pod, order, min(pod.created - clock_offset, now))
            self.enqueue(self.entries[key], nominated=pod.nominated_node)

    def on_written(self, queued: QueuedPod, failure: str | None) -> None:
        if queued.state in _AFTER_WRITING and failure:
            self.fail(queued, failure)
        elif queued.state in _AFTER_WRITING:
            self.enter(queued, _AFTER_WRITING[queued.state], queued.node, queued.plan)

    def tick(self, now: float) -> None:
        for queued in list(self.in_state[State.BACKING_OFF]):
            if now - queued.since >= min(2 ** min(queued.failures, 9) / 4, _LONGEST_BACKOFF):
                self.enqueue(queued, nominated=queued.node)
        for queued in list(self.in_state[State.AWAITING_VOLUMES]):
            if assumed.has_volumes(queued, self.cluster):
                self.enter(queued, State.KEEPING_ROOM, queued.node)
            elif failure := assumed.volume_failure(queued, self.cluster, now):
                self.fail(queued, f"The pod is not bound: {failure}.")
        self.cluster.shunned = {
            controller: current
            for controller, nodes in self.cluster.shunned.items()
            if (current := {node: until for node, until in nodes.items() if until > now})
        }

    def fail(self, queued: QueuedPod, message: str) -> None:
        """A preemptor keeps its nomination, since some of its victims may have gone."""
        queued.failures += 1
        self.enter(queued, State.BACKING_OFF, queued.node if queued.made_room else None)
        wait = Wait(Reason(Cause.ERROR), condition_of(Cause.ERROR, message))
        statuses.tell(queued, wait, self._reports, queued.since)
        metrics.ATTEMPTS.labels(wait.condition.reason).inc()

    def enqueue(self, queued: QueuedPod, nominated: str | None = None) -> None:
        if queued.pod.needs.is_gated:
            self.enter(queued, State.GATED)
        else:
            self.enter(queued, State.NOMINATED if nominated else State.QUEUED, nominated)

    def enter(
        self,
        queued: QueuedPod,
        state: State,
        node: str | None = None,
        plan: Sequence[LateBinding] = (),
    ) -> None:
        """Every change of state is made here."""
        now, had_node = self._clock(), queued.node
        self.in_state[queued.state].discard(queued)
        self.queue.discard(queued)
        queued.since = queued.since if state is queued.state else now
        queued.state, queued.node, queued.plan = state, node, plan
        queued.made_room = bool(queued.nominated) or (queued.made_room and node == had_node)
        (self.nominees.add if queued.nominated else self.nominees.discard)(queued)
        if state not in (State.PREEMPTING, State.NOMINATED):
            queued.victims = ()
        if state is State.GONE:  # The pod as the watch now shows it takes over its room.
            assumed.set_plan(queued, self.cluster)
            return
        self.in_state[state].add(queued)
        assumed.hold(queued, self.cluster, self.ledger, now)
        if state in (State.QUEUED, State.NOMINATED, State.KEEPING_ROOM):
            self.queue.add(queued)
        if had_node and not node:
            self._reports.set_status(queued.pod, queued.told, None)

    def _update(self, queued: QueuedPod, pod: PendingPod) -> None:
        old, queued.pod = queued.pod, pod
        if (pod.footprint, pod.needs) != (old.footprint, old.needs):
            if queued.node:
                self.enter(queued, queued.state, queued.node, queued.plan)
            else:
                self.enqueue(queued)
        self._reports.set_status(pod, queued.told, queued.node)
