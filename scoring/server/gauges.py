"""The scorer's state as Prometheus gauges, read when they are scraped."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from kube.objects import Json
from scoring.model.prices import PodCost
from scoring.model.snapshot import Snapshot
from scoring.readings.faults import Kind
from scoring.server.service import Scorer


class ScorerGauges(Collector):
    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer

    def collect(self) -> Iterator[GaugeMetricFamily]:
        scorer = self._scorer
        if scorer.starting():
            return
        snapshot = scorer.snapshot()
        yield _gauge(
            "config_current", "0 while the config file has mistakes.", scorer.config_is_current
        )
        yield from _overall(snapshot)
        yield from _accounts(snapshot)
        ages = GaugeMetricFamily(
            "berth_scorer_data_age_seconds", "Time since a query last worked.", labels=["metric"]
        )
        for entry in scorer.freshness(with_names=False):
            ages.add_metric([entry["metric"]], entry["ageSeconds"])
        yield ages
        names = [*snapshot.criteria.metrics, *snapshot.budgets.layout.names]
        yield _faults(scorer.faults(with_names=False), names)


def _faults(faults: list[Json], names: list[str]) -> GaugeMetricFamily:
    counts = Counter({(name, kind.value): 0 for name in names for kind in Kind})
    counts.update((each["metric"], each["kind"]) for each in faults)
    family = GaugeMetricFamily(
        "berth_scorer_meter_faults", "Meters that are not believed.", labels=["metric", "kind"]
    )
    for labels, count in counts.items():
        family.add_metric(labels, count)
    return family


def _overall(snapshot: Snapshot) -> Iterator[GaugeMetricFamily]:
    budgets = snapshot.budgets
    # A budget that holds only selected pods opens no breaker.
    holds_any_pod = np.asarray(snapshot.cost_of_no_pod().held_by)[budgets.layout.site_rows]
    is_open = (budgets.is_spent()[:-1] & holds_any_pod).any()
    yield _gauge("breaker_open", "1 while a budget holds pods.", bool(is_open))

    has_outage = bool(snapshot.outage or budgets.is_out.any())
    yield _gauge("outage", "1 while missing data holds pods.", has_outage)

    projection = snapshot.limits.project(PodCost())
    eligible = int(projection.eligible.sum())
    refused = int(projection.refused.sum())
    yield _gauge("eligible_nodes", "Nodes within their limits.", eligible)
    yield _gauge("refused_nodes", "Nodes past a limit or without a sample.", refused)


def _accounts(snapshot: Snapshot) -> Iterator[GaugeMetricFamily]:
    account = snapshot.budgets.shown(snapshot.cost_of_no_pod())
    for name, text, values in (
        ("measured", "A budget's value at a site.", account.measured),
        ("in_flight", "What pods in flight will add to it.", account.in_flight),
        ("reserved", "What is kept for pods that go first.", account.reserved),
        ("holdback", "What stays empty after shedding, or before a cut.", account.holdback),
        ("tolerance", "What it may reach.", account.tolerance),
        ("headroom", "The tolerance, less all the other terms.", account.headroom),
    ):
        family = GaugeMetricFamily(f"berth_scorer_budget_{name}", text, labels=["budget", "site"])
        for key, value in zip(snapshot.budgets.layout.site_keys, values, strict=False):
            family.add_metric(key, value)
        yield family


def _gauge(name: str, text: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"berth_scorer_{name}", text, value=float(value))
