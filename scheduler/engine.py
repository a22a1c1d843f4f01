"""When the scheduler decides: the timers around its cycles and its shedding steps.

The engine does no I/O. One thread tells it what has happened, hands it the scorer's publication
when it is due to decide, and passes the commands that it returns to the writers.
"""

import math
from collections.abc import Callable, Iterator

from scheduler.accounting.accounts import Accounts
from scheduler.accounting.statement import statement_of
from scheduler.cache.cluster import Change
from scheduler.commands import Command
from scheduler.cycle import MOST_WRITES_OPEN, Cycle
from scheduler.placement import released
from scheduler.queue import statuses
from scheduler.queue.lifecycle import Lifecycle
from scheduler.queue.queued_pod import State
from scheduler.shedding.shedder import Shedder
from scoring.model.publication import Publication
from scoring.model.snapshot import Snapshot
from scoring.model.statement import Statement

TICK_SECONDS = 0.5
_REVIEW_SECONDS = 1.0
# However many pods wait, figures alone cause one write in this time.
_FIGURES_SECONDS = 10.0
# However many pods wait, cycles that change nothing use this small part of a core.
_IDLE_DUTY_CYCLE = 1 / 30
_LONGEST_REST_SECONDS = 5.0
# So that a cooldown's last moments do not make the loop spin.
_SHORTEST_REST_SECONDS = 0.005


class Engine:
    def __init__(self, scheduler_name: str, clock: Callable[[], float]) -> None:
        self.pods = Lifecycle(scheduler_name, clock)
        self.cluster = self.pods.cluster
        self.shedder = Shedder(self.pods)
        self._clock = clock
        self._may_preempt = False
        self._cycle = Cycle(self.pods, clock, may_preempt=False)
        self._next_tick = -math.inf
        self._next_review = -math.inf
        self._next_figures = -math.inf
        self._next_cycle = -math.inf
        self._rests_until = -math.inf
        self._accounts: Accounts | None = None
        """Of the last complete cycle, for what it reserved."""
        self._layout_versions: tuple[str, str] | None = None
        """Of the scorer's nodes and sites, when gated and released pods were last checked."""

    @property
    def last_progress(self) -> float:
        return self._cycle.last_progress

    def allow_preemption(self, is_allowed: bool) -> None:
        if is_allowed != self._may_preempt:
            self._may_preempt = is_allowed
            self.cluster.changes.update(Change)

    def catch_up(self) -> list[Command]:
        """Run the timers, and wake the pods that the latest news concerns."""
        now = self._clock()
        if now >= self._next_tick:
            self._next_tick = now + TICK_SECONDS
            self.pods.tick(now)
        if now >= self._next_review:
            self._next_review = now + _REVIEW_SECONDS
            self._review_statuses(now)
        if Change.NODE in self.cluster.changes:
            self.pods.on_nodes()
        if Change.DEVICES in self.cluster.changes:
            self.pods.on_devices()
        if self.cluster.changes and self.pods.queue.wake(self.cluster.changes):
            self._next_cycle = min(self._next_cycle, self._rests_until)
        self.cluster.changes.clear()
        return self.pods.take_commands()

    def is_due(self) -> bool:
        now = self._clock()
        return now >= self.shedder.due or self._is_cycle_due(now)

    def seconds_until_due(self) -> float:
        """If no news comes."""
        due = self._next_tick if self._is_far_ahead() else min(self._next_tick, self._next_cycle)
        return max(due - self._clock(), 0.0)

    def decide(self, publication: Publication | None) -> Iterator[Command]:
        """There is no publication while the scorer is down."""
        now = self._clock()
        if publication:
            self._follow_the_layout(publication)
        else:
            self._layout_versions = None
        shedding = self.shedder.step(publication, now) if now >= self.shedder.due else []
        if shedding:
            yield from shedding  # The cycle waits a turn, for any news that these bring.
        elif self._is_cycle_due(now):
            yield from self.schedule(publication)

    def schedule(self, publication: Publication | None) -> Iterator[Command]:
        """Run one cycle."""
        started = self._clock()
        self._next_cycle = started + TICK_SECONDS  # Should this one fail.
        self.pods.queue.has_newcomers = False
        holdbacks = self.shedder.holdbacks(publication, started) if publication else []
        cycle = Cycle(self.pods, self._clock, may_preempt=self._may_preempt)
        self._cycle = cycle
        yield from cycle.run(publication, holdbacks)
        self._plan_next_cycle(cycle, started)
        if cycle.is_complete:
            self._accounts = cycle.accounts

    def statement(self, publication: Publication, *, leader: str, made_at: float) -> Statement:
        """The accounts as they stand, for the scorers to show. This changes nothing."""
        now = self._clock()
        snapshot = Snapshot(publication, self.pods.ledger, now)
        snapshot.hold_back(self.shedder.holdbacks(publication, now))
        waiting = self._accounts.still_reserved(publication) if self._accounts else []
        return statement_of(snapshot, self.pods, waiting, leader=leader, made_at=made_at)

    def _follow_the_layout(self, publication: Publication) -> None:
        versions = (publication.criteria.version, publication.budgets.version)
        if versions != self._layout_versions:
            self._layout_versions = versions
            self.pods.on_nodes()
            # A gated pod that has no node may now be of no concern, and free to go.
            if any(queued.pod.at_the_gate for queued in self.pods.pending.values()):
                self.cluster.changes.add(Change.NODE)
        released.move_charges(self.pods, publication)

    def _review_statuses(self, now: float) -> None:
        pods = self.pods
        line = pods.line()
        pods.commands += statuses.review(pods.pending.values(), now, line)
        pods.commands += statuses.tell_the_stranded(pods.in_state[State.STRANDED], now)
        if now >= self._next_figures:
            self._next_figures = now + _FIGURES_SECONDS
            pods.commands += statuses.refresh_figures(pods.pending.values(), now, line)

    def _is_far_ahead(self) -> bool:
        """A cycle then waits, so that the next one has room for a whole wave of writes."""
        return self.pods.writes_open > MOST_WRITES_OPEN // 2

    def _is_cycle_due(self, now: float) -> bool:
        is_wanted = now >= self._next_cycle or self.pods.queue.has_newcomers
        return is_wanted and not self._is_far_ahead()

    def _plan_next_cycle(self, cycle: Cycle, started: float) -> None:
        if not cycle.is_complete:
            self._next_cycle = started
            return
        self._rests_until = started
        if not cycle.has_written:
            duration = self._clock() - started
            self._rests_until += min(duration / _IDLE_DUTY_CYCLE, _LONGEST_REST_SECONDS)

        self._next_cycle = math.inf
        if cycle.awaits_accounts or cycle.accounts is None:
            self._next_cycle = max(started + TICK_SECONDS, self._rests_until)
        cooldown_left = cycle.accounts.snapshot.cooldown_left if cycle.accounts else 0.0
        if cycle.awaits_accounts and cooldown_left:
            cooldown_ends = started + max(cooldown_left, _SHORTEST_REST_SECONDS)
            self._next_cycle = min(self._next_cycle, cooldown_ends)


def take_turn(
    engine: Engine,
    fetch: Callable[[], Publication | None],
    write: Callable[[Command], object],
) -> float:
    """Do all that is due, with this I/O. Returns how long to wait, if no news comes."""
    for command in engine.catch_up():
        write(command)
    if not engine.is_due():
        return engine.seconds_until_due()
    for command in engine.decide(fetch()):
        write(command)
    return 0.0
