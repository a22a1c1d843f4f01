"""Reading recent history, within bounds, as the results that polling would have given."""

from collections.abc import Iterator, Mapping

from scoring.metrics.prometheus import Prometheus
from scoring.metrics.results import Result

# These bound the work that a start-up asks of Prometheus, and the scorer's peak memory.
MOST_SAMPLES = 1_000_000
_SAMPLES_AT_ONCE = 80_000


def replay(
    prometheus: Prometheus, series: Mapping[str, int], until: float, step: float, steps: int
) -> Iterator[tuple[float, dict[str, Result]]]:
    """`series` has the number that each query gives now. Times are by Prometheus' clock."""
    samples_per_step = max(sum(series.values()), 1)
    steps = min(steps, MOST_SAMPLES // samples_per_step)
    steps_at_once = max(_SAMPLES_AT_ONCE // samples_per_step, 1)
    # Some servers answer only at multiples of the step, whatever they are asked.
    last = until // step * step
    times = [last - back * step for back in reversed(range(steps))]
    for first in range(0, steps, steps_at_once):
        part = times[first : first + steps_at_once]
        by_query = {query: prometheus.history(query, part) for query in series}
        for index, time in enumerate(part):
            results = {
                query: Result(good=found[index], fetched_at=time, error=None)
                for query, found in by_query.items()
            }
            if any(result.good for result in results.values()):
                yield time, results
