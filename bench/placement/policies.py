"""The policies compared, as scorer configs. Windows and weights were chosen on seeds 100-103."""

import json
from typing import NamedTuple

from bench.placement.scenarios import HARDWARE, WORST_CPU, WORST_TEMPERATURE, Hardware, Scenario
from kube.objects import Json
from scoring.config.schema import Config, parse_config

_IDEAL_TEMPERATURE = 30
_MEAN_WATTS_PER_CORE = sum(each.cores * each.watts_per_core for each in HARDWARE) / sum(
    each.cores for each in HARDWARE
)


class Policy(NamedTuple):
    name: str
    uses_metrics: bool = True
    packs: bool = False
    cooldown: str = "0s"
    window: str = "0s"
    impact_scale: float | None = None
    """1 for the hardware's true figures."""
    margin: float = 0.0
    """How far `worst` is set inside the limit that is scored, as a part of the range."""
    ranks_watts: bool = False

    def config(self, scenario: Scenario) -> Config:
        args: Json = {
            "prometheusURL": "http://127.0.0.1:1",
            "postBindDelay": self.cooldown,
            "inFlight": {"window": self.window},
        }
        if self.packs:  # Pods that never fade make this the share of a node that is requested.
            share = {"perNodeShare": {"cpu": 1}, "window": "1000h"}
            args |= {"inFlight": {}, "metrics": {"full": self._metric("zero", 1, 0, share)}}
        if self.uses_metrics:
            impact = self._impact("perNodeShare", 100, seconds=90)
            args["metrics"] = {"cpu": self._metric("cpu", 0, WORST_CPU, impact)}
            args["groups"] = {each.name: self._group(each) for each in HARDWARE}
        if self.uses_metrics and scenario.budget_watts:
            # When efficient nodes fill first, a budget's last pods land on the hungriest.
            hungriest = max(each.watts_per_core for each in HARDWARE)
            per_core = hungriest if self.ranks_watts else _MEAN_WATTS_PER_CORE
            impact = self._impact("perRequest", per_core, seconds=60)
            budget = {"query": "total_watts", "tolerance": scenario.budget_watts, "impact": impact}
            args["clusterMetrics"] = {"power": budget}
        return parse_config(json.dumps(args), self.name)

    def _group(self, hardware: Hardware) -> Json:
        degrees = hardware.watts_per_core * hardware.degrees_per_watt
        heat = self._impact("perRequest", degrees, seconds=2 * hardware.thermal_seconds)
        metrics = {"heat": self._metric("temperature", _IDEAL_TEMPERATURE, WORST_TEMPERATURE, heat)}
        if self.ranks_watts:
            draw = self._impact("perRequest", hardware.watts_per_core, seconds=30)
            metrics["watts"] = {**self._metric("watts", 0, 200, draw), "weight": 3}
        return metrics

    def _metric(self, query: str, ideal: float, limit: float, impact: Json | None) -> Json:
        worst = limit - self.margin * (limit - ideal)
        return {"query": query, "ideal": ideal, "worst": worst, "weight": 1, "impact": impact}

    def _impact(self, per: str, amount: float, *, seconds: float) -> Json | None:
        scale = self.impact_scale
        return None if scale is None else {per: {"cpu": amount * scale}, "window": f"{seconds:g}s"}


POLICIES = (
    Policy("least allocated", uses_metrics=False),
    Policy("most allocated", uses_metrics=False, packs=True),
    Policy("stale TOPSIS"),
    Policy("TOPSIS, 10 s cooldown", cooldown="10s"),
    Policy("Berth, no impact", window="60s"),
    Policy("Berth, right impact", window="60s", impact_scale=1.0),
    Policy("Berth, impact 30% low", window="60s", impact_scale=0.7),
    Policy("Berth, impact 30% high", window="60s", impact_scale=1.3),
    Policy("Berth, right, 15% margin", window="60s", impact_scale=1.0, margin=0.15),
    Policy("Berth, right, watts ranked", window="60s", impact_scale=1.0, ranks_watts=True),
)
