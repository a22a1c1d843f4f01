"""One scheduling cycle: a walk through the queue, in order, under one snapshot.

Each cycle starts at the front of the queue, and ends early if room frees. So room that frees always
goes to the first pod that can use it. A cycle does no I/O: it changes the state of pods, and yields
commands for the writers as it goes, so that no bind waits for the rest of the walk.
"""

import contextlib
from collections.abc import Callable, Hashable, Iterator

from runtime.logs import logger
from scheduler import committing
from scheduler.accounting.accounts import Accounts
from scheduler.accounting.waiting import still_stands
from scheduler.cache.cluster import Change
from scheduler.commands import Command
from scheduler.placement import preemption
from scheduler.placement.admission import admit
from scheduler.placement.choosing import Choice, place
from scheduler.placement.victims import Candidate
from scheduler.queue.lifecycle import Lifecycle
from scheduler.queue.ordering import SignatureGroup
from scheduler.queue.queued_pod import PodGroup, QueuedPod, State
from scheduler.queue.waits import Cause, Wait
from scoring.model.account import Holdback
from scoring.model.publication import Publication
from scoring.model.snapshot import Snapshot

_log = logger("scheduler")

# Decisions made far ahead of their binds would be stale, and would bypass newer, urgent pods.
MOST_WRITES_OPEN = 128
# A cycle that has placed pods for this long starts afresh, on what has happened meanwhile.
_LONGEST_SECONDS = 0.5
# So many waits whose words may be stale are put to the rules again in one cycle.
_MOST_REFRESHES = 32


class Cycle:
    def __init__(self, pods: Lifecycle, clock: Callable[[], float], *, may_preempt: bool) -> None:
        self._pods = pods
        self._clock = clock
        self._may_preempt = may_preempt
        self._now = clock()
        self._writes_before = pods.writes_open
        self._refreshes_left = _MOST_REFRESHES
        self._refused: set[Hashable] = set()
        """All that the accounts can see of each pod that they have refused: its *question*. Later
        pods with the same question get the same answer, and have nothing more reserved."""

        self.accounts: Accounts | None = None
        """None while the scorer is down."""
        self.is_complete = False
        self.last_progress = self._now
        """For another thread to see that a long cycle is not stuck."""

    @property
    def has_written(self) -> bool:
        return self._pods.writes_open > self._writes_before

    @property
    def awaits_accounts(self) -> bool:
        """Some pod waits for a new reading or for time to pass, of which no watch will tell."""
        return bool(self._refused)

    def run(self, publication: Publication | None, holdbacks: list[Holdback]) -> Iterator[Command]:
        cluster = self._pods.cluster

        # 1. Take a snapshot. Without the scorer there is none, and pods are only told why.
        if publication is not None:
            self.accounts = self._open_accounts(publication, holdbacks)

        # 2. Order the queue: by priority, then age. Pods that are alike share a turn's answer.
        for alike in self._pods.queue:
            group = alike.next_pod_group()
            with self._containing_faults(group):
                if self._deserves_a_try(alike):
                    # 3. Admit the group against the accounts, on the nodes that the rules allow.
                    admitted = admit(group, cluster, self.accounts)

                    # 4. Place it on the best of them. If there are none, preemption may make one.
                    placed = admitted if isinstance(admitted, Wait) else place(admitted, cluster)
                    outcome = self._preempt(group, placed) if isinstance(placed, Wait) else placed

                    # 5. Commit: charge the accounts, move the pods on, and issue the commands.
                    self._commit(alike, group, outcome)

                # A group that is left waiting is told why, and may have headroom reserved.
                if alike.is_led_by(group):
                    self._keep_waiting(alike)

            yield from self._pods.take_commands()
            if self._must_start_afresh():
                return
        self.is_complete = True

    def _open_accounts(self, publication: Publication, holdbacks: list[Holdback]) -> Accounts:
        pods = self._pods
        snapshot = Snapshot(publication, pods.ledger, self._now)
        snapshot.hold_back(holdbacks)
        # The cooldown runs from when a bind is seen.
        if pods.in_state[State.BINDING] or pods.in_state[State.AWAITING_WATCH]:
            snapshot.cooldown_left = snapshot.criteria.cooldown
        # Pods that these accounts tell apart must not share an answer.
        pods.queue.note_keys({key for each in publication.budgets.pod_selectors for key in each})
        pods.queue.note_habits(publication.habits)
        return Accounts(snapshot, pods.nominees)

    def _deserves_a_try(self, alike: SignatureGroup) -> bool:
        """Asking the rules is the costly part, so a wait stands until something could end it."""
        if self._now >= alike.stale_at and self._refreshes_left:
            self._refreshes_left -= 1
            alike.is_woken = True
        wait = alike.wait
        if wait is None or alike.is_woken:
            return True
        if wait.on_snapshot and wait.on_snapshot.question in self._refused:
            return False
        return not still_stands(wait, alike.first, self.accounts)

    def _preempt(self, group: PodGroup, wait: Wait) -> Candidate | Wait:
        """Victims make room for one pod on one node, so only a group of one can have them."""
        queued, *others = group
        if queued.wait and queued.wait.reason.cause is Cause.VICTIMS:
            queued.since = self._now  # Its patience with a limit runs from when they are gone.
        if not self._may_preempt:
            return preemption.declined(queued.pod, wait, self._pods.cluster)
        if others or queued.state is State.KEEPING_ROOM:
            return wait
        return preemption.consider(queued, wait, self._pods.cluster, self.accounts)

    def _commit(
        self,
        alike: SignatureGroup,
        group: PodGroup,
        outcome: list[Choice] | Candidate | Wait,
    ) -> None:
        first = group[0]
        if isinstance(outcome, list):
            for choice in outcome:
                committing.assume(self._pods, choice)
        elif isinstance(outcome, Candidate):
            committing.preempt(self._pods, first, outcome)
        elif self._gives_up_its_node(first, outcome):
            self._pods.enqueue(first)
        else:
            alike.set_wait(outcome, self._now)
            if outcome.on_snapshot:  # A fresh answer gets its own chance of a reservation.
                self._refused.discard(outcome.on_snapshot.question)

    def _gives_up_its_node(self, queued: QueuedPod, wait: Wait) -> bool:
        cluster = self._pods.cluster
        return bool(queued.node) and not preemption.is_worth_keeping(
            queued, wait, cluster, self.accounts
        )

    def _keep_waiting(self, alike: SignatureGroup) -> None:
        wait = alike.wait
        accounts = self.accounts
        if wait is None:
            return
        if alike.has_untold:
            committing.tell_all(self._pods, alike, wait, self._now)
        if accounts and wait.on_snapshot and wait.on_snapshot.question not in self._refused:
            self._refused.add(wait.on_snapshot.question)
            accounts.reserve_for(alike, wait.on_snapshot.candidates)

    @contextlib.contextmanager
    def _containing_faults(self, group: PodGroup) -> Iterator[None]:
        """A fault of Berth's own on one pod must not stop the pods behind it."""
        try:
            yield
        except Exception as error:
            message = f"Berth failed on this pod ({type(error).__name__}); see its log."
            for queued in group:
                _log.exception("cannot schedule a pod", pod=queued.pod.key)
                self._pods.fail(queued, message)

    def _must_start_afresh(self) -> bool:
        self.last_progress = self._clock()
        # A pod that has given up its node frees room, to which earlier pods have first claim.
        has_room_freed = Change.POD_LEFT in self._pods.cluster.changes
        is_old = self.last_progress - self._now > _LONGEST_SECONDS
        is_far_ahead = self._pods.writes_open >= MOST_WRITES_OPEN
        return has_room_freed or is_far_ahead or (is_old and self.has_written)
