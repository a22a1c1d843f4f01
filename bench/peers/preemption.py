"""500 preemptors on 1,000 full nodes, beside kube-scheduler."""

import random
import time
from collections import Counter, defaultdict

from bench.markdown import median, print_table, ratio
from bench.peers.arena import PODS, Arena, Start
from bench.peers.measuring import cpu_seconds, require
from berth.sandbox import objects
from berth.sandbox.core import Sandbox
from berth.sandbox.priorities import create_priority_class
from berth.sandbox.processes import wait_for
from kube.annotations import DEFAULT_SCHEDULER_NAME
from kube.objects import Json, dig
from kube.resources import pod_requests
from kube.watch import Watch

_NODES = 1000
_PREEMPTORS = 500
_CORES = 8


def run(rounds: int) -> None:
    with Sandbox() as sandbox:
        arena = Arena(sandbox, [objects.node(f"node-{n}") for n in range(_NODES)])
        for level in (0, 1, 2, 100):
            create_priority_class(arena.plane.client, f"level{level}", level)
        contenders: dict[str, Start] = {
            "Berth": arena.start_berth,
            "kube-scheduler": arena.start_kube_scheduler,
        }
        turns = defaultdict(list)
        for _ in range(rounds):
            for name, start in contenders.items():
                turns[name].append(_take_turn(arena, start))
    rows = []
    for name, each in turns.items():
        cells = [
            median(theirs, ".1f") + ("" if name == "Berth" else f": {ratio(ours, theirs)}")
            for ours, theirs in zip(
                zip(*turns["Berth"], strict=True), zip(*each, strict=True), strict=True
            )
        ]
        rows.append([name, *cells])
    title = f"{_PREEMPTORS} preemptors on {_NODES:,} full nodes"
    print_table(title, ["", "Bound, /s", "CPU, ms a preemptor", "Victims"], rows)


def _take_turn(arena: Arena, start: Start) -> tuple[float, float, float]:
    """Timed from the first nomination to the last bind. Victims end at once."""
    rng = random.Random(0)
    running = [
        _pod(f"p{n}", 1, rng.randrange(3), nodeName=f"node-{n % _NODES}")
        for n in range(_NODES * _CORES)
    ]
    urgent = [_pod(f"urgent-{n}", rng.randint(1, 3), 100) for n in range(_PREEMPTORS)]
    arena.create_all(PODS, [*running, *urgent])
    nominations: list[float] = []
    binds: dict[str, float] = {}

    def on_pod(key: str, pod: Json | None) -> None:
        if dig(pod, "status", "nominatedNodeName"):
            nominations.append(time.monotonic())
        if dig(pod, "spec", "nodeName") and dig(pod, "spec", "priority") == 100:
            binds.setdefault(key, time.monotonic())

    watch = Watch(arena.plane.client, PODS, dict, on_pod)
    watch.start()
    wait_for(lambda: watch.is_current, "the watch")
    processes = start()
    wait_for(lambda: nominations, "the first nomination")
    cpu = cpu_seconds(*processes)
    wait_for(lambda: len(binds) == _PREEMPTORS, "every preemptor to be bound", timeout=600)
    cpu = cpu_seconds(*processes) - cpu
    for process in processes:
        process.kill()
    watch.stop()
    left = list(arena.plane.client.items(PODS))
    used = Counter[str]()
    for pod in left:
        used[pod["spec"]["nodeName"]] += pod_requests(pod)["cpu"]
    require(max(used.values()) <= 1000 * _CORES, "a node is overcommitted")
    arena.clear()
    rate = _PREEMPTORS / (max(binds.values()) - nominations[0])
    return rate, 1000 * cpu / _PREEMPTORS, len(running) + len(urgent) - len(left)


def _pod(name: str, cores: int, level: int, **spec: object) -> Json:
    pod = objects.pod(name, requests={"cpu": str(cores)}, schedulerName=DEFAULT_SCHEDULER_NAME)
    pod["spec"] |= {
        "priorityClassName": f"level{level}",
        "terminationGracePeriodSeconds": 0,
        **spec,
    }
    return pod
