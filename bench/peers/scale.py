"""Berth's own cost on a large fleet of sites, against a tenth of it, with gates and throttling.

Each budget has only its queries, so impacts are learnt as they are by default. Both fleets get the
same time for each phase, since Berth also has a cost for every second that it runs.
"""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from bench.markdown import print_table
from bench.peers.arena import NODES, PODS, create_all
from bench.peers.measuring import cpu_seconds, megabytes
from berth.sandbox import objects, servers
from berth.sandbox.control_plane import ControlPlane
from berth.sandbox.core import Sandbox
from berth.sandbox.kubelets import Kubelets
from berth.sandbox.monitoring import Monitoring, Sample
from berth.sandbox.processes import Process, wait_for
from kube.annotations import THROTTLE
from kube.gate import BUDGET_GATE, gates_of
from kube.objects import Json
from kube.watch import Watch

_SITES = (20, 200)
_NODES_AT_A_SITE = 10
_PODS_ON_A_NODE = 10
_GATED_PODS_AT_A_SITE = 5
_ONE_SITE_IS_CUT_IN = 10
_IDLE_WATTS = 100
_WATTS_FOR_A_CORE = 10
_FULL_SITE_WATTS = _NODES_AT_A_SITE * (_IDLE_WATTS + _PODS_ON_A_NODE * _WATTS_FOR_A_CORE)
_AMPLE_WATTS = 10 * _FULL_SITE_WATTS
_CUT_WATTS = 0.85 * _FULL_SITE_WATTS
# A meter that never moves would be taken for a stuck one.
_SECONDS_TO_DRIFT_A_WATT = 100
_POLL = "2s"
_WINDOW = "8s"
_STEADY_SECONDS = 20
_RELEASING_SECONDS = 20
_THROTTLING_SECONDS = 60
# Looking at every pod would otherwise starve the stand-in for kubelets.
_SECONDS_BETWEEN_LOOKS = 0.5
_LONGEST_WAIT_SECONDS = 900


class _Costs(NamedTuple):
    """The first four are seconds of CPU."""

    start_up: float
    steady: float
    releasing: float
    throttling: float
    megabytes: float


_COLUMNS = (
    "Starting, CPU s",
    f"{_STEADY_SECONDS} s of running",
    f"Releasing, in {_RELEASING_SECONDS} s",
    f"A cut, over {_THROTTLING_SECONDS} s",
    "Memory, MB",
)


def run() -> None:
    rows = []
    costs = []
    for sites in _SITES:
        with Sandbox() as sandbox:
            fleet = _Fleet(sandbox, sites)
            costs.append(fleet.measure())
        rows.append([fleet.title, *(f"{each:.1f}" for each in costs[-1])])
    ratios = (f"{large / small:.1f}x" for small, large in zip(*costs, strict=True))
    print_table("Scale", ["", *_COLUMNS], [*rows, ["Ratio", *ratios]])


class _Fleet:
    def __init__(self, sandbox: Sandbox, sites: int) -> None:
        self._supplies = {f"site-{number}": float(_AMPLE_WATTS) for number in range(sites)}
        self._site_of = {
            f"{site}-node-{number}": site
            for site in self._supplies
            for number in range(_NODES_AT_A_SITE)
        }
        self._pods = len(self._site_of) * _PODS_ON_A_NODE
        self.title = f"{len(self._site_of):,} nodes, {sites} sites, {self._pods:,} pods"
        self._plane = ControlPlane(sandbox)
        self._kubelets = Kubelets(self._plane)
        self._monitoring = Monitoring(sandbox, self._samples, scrape_interval=_POLL)
        self._berth: list[Process] = []

    def measure(self) -> _Costs:
        self._fill()
        self._start_berth()
        self._release("first", count=1)  # Its release shows that Berth has started.
        return _Costs(
            start_up=cpu_seconds(*self._berth),
            steady=self._cpu_for(lambda: None, _STEADY_SECONDS),
            releasing=self._cpu_for(self._release_at_each_site, _RELEASING_SECONDS),
            throttling=self._cpu_for(self._meet_a_cut, _THROTTLING_SECONDS),
            megabytes=megabytes(*self._berth),
        )

    def _cpu_for(self, work: Callable[[], None], seconds: float) -> float:
        """Over that time, or until the work is done if that is later."""
        before = cpu_seconds(*self._berth)
        started = time.monotonic()
        work()
        time.sleep(max(started + seconds - time.monotonic(), 0))
        return cpu_seconds(*self._berth) - before

    def _fill(self) -> None:
        room = {"cpu": "32", "memory": "128Gi"}
        nodes = (
            objects.node(name, {"site": site}, allocatable=room)
            for name, site in self._site_of.items()
        )
        create_all(self._plane, NODES, nodes)
        pods = (
            objects.pod(f"{node}-{number}", {THROTTLE: "25%"}, requests={"cpu": "1"}, nodeName=node)
            for node in self._site_of
            for number in range(_PODS_ON_A_NODE)
        )
        create_all(self._plane, PODS, pods)
        _wait(lambda: sum(self._kubelets.cores_by_node().values()) == self._pods, "the pods to run")

    def _start_berth(self) -> None:
        feed = {
            "query": "sum by (site) (node_watts)",
            "toleranceQuery": "supply_watts",
            "topologyKey": "site",
            "onBreach": "throttle",
        }
        config = {
            "prometheusURL": self._monitoring.url,
            "scrapeInterval": _POLL,
            "inFlight": {"window": _WINDOW},
            "breachFor": _WINDOW,
            "clusterMetrics": {"feed": feed},
        }
        scorer = servers.start_scorer(self._plane, config)
        scorer.process.wait_ready()
        scheduler = servers.start_scheduler(self._plane, scorer.url)
        self._berth = [scheduler.process, scorer.process]

    def _release_at_each_site(self) -> None:
        self._release("gated", _GATED_PODS_AT_A_SITE * len(self._supplies))

    def _release(self, prefix: str, count: int) -> None:
        """Nothing binds them, so they stay charged."""
        released = set()

        def on_pod(key: str, pod: Json | None) -> None:
            if pod and not gates_of(pod["spec"]):
                released.add(key)

        labels = {"batch": prefix}
        query = {"labelSelector": f"batch={prefix}"}
        watch = Watch(self._plane.client, PODS, parse=dict, on_change=on_pod, query=query)
        watch.start()
        gates = [{"name": BUDGET_GATE}]
        pods = (
            objects.pod(
                f"{prefix}-{number}", labels=labels, requests={"cpu": "1"}, schedulingGates=gates
            )
            for number in range(count)
        )
        create_all(self._plane, PODS, pods)
        _wait(lambda: len(released) == count, "the gated pods to be released")
        watch.stop()

    def _meet_a_cut(self) -> None:
        cut = list(self._supplies)[::_ONE_SITE_IS_CUT_IN]
        self._supplies |= dict.fromkeys(cut, _CUT_WATTS)

        def is_met() -> bool:
            by_site = dict.fromkeys(self._supplies, 0.0)
            for node, watts in self._watts_by_node().items():
                by_site[self._site_of[node]] += watts
            return all(by_site[site] <= _CUT_WATTS for site in cut)

        _wait(is_met, "the cut to be met")

    def _watts_by_node(self) -> dict[str, float]:
        cores = self._kubelets.cores_by_node()
        return {node: _IDLE_WATTS + _WATTS_FOR_A_CORE * cores[node] for node in self._site_of}

    def _samples(self) -> Iterator[Sample]:
        into_this_second = time.time() % 1
        flicker = into_this_second / _SECONDS_TO_DRIFT_A_WATT
        for node, watts in self._watts_by_node().items():
            yield "node_watts", {"node": node, "site": self._site_of[node]}, watts - flicker
        for site, watts in list(self._supplies.items()):
            yield "supply_watts", {"site": site}, watts


def _wait(check: Callable[[], bool], what: str) -> None:
    wait_for(check, what, timeout=_LONGEST_WAIT_SECONDS, pause=_SECONDS_BETWEEN_LOOKS)
