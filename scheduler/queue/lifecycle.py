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
from scheduler.queue.queued_pod import Entry, State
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
        self.entries: dict[str, Entry] = {}
        self.in_state: dict[State, set[Entry]] = {state: set() for state in State}
        self.nominees: set[Entry] = set()
        self.departures: deque[tuple[float, Pod]] = deque(maxlen=_MOST_DEPARTURES)
        """Bound pods, each when it began to terminate and when it was gone."""
        self._clock, self._reports, self._arrivals = clock, reports, itertools.count()

    @property
    def writes_open(self) -> int:
        return sum(len(self.in_state[state]) for state in _AFTER_WRITING)

    def on_pod(self, key: str, pod: Pod | Rejection | None, clock_offset: float = 0.0) -> None:
        """`clock_offset` is how far the API server's clock is ahead of the engine's."""
        now, entry = self._clock(), self.entries.get(key)
        if isinstance(pod, Rejection):
            if self.cluster.placed(key):  # Otherwise it is old news.
                self.cluster.shunned.setdefault(pod.workload, {})[pod.node] = now + SHUN_SECONDS
            pod = None
        if pod:
            self.queue.note_keys(pod.selected_keys())
        if entry and isinstance(pod, PendingPod) and pod.uid == entry.pod.uid:
            self._update(entry, pod)
            return
        if entry:
            self.enter(self.entries.pop(key), State.GONE)
            self._reports.set_status(entry.pod, None, None)
        if (old := self.cluster.placed(key)) and old.resident:
            is_gone = pod is None or pod.uid != old.uid
            if is_gone or (pod and pod.footprint.is_terminating > old.footprint.is_terminating):
                self.departures.append((now, old))
        self.cluster.set_pod(key, pod)
        self.ledger.set(key, pod.resident if pod else None, now, clock_offset)
        if isinstance(pod, PendingPod):
            order = (-pod.footprint.priority, pod.created, next(self._arrivals))
            self.entries[key] = Entry(pod, order, min(pod.created - clock_offset, now))
            self.enqueue(self.entries[key], nominated=pod.nominated_node)

    def on_written(self, entry: Entry, failure: str | None) -> None:
        if entry.state in _AFTER_WRITING and failure:
            self.fail(entry, failure)
        elif entry.state in _AFTER_WRITING:
            self.enter(entry, _AFTER_WRITING[entry.state], entry.node, entry.plan)

    def tick(self, now: float) -> None:
        for entry in list(self.in_state[State.BACKING_OFF]):
            if now - entry.since >= min(2 ** min(entry.failures, 9) / 4, _LONGEST_BACKOFF):
                self.enqueue(entry, nominated=entry.node)
        for entry in list(self.in_state[State.AWAITING_VOLUMES]):
            if assumed.has_volumes(entry, self.cluster):
                self.enter(entry, State.KEEPING_ROOM, entry.node)
            elif failure := assumed.volume_failure(entry, self.cluster, now):
                self.fail(entry, f"The pod is not bound: {failure}.")
        self.cluster.shunned = {
            workload: current
            for workload, nodes in self.cluster.shunned.items()
            if (current := {node: until for node, until in nodes.items() if until > now})
        }

    def fail(self, entry: Entry, message: str) -> None:
        """A preemptor keeps its nomination, since some of its victims may have gone."""
        entry.failures += 1
        self.enter(entry, State.BACKING_OFF, entry.node if entry.made_room else None)
        wait = Wait(Reason(Cause.ERROR), condition_of(Cause.ERROR, message))
        statuses.tell(entry, wait, self._reports, entry.since)
        metrics.ATTEMPTS.labels(wait.condition.reason).inc()

    def enqueue(self, entry: Entry, nominated: str | None = None) -> None:
        if entry.pod.needs.is_gated:
            self.enter(entry, State.GATED)
        else:
            self.enter(entry, State.NOMINATED if nominated else State.QUEUED, nominated)

    def enter(
        self, entry: Entry, state: State, node: str | None = None, plan: Sequence[LateBinding] = ()
    ) -> None:
        """Every change of state is made here."""
        now, had_node = self._clock(), entry.node
        self.in_state[entry.state].discard(entry)
        self.queue.discard(entry)
        entry.since = entry.since if state is entry.state else now
        entry.state, entry.node, entry.plan = state, node, plan
        entry.made_room = bool(entry.nominated) or (entry.made_room and node == had_node)
        (self.nominees.add if entry.nominated else self.nominees.discard)(entry)
        if state not in (State.PREEMPTING, State.NOMINATED):
            entry.victims = ()
        if state is State.GONE:  # The pod as the watch now shows it takes over its room.
            assumed.set_plan(entry, self.cluster)
            return
        self.in_state[state].add(entry)
        assumed.hold(entry, self.cluster, self.ledger, now)
        if state in (State.QUEUED, State.NOMINATED, State.KEEPING_ROOM):
            self.queue.add(entry)
        if had_node and not node:
            self._reports.set_status(entry.pod, entry.told, None)

    def _update(self, entry: Entry, pod: PendingPod) -> None:
        old, entry.pod = entry.pod, pod
        if (pod.footprint, pod.needs) != (old.footprint, old.needs):
            if entry.node:
                self.enter(entry, entry.state, entry.node, entry.plan)
            else:
                self.enqueue(entry)
        self._reports.set_status(pod, entry.told, entry.node)
