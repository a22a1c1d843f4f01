"""A sandbox with a fleet and six metrics, on which schedulers take turns."""

import random
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from bench.peers.checking import check_placement
from bench.peers.measuring import cpu_seconds, megabytes
from bench.peers.workload import ZONE, Workload
from bench.units import MILLISECONDS_IN_A_SECOND
from berth.sandbox import servers
from berth.sandbox.control_plane import ControlPlane
from berth.sandbox.core import Sandbox
from berth.sandbox.monitoring import Monitoring, Sample
from berth.sandbox.processes import Process, wait_for
from berth.sandbox.tools import tool
from kube.annotations import DEFAULT_SCHEDULER_NAME
from kube.objects import Json, condition
from kube.watch import Watch

PODS = "/api/v1/namespaces/default/pods"
NODES = "/api/v1/nodes"
BERTH = "Berth"
KUBE_SCHEDULER = "kube-scheduler"

_IMPACT_BY_METRIC = {
    "cpu": {"perNodeShare": {"cpu": 30}},
    "memory": {"perNodeShare": {"memory": 30}},
    "watts": {"perRequest": {"cpu": 0.2}},
    "temperature": None,
    "disk": None,
    "network": None,
}
WORST = 100
"""Of every metric."""
# The least and the most, which leave every node room.
_READINGS = (5, 50)

# One for each zone, with room for every pod.
AMPLE_BUDGET = {
    "query": "sum by (zone) (label_replace(watts, 'zone', 'zone-$1', 'node', '.*([0-2]).*'))",
    "tolerance": "100MW",
    "topologyKey": ZONE,
    "topologyLabel": "zone",
}

_CREATING_THREADS = 8
# With this, kube-scheduler chooses for itself how many nodes to score.
_ADAPTIVE_PERCENTAGE = 0
_LONGEST_WAIT_SECONDS = 300
_LONGEST_DRAIN_SECONDS = 900

Start = Callable[[], Sequence[Process]]
"""Launches a contender, and returns the processes whose costs count."""


class Turn(NamedTuple):
    start_up_seconds: float
    """From launch to the first bind."""
    rate: float
    """Binds a second."""
    rate_with_events: float
    """Timed to the last Scheduled event, where that comes after the last bind."""
    cpu_ms_per_pod: float
    megabytes: float


def _metrics() -> dict[str, Json]:
    return {
        name: {"query": name, "ideal": 0, "worst": WORST, "weight": 1, "impact": impact}
        for name, impact in _IMPACT_BY_METRIC.items()
    }


def create_all(plane: ControlPlane, path: str, items: Iterable[Json]) -> None:
    def create(item: Json) -> None:
        plane.client.post(path, item)

    with ThreadPoolExecutor(_CREATING_THREADS) as pool:
        list(pool.map(create, items))  # Reading the results raises any error.


class Arena:
    def __init__(self, sandbox: Sandbox, nodes: list[Json], scrape: str = "10s") -> None:
        rng = random.Random(0)
        samples = [
            (metric, {"node": node["metadata"]["name"]}, round(rng.uniform(*_READINGS), 2))
            for metric in _IMPACT_BY_METRIC
            for node in nodes
        ]
        self.samples: Sequence[Sample] = samples
        self._monitoring = Monitoring(sandbox, lambda: self.samples, scrape_interval=scrape)
        self.plane = ControlPlane(sandbox)
        self.last_placement: dict[str, str] = {}
        self.create_all(NODES, nodes)
        url = f"{self._monitoring.url}/api/v1/query?query=count(network)"
        wait_for(lambda: sandbox.http.request("GET", url).json()["data"]["result"], "a scrape")

    def create_all(self, path: str, items: Iterable[Json]) -> None:
        create_all(self.plane, path, items)

    def start_berth(self, **args: object) -> list[Process]:
        config = {
            "prometheusURL": self._monitoring.url,
            "metrics": _metrics(),
            # No pod runs here, so a learnt impact would wait for ever for their load to show.
            "inFlight": {"impact": "none"},
        }
        scorer = servers.start_scorer(self.plane, {**config, **args})
        scorer.process.wait_ready()
        # The last turn's leader was killed, and its Lease would only make this one wait.
        scheduler = servers.start_scheduler(self.plane, scorer.url, ["--no-leader-elect"])
        return [scheduler.process, scorer.process]

    def start_berth_under_a_budget(self) -> list[Process]:
        """With default settings. No pod starts, so each stays charged a first guess.

        At that guess a node's limits would soon be full. So metrics without an impact only rank, as
        the chart's own do.
        """
        metrics = {
            name: each | {"limit": each["impact"] is not None} for name, each in _metrics().items()
        }
        return self.start_berth(metrics=metrics, clusterMetrics={"feed": AMPLE_BUDGET}, inFlight={})

    def start_kube_scheduler(self, percentage: int = _ADAPTIVE_PERCENTAGE) -> list[Process]:
        profile = {"schedulerName": DEFAULT_SCHEDULER_NAME}
        settings = {"profiles": [profile], "percentageOfNodesToScore": percentage}
        return [self.plane.start_kube_scheduler(settings)]

    def take_turn(self, workload: Workload, start: Start, *, has_events: bool = True) -> Turn:
        """The pods are all pending before the scheduler starts. Clocks run from its first bind."""
        self.create_all(PODS, workload.pods)
        progress = _Progress(self.plane)
        launched = time.monotonic()
        processes = start()
        wait_for(lambda: progress.node_of, "the first bind", timeout=_LONGEST_WAIT_SECONDS)
        cpu_before = cpu_seconds(*processes)
        bound_before = len(progress.node_of)
        wait_for(
            lambda: len(progress.tried) == len(workload.pods),
            "every pod",
            timeout=_LONGEST_DRAIN_SECONDS,
        )
        if has_events:
            wait_for(
                lambda: progress.events >= len(progress.node_of),
                "every event",
                timeout=_LONGEST_WAIT_SECONDS,
            )

        bound = len(progress.node_of)
        first_bind = progress.bind_times[0]
        last_bind = progress.bind_times[-1]
        cpu = cpu_seconds(*processes) - cpu_before
        turn = Turn(
            start_up_seconds=first_bind - launched,
            rate=bound / (last_bind - first_bind),
            rate_with_events=bound / (max(last_bind, progress.last_event) - first_bind),
            cpu_ms_per_pod=MILLISECONDS_IN_A_SECOND * cpu / (bound - bound_before),
            megabytes=megabytes(*processes),
        )
        for process in processes:
            process.kill()
        progress.stop()
        check_placement(workload, progress.node_of)
        self.last_placement = progress.node_of
        self.clear()
        return turn

    def clear(self) -> None:
        # Straight from etcd, since deleting through the API takes longer than a turn.
        for prefix in ("/registry/pods/default/", "/registry/events/default/"):
            self._etcdctl("del", "--prefix", prefix)
        wait_for(lambda: not self.plane.client.get(PODS, {"limit": 1})["items"], "the pods to go")
        # Its history would double etcd's CPU in every later turn, and favour whoever went first.
        revision = self.plane.client.get(PODS, {"limit": 1})["metadata"]["resourceVersion"]
        self._etcdctl("compact", "--physical", revision)
        self._etcdctl("defrag", "--command-timeout=2m")

    def _etcdctl(self, *arguments: str) -> None:
        command = [str(tool("etcd").with_name("etcdctl")), f"--endpoints={self.plane.etcd_url}"]
        subprocess.run([*command, *arguments], check=True, capture_output=True)


class _Progress:
    def __init__(self, plane: ControlPlane) -> None:
        self.node_of: dict[str, str] = {}
        self.tried: set[str] = set()
        """The pods that are bound, or have been found unschedulable."""
        self.bind_times: list[float] = []
        self.events = 0
        self.last_event = 0.0
        scheduled = {"fieldSelector": "reason=Scheduled"}
        events = "/api/v1/namespaces/default/events"
        self._watches = [
            Watch(plane.client, PODS, parse=dict, on_change=self._on_pod),
            Watch(plane.client, events, parse=dict, on_change=self._on_event, query=scheduled),
        ]
        for watch in self._watches:
            watch.start()
        wait_for(lambda: all(watch.is_current for watch in self._watches), "the watches")

    def stop(self) -> None:
        for watch in self._watches:
            watch.stop()

    def _on_pod(self, _key: str, pod: Json | None) -> None:
        if pod is None:
            return
        name = pod["metadata"]["name"]
        node = pod["spec"].get("nodeName")
        if node and name not in self.node_of:
            self.bind_times.append(time.monotonic())
            self.node_of[name] = node
        scheduled = condition(pod, "PodScheduled")
        if scheduled and scheduled.get("reason") != "SchedulingGated":
            self.tried.add(name)

    def _on_event(self, _key: str, event: Json | None) -> None:
        if event:
            self.events += 1
            self.last_event = time.monotonic()
