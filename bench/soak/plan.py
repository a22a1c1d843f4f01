"""What is done to the cluster, and when. A seed decides it all. Times are seconds into the run."""

import itertools
import random
from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

from bench.soak import fleet

Span = tuple[float, float]
"""The least and the most seconds."""

# The run ends in a cut at every site, so that there are pods to release and restore after it.
# It has no faults, and lasts longer than Berth is given to meet it.
LAST_CUT_SECONDS = 50.0
# Berth has this long with sound meters before the first fault.
_FIRST_FAULT_AT = 15.0
# No leader is killed between these shares of the run, so that one lives long enough to leak.
_REIGN_STARTS = 0.3
_REIGN_ENDS = 0.85
# Of the faults of meters. Each of the rest strikes one node.
_SHARE_OF_WHOLE_SITES = 0.3


class Kind(Enum):
    LEADER_KILLED = "Leader killed"
    PROMETHEUS_STOPPED = "Prometheus stopped"
    METER_VANISHES = "Meters vanished"
    METER_FREEZES = "Meters froze"
    METER_READS_ZERO = "Meters read 0"
    METER_OVERFLOWS = "Meters overflowed"


METER_KINDS = (Kind.METER_VANISHES, Kind.METER_FREEZES, Kind.METER_READS_ZERO, Kind.METER_OVERFLOWS)


class Fault(NamedTuple):
    kind: Kind
    start: float
    end: float
    nodes: tuple[str, ...] = ()
    """Whose meters fail."""


class SupplyChange(NamedTuple):
    at: float
    site: str
    watts: float


class Plan(NamedTuple):
    seconds: float
    supplies: list[SupplyChange]
    """In order of time. The last ones give every site its full supply back."""
    faults: list[Fault]
    """Each is over by the end."""


class _Spell(NamedTuple):
    start: float
    end: float


class _Pace(NamedTuple):
    lasts: Span
    pause: Span


class _Weather(NamedTuple):
    lasts: Span
    watts: tuple[float, float]
    """The least and the most."""


# A site has time to fill in the sun, and a cloud takes more than throttling alone can bring.
_SUN = _Weather(lasts=(40, 100), watts=(450, fleet.FULL_SUPPLY))
_CLOUD = _Weather(lasts=(15, 70), watts=(fleet.LOWEST_SUPPLY, 380))

_KILLS = _Pace(lasts=(1, 10), pause=(20, 60))
_OUTAGES = _Pace(lasts=(3, 25), pause=(40, 160))
# Most outlast the warm-up, after which a pod would fade from a meter that was wrongly believed.
_METER_FAULTS = _Pace(lasts=(10, 50), pause=(5, 40))


def make_plan(seconds: float, seed: int) -> Plan:
    rng = random.Random(seed)
    supplies = [change for site in fleet.SITES for change in _supplies(site, seconds, rng)]
    last_cut_at = seconds - LAST_CUT_SECONDS
    kills = [
        *_spells(_KILLS, _FIRST_FAULT_AT, _REIGN_STARTS * seconds, rng),
        *_spells(_KILLS, _REIGN_ENDS * seconds, last_cut_at, rng),
    ]
    outages = _spells(_OUTAGES, _FIRST_FAULT_AT, last_cut_at, rng)
    faults = [
        *(Fault(kind=Kind.LEADER_KILLED, start=start, end=end) for start, end in kills),
        *(Fault(kind=Kind.PROMETHEUS_STOPPED, start=start, end=end) for start, end in outages),
        *_meter_faults(last_cut_at, rng),
    ]
    faults.sort(key=lambda fault: fault.start)
    return Plan(seconds=seconds, supplies=sorted(supplies), faults=faults)


def _supplies(site: str, seconds: float, rng: random.Random) -> Iterator[SupplyChange]:
    last_cut_at = seconds - LAST_CUT_SECONDS
    at = rng.uniform(*_SUN.lasts)
    skies = itertools.cycle((_CLOUD, _SUN))
    while at < last_cut_at:
        weather = next(skies)
        yield SupplyChange(at=at, site=site, watts=round(rng.uniform(*weather.watts)))
        at += rng.uniform(*weather.lasts)
    yield SupplyChange(at=last_cut_at, site=site, watts=fleet.LOWEST_SUPPLY)
    yield SupplyChange(at=seconds, site=site, watts=fleet.FULL_SUPPLY)


def _spells(pace: _Pace, first: float, last: float, rng: random.Random) -> Iterator[_Spell]:
    """They do not overlap."""
    shortest_pause, _ = pace.pause
    start = first + rng.uniform(0, shortest_pause)
    while start < last:
        end = min(start + rng.uniform(*pace.lasts), last)
        yield _Spell(start=start, end=end)
        start = end + rng.uniform(*pace.pause)


def _meter_faults(until: float, rng: random.Random) -> Iterator[Fault]:
    """Each kind comes once before any comes again, so that a short run has them all."""
    kinds: list[Kind] = []
    for start, end in _spells(_METER_FAULTS, _FIRST_FAULT_AT, until, rng):
        if not kinds:
            kinds = rng.sample(METER_KINDS, len(METER_KINDS))
        nodes = fleet.nodes_at(rng.choice(fleet.SITES))
        if rng.random() > _SHARE_OF_WHOLE_SITES:
            nodes = [rng.choice(nodes)]
        yield Fault(kind=kinds.pop(), start=start, end=end, nodes=tuple(nodes))
