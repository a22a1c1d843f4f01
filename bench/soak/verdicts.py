"""Judging a run's record. Nothing here reads Berth's own accounts, or does any I/O."""

import bisect
import itertools
import statistics
from collections.abc import Iterator, Sequence
from enum import Enum
from typing import NamedTuple

from bench.soak import fleet
from bench.soak.plan import Fault, Kind
from bench.soak.record import Budget, Draw, Footprint, Happening, Record, Stall
from bench.units import MINUTE

# How old a supply Berth may act on: a scrape and a poll, and `maxAge` once Prometheus has stopped.
NOTICE_SECONDS = fleet.SCRAPE_SECONDS + fleet.POLL_SECONDS + fleet.MAX_AGE_SECONDS
# One to throttle, one to evict, and two to correct that.
_WINDOWS_TO_SHED = 4
# Time to notice a fall and to meet it, after any fault has cleared.
SHEDDING_SECONDS = (
    NOTICE_SECONDS + fleet.BREACH_FOR_SECONDS + _WINDOWS_TO_SHED * fleet.WINDOW_SECONDS
)
# A stall can mislead Berth for as long as the pods that it let in then take to show their load.
_STALL_ECHO_SECONDS = fleet.WARM_UP_SECONDS + fleet.WINDOW_SECONDS
_ROUNDING_WATTS = 1e-6

SHORTEST_LIFE_SECONDS = 240.0
MOST_GROWTH = 0.05
_QUARTERS = 4


class Outcome(Enum):
    PASSED = "passed"
    FAILED = "FAILED"
    STARVED = "UNSURE"
    """It failed, but only where the harness was starved of CPU. That is no pass."""


class Verdict(NamedTuple):
    claim: str
    outcome: Outcome
    details: Sequence[str] = ()


class Excess(NamedTuple):
    """An unbroken time over a supply."""

    budget: str
    start: float
    end: float
    watts: float
    """At its worst."""

    def __str__(self) -> str:
        return f"{self.budget}: {self.watts:.1f} W over, from {self.start:.0f}s to {self.end:.0f}s"


def judge(record: Record) -> list[Verdict]:
    return [
        budgets_are_kept(record),
        falls_are_met(record),
        _unless("No pod is left gated, waiting or throttled", record.leftovers),
        _unless("No Job fails, or counts a pod as failed", sorted(record.failed_jobs)),
        memory_is_flat(record),
        _unless("Berth neither exits, logs an error nor lacks a right", record.errors),
        everything_was_tried(record),
    ]


def budgets_are_kept(record: Record) -> Verdict:
    """Draw may pass the supply only up to the supply that there was at Berth's latest grant.

    Between grants, draw rises only as pods that were let in come up to their load. Berth was to
    allow for all of those when it made the grant.
    """
    excesses = [
        excess
        for name, budget in record.budgets.items()
        for excess in _excesses(name, list(_against_the_supply_granted(budget)))
    ]
    return _of_excesses("No budget is passed but by a fall in supply", excesses, record.stalls)


def falls_are_met(record: Record) -> Verdict:
    """Berth rightly sheds nothing on bad data, so only time without a fault counts."""
    excesses = []
    for name, budget in record.budgets.items():
        faults = [each for each in record.faults if _bears_on(each, budget)]
        for excess in _excesses(name, budget.draws):
            if _longest_without(faults, excess) > SHEDDING_SECONDS:
                excesses.append(excess)
    claim = f"A fall is met within {SHEDDING_SECONDS} s without a fault"
    return _of_excesses(claim, excesses, record.stalls)


def memory_is_flat(record: Record) -> Verdict:
    """The first quarter of a life is its warm-up. The last is compared with the second."""
    claim = f"Memory grows by under {MOST_GROWTH:.0%}"
    lives = {
        life: footprints
        for life, footprints in record.memory.items()
        if footprints[-1].at - footprints[0].at >= SHORTEST_LIFE_SECONDS
    }
    if not any(life.is_leading for life in lives):
        return _unless(claim, [f"no leader lasted {SHORTEST_LIFE_SECONDS:.0f}s"])

    outcome = Outcome.PASSED
    details = []
    for life, footprints in lives.items():
        _, early, _, late = _medians_by_quarter(footprints)
        if late > (1 + MOST_GROWTH) * early:
            outcome = Outcome.FAILED
        name = f"leading {life.name}" if life.is_leading else life.name
        minutes = (footprints[-1].at - footprints[0].at) / MINUTE
        details.append(f"{name}, over {minutes:.0f} min: {early:.1f} MB, then {late:.1f} MB")
    return Verdict(claim=claim, outcome=outcome, details=details)


def everything_was_tried(record: Record) -> Verdict:
    """A run in which Berth had nothing to do, or did nothing, would pass all the others."""
    injected = {fault.kind for fault in record.faults}
    missing = [
        *(each.value for each in Kind if each not in injected),
        *(each.value for each in Happening if not record.counts[each]),
    ]
    return _unless("Everything above happened", [f"{each}: none" for each in missing])


def _unless(claim: str, objections: Sequence[str]) -> Verdict:
    outcome = Outcome.FAILED if objections else Outcome.PASSED
    return Verdict(claim=claim, outcome=outcome, details=objections)


def _of_excesses(claim: str, excesses: Sequence[Excess], stalls: Sequence[Stall]) -> Verdict:
    starved = [each for each in excesses if _follows_a_stall(each, stalls)]
    details = [f"{each}, after a stall" if each in starved else str(each) for each in excesses]
    if excesses and starved == excesses:
        return Verdict(claim=claim, outcome=Outcome.STARVED, details=details)
    return _unless(claim, details)


def _follows_a_stall(excess: Excess, stalls: Sequence[Stall]) -> bool:
    return any(each.start <= excess.start <= each.end + _STALL_ECHO_SECONDS for each in stalls)


def _against_the_supply_granted(budget: Budget) -> Iterator[Draw]:
    """Each draw, with the higher of its own supply and the one behind the latest grant."""
    coming = sorted(budget.grants, key=lambda grant: grant.effective_at, reverse=True)
    granted = 0.0
    for draw in budget.draws:
        while coming and coming[-1].effective_at <= draw.at:
            granted = _supply_known_at(coming.pop().decided_at, budget.draws)
        yield draw._replace(supply=max(draw.supply, granted))


def _supply_known_at(at: float, draws: Sequence[Draw]) -> float:
    """The highest that Berth could still have taken to be current."""
    first = bisect.bisect_right(draws, at - NOTICE_SECONDS, key=lambda draw: draw.at)
    last = bisect.bisect_right(draws, at, key=lambda draw: draw.at)
    # The draw before the first says what was in force as that time began.
    return max((draw.supply for draw in draws[max(first - 1, 0) : last]), default=0.0)


def _excesses(name: str, draws: Sequence[Draw]) -> Iterator[Excess]:
    runs = itertools.groupby(draws, lambda draw: draw.watts > draw.supply + _ROUNDING_WATTS)
    for is_over, run in runs:
        if is_over:
            over = list(run)
            worst = max(draw.watts - draw.supply for draw in over)
            yield Excess(budget=name, start=over[0].at, end=over[-1].at, watts=worst)


def _bears_on(fault: Fault, budget: Budget) -> bool:
    return not fault.nodes or not budget.nodes.isdisjoint(fault.nodes)


def _longest_without(faults: Sequence[Fault], excess: Excess) -> float:
    longest = 0.0
    sound_since = excess.start
    for fault in sorted(faults, key=lambda each: each.start):
        longest = max(longest, min(fault.start, excess.end) - sound_since)
        sound_since = max(sound_since, fault.end)
    return max(longest, excess.end - sound_since)


def _medians_by_quarter(footprints: Sequence[Footprint]) -> list[float]:
    megabytes = [each.megabytes for each in footprints]
    bounds = [len(megabytes) * quarter // _QUARTERS for quarter in range(_QUARTERS + 1)]
    return [statistics.median(megabytes[start:end]) for start, end in itertools.pairwise(bounds)]
