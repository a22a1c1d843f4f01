"""What the config, and its series' names, say of the values that a query can give."""

import math
import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from scoring.config.promql import shape_of
from scoring.config.schema import Args
from scoring.config.sources import Budget, Metric, Source
from scoring.config.units import WATTS_IN

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_POWER_UNITS = (*WATTS_IN, "A", "VA", "kVA")
_DEGREES = ("°C", "C", "°F", "F", "K")
_POWER = re.compile(r"(micro|milli|kilo)?(watt|joule|amp|ampere)s?|power")
_TEMPERATURE = re.compile(r"temp|temperatures?|celsius|thermal|degrees")
# A meter of one of these is at 0 whenever nothing flows that way.
_MAY_BE_ZERO = re.compile(
    r"net|grid|import|export|solar|pv|battery|dynamic|idle|pods?|containers?|process"
)
# In °C or °F. Failed sensors report -127, -128 or -263.
_COLDEST = -60.0
_HOTTEST = 200.0
_HOTTEST_IN_LIMITS = 3.0
# A metric whose `worst` is above this is no temperature, unless its name says so.
_HOTTEST_LIMIT = 150.0
# No load takes a reading to this many times its scale. Power is the most tightly bound.
_MOST_POWER_IN_SCALES = 20.0
_MOST_IN_SCALES = 1000.0
# What an integer holds once it has overflowed, as it is, or in thousandths or millionths.
_OVERFLOWS = frozenset(
    {
        *(2.0**bits - 1 for bits in (15, 16)),
        *(2.0**bits for bits in (15, 31)),
        *((2.0**bits - 1) / unit for bits in (31, 32, 63, 64) for unit in (1, 1e3, 1e6)),
        *((2.0**bits - 1) // 1e3 for bits in (31, 32)),
    }
)
# What a meter gives in place of a reading that it could not take.
_ERROR_CODES = frozenset({-1.0, -99.0, -999.0, -9999.0, -99999.0})


class Role(Enum):
    METRIC = auto()
    VALUE = auto()
    TOLERANCE = auto()
    USAGE = auto()


class Expectation(NamedTuple):
    name: str
    """Of the metric or the budget."""
    max_age: float
    node_label: str | None = None
    worse: int = 1
    """-1 where a lower value admits less."""
    lowest: float = -math.inf
    highest: float = math.inf
    most_in_scales: float = math.inf
    """Of the larger of `scale`, and the most that has been believed."""
    scale: float | None = None
    """None where only a query says what the size of things is."""
    believed_up_to: float = 0.0
    """A budget's tolerance, written or queried, as when a few nodes share a building's meter."""
    is_a_sensor: bool = False
    is_never_zero: bool = False
    """It meters what machines draw, and a machine that is on draws something."""

    def could_be(self, value: float) -> bool:
        """For one sensor, or for a whole reading."""
        is_an_error_code = self.is_never_zero and value in _ERROR_CODES
        has_failed = self.is_a_sensor and (is_an_error_code or abs(value) in _OVERFLOWS)
        return self.lowest <= value <= self.highest and not has_failed


def expectations_of(args: Args) -> dict[tuple[Role, str], Expectation]:
    """By role and query. Where several sources share both, the most lenient serves."""
    found = sorted(_expectations(args), key=lambda each: (each[1].highest, each[1].scale or 0))
    return dict(found)


def _expectations(args: Args) -> Iterator[tuple[tuple[Role, str], Expectation]]:
    for name, metric in args.node_metrics():
        yield (Role.METRIC, metric.query), _of_metric(args, name, metric)
    for name, budget in args.cluster_metrics.items():
        yield (Role.VALUE, budget.query), _of_value(args, name, budget)
        if budget.tolerance_query:
            expectation = _of_tolerance(args, name, budget, budget.tolerance_query)
            yield (Role.TOLERANCE, budget.tolerance_query), expectation
    for resource, query in args.in_flight.queries().items():
        usage = Expectation(f"usage.{resource}", max_age=args.max_age, node_label=args.node_label)
        yield (Role.USAGE, query), usage


def _of_metric(args: Args, name: str, metric: Metric) -> Expectation:
    rises = metric.worst > metric.ideal
    limit = max(abs(metric.worst), abs(metric.ideal))
    expectation = _of_a_sensor(args, name, metric, limit)._replace(
        node_label=metric.node_label or args.node_label, worse=1 if rises else -1
    )
    if _is_power(metric.query, metric.known_unit):
        return expectation if rises else expectation._replace(is_never_zero=False)
    could_be_degrees = 0 <= metric.ideal < metric.worst <= _HOTTEST_LIMIT
    if could_be_degrees and shape_of(metric.query).is_plain:
        return expectation._replace(lowest=_COLDEST)
    return expectation


def _of_value(args: Args, name: str, budget: Budget) -> Expectation:
    expectation = _of_a_sensor(args, name, budget, budget.tolerance or math.inf)
    return expectation._replace(
        scale=None if budget.tolerance_query else budget.tolerance,
        most_in_scales=min(expectation.most_in_scales, _MOST_IN_SCALES),
    )


def _of_tolerance(args: Args, name: str, budget: Budget, query: str) -> Expectation:
    """A supply may be 0, and may be far more than its site could draw."""
    is_plain = shape_of(query).is_plain
    return Expectation(
        name=name,
        max_age=args.max_age_of(budget),
        node_label=args.node_label,
        worse=-1,
        most_in_scales=_MOST_IN_SCALES if is_plain else math.inf,
        is_a_sensor=is_plain,
    )


def _of_a_sensor(args: Args, name: str, source: Source, limit: float) -> Expectation:
    query = source.query
    expectation = Expectation(name, max_age=args.max_age_of(source), node_label=args.node_label)
    is_plain = shape_of(query).is_plain
    if _is_temperature(query, source.known_unit):
        hottest = max(_HOTTEST, _HOTTEST_IN_LIMITS * limit)
        lowest = _COLDEST if is_plain else -math.inf
        return expectation._replace(lowest=lowest, highest=hottest, is_a_sensor=is_plain)
    if _is_power(query, source.known_unit):
        return expectation._replace(
            most_in_scales=_MOST_POWER_IN_SCALES,
            scale=limit,
            is_a_sensor=True,
            is_never_zero=is_plain and not _names(query, _MAY_BE_ZERO),
        )
    return expectation


def _is_temperature(query: str, unit: str | None) -> bool:
    return unit in _DEGREES or (unit not in _POWER_UNITS and _names(query, _TEMPERATURE))


def _is_power(query: str, unit: str | None) -> bool:
    return unit in _POWER_UNITS if unit else _names(query, _POWER)


def _names(query: str, word: re.Pattern[str]) -> bool:
    """Whether one of its series has that word in its name."""
    words = (each.lower() for name in shape_of(query).names for each in _WORD.findall(name))
    return any(map(word.fullmatch, words))
