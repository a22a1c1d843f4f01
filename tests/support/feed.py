"""A closed loop: the real engine and estimator, over simulated nodes whose meters lag.

By default three nodes idle at 300 W in all, a busy core adds 10 W, and the tolerance is 500 W.
"""

import copy
import functools
import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from berth.sandbox import objects
from kube.objects import dig, format_time
from kube.quantity import nano_units
from scoring.learning.estimator import Estimator
from scoring.metrics.results import Result
from scoring.model.series import Series
from scoring.readings.witnesses import Witnesses
from tests.support.rig import Rig
from tests.support.snapshots import config_of

GPU = "nvidia.com/gpu"
SUMMED = "sum(node_watts)"
STEP = 5
POLL = 15
WINDOW = 60
WARM_UP = 600
WATTS_FOR_A_CORE = 10
WATTS_FOR_A_GPU = 400
TRUE_IMPACT = {"perRequest": {"cpu": WATTS_FOR_A_CORE, GPU: WATTS_FOR_A_GPU}}
IDLE_DEGREES = 40
DEGREES_FOR_A_CORE = 4


def at_once(_age):
    return 1.0


def late(seconds):
    return lambda age: float(age >= seconds)


def ramping(seconds):
    return lambda age: min(age / seconds, 1.0)


def stepping(seconds, first_share=0.35):
    return lambda age: first_share if age < seconds else 1.0


def pausing(after, seconds):
    return lambda age: float(not after <= age < after + seconds)


@functools.cache
def _in_cores(limit):
    return nano_units(limit) / 1e9 if limit else math.inf


def made_once(make):
    """For a function that runs a feed up to where several tests begin. Each gets its own copy."""
    made = {}

    def copy_of_it(*arguments, **options):
        key = repr((arguments, options))
        if key not in made:
            made[key] = make(*arguments, **options)
        return copy.deepcopy(made[key])

    return copy_of_it


class Load(NamedTuple):
    cores: float
    gpus: float = 0
    shape: Callable[[float], float] = at_once
    """From the seconds since its start to the share of its load that is on."""
    starts_after: float = STEP
    backs_off: str | None = None
    """Its container's reason for waiting until then."""


class Feed:
    def __init__(
        self, *, idle=300, nodes="abc", room=None, sees=(), budget=None, steps_behind=2, **args
    ):
        """`sees` may hold "usage" and "podQuery". Otherwise there is only the budget's query,
        which with "meters" is a sum of the nodes' own.

        A reading is `steps_behind` old when it is polled.
        """
        power = {"query": "drawn", "tolerance": 500, **(budget or {})}
        if "meters" in sees:
            power["query"] = SUMMED
        if "podQuery" in sees:
            power["podQuery"] = "pod_watts"
        in_flight = {"usage": {"cpu": "cores"}, **args.pop("inFlight", {})}
        args = {"clusterMetrics": {"power": power}, "podUsage": "pod_cores", **args}
        self.supply = power["tolerance"]
        """For a budget whose `toleranceQuery` is "supply"."""
        if "toleranceQuery" in power:
            del power["tolerance"]
        self.rig = Rig(config=config_of(inFlight=in_flight, **args))
        for name in nodes:
            self.rig.node(name, allocatable={"cpu": "64", "memory": "256Gi", **(room or {})})
        self.rig.scorer_sees_pods = True
        self.idle = idle
        self.nodes = nodes
        self.loads = {}
        self.silent = set()
        self.frozen = set()
        """The nodes whose meters have vanished, and those whose meters stand still."""
        self._metered = {}
        self.peak = idle
        self.hottest = IDLE_DEGREES
        self.seconds = 0
        self._sees = sees
        self._bound_at = {}
        self._started_at = {}
        self._cores = {}
        """By pod, as of the last step."""
        self._readings = deque([self._read()], maxlen=steps_behind + 1)
        self._estimator = Estimator(self.rig.scorer.view)
        self._poll()

    def add(self, count, load, *, workload="work", owner="ReplicaSet", image="app", **fields):
        """Pods request what they use, unless `requests` says otherwise."""
        requests = {"cpu": f"{load.cores:g}"} | ({GPU: str(load.gpus)} if load.gpus else {})
        container = objects.container(requests=fields.pop("requests", requests), image=image)
        container["command"] = fields.pop("command", None)
        first = len(self.loads)
        names = [f"{workload}-{number:03}" for number in range(first, first + count)]
        for name in names:
            self.loads[name] = load
            spec = {"containers": [copy.deepcopy(container)], **fields}
            self.rig.add(name, owner=owner, workload=workload, **spec)
        return names

    def reconfigure(self, config):
        self.rig.scorer.set_results(config, {})
        self._estimator = Estimator(self.rig.scorer.view)

    def end(self, name):
        """It exits with 0."""
        rig = self.rig
        rig.engine.pods.ledger.set_succeeded(f"ns/{name}", name, rig.now)
        self.fail(name)

    def fail(self, name):
        self.rig.end(name)
        self._started_at.pop(name, None)

    def run(self, seconds):
        for _ in range(seconds // STEP):
            self.rig.run()
            self._be_the_kubelets()
            self.rig.now += STEP
            self.seconds += STEP
            self._cores = {name: self._cores_now(name) for name in self._started_at}
            self._readings.append(self._read())
            self.peak = max(self.peak, self.watts())
            self.hottest = max(self.hottest, *map(self._degrees_on, self.nodes))
            if self.seconds % POLL == 0:
                self._poll()
        return self

    def watts(self):
        return self.idle + sum(map(self._watts_of, self._started_at))

    def bound(self, workload=""):
        return {name: node for name, node in self.rig.bound().items() if name.startswith(workload)}

    def limit_of(self, name):
        """In cores."""
        container = self.rig.pods[name]["spec"]["containers"][0]
        return _in_cores(dig(container, "resources", "limits", "cpu"))

    def throttled(self):
        return {pod.name for pod in self.rig.engine.pods.throttled.values()}

    def causes(self, name):
        refusal = self.rig.engine.pods.pending[f"ns/{name}"].wait.refusal
        return [each.cause for each in refusal.budgets]

    def _be_the_kubelets(self):
        rig = self.rig
        for name in set(rig.evicted) & set(rig.pods):
            self.end(name)
        for name in rig.bound().keys() - self._started_at.keys():
            load = self.loads[name]
            waited = rig.now - self._bound_at.setdefault(name, rig.now)
            if waited >= load.starts_after:
                self._started_at[name] = rig.now
                self._set_state(name, "Running", running={"startedAt": format_time(rig.now)})
            elif load.backs_off and waited == STEP:
                phase = "Running" if load.backs_off == "CrashLoopBackOff" else "Pending"
                self._set_state(name, phase, waiting={"reason": load.backs_off})

    def _set_state(self, name, phase, **state):
        own = {"name": "app", "state": state, "resources": {}}
        status = self.rig.pods[name].setdefault("status", {})
        status |= {"phase": phase, "containerStatuses": [own]}
        self.rig.show(name)

    def _share_of(self, name):
        return self.loads[name].shape(self.rig.now - self._started_at[name])

    def _cores_of(self, name):
        return self._cores[name]

    def _cores_now(self, name):
        cores = self.loads[name].cores * self._share_of(name)
        return min(cores, self.limit_of(name))

    def _watts_of(self, name):
        gpus = self.loads[name].gpus * self._share_of(name)
        return WATTS_FOR_A_CORE * self._cores_of(name) + WATTS_FOR_A_GPU * gpus

    def _cores_on(self, node):
        return sum(map(self._cores_of, self._running_on(node)))

    def _running_on(self, node):
        pods = self.rig.pods
        return (name for name in self._started_at if pods[name]["spec"]["nodeName"] == node)

    def _meter_on(self, node):
        if node not in self.frozen:
            flicker = self.seconds % 7 / 10_000
            watts = self.idle / len(self.nodes) + sum(map(self._watts_of, self._running_on(node)))
            self._metered[node] = watts - flicker
        return self._metered[node]

    def _degrees_on(self, node):
        return IDLE_DEGREES + DEGREES_FOR_A_CORE * self._cores_on(node)

    def _read(self):
        def by_node(value_on):
            return [Series({"node": node}, value_on(node)) for node in self.nodes]

        def by_pod(value_of):
            pods = self._started_at
            return [Series({"namespace": "ns", "pod": name}, value_of(name)) for name in pods]

        readings = {"drawn": [Series({}, self.watts())], "degrees": by_node(self._degrees_on)}
        readings["supply"] = [Series({}, self.supply)]
        if "usage" in self._sees:
            readings |= {"cores": by_node(self._cores_on), "pod_cores": by_pod(self._cores_of)}
        if "podQuery" in self._sees:
            readings["pod_watts"] = by_pod(self._watts_of)
        if "meters" in self._sees:
            meters = [it for it in by_node(self._meter_on) if it.labels["node"] not in self.silent]
            readings |= {"meters": meters, SUMMED: [Series({}, sum(it.value for it in meters))]}
        return readings

    def _poll(self):
        rig = self.rig
        scorer = rig.scorer
        readings = self._readings[0].items()
        results = {query: Result(series, rig.now, None) for query, series in readings}
        if SUMMED in results:
            witnesses = Witnesses(rig.now, parts=results["meters"].good)
            results[SUMMED] = replace(results[SUMMED], witnesses=witnesses)
        scorer.set_results(scorer.config, results)
        scorer.learnt = scorer.estimate(self._estimator, rig.now, rig.engine.pods.ledger)()
