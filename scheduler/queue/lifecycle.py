"""Each pod's way through its states. The queue, the cache and the ledger follow from it."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from scheduler.cache.cluster import Cluster
from scheduler.cache.pods import Pod, Rejection
from scheduler.cache.storage import LateBinding
from scheduler.commands import Command, ReportAttempts, SetStatus
from scheduler.queue import assumed, statuses
from scheduler.queue.line import Line
from scheduler.queue.ordering import Queue
from scheduler.queue.queued_pod import Order, QueuedPod, State
from scheduler.queue.seniority import Seniority
from scheduler.queue.waits import Cause, Reason, Wait
from scoring.model.ledger import Ledger
from scoring.model.refusals import Failure

# How long a controller's pods avoid a node whose kubelet has rejected one of them.
SHUN_SECONDS = 300.0
# After the first failure, the second, and so on.
_BACKOFF_SECONDS = (0.5, 1.0, 2.0, 4.0, 5.0)
_MOST_DEPARTURES = 500
PAST_THE_GATE = (State.RELEASING, State.RELEASED, State.STRANDED)
_IN_THE_QUEUE = (State.QUEUED, State.NOMINATED, State.KEEPING_ROOM)
_AFTER_WRITING = {
    State.PREEMPTING: State.NOMINATED,
    State.WRITING_VOLUMES: State.AWAITING_VOLUMES,
    State.BINDING: State.AWAITING_WATCH,
    State.RELEASING: State.RELEASED,
}
# A write that succeeds leaves the pod holding just what it did.
_ONLY_CONFIRMED = ((State.BINDING, State.AWAITING_WATCH), (State.RELEASING, State.RELEASED))


class Departure(NamedTuple):
    """A bound pod has one when it begins to terminate, and one when it is gone."""

    at: float
    pod: Pod


class Lifecycle:
    def __init__(self, scheduler_name: str, clock: Callable[[], float]) -> None:
        self.cluster = Cluster()
        self.ledger = Ledger(scheduler_name)
        self.ledger.namespace_labels = self.cluster.namespace_labels
        self.queue = Queue(self.ledger.pods_by_template())
        self.pending: dict[str, QueuedPod] = {}
        """By key: every pod that is this scheduler's to place, in whatever state."""
        self.in_state: dict[State, set[QueuedPod]] = {state: set() for state in State}
        self.nominees: set[QueuedPod] = set()
        self.releases_to_check: set[QueuedPod] = set()
        """Released pods that may no longer be charged where they can go."""
        self.throttled: dict[str, Pod] = {}
        """By key: the pods that have something to be restored, whoever bound them."""
        self.departures: deque[Departure] = deque(maxlen=_MOST_DEPARTURES)
        self.commands: list[Command] = []
        """Those that the engine has yet to hand over."""
        self._seniority = Seniority()
        self._clock = clock
        self._clock_offset = 0.0
        self._arrivals = 0

    @property
    def writes_open(self) -> int:
        return sum(len(self.in_state[state]) for state in _AFTER_WRITING)

    def line(self) -> Line:
        return Line(self.queue, time_of_day=self._clock() + self._clock_offset)

    def take_commands(self) -> list[Command]:
        commands = self.commands.copy()
        self.commands.clear()
        return commands

    def find(self, pod: Pod) -> QueuedPod | None:
        """None once it is bound or deleted. Writers' threads may ask this too."""
        queued = self.pending.get(pod.key)
        return queued if queued and queued.pod.uid == pod.uid else None

    def on_pod(self, key: str, pod: Pod | Rejection | None, clock_offset: float = 0.0) -> None:
        """`clock_offset` is how far the API server's clock is ahead of the engine's."""
        now = self._clock()
        self._clock_offset = clock_offset
        if isinstance(pod, Rejection):
            if self.cluster.placed(key):  # Otherwise it is old news.
                self.cluster.shun(pod.controller, [pod.node], until=now + SHUN_SECONDS)
            pod = None
        if pod:
            self.queue.note_keys(pod.selected_keys())
            pod = assumed.with_its_devices(pod, self.cluster)

        if queued := self.pending.get(key):
            if pod and pod.is_ours_to_place and pod.uid == queued.pod.uid:
                self._update(queued, pod)
                return
            if queued.state is State.QUEUED and not (pod and pod.uid == queued.pod.uid):
                self._seniority.note_deletion(queued.pod, queued.order.created, now)
            self._forget(queued)

        self._note_departure(key, pod, now)
        self.throttled.pop(key, None)
        if pod and pod.throttleability and pod.throttleability.record and not pod.is_terminating:
            self.throttled[key] = pod
        self.cluster.set_pod(key, pod)
        self.ledger.set(key, pod, now, clock_offset)
        if pod and pod.is_ours_to_place:
            created = self._seniority.created(pod, now)
            self._welcome(pod, created, waiting_since=min(created - clock_offset, now))

    def on_devices(self) -> None:
        """What a gated pod's claims come to may have changed."""
        for queued in list(self.in_state[State.QUEUED]):
            pod = assumed.with_its_devices(queued.pod, self.cluster)
            if pod.requests != queued.pod.requests:
                self._update(queued, pod)

    def on_nodes(self) -> None:
        """Some have changed, here or for the scorer."""
        for state in PAST_THE_GATE:
            self.releases_to_check |= self.in_state[state]

    def on_written(self, pod: Pod, failure: str | None) -> None:
        queued = self.find(pod)
        if queued is None or queued.state not in _AFTER_WRITING:
            return
        if failure:
            self.fail(queued, failure)
        else:
            self._go_on(queued, _AFTER_WRITING[queued.state])

    def tick(self, now: float) -> None:
        """Move on the pods whose time in a state is up."""
        for queued in list(self.in_state[State.BACKING_OFF]):
            backoff = _BACKOFF_SECONDS[min(queued.failures, len(_BACKOFF_SECONDS)) - 1]
            if now - queued.since >= backoff:
                self.enqueue(queued, nominated=queued.node)
        for queued in list(self.in_state[State.AWAITING_VOLUMES]):
            if assumed.has_volumes(queued, self.cluster):
                self.enter(queued, State.KEEPING_ROOM, queued.node)
            elif failure := assumed.volume_failure(queued, self.cluster, now):
                self.fail(queued, f"The pod is not bound: {failure}.")
        self.cluster.end_shunning(now)

    def fail(self, queued: QueuedPod, message: str) -> None:
        """A preemptor keeps its nomination, since some of its victims may have gone."""
        queued.failures += 1
        self.enter(queued, State.BACKING_OFF, queued.node if queued.made_room else None)
        wait = Wait(reason=Reason(Cause.ERROR), refusal=Failure(message))
        self.commands += statuses.tell(queued, wait, queued.since)
        self.commands.append(ReportAttempts(reason=wait.condition.reason, count=1))

    def enqueue(self, queued: QueuedPod, nominated: str | None = None) -> None:
        if released := queued.pod.released:
            self.enter(queued, State.RELEASED, released.node, also_at=released.also_at)
            self.releases_to_check.add(queued)
        elif queued.pod.needs.is_gated:
            self.enter(queued, State.GATED)
        elif nominated and not queued.pod.at_the_gate:
            self.enter(queued, State.NOMINATED, nominated)
        else:
            self.enter(queued, State.QUEUED)

    def enter(
        self,
        queued: QueuedPod,
        state: State,
        node: str | None = None,
        plan: Sequence[LateBinding] = (),
        also_at: Sequence[str] = (),
    ) -> None:
        """Every change of state is made here."""
        now = self._clock()
        old_node = queued.node
        holds_the_same = (queued.state, state) in _ONLY_CONFIRMED and node == old_node
        self.in_state[queued.state].discard(queued)
        self.nominees.discard(queued)
        self.queue.discard(queued)

        if state is not queued.state:
            queued.since = now
        queued.state = state
        queued.node = node
        queued.plan = plan
        if also_at or queued.also_at:
            assumed.charge_elsewhere(queued, also_at, self.ledger, now)
        if state in (State.RELEASING, State.RELEASED):  # Its status is now its own scheduler's.
            queued.wait = None
            queued.told = None
            self._seniority.note_admission(queued.pod)
        queued.made_room = bool(queued.nominated) or (queued.made_room and node == old_node)
        if state not in (State.PREEMPTING, State.NOMINATED):
            queued.victims = ()
        if state is State.GONE:  # The pod as the watch now shows it takes over its room.
            assumed.set_plan(queued, self.cluster)
            return

        self.in_state[state].add(queued)
        if not holds_the_same:
            assumed.hold(queued, self.cluster, self.ledger, now)
        if queued.nominated:
            self.nominees.add(queued)
        if state in _IN_THE_QUEUE:
            self.queue.add(queued)
        if old_node and not node:
            self.sync_status(queued)

    def sync_status(self, queued: QueuedPod) -> None:
        status = SetStatus(pod=queued.pod, condition=queued.told, nominated_node=queued.node)
        self.commands.append(status)

    def _go_on(self, queued: QueuedPod, state: State) -> None:
        """With all that it holds."""
        self.enter(queued, state, queued.node, queued.plan, queued.also_at)

    def _welcome(self, pod: Pod, created: float, waiting_since: float) -> None:
        self._arrivals += 1
        order = Order(negated_priority=-pod.priority, created=created, arrival=self._arrivals)
        queued = QueuedPod(pod=pod, order=order, waiting_since=waiting_since)
        self.pending[pod.key] = queued
        self.enqueue(queued, nominated=pod.nominated_node)

    def _update(self, queued: QueuedPod, pod: Pod) -> None:
        old = queued.pod
        has_changed = _what_places(pod) != _what_places(old)
        queued.pod = pod
        if pod.released:
            self.releases_to_check.add(queued)
        # A release may land after it was given up on, and one of Berth's own is then yet to bind.
        is_through = old.at_the_gate is not None and pod.at_the_gate is None
        if is_through and (pod.is_own or queued.state is not State.RELEASING):
            self.enqueue(queued)
        elif has_changed and queued.node:
            self._go_on(queued, queued.state)
        elif has_changed:
            self.enqueue(queued)
        # A status is written for one version of the pod, so a waiting write has just failed.
        self.sync_status(queued)

    def _forget(self, queued: QueuedPod) -> None:
        del self.pending[queued.pod.key]
        self.releases_to_check.discard(queued)
        self.ledger.kept_shares.pop(queued.pod.key, None)
        self.enter(queued, State.GONE)
        self.commands.append(SetStatus(pod=queued.pod, condition=None, nominated_node=None))

    def _note_departure(self, key: str, pod: Pod | None, now: float) -> None:
        old = self.cluster.placed(key)
        if old is None or old.node is None:
            return
        is_gone = pod is None or pod.uid != old.uid
        begins_to_go = pod is not None and pod.is_terminating and not old.is_terminating
        if is_gone or begins_to_go:
            self.departures.append(Departure(at=now, pod=old))


def _what_places(pod: Pod) -> tuple[object, ...]:
    """A pending pod's owner, image and limits can change too, and its charge goes by them."""
    return pod.footprint, pod.needs, pod.gang, pod.workload, pod.revision, pod.cpu_limit
