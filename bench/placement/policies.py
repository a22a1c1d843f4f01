"""The policies compared, as scorer configs. All that use metrics use the same ones."""

import json
from typing import NamedTuple

from bench.placement.scenarios import HARDWARE, WORST_CPU, WORST_TEMPERATURE, Scenario
from kube.objects import Json
from scoring.config import Config, parse_config

_WATTS_WORST = 200.0
_FLEET_WATTS_PER_CORE = sum(each.cores * each.watts_per_core for each in HARDWARE) / sum(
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

    def config(self, scenario: Scenario) -> Config:
        args: Json = {
            "prometheusURL": "http://127.0.0.1:1",
            "postBindDelay": self.cooldown,
            "inFlight": {"window": self.window},
        }
        if self.uses_metrics:
            cpu = self._metric("cpu", 0, WORST_CPU, "perNodeShare", 100, "90s")
            args["metrics"] = {"cpu": cpu}
            args["groups"] = {
                each.name: {
                    "temperature": self._metric(
                        "temperature",
                        30,
                        WORST_TEMPERATURE,
                        "perRequest",
                        each.watts_per_core * each.degrees_per_watt,
                        f"{2 * each.thermal_seconds:g}s",
                    ),
                    "watts": self._metric(
                        "watts", 0, _WATTS_WORST, "perRequest", each.watts_per_core, "30s"
                    ),
                }
                for each in HARDWARE
            }
        if self.uses_metrics and scenario.budget_watts:
            impact = self._impact("perRequest", _FLEET_WATTS_PER_CORE, "30s")
            budget = {"query": "total_watts", "tolerance": scenario.budget_watts, "impact": impact}
            args["clusterMetrics"] = {"power": budget}
        return parse_config(json.dumps(args), self.name)

    def _metric(
        self, query: str, ideal: float, worst: float, per: str, amount: float, window: str
    ) -> Json:
        impact = self._impact(per, amount, window)
        return {"query": query, "ideal": ideal, "worst": worst, "weight": 1, "impact": impact}

    def _impact(self, per: str, amount: float, window: str) -> Json | None:
        scale = self.impact_scale
        return None if scale is None else {per: {"cpu": amount * scale}, "window": window}


POLICIES = (
    Policy("least allocated", uses_metrics=False),
    Policy("most allocated", uses_metrics=False, packs=True),
    Policy("stale TOPSIS"),
    Policy("TOPSIS, 10 s cooldown", cooldown="10s"),
    Policy("Berth, no impact", window="60s"),
    Policy("Berth, right impact", window="60s", impact_scale=1.0),
    Policy("Berth, impact 30% low", window="60s", impact_scale=0.7),
    Policy("Berth, impact 30% high", window="60s", impact_scale=1.3),
)
