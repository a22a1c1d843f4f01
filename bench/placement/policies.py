"""The policies compared, as scorer configs."""

import json
from typing import Literal, NamedTuple

from bench.placement.hardware import Hardware
from bench.placement.scenarios import WORST_CPU, WORST_TEMPERATURE
from bench.placement.world import SCRAPE_SECONDS, World
from kube.objects import Json
from scoring.config.loading import parse_config
from scoring.config.schema import Config

_USAGE = "avg_over_time(cores[2m])"
_HEAT = {"query": "temperature", "ideal": 30, "worst": WORST_TEMPERATURE, "weight": 1}


class Policy(NamedTuple):
    name: str
    impact: Literal["by hand", "auto"] | None = None
    uses_metrics: bool = True
    cooldown: str = "0s"
    has_history: bool = False
    ranks_watts: bool = False
    breach_for: str | None = None
    """With one, it evicts."""
    sees_pod_usage: bool = True

    def config(self, world: World) -> Config:
        args: Json = {
            "prometheusURL": "http://127.0.0.1:1",
            "scrapeInterval": f"{SCRAPE_SECONDS:g}s",
            "postBindDelay": self.cooldown,
            "inFlight": {"usage": {"cpu": _USAGE}},
        }
        if self.uses_metrics:
            cpu = {"query": "cpu", "ideal": 0, "worst": WORST_CPU, "weight": 1}
            args["metrics"] = {"cpu": cpu, "heat": _HEAT}
        if self.uses_metrics and world.budget:
            args["clusterMetrics"] = {"power": {"query": "total_watts", "toleranceQuery": "supply"}}
            if len(world.site_shares) > 1:
                args["clusterMetrics"]["power"]["topologyKey"] = "site"
        if self.breach_for:
            args |= {"onBreach": "evict", "breachFor": self.breach_for}
        if not self.sees_pod_usage:
            args["podUsage"] = ""
        if self.ranks_watts:
            watts = {"query": "watts_over_idle", "ideal": 0, "worst": 100, "weight": 3}
            args["metrics"]["watts"] = {**watts, "limit": False}
        if self.impact == "auto":
            args["inFlight"]["impact"] = "auto"
        elif self.impact:
            _add_true_figures(args, world.kinds)
        return parse_config(json.dumps(args), self.name)


def _add_true_figures(args: Json, kinds: list[Hardware]) -> None:
    """Each kind's own, with the windows that the manual gives."""
    args["metrics"]["cpu"]["impact"] = {"perNodeShare": {"cpu": 100}, "window": "90s"}
    args["groups"], draws = {}, {}
    for kind in kinds:
        degrees = {"cpu": kind.watts_per_core * kind.degrees_per_watt}
        window = f"{max(3 * kind.thermal_seconds, 60):.0f}s"
        args["groups"][kind.name] = {
            "heat": {**_HEAT, "impact": {"perRequest": degrees, "window": window}}
        }
        draws[kind.name] = {"perRequest": {"cpu": kind.watts_per_core}}
    for budget in args.get("clusterMetrics", {}).values():
        budget["impact"] = {"groups": draws}


LEAST_ALLOCATED = Policy("Least allocated", uses_metrics=False)
BY_HAND = Policy("Berth, true figures by hand", "by hand")
FROM_NOTHING = Policy("Berth, `auto`, from nothing", "auto")
WITH_HISTORY = Policy("Berth, `auto`, an hour of history", "auto", has_history=True)
POLICIES = (
    LEAST_ALLOCATED,
    Policy("A 10 s cooldown", cooldown="10s"),
    Policy("Berth, no `impact`"),
    BY_HAND,
    FROM_NOTHING,
    WITH_HISTORY,
    WITH_HISTORY._replace(name="The same, with watts ranked", ranks_watts=True),
)
