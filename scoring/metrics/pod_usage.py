"""What each pod uses and draws, from `podUsage` and each `podQuery`. No I/O and no clock."""

import math
from collections import defaultdict
from dataclasses import replace

from scoring.config.sources import Source
from scoring.metrics.dips import Dips
from scoring.metrics.measuring import Measurer
from scoring.metrics.memo import Memo
from scoring.metrics.results import Result
from scoring.model.publication import PodUsage
from scoring.model.series import by_pod
from scoring.readings.expectations import Role


class PodUsageReader:
    """For one config."""

    def __init__(self) -> None:
        self._memo = Memo()
        self._core_dips = Dips()
        self._part_dips = defaultdict[int, Dips](Dips)
        """By row."""
        self._last: tuple[list[Result | None], PodUsage] | None = None

    def read(self, measurer: Measurer, now: float) -> PodUsage:
        """The same object for as long as its results are, so that it is sent once."""
        args = measurer.view.config.args
        queries = [args.pod_usage_query(), *args.pod_queries()]
        results = [_if_fresh(measurer, query, now) for query in queries]
        if self._last is None or self._last[0] != results:
            self._last = (results, self._read(measurer, now))
        return self._last[1]

    def to_learn_from(self, measurer: Measurer, now: float) -> PodUsage:
        """A store that has just restarted, or lags, answers with old samples.

        Pods' series are too many to date. So none is learnt from while another reading is old.
        """
        usage = self.read(measurer, now)
        if measurer.has_an_old_reading():
            return replace(usage, cores={}, parts=[{} for _ in usage.parts])
        return usage

    def _read(self, measurer: Measurer, now: float) -> PodUsage:
        args = measurer.view.config.args
        names = args.metric_names()
        parts: list[dict[str, float]] = [{} for _ in names]
        for name, metric in args.node_metrics():
            parts[names.index(name)] |= self._parts_of(measurer, Role.METRIC, metric, now)
        for budget in args.cluster_metrics.values():
            parts.append(self._parts_of(measurer, Role.VALUE, budget, now))

        cores = self._by_pod(_if_fresh(measurer, args.pod_usage_query(), now), args.pod_usage)
        warm_up = args.in_flight.longest_warm_up
        return PodUsage(
            cores=cores,
            parts=parts,
            core_dips=self._core_dips.note(cores, now, warm_up),
            part_dips=[self._part_dips[at].note(it, now, warm_up) for at, it in enumerate(parts)],
        )

    def _parts_of(
        self, measurer: Measurer, role: Role, source: Source, now: float
    ) -> dict[str, float]:
        if not source.pod_query:
            return {}
        result = _if_fresh(measurer, source.pod_query, now)
        return self._by_pod(result, source.pod_query, most=measurer.ceiling(role, source.query))

    def _by_pod(
        self, result: Result | None, query: str, most: float = math.inf
    ) -> dict[str, float]:
        if result is None:
            return {}
        return self._memo.recall(query, result, lambda: by_pod(result.good, most))


def _if_fresh(measurer: Measurer, query: str | None, now: float) -> Result | None:
    result = measurer.result(query or "")
    return result if result.is_fresh(now) else None
