"""The scorer's state as Prometheus gauges, read when they are scraped."""

from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from scoring.model.draw import PodCost
from scoring.server.service import Scorer


class ScorerGauges(Collector):
    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer

    def collect(self) -> Iterator[GaugeMetricFamily]:
        scorer = self._scorer
        if scorer.starting():
            return
        snapshot = scorer.snapshot()
        ranking = snapshot.rank(PodCost(), {})
        spending = snapshot.spending
        is_spent = (spending.room() < 0)[:-1] & spending.holding()[snapshot.budgets.site_rows]
        has_outage = bool(snapshot.measured.outage) or spending.is_out.any()
        for name, text, value in (
            ("config_current", "0 while the config file has mistakes.", scorer.config_is_current),
            ("breaker_open", "1 while a budget holds pods.", is_spent.any()),
            ("outage", "1 while missing data holds pods.", has_outage),
            ("eligible_nodes", "Nodes within their limits.", ranking.eligible.sum()),
            ("refused_nodes", "Nodes past a limit or without a sample.", ranking.refused.sum()),
        ):
            yield GaugeMetricFamily(f"berth_scorer_{name}", text, value=float(value))
        for name, text, values in (
            ("measured", "A budget's value at a site.", spending.values),
            ("in_flight", "What pods in flight will add to it.", spending.in_flight),
            ("tolerance", "What it may reach.", spending.tolerances),
        ):
            family = GaugeMetricFamily(
                f"berth_scorer_budget_{name}", text, labels=["budget", "site"]
            )
            for key, figure in zip(snapshot.budgets.site_keys, values, strict=False):
                family.add_metric(key, figure)
            yield family
        ages = GaugeMetricFamily(
            "berth_scorer_data_age_seconds", "Time since a query last worked.", labels=["metric"]
        )
        for entry in scorer.freshness():
            ages.add_metric([entry["metric"]], entry["ageSeconds"])
        yield ages
