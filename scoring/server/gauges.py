"""The scorer's state as Prometheus gauges, read when they are scraped."""

from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from scoring.server.service import Scorer


class ScorerGauges(Collector):
    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer

    def collect(self) -> Iterator[GaugeMetricFamily]:
        scorer = self._scorer
        if scorer.starting():
            return
        board = scorer.board()
        ranking = board.rank(None, {})
        for name, text, value in (
            ("config_current", "0 while the config file has mistakes.", scorer.config_is_current),
            ("breaker_open", "1 while a budget holds pods.", board.over_budget(None).any()),
            ("outage", "1 while missing data holds pods.", bool(board.measured.outage)),
            ("eligible_nodes", "Nodes within their limits.", ranking.eligible.sum()),
            ("refused_nodes", "Nodes past a limit or without a sample.", ranking.refused.sum()),
        ):
            yield GaugeMetricFamily(f"berth_scorer_{name}", text, value=float(value))
        ages = GaugeMetricFamily(
            "berth_scorer_data_age_seconds", "Time since a query last worked.", labels=["metric"]
        )
        for entry in scorer.freshness():
            ages.add_metric([entry["metric"]], entry["ageSeconds"])
        yield ages
