"""What the gate costs: kube-scheduler alone, beside kube-scheduler with its pods gated."""

import statistics
import sys
import threading
import time
from collections import defaultdict

from bench.markdown import median, print_table, ratio
from bench.peers.arena import AMPLE_BUDGET, PODS, Arena
from bench.peers.measuring import require
from bench.peers.workload import Workload, generated
from bench.units import MILLISECONDS_IN_A_SECOND
from berth.sandbox.core import Sandbox
from berth.sandbox.processes import Process, wait_for
from kube.gate import BUDGET_GATE, DEFAULT_SCHEDULER, gates_of
from kube.objects import Json
from kube.watch import ON_A_NODE, Watch

_NODES = 1000
_PODS = 5000
_SINGLE_PODS = 50
_LONGEST_WAIT_SECONDS = 60.0
_LONGEST_DRAIN_SECONDS = 900.0
# Each pod is narrowed to its zone, and none waits.
_BUDGET = AMPLE_BUDGET | {"impact": {"perRequest": {"cpu": 10}}}
_ALONE = "kube-scheduler alone"
_GATED = "Behind the gate"
_UNGATED = "Its gates removed, and nothing else"
_RELEASING = "In turn: Berth releases them all"
_BINDING = "Then kube-scheduler binds them"


def run(rounds: int) -> None:
    plain = _with(generated(_NODES, _PODS), schedulerName=DEFAULT_SCHEDULER)
    gated = _with(plain, schedulingGates=[{"name": BUDGET_GATE}])
    rates = defaultdict[str, list[float]](list)
    with Sandbox() as sandbox:
        arena = Arena(sandbox, plain.nodes)

        def start_alone() -> list[Process]:
            return [arena.plane.start_kube_scheduler({})]

        def start_both() -> list[Process]:
            [peer] = start_alone()
            peer.wait_ready()
            return [peer, *arena.start_berth(clusterMetrics={"feed": _BUDGET})]

        def start_ungating() -> list[Process]:
            [peer] = start_alone()
            peer.wait_ready()
            command = [sys.executable, "-m", "berth", "ungate", "--all-namespaces"]
            env = {"KUBECONFIG": str(arena.plane.kubeconfig)}
            sandbox.start("ungate", command, ready_url="", env=env)
            return [peer]

        def start_in_turn() -> list[Process]:
            """Neither takes CPU from the other, as on a control plane with cores to spare."""
            rates[_RELEASING].append(_rate_of_releases(arena))
            return start_alone()

        for _ in range(rounds):
            rates[_ALONE].append(arena.take_turn(plain, start_alone).rate_with_events)
            rates[_GATED].append(arena.take_turn(gated, start_both).rate_with_events)
            rates[_UNGATED].append(arena.take_turn(gated, start_ungating).rate_with_events)
            in_turn = arena.take_turn(gated, start_in_turn)
            rates[_BINDING].append(in_turn.rate_with_events)

        for process in start_both():
            process.wait_ready()
        waits = {
            _ALONE: _seconds_to_bind(arena, plain.pods[:_SINGLE_PODS], prefix="plain"),
            _GATED: _seconds_to_bind(arena, gated.pods[:_SINGLE_PODS], prefix="gated"),
        }

    rows = [
        [name, median(each), ratio(each, rates[_ALONE]), *_wait_cells(waits.get(name))]
        for name, each in rates.items()
    ]
    columns = ["", "Pods/s", "Of its own rate", "One pod, median ms", "The slowest"]
    print_table(f"The gate: {plain.title}", columns, rows)


def _wait_cells(seconds: list[float] | None) -> list[str]:
    if seconds is None:
        return ["", ""]
    figures = (statistics.median(seconds), max(seconds))
    return [f"{MILLISECONDS_IN_A_SECOND * each:.0f}" for each in figures]


def _rate_of_releases(arena: Arena) -> float:
    released_at: dict[str, float] = {}

    def on_pod(key: str, gates: list[str] | None) -> None:
        if not gates:
            released_at.setdefault(key, time.monotonic())

    watch = Watch(
        arena.plane.client, PODS, parse=lambda pod: gates_of(pod["spec"]), on_change=on_pod
    )
    watch.start()
    berth = arena.start_berth(clusterMetrics={"feed": _BUDGET})
    wait_for(lambda: len(released_at) == _PODS, "every release", timeout=_LONGEST_DRAIN_SECONDS)
    watch.stop()
    for process in berth:
        process.kill()
    return _PODS / (max(released_at.values()) - min(released_at.values()))


def _with(workload: Workload, **fields: object) -> Workload:
    return workload._replace(pods=[pod | {"spec": pod["spec"] | fields} for pod in workload.pods])


def _seconds_to_bind(arena: Arena, pods: list[Json], prefix: str) -> list[float]:
    """From each pod's creation, one at a time. The first only warms things up."""
    is_bound = threading.Event()
    watch = Watch(
        arena.plane.client, PODS, parse=bool, on_change=lambda *_: is_bound.set(), query=ON_A_NODE
    )
    watch.start()
    wait_for(lambda: watch.is_current, "the watch")
    seconds = []
    for number, pod in enumerate(pods):
        is_bound.clear()
        started = time.monotonic()
        arena.plane.client.post(PODS, pod | {"metadata": {"name": f"{prefix}-{number}"}})
        require(is_bound.wait(_LONGEST_WAIT_SECONDS), "a pod with room was not bound")
        seconds.append(time.monotonic() - started)
    watch.stop()
    return seconds[1:]
