"""Reading recent history, within bounds, as the results that polling would have given."""

from collections.abc import Iterator, Mapping

from scoring.config.promql import shape_of
from scoring.metrics.prometheus import Prometheus
from scoring.metrics.results import Result
from scoring.readings.witnesses import Witnesses, parts_query

# These bound the work that a start-up asks of Prometheus, and the scorer's peak memory.
MOST_SAMPLES = 1_000_000
_SAMPLES_AT_ONCE = 80_000


def replay(
    prometheus: Prometheus, present: Mapping[str, Result], until: float, step: float, steps: int
) -> Iterator[tuple[float, dict[str, Result]]]:
    """`present` has what each query gives now. Times are by Prometheus' clock."""
    witnesses = {
        query: parts_query(shape_of(query))
        for query, result in present.items()
        if result.witnesses.parts
    }
    counts = (len(each.good) + len(each.witnesses.parts or ()) for each in present.values())
    samples_per_step = max(sum(counts), 1)
    steps = min(steps, MOST_SAMPLES // samples_per_step)
    steps_at_once = max(_SAMPLES_AT_ONCE // samples_per_step, 1)
    # Some servers answer only at multiples of the step, whatever they are asked.
    last = until // step * step
    times = [last - back * step for back in reversed(range(steps))]
    for first in range(0, steps, steps_at_once):
        batch = times[first : first + steps_at_once]
        series = {query: prometheus.history(query, batch) for query in present}
        parts = {query: prometheus.history(it, batch) for query, it in witnesses.items() if it}
        for index, time in enumerate(batch):
            results = {}
            for query, found in series.items():
                seen = Witnesses(time, parts=parts[query][index] if query in parts else None)
                results[query] = Result(found[index], fetched_at=time, error=None, witnesses=seen)
            if any(result.good for result in results.values()):
                yield time, results
