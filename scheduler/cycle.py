"""One scheduling cycle: a walk through the queue, in order, under one snapshot.

Each cycle starts at the front of the queue, and ends early if room frees. So room that frees always
goes to the first pod that can use it. A cycle does no I/O: it changes the state of pods, and yields
commands for the writers as it goes, so that no bind waits for the rest of the walk.
"""

import contextlib
import math
from collections.abc import Callable, Hashable, Iterator

from runtime.logs import logger
from scheduler import committing
from scheduler.accounting.accounts import Accounts
from scheduler.accounting.shares import Holdings, in_turn
from scheduler.accounting.waiting import still_stands
from scheduler.cache.cluster import Change
from scheduler.commands import Command, Release
from scheduler.placement import gangs, gating, preemption
from scheduler.placement.admission import admit_pod
from scheduler.placement.choosing import Choice, choose
from scheduler.placement.rules.unsupported import is_sure_of
from scheduler.placement.victims import Candidate
from scheduler.queue.lifecycle import Lifecycle
from scheduler.queue.ordering import SignatureGroup
from scheduler.queue.queued_pod import QueuedPod, State
from scheduler.queue.waits import Cause, Wait
from scoring.model.account import Holdback
from scoring.model.publication import Publication
from scoring.model.snapshot import Snapshot

_log = logger("scheduler")

# Decisions made far ahead of their binds would be stale, and would bypass newer, urgent pods.
MOST_WRITES_OPEN = 256
# A cycle that has placed pods for this long starts afresh, on what has happened meanwhile.
_LONGEST_SECONDS = 0.5
# So many waits whose words may be stale are put to the rules again in one cycle.
_MOST_REFRESHES = 32
_FOR_ITS_CHARGE = (Cause.BUDGET, Cause.LIMIT)


class Cycle:
    def __init__(self, pods: Lifecycle, clock: Callable[[], float], *, may_preempt: bool) -> None:
        self._pods = pods
        self._clock = clock
        self._may_preempt = may_preempt
        self._now = clock()
        self._line = pods.line()
        self._writes_before = pods.writes_open
        self._refreshes_left = _MOST_REFRESHES
        self._refused: set[Hashable] = set()
        """All that the accounts can see of each pod that they have refused: its *question*. Later
        pods with the same question get the same answer, and have nothing more reserved."""

        self.accounts: Accounts | None = None
        """None while the scorer is down."""
        self._holdings: Holdings | None = None
        self._awaits_time = False
        self._may_have_new_siblings = True
        self._has_regrouped = False
        self.is_complete = False
        self.last_progress = self._now
        """For another thread to see that a long cycle is not stuck."""

    @property
    def has_written(self) -> bool:
        return self._pods.writes_open > self._writes_before

    @property
    def awaits_accounts(self) -> bool:
        """Some pod waits for a new reading or for time to pass, of which no watch will tell."""
        return bool(self._refused) or self._awaits_time

    def run(self, publication: Publication | None, holdbacks: list[Holdback]) -> Iterator[Command]:
        # 1. Take a snapshot. Without the scorer there is none, and pods are only told why.
        if publication is not None:
            self.accounts = self._open_accounts(publication, holdbacks)
            self._holdings = Holdings(self.accounts.snapshot)

        # 2. Order the queue: by priority, shares, then age. Pods that are alike share an answer.
        for alike in in_turn(self._pods.queue, self._holdings):
            first = alike.first
            with self._containing_faults(first):
                if self._deserves_a_try(alike):
                    # 3. Admit its first pod, or its gang, and place that on the best nodes.
                    placed = self._place(alike)

                    # 4. If there are none, preemption may make one.
                    outcome = self._preempt(first, placed) if isinstance(placed, Wait) else placed

                    # 5. Commit: charge the accounts, move the pods on, and issue the commands.
                    self._commit(alike, outcome)

                # A group that is left waiting is told why, and may have headroom reserved.
                if alike.members and alike.first is first:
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
        pods.queue.note_keys({it.key for each in publication.budgets.selectors for it in each.pods})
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

    def _place(self, alike: SignatureGroup) -> list[Choice] | Wait:
        cluster = self._pods.cluster
        first = alike.first
        if first.pod.gang and not first.node:
            for queued in alike.members:
                queued.speaks_for = None
            group = gangs.members_to_place(first.pod.gang, alike.members, cluster, self._now)
            if isinstance(group, Wait):
                return group
            if len(group) > 1:
                return gangs.place_gang(group, cluster, self.accounts)
        admitted = admit_pod(first, cluster, self.accounts)
        return admitted if isinstance(admitted, Wait) else [choose(admitted, cluster)]

    def _preempt(self, queued: QueuedPod, wait: Wait) -> Candidate | Wait:
        """Victims make room for one pod on one node, so a gang can have none."""
        cluster = self._pods.cluster
        if queued.wait and queued.wait.reason.cause is Cause.VICTIMS:
            queued.since = self._now  # Its patience with a limit runs from when they are gone.
        if (
            queued.speaks_for
            or wait.reason.cause is Cause.GANG
            or not is_sure_of(queued.pod, cluster)
        ):
            return wait
        if not (self._may_preempt or queued.pod.at_the_gate):
            return preemption.declined(queued.pod, wait, cluster)
        if queued.state is State.KEEPING_ROOM:
            return wait
        return preemption.consider(queued, wait, cluster, self.accounts)

    def _commit(self, alike: SignatureGroup, outcome: list[Choice] | Candidate | Wait) -> None:
        if isinstance(outcome, list):
            self._assume(outcome)
            return
        first = alike.first
        release = self._release_without_a_node(first, outcome)
        if self.accounts and release:
            committing.release(self._pods, first, release, self.accounts.snapshot)
        elif isinstance(outcome, Candidate):
            committing.preempt(self._pods, first, outcome)
        else:
            self._refuse(alike, outcome)

    def _refuse(self, alike: SignatureGroup, wait: Wait) -> None:
        if wait.on_snapshot:  # A fresh answer gets its own chance of a reservation.
            self._refused.discard(wait.on_snapshot.question)
        # This comes first, since a nominee keeps its node while headroom is reserved there.
        self._reserve_for(alike, wait)
        if self._gives_up_its_node(alike.first, wait):
            self._pods.enqueue(alike.first)
        else:
            alike.set_wait(wait, self._now)

    def _assume(self, choices: list[Choice]) -> None:
        self._may_have_new_siblings = True
        for choice in choices:
            if self._pods.find(choice.queued.pod):  # Or it only stood in for a gang's member.
                choice.queued.speaks_for = None
                committing.assume(self._pods, choice)
                if self._holdings:
                    self._holdings.add(choice.queued.pod, choice.column)

    def _release_without_a_node(
        self, queued: QueuedPod, outcome: Candidate | Wait
    ) -> Release | None:
        """A gated pod that has no node goes if it could preempt, or if nothing concerns it."""
        cluster = self._pods.cluster
        accounts = self.accounts
        if accounts is None or not queued.pod.at_the_gate:
            return None
        if isinstance(outcome, Candidate):
            node = cluster.nodes.names[outcome.slot]
            return gating.release_to_preempt(queued, node, cluster, accounts)
        if gating.is_of_no_concern(queued, cluster, accounts):
            return Release(pod=queued.pod, released=None, narrowing={}, decision=None)
        return None

    def _gives_up_its_node(self, queued: QueuedPod, wait: Wait) -> bool:
        cluster = self._pods.cluster
        return bool(queued.node) and not preemption.is_worth_keeping(
            queued, wait, cluster, self.accounts
        )

    def _keep_waiting(self, alike: SignatureGroup) -> None:
        wait = alike.wait
        if wait is None:
            return
        # Only a refusal is shared, so groups need not be put right until there is one.
        if self._may_have_new_siblings and wait.reason.cause in _FOR_ITS_CHARGE:
            self._may_have_new_siblings = False
            self._has_regrouped = self._pods.queue.regroup_siblings()
            if self._has_regrouped:
                return
        self._awaits_time |= wait.reason.cause is Cause.GANG and math.isfinite(wait.good_for)
        if alike.has_untold:
            committing.tell_all(self._pods, alike, wait, self._now, self._line)
        self._reserve_for(alike, wait)

    def _reserve_for(self, alike: SignatureGroup, wait: Wait) -> None:
        accounts = self.accounts
        if accounts and wait.on_snapshot and wait.on_snapshot.question not in self._refused:
            self._refused.add(wait.on_snapshot.question)
            accounts.reserve_for(alike, wait.on_snapshot.candidates)

    @contextlib.contextmanager
    def _containing_faults(self, queued: QueuedPod) -> Iterator[None]:
        """A fault of Berth's own on one pod must not stop the pods behind it."""
        try:
            yield
        except Exception as error:
            _log.exception("cannot schedule a pod", pod=queued.pod.key)
            message = f"Berth failed on this pod ({type(error).__name__}); see its log."
            self._pods.fail(queued, message)

    def _must_start_afresh(self) -> bool:
        self.last_progress = self._clock()
        # A pod that has given up its node frees room, to which earlier pods have first claim.
        has_room_freed = Change.POD_LEFT in self._pods.cluster.changes
        is_old = self.last_progress - self._now > _LONGEST_SECONDS
        is_far_ahead = self._pods.writes_open >= MOST_WRITES_OPEN
        is_outdated = self._has_regrouped or (is_old and self.has_written)
        return has_room_freed or is_far_ahead or is_outdated
