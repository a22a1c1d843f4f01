"""The policies compared: a scorer's config, and what the scorer has seen before the run."""

import json
from enum import Enum, auto
from typing import Literal, NamedTuple

from bench.placement.hardware import Hardware
from bench.placement.scenarios import WORST_CPU, WORST_TEMPERATURE
from bench.placement.world import SCRAPE_SECONDS, World
from kube.objects import Json
from scoring.config.loading import parse_config
from scoring.config.schema import Config

GPU = "nvidia.com/gpu"
CPU_USAGE = "avg_over_time(cores[2m])"
SITE_WATTS = "sum by (site) (node_watts)"
TOTAL_WATTS = "sum(node_watts)"
AS_ONE_METER = {SITE_WATTS: "site_feed", TOTAL_WATTS: "room_feed"}
POD_WATTS = "pod_watts"

_CPU = {"query": "cpu", "ideal": 0, "worst": WORST_CPU, "weight": 1}
_HEAT = {"query": "temperature", "ideal": 30, "worst": WORST_TEMPERATURE, "weight": 1}
_RANKED_WATTS = {
    "query": "watts_over_idle",
    "ideal": 0,
    "worst": 100,
    "weight": 3,
    "limit": False,
    "impact": "auto",
}
# By then 95% of a change in heat has shown.
_TIME_CONSTANTS_IN_A_WINDOW = 3
_SHORTEST_WINDOW_SECONDS = 60


class Past(Enum):
    NONE = auto()
    """The scorer has just started."""
    IDLE = auto()
    """It has seen the fleet stand idle for three minutes."""
    SHORT_HISTORY = auto()
    """It has read seven windows of load from Prometheus. That shows no pods."""
    HISTORY = auto()
    """The same, for an hour."""
    WATCHED = auto()
    """It has been running for an hour, beside another scheduler."""


class Policy(NamedTuple):
    name: str
    impact: Literal["by hand", "none"] | None = None
    """None for the default."""
    past: Past = Past.IDLE
    has_limits: bool = True
    has_budget: bool = True
    sees_usage: bool = True
    """Of nodes."""
    sees_pod_usage: bool = True
    has_pod_query: bool = False
    has_one_meter: bool = False
    """For each site, of no known unit. Otherwise a budget sums the nodes' meters of watts."""
    cooldown: str = "0s"
    ranks_watts: bool = False
    breach_for: str | None = None
    """With one, it evicts."""
    evictions_per_minute: int = 10
    throttle_share: float = 0.25
    """Of its request, that a pod which opts in may be cut to."""

    def config(self, world: World) -> Config:
        args: Json = {
            "prometheusURL": "http://127.0.0.1:1",
            "scrapeInterval": f"{SCRAPE_SECONDS:g}s",
            "postBindDelay": self.cooldown,
            "inFlight": {},
            "metrics": {},
            "clusterMetrics": self._budgets(world) if self.has_budget and world.budget else {},
        }
        if self.sees_usage:
            usage = {"cpu": CPU_USAGE}
            if world.gpus.any():
                usage[GPU] = "gpus"
            args["inFlight"]["usage"] = usage
        if self.has_limits:
            args["metrics"]["cpu"] = dict(_CPU)
            args["metrics"]["heat"] = dict(_HEAT)
        if self.breach_for:
            args |= {"onBreach": "evict", "breachFor": self.breach_for}
            args["evictionsPerMinute"] = self.evictions_per_minute
        if not self.sees_pod_usage:
            args["podUsage"] = ""
        if self.ranks_watts:
            args["metrics"]["watts"] = dict(_RANKED_WATTS)
        if self.impact == "by hand":
            _add_true_figures(args, world.kinds)
        elif self.impact == "none":
            args["inFlight"]["impact"] = "none"
        return parse_config(json.dumps(args), self.name)

    def _budgets(self, world: World) -> Json:
        budgets: Json = {"power": {"query": SITE_WATTS, "toleranceQuery": "supply"}}
        if len(world.site_shares) > 1:
            budgets["power"]["topologyKey"] = "site"
        if world.site_budgets is not None:
            budgets["room"] = {"query": TOTAL_WATTS, "tolerance": world.budget}
        for budget in budgets.values():
            if self.has_pod_query:
                budget["podQuery"] = POD_WATTS
            if self.has_one_meter:
                budget["query"] = AS_ONE_METER[budget["query"]]
        return budgets


def _add_true_figures(args: Json, kinds: list[Hardware]) -> None:
    """Each class's own, with the windows that the manual gives."""
    draws = {
        kind.name: {"perRequest": {"cpu": kind.watts_per_core, GPU: kind.watts_per_gpu}}
        for kind in kinds
    }
    for budget in args["clusterMetrics"].values():
        budget["impact"] = {"groups": draws}
    if "heat" not in args["metrics"]:
        return
    args["metrics"]["cpu"]["impact"] = {"perNodeShare": {"cpu": 100}, "window": "90s"}
    args["groups"] = {}
    for kind in kinds:
        degrees = {"cpu": kind.watts_per_core * kind.degrees_per_watt}
        seconds = max(_TIME_CONSTANTS_IN_A_WINDOW * kind.thermal_seconds, _SHORTEST_WINDOW_SECONDS)
        window = f"{seconds:.0f}s"
        heat = {**_HEAT, "impact": {"perRequest": degrees, "window": window}}
        args["groups"][kind.name] = {"heat": heat}


LEAST_ALLOCATED = Policy("Least allocated", impact="none", has_limits=False, has_budget=False)
BY_HAND = Policy("True figures, by hand", impact="by hand")
FROM_NOTHING = Policy("Defaults, from nothing")
WITH_HISTORY = Policy("Defaults, an hour of history", past=Past.HISTORY)
POLICIES = (
    LEAST_ALLOCATED,
    Policy("A 10 s cooldown", cooldown="10s"),
    Policy("`impact: none`", impact="none"),
    BY_HAND,
    FROM_NOTHING,
    FROM_NOTHING._replace(name="The same, from one meter a site", has_one_meter=True),
    Policy("Defaults, seven windows of history", past=Past.SHORT_HISTORY),
    WITH_HISTORY,
    WITH_HISTORY._replace(name="The same, with watts ranked", ranks_watts=True),
    Policy("Defaults, after running for an hour", past=Past.WATCHED),
)
"""For the scenarios. Work is compared with BY_HAND's."""

QUERY_ALONE = Policy(
    "From nothing", past=Past.NONE, has_limits=False, sees_usage=False, sees_pod_usage=False
)
TRUE_FIGURES = QUERY_ALONE._replace(name="True figures", impact="by hand", past=Past.WATCHED)
QUERY_WITH_HISTORY = QUERY_ALONE._replace(name="With history", past=Past.WATCHED)
WITH_USAGE = QUERY_ALONE._replace(
    name="From nothing, with usage", sees_usage=True, sees_pod_usage=True
)
WITH_POD_QUERY = QUERY_ALONE._replace(name="From nothing, with `podQuery`", has_pod_query=True)
WITH_ONE_METER = QUERY_ALONE._replace(name="From nothing, with one meter", has_one_meter=True)
QUERY_POLICIES = (
    TRUE_FIGURES,
    QUERY_ALONE,
    QUERY_WITH_HISTORY,
    WITH_USAGE,
    WITH_POD_QUERY,
    WITH_ONE_METER,
)
"""For the loads. Work is compared with that of TRUE_FIGURES."""
