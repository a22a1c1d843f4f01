"""Rigs that are over a limit or a budget, and the passing of time on them."""

from scoring.metrics.results import Result
from scoring.model.series import Series
from tests.support.rig import Rig
from tests.support.snapshots import config_of
from tests.support.specs import metric

WINDOW, BREACH_FOR = 60, 30
FOUR_DEGREES = {"perRequest": {"cpu": 4}}
TEN_WATTS = {"perRequest": {"cpu": 10}}
READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
OFFERED = {"berth.dev/evict": "true"}
ZONE = "topology.kubernetes.io/zone"
BIG = {"cpu": "64"}


def relieving(**args):
    return config_of(**{"onBreach": "evict", "breachFor": f"{BREACH_FOR}s", **args})


def hot_rig(impact=FOUR_DEGREES, pods=6, temp=87, **args):
    """Node `hot` is over its limit of 80, and `cool` has room."""
    rig = Rig(config=relieving(metrics={"temp": metric("temp", 30, 80, impact=impact)}, **args))
    for name in ("hot", "cool"):
        rig.node(name, allocatable=BIG)
    for number in range(pods):
        run_on(rig, "hot", f"p{number}")
    heat(rig, temp)
    return rig


def site_rig(impact=TEN_WATTS, pods=10, power=125, in_flight=None, **budget):
    power_budget = {"query": "power", "toleranceQuery": "supply", "impact": impact, **budget}
    rig = Rig(config=relieving(clusterMetrics={"power": power_budget}, inFlight=in_flight or {}))
    for name in ("a", "b"):
        rig.node(name, allocatable=BIG)
    for number in range(pods):
        run_on(rig, "ab"[number % 2], f"p{number}")
    rig.measure(power=power, supply=100)
    return rig


def heat(rig, hot, cool=30):
    rig.measure(temp={"hot": hot, "cool": cool})


def run_on(rig, node, name, owner="Job", cpu=1, age=3600, **fields):
    """Long since started. Each pod has a controller of its own, unless `workload` names one."""
    workload, now, rig.now = fields.pop("workload", name), rig.now, rig.now - age
    fields = {"status": READY, "requests": {"cpu": str(cpu)}, **fields}
    rig.add(name, owner=owner, workload=workload, nodeName=node, **fields)
    rig.now = now


def pass_time(rig, seconds):
    """Evicted pods end at once."""
    for _ in range(seconds // 2):
        rig.run(2)
        for name in set(rig.evicted) & set(rig.pods):
            rig.end(name)
    return rig.evicted


def first_round(rig):
    return pass_time(rig, BREACH_FOR + 10)


def said(rig):
    return rig.breaches[-1][1]


def cores_used(**by_pod):
    return Result([Series({"namespace": "ns", "pod": n}, v) for n, v in by_pod.items()], 0.0, None)
