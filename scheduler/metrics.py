"""The scheduler's own Prometheus metrics."""

import collections
from collections.abc import Iterable, Mapping
from enum import StrEnum, auto
from typing import TypeVar

from prometheus_client import Counter, Gauge

from scheduler.accounting.use import Use
from scheduler.queue.waits import PAUSED, SCHEDULER_ERROR, UNSCHEDULABLE, Wait
from scoring.model.account import AccountKey
from scoring.model.publication import SiteKey

ATTEMPTS = Counter("berth_scheduler_attempts", "Tries to place a pod.", ["result"])
PLACED = ATTEMPTS.labels("placed")
BINDS = Counter("berth_scheduler_binds", "Pods bound.")
RELEASES = Counter("berth_scheduler_releases", "Pods let through the gate.")
PENDING = Gauge("berth_scheduler_pending_pods", "Pods that wait, by reason.", ["reason"])
LEADER = Gauge("berth_scheduler_leader", "1 while this replica is the one that binds.")
SCORER_UP = Gauge("berth_scheduler_scorer_up", "1 if the leader's last call to the scorer worked.")
WATCHES_UP = Gauge("berth_scheduler_watches_up", "0 while a watch keeps failing.")
VICTIMS = Counter("berth_scheduler_preemption_victims", "Pods deleted to make room for others.")
BUDGET_WAITING = Gauge(
    "berth_scheduler_budget_waiting_pods", "Pods that wait for a budget.", ["budget", "site"]
)
BUDGET_USED = Gauge(
    "berth_scheduler_budget_used", "What running pods draw.", ["budget", "site", "namespace"]
)
EVICTIONS = Counter(
    "berth_scheduler_evictions", "Evictions asked for, to shed load.", ["metric", "result"]
)
RESIZES = Counter(
    "berth_scheduler_resizes", "Resizes asked for, to shed load.", ["direction", "result"]
)
THROTTLED = Gauge("berth_scheduler_throttled_pods", "Pods that have yet to be restored.")
SHADOW = Counter(
    "berth_scheduler_shadow_decisions", "Other schedulers' binds, judged.", ["outcome"]
)
BREACHES = Gauge(
    "berth_scheduler_breach_seconds",
    "How long a node or a site has been over.",
    ["metric", "place"],
)


class ShadowOutcome(StrEnum):
    AGREED = auto()
    OTHERWISE = auto()
    REFUSED = auto()
    WAITED = auto()


for _outcome in ShadowOutcome:
    SHADOW.labels(_outcome)

_Labels = TypeVar("_Labels", bound=tuple[str, ...])
_shown: dict[Gauge, set[tuple[str, ...]]] = collections.defaultdict(set)


def show_waiting(waits: Iterable[Wait | None], sites: Iterable[SiteKey]) -> None:
    """A pod that several sites refuse counts at each."""
    by_reason = dict.fromkeys((UNSCHEDULABLE, PAUSED, SCHEDULER_ERROR), 0)
    by_site = dict.fromkeys(sites, 0)
    # Pods that are alike share one wait.
    for wait, count in collections.Counter(filter(None, waits)).items():
        by_reason[wait.condition.reason] += count
        for site in by_site.keys() & (wait.on_snapshot.sites if wait.on_snapshot else ()):
            by_site[site] += count
    for reason, count in by_reason.items():
        PENDING.labels(reason).set(count)
    _show_only(BUDGET_WAITING, by_site)


def show_breaches(ages: Mapping[AccountKey, float]) -> None:
    _show_only(BREACHES, {(key.metric, key.name): age for key, age in ages.items()})


def show_use(use: Use) -> None:
    _show_only(BUDGET_USED, use)


def clear_leaders_gauges() -> None:
    _show_only(BUDGET_USED, {})
    _show_only(BREACHES, {})
    _show_only(BUDGET_WAITING, {})
    PENDING.clear()
    THROTTLED.set(0)


def _show_only(gauge: Gauge, values: Mapping[_Labels, float]) -> None:
    for labels in _shown[gauge] - values.keys():
        gauge.remove(*labels)
    for labels, value in values.items():
        gauge.labels(*labels).set(value)
    _shown[gauge] = set(values)
