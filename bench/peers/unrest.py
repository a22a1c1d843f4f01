"""What a scheduler costs while it has next to nothing to place: a backlog, and changing nodes."""

import itertools
import random
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from bench.markdown import median, print_table, ratio
from bench.peers.arena import PODS, Arena, Start
from bench.peers.measuring import cpu_seconds, require
from bench.peers.workload import generated
from berth.sandbox import objects
from berth.sandbox.core import Sandbox
from berth.sandbox.processes import Process, wait_for
from kube.annotations import DEFAULT_SCHEDULER_NAME
from kube.objects import Json, condition
from kube.watch import Watch

_SECONDS = 12
_BACKLOG = 6000
_NODES_PER_SECOND = 10
_NODES = "/api/v1/nodes"
_numbers = itertools.count()


def run_backlog(rounds: int) -> None:
    """Every node but one is past a limit, by a changing reading. No peer has limits."""
    workload = generated(1000, _BACKLOG)
    rng = random.Random(0)
    reserved = objects.node("cool", taints=[objects.taint("reserved")])
    with Sandbox() as sandbox:
        arena = Arena(sandbox, [*workload.nodes, reserved], scrape="1s")
        steady = list(arena.samples)

        def wobble() -> None:
            arena.samples = [
                (
                    name,
                    labels,
                    value
                    + rng.uniform(0, 5)
                    + 100 * (name == "temperature" and labels["node"] != "cool"),
                )
                for name, labels, value, *_ in steady
            ]

        wobble()
        arena.create_all(PODS, workload.pods)
        reported = set()
        writes = []

        def on_pod(key: str, pod: Json | None) -> None:
            if pod and condition(pod, "PodScheduled") and "nodeName" not in pod["spec"]:
                reported.add(key)
                writes.append(key)

        watch = Watch(arena.plane.client, PODS, parse=dict, on_change=on_pod)
        sandbox.on_exit(watch.stop)
        watch.start()
        processes = arena.start_berth(scrapeInterval="1s")
        wait_for(lambda: len(reported) == _BACKLOG, "every pod to wait", timeout=300)
        # Past the minute in which no message is reworded, and for which no pod is tried again.
        _repeat(wobble, 1, seconds=60)
        rows = []
        for _ in range(rounds):
            writes.clear()
            shares = _shares_of_a_core(processes, partial(_repeat, wobble, 1))
            rows.append((*shares, len(writes), _time_to_bind(arena)))
    styles = (".1%", ".1%", ".0f", ".2f")
    print_table(
        f"{_BACKLOG:,} pods of 400 shapes wait past a limit on 1,000 nodes",
        [
            "Scheduler, of a core",
            "Scorer",
            f"Statuses written in {_SECONDS} s",
            "A new pod's bind, s",
        ],
        [
            [
                median(column, style)
                for column, style in zip(zip(*rows, strict=True), styles, strict=True)
            ]
        ],
    )


def run_node_churn(rounds: int) -> None:
    """One pod waits throughout, and each second another is placed."""
    workload = generated(1000, 0)
    with Sandbox() as sandbox:
        arena = Arena(sandbox, workload.nodes)
        api = arena.plane.client
        bound = (
            objects.pod(f"p{n}", requests={"cpu": "10m"}, nodeName=f"node-{n % 1000}")
            for n in range(8000)
        )
        arena.create_all(PODS, [*bound, _new_pod(requests={"cpu": "999"})])

        def replace_a_node() -> None:
            api.post(_NODES, objects.node(name := f"new-{next(_numbers)}"))
            passing.append(name)
            api.request("DELETE", f"{_NODES}/{passing.pop(0)}")
            if next(steps) % _NODES_PER_SECOND == 0:
                api.post(PODS, _new_pod())

        passing = [f"node-{n}" for n in range(10)]
        steps = itertools.count()
        contenders: dict[str, Start] = {
            "Berth": arena.start_berth,
            "kube-scheduler": arena.start_kube_scheduler,
        }
        shares = defaultdict(list)
        for _, (name, start) in itertools.product(range(rounds), contenders.items()):
            processes = start()
            _time_to_bind(arena)
            churn = partial(_repeat, replace_a_node, _NODES_PER_SECOND)
            shares[name].append(sum(_shares_of_a_core(processes, churn)))
            _time_to_bind(arena)
            for process in processes:
                process.kill()
    rows = [
        [name, median(each, ".1%"), ratio(shares["Berth"], each)] for name, each in shares.items()
    ]
    title = f"{_NODES_PER_SECOND} nodes a second come and go, among 1,000 with 8,000 pods"
    print_table(title, ["", "Of a core", "Berth's ratio"], rows)


def _new_pod(**fields: Any) -> Json:
    tolerations = [{"key": "reserved", "operator": "Exists"}]
    name = f"new-{next(_numbers)}"
    return objects.pod(
        name, schedulerName=DEFAULT_SCHEDULER_NAME, tolerations=tolerations, **fields
    )


def _time_to_bind(arena: Arena) -> float:
    api = arena.plane.client
    started = time.monotonic()
    path = f"{PODS}/{api.post(PODS, _new_pod())['metadata']['name']}"
    wait_for(lambda: api.get(path)["spec"].get("nodeName"), "a new pod to be bound")
    return time.monotonic() - started


def _repeat(step: Callable[[], None], per_second: int, seconds: int = _SECONDS) -> None:
    started = time.monotonic()
    for number in range(1, per_second * seconds + 1):
        step()
        time.sleep(max(started + number / per_second - time.monotonic(), 0))
    require(time.monotonic() - started < 1.1 * seconds, "the load could not be kept up")


def _shares_of_a_core(processes: Sequence[Process], during: Callable[[], None]) -> list[float]:
    before = [cpu_seconds(process) for process in processes]
    during()
    return [
        (cpu_seconds(each) - cpu) / _SECONDS for each, cpu in zip(processes, before, strict=True)
    ]
