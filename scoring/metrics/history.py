"""Reading recent history, within bounds, as the results that polling would have given."""

from collections.abc import Iterator, Mapping

from scoring.metrics.prometheus import Prometheus
from scoring.metrics.results import Result

MOST_SAMPLES = 1_000_000
_SAMPLES_AT_ONCE = 80_000


def replay(
    prometheus: Prometheus, series: Mapping[str, int], until: float, step: float, steps: int
) -> Iterator[tuple[float, dict[str, Result]]]:
    """`series` has the number that each query gives now. Times are by Prometheus' clock."""
    per_step = max(sum(series.values()), 1)
    steps, at_once = min(steps, MOST_SAMPLES // per_step), max(_SAMPLES_AT_ONCE // per_step, 1)
    times = [until - back * step for back in reversed(range(steps))]
    for first in range(0, steps, at_once):
        part = times[first : first + at_once]
        found = {query: prometheus.history(query, part) for query in series}
        for place, at in enumerate(part):
            if any(each[place] for each in found.values()):
                yield at, {query: Result(each[place], at, None) for query, each in found.items()}
