"""The scheduler's own Prometheus metrics."""

import collections
from collections.abc import Iterable, Mapping

from prometheus_client import Counter, Gauge

from scheduler.queue.waits import PAUSED, SCHEDULER_ERROR, UNSCHEDULABLE, Wait

ATTEMPTS = Counter("berth_scheduler_attempts", "Tries to place a pod.", ["result"])
PLACED = ATTEMPTS.labels("placed")
BINDS = Counter("berth_scheduler_binds", "Pods bound.")
PENDING = Gauge("berth_scheduler_pending_pods", "Pods that wait, by reason.", ["reason"])
LEADER = Gauge("berth_scheduler_leader", "1 while this replica is the one that binds.")
SCORER_UP = Gauge("berth_scheduler_scorer_up", "1 if the leader's last call to the scorer worked.")
WATCHES_UP = Gauge("berth_scheduler_watches_up", "0 while a watch keeps failing.")
VICTIMS = Counter("berth_scheduler_preemption_victims", "Pods deleted to make room for others.")
BUDGET_WAITING = Gauge(
    "berth_scheduler_budget_waiting_pods", "Pods that wait for a budget.", ["budget", "site"]
)
EVICTIONS = Counter(
    "berth_scheduler_evictions", "Evictions asked for, to bring relief.", ["metric", "result"]
)
SHADOW = Counter(
    "berth_scheduler_shadow_decisions", "Other schedulers' binds, judged.", ["outcome"]
)
BREACHES = Gauge(
    "berth_scheduler_breach_seconds",
    "How long a node or a site has been over.",
    ["metric", "place"],
)
SHADOW_OUTCOMES = ("agreed", "otherwise", "refused", "waited")
for _outcome in SHADOW_OUTCOMES:
    SHADOW.labels(_outcome)

_shown: dict[Gauge, set[tuple[str, str]]] = collections.defaultdict(set)


def count_waiting(waits: Iterable[Wait | None], sites: Iterable[tuple[str, str]]) -> None:
    """A pod that several sites refuse counts at each."""
    answers = [wait for wait in waits if wait]
    sharing, distinct = collections.Counter(map(id, answers)), {id(each): each for each in answers}
    by_reason = dict.fromkeys((UNSCHEDULABLE, PAUSED, SCHEDULER_ERROR), 0)
    by_site = dict.fromkeys(sites, 0)
    for key, wait in distinct.items():
        by_reason[wait.condition.reason] += sharing[key]
        for site in by_site.keys() & (wait.on_snapshot.sites if wait.on_snapshot else ()):
            by_site[site] += sharing[key]
    for reason, count in by_reason.items():
        PENDING.labels(reason).set(count)
    show_only(BUDGET_WAITING, by_site)


def show_only(gauge: Gauge, values: Mapping[tuple[str, str], float]) -> None:
    for labels in _shown[gauge] - values.keys():
        gauge.remove(*labels)
    for labels, value in values.items():
        gauge.labels(*labels).set(value)
    _shown[gauge] = set(values)
