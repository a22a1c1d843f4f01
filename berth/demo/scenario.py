"""The demo's fleet, its simulated metrics, and its pods."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from berth.sandbox import objects
from berth.sandbox.monitoring import Sample
from kube.annotations import (
    BUILD,
    POWER_PROFILE,
    PROJECT,
    SCHEDULE,
    STAGE_TYPE,
    THROTTLE,
    WORKLOAD_CLASS,
)
from kube.objects import Json
from webhook.rules.joulie import DRAINING

NAMESPACE = objects.namespace("demo", {SCHEDULE: "true"})
# The sites' supplies allow 297 W. The rest is room for the doubt in a learnt figure.
POWER_BUDGET = 308
_SITE = "topology.kubernetes.io/zone"
_GRID_WATTS = 225
CLEAR_SKY_WATTS = 85
SKIES = (("cloudy", 60), ("clear again", CLEAR_SKY_WATTS))
_CORES = 8
_IDLE_WATTS = 15
WATTS_PER_CORE = 12
_DEGREES_PER_CORE = 2


class Machine(NamedTuple):
    node: Json
    role: str
    idle_cpu: float
    idle_temperature: float

    @property
    def name(self) -> str:
        return str(self.node["metadata"]["name"])

    @property
    def site(self) -> str:
        return str(self.node["metadata"]["labels"][_SITE])


def _node(name: str, site: str, labels: dict[str, str], **spec: Any) -> Json:
    return objects.node(name, {_SITE: site, **labels}, **spec)


FLEET = (
    Machine(_node("eco", "solar", {POWER_PROFILE: "eco"}), "eco", 25, 45),
    Machine(
        _node("draining", "solar", {POWER_PROFILE: "eco", DRAINING: "true"}),
        "eco, draining",
        40,
        34,
    ),
    Machine(_node("fast", "grid", {POWER_PROFILE: "performance"}), "performance", 8, 62),
    Machine(_node("plain", "grid", {}), "no Joulie labels", 20, 48),
    Machine(_node("hot", "grid", {POWER_PROFILE: "performance"}), "overheated", 2, 91),
    Machine(
        _node("shop", "grid", {}, taints=[objects.taint(PROJECT, "shop")]),
        "for project shop",
        6,
        38,
    ),
    Machine(_node("builder", "grid", {}, taints=[objects.taint(BUILD)]), "for builds", 3, 35),
)

PODS = [
    objects.pod(name, annotations, requests={"cpu": "500m", "memory": "256Mi"})
    for name, annotations in {
        "api": {WORKLOAD_CLASS: "performance"},
        "batch": {WORKLOAD_CLASS: "eco"},
        "keep-cool": {"happyedge.io/weight-temperature": "10"},
        "needs-cpu": {"happyedge.io/weight-cpu": "10"},
        "shop-web": {PROJECT: "shop", STAGE_TYPE: "prod"},
        "shop-build": {PROJECT: "shop", BUILD: "true"},
    }.items()
]
MISSPELT_POD = objects.pod("typo", {WORKLOAD_CLASS: "perfomance"})
BURST_SIZE = 20
_BURST_LABELS = {"app": "burst"}
BURST_POD = objects.pod("", {THROTTLE: "25%"}, labels=_BURST_LABELS, requests={"cpu": "1"})
BURST = {
    "metadata": {"name": "burst"},
    "spec": {
        "replicas": BURST_SIZE,
        "selector": {"matchLabels": _BURST_LABELS},
        "template": BURST_POD,
    },
}


def samples(cores_in_use: Callable[[str], float], solar_watts: float) -> Iterator[Sample]:
    for machine in FLEET:
        cores = cores_in_use(machine.name)
        labels = {"node": machine.name, "site": machine.site}
        yield "node_cpu_percent", labels, machine.idle_cpu + 100 * cores / _CORES
        yield "node_busy_cores", labels, machine.idle_cpu * _CORES / 100 + cores
        yield "node_celsius", labels, machine.idle_temperature + _DEGREES_PER_CORE * cores
        yield "node_watts", labels, _IDLE_WATTS + WATTS_PER_CORE * cores
    for site, watts in (("grid", _GRID_WATTS), ("solar", solar_watts)):
        yield "supply_watts", {"site": site}, watts


def scorer_config(prometheus_url: str) -> Json:
    return {
        "prometheusURL": prometheus_url,
        "scrapeInterval": "500ms",
        "inFlight": {"window": "3s", "warmUp": "6s", "usage": {"cpu": "node_busy_cores"}},
        "metrics": {
            "cpu": {
                "query": "node_cpu_percent",
                "unit": "%",
                "ideal": 0,
                "worst": 90,
                "weight": 1,
                "impact": {"perNodeShare": {"cpu": 100}},
            },
            "temperature": {"query": "node_celsius", "ideal": 30, "worst": "80°C", "weight": 1},
        },
        "clusterMetrics": {
            "power": {
                "query": "sum(node_watts)",
                "tolerance": POWER_BUDGET,
                "impact": "auto",
            },
            "feed": {
                "query": "sum by (site) (node_watts)",
                "toleranceQuery": "supply_watts",
                "topologyKey": _SITE,
                "topologyLabel": "site",
                "onBreach": "evict",
                "breachFor": "1s",
                "impact": {"perRequest": {"cpu": WATTS_PER_CORE}},
            },
        },
    }
