"""500 preemptors on 1,000 full nodes, beside kube-scheduler."""

import random
import time
from collections import Counter, defaultdict
from typing import NamedTuple

from bench.markdown import compared, median, print_table
from bench.peers.arena import BERTH, KUBE_SCHEDULER, PODS, Arena, Start
from bench.peers.measuring import cpu_seconds, require
from bench.units import MILLISECONDS_IN_A_SECOND
from berth.sandbox import objects
from berth.sandbox.core import Sandbox
from berth.sandbox.priorities import create_priority_class
from berth.sandbox.processes import wait_for
from kube.annotations import DEFAULT_SCHEDULER_NAME
from kube.objects import Json, dig
from kube.resources import pod_requests
from kube.watch import Watch
from scoring.model.draw import MILLICORES_IN_A_CORE

_NODES = 1000
_PREEMPTORS = 500
# Pods of one core fill them.
_CORES_OF_A_NODE = 8
_RUNNING_PRIORITIES = (0, 1, 2)
_URGENT_PRIORITY = 100
# The fewest and the most.
_URGENT_CORES = (1, 3)
_LONGEST_WAIT_SECONDS = 600


class _Turn(NamedTuple):
    rate: float
    """Preemptors bound a second."""
    cpu_ms_per_preemptor: float
    victims: int


def run(rounds: int) -> None:
    with Sandbox() as sandbox:
        arena = Arena(sandbox, [objects.node(f"node-{n}") for n in range(_NODES)])
        for level in (*_RUNNING_PRIORITIES, _URGENT_PRIORITY):
            create_priority_class(arena.plane.client, f"level{level}", level)
        contenders: dict[str, Start] = {
            BERTH: arena.start_berth,
            KUBE_SCHEDULER: arena.start_kube_scheduler,
        }
        turns = defaultdict(list)
        for _ in range(rounds):
            for name, start in contenders.items():
                turns[name].append(_take_turn(arena, start))

    berths_row = [BERTH]
    peers_row = [KUBE_SCHEDULER]
    for field in _Turn._fields:
        ours = [getattr(turn, field) for turn in turns[BERTH]]
        theirs = [getattr(turn, field) for turn in turns[KUBE_SCHEDULER]]
        berths_row.append(median(ours, ".1f"))
        peers_row.append(compared(ours, theirs, ".1f"))
    title = f"{_PREEMPTORS} preemptors on {_NODES:,} full nodes"
    print_table(title, ["", "Bound, /s", "CPU, ms a preemptor", "Victims"], [berths_row, peers_row])


def _take_turn(arena: Arena, start: Start) -> _Turn:
    """Timed from the first nomination to the last bind. Victims end at once."""
    rng = random.Random(0)
    running = [
        _pod(f"p{n}", cores=1, level=rng.choice(_RUNNING_PRIORITIES), nodeName=f"node-{n % _NODES}")
        for n in range(_NODES * _CORES_OF_A_NODE)
    ]
    urgent = [
        _pod(f"urgent-{n}", cores=rng.randint(*_URGENT_CORES), level=_URGENT_PRIORITY)
        for n in range(_PREEMPTORS)
    ]
    arena.create_all(PODS, [*running, *urgent])
    nominations: list[float] = []
    binds: dict[str, float] = {}

    def on_pod(key: str, pod: Json | None) -> None:
        if dig(pod, "status", "nominatedNodeName"):
            nominations.append(time.monotonic())
        if dig(pod, "spec", "nodeName") and dig(pod, "spec", "priority") == _URGENT_PRIORITY:
            binds.setdefault(key, time.monotonic())

    watch = Watch(arena.plane.client, PODS, parse=dict, on_change=on_pod)
    watch.start()
    wait_for(lambda: watch.is_current, "the watch")
    processes = start()
    wait_for(lambda: nominations, "the first nomination")
    cpu_before = cpu_seconds(*processes)
    wait_for(
        lambda: len(binds) == _PREEMPTORS,
        "every preemptor to be bound",
        timeout=_LONGEST_WAIT_SECONDS,
    )
    cpu = cpu_seconds(*processes) - cpu_before
    for process in processes:
        process.kill()
    watch.stop()

    left = list(arena.plane.client.items(PODS))
    _check_room(left)
    arena.clear()
    return _Turn(
        rate=_PREEMPTORS / (max(binds.values()) - nominations[0]),
        cpu_ms_per_preemptor=MILLISECONDS_IN_A_SECOND * cpu / _PREEMPTORS,
        victims=len(running) + len(urgent) - len(left),
    )


def _check_room(pods: list[Json]) -> None:
    millicores = Counter[str]()
    for pod in pods:
        millicores[pod["spec"]["nodeName"]] += pod_requests(pod)["cpu"]
    room = MILLICORES_IN_A_CORE * _CORES_OF_A_NODE
    require(max(millicores.values()) <= room, "a node is overcommitted")


def _pod(name: str, *, cores: int, level: int, **spec: object) -> Json:
    pod = objects.pod(name, requests={"cpu": str(cores)}, schedulerName=DEFAULT_SCHEDULER_NAME)
    pod["spec"] |= {
        "priorityClassName": f"level{level}",
        "terminationGracePeriodSeconds": 0,
        **spec,
    }
    return pod
