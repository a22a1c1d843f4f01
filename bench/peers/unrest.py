"""What a scheduler costs while it has next to nothing to place: a backlog, and changing nodes."""

import itertools
import random
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from bench.markdown import median, print_table, ratio
from bench.peers.arena import BERTH, KUBE_SCHEDULER, NODES, PODS, WORST, Arena, Start
from bench.peers.measuring import cpu_seconds, require
from bench.peers.workload import SHAPES, generated
from berth.sandbox import objects
from berth.sandbox.core import Sandbox
from berth.sandbox.monitoring import Sample
from berth.sandbox.processes import Process, wait_for
from kube.annotations import DEFAULT_SCHEDULER_NAME
from kube.objects import Json, condition
from kube.watch import Watch

_FLEET = 1000
_SECONDS = 12
# Times the seconds that a load was meant to take.
_LONGEST_OVERRUN = 1.1

_BACKLOG = 6000
_COOL_NODE = "cool"
_MOST_WOBBLE = 5
_LONGEST_WAIT_SECONDS = 300
# Past the minute in which no message is reworded, and for which no pod is tried again.
_SETTLING_SECONDS = 60

_BOUND_PODS = 8000
_NODES_PER_SECOND = 10
# The oldest of these is the next to go.
_PASSING_NODES = 10
_MORE_CORES_THAN_ANY_NODE = "999"

_numbers = itertools.count()


class _BacklogRound(NamedTuple):
    scheduler_share: float
    scorer_share: float
    """These two are of a core."""
    statuses_written: int
    seconds_to_bind: float


def run_backlog(rounds: int) -> None:
    """Every node but one is past a limit, by a changing reading. No peer has limits."""
    workload = generated(_FLEET, _BACKLOG)
    rng = random.Random(0)
    reserved = objects.node(_COOL_NODE, taints=[objects.taint("reserved")])
    with Sandbox() as sandbox:
        arena = Arena(sandbox, [*workload.nodes, reserved], scrape="1s")
        steady = list(arena.samples)

        def wobble() -> None:
            arena.samples = [_unsettled(sample, rng) for sample in steady]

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
        wait_for(
            lambda: len(reported) == _BACKLOG, "every pod to wait", timeout=_LONGEST_WAIT_SECONDS
        )
        _repeat(wobble, per_second=1, seconds=_SETTLING_SECONDS)
        results = []
        for _ in range(rounds):
            writes.clear()
            scheduler, scorer = _shares_of_a_core(processes, partial(_repeat, wobble, per_second=1))
            result = _BacklogRound(
                scheduler_share=scheduler,
                scorer_share=scorer,
                statuses_written=len(writes),
                seconds_to_bind=_time_to_bind(arena),
            )
            results.append(result)
    _print_backlog(results)


def _unsettled(sample: Sample, rng: random.Random) -> Sample:
    metric, labels, value, *_ = sample
    value += rng.uniform(0, _MOST_WOBBLE)
    if metric == "temperature" and labels["node"] != _COOL_NODE:
        value += WORST
    return metric, labels, value


def _print_backlog(results: list[_BacklogRound]) -> None:
    cells = {
        "Scheduler, of a core": median((each.scheduler_share for each in results), ".1%"),
        "Scorer": median((each.scorer_share for each in results), ".1%"),
        f"Statuses written in {_SECONDS} s": median(
            (each.statuses_written for each in results), ".0f"
        ),
        "A new pod's bind, s": median((each.seconds_to_bind for each in results), ".2f"),
    }
    title = f"{_BACKLOG:,} pods of {SHAPES} shapes wait past a limit on {_FLEET:,} nodes"
    print_table(title, list(cells), [list(cells.values())])


def run_node_churn(rounds: int) -> None:
    """One pod waits throughout, and each second another is placed."""
    workload = generated(_FLEET, pods=0)
    with Sandbox() as sandbox:
        arena = Arena(sandbox, workload.nodes)
        api = arena.plane.client
        bound = (
            objects.pod(f"p{n}", requests={"cpu": "10m"}, nodeName=f"node-{n % _FLEET}")
            for n in range(_BOUND_PODS)
        )
        arena.create_all(PODS, [*bound, _new_pod(requests={"cpu": _MORE_CORES_THAN_ANY_NODE})])
        passing = [f"node-{n}" for n in range(_PASSING_NODES)]
        steps = itertools.count()

        def replace_a_node() -> None:
            name = f"new-{next(_numbers)}"
            api.post(NODES, objects.node(name))
            passing.append(name)
            api.request("DELETE", f"{NODES}/{passing.pop(0)}")
            if next(steps) % _NODES_PER_SECOND == 0:
                api.post(PODS, _new_pod())

        contenders: dict[str, Start] = {
            BERTH: arena.start_berth,
            KUBE_SCHEDULER: arena.start_kube_scheduler,
        }
        shares = defaultdict(list)
        for _, (name, start) in itertools.product(range(rounds), contenders.items()):
            processes = start()
            _time_to_bind(arena)
            churn = partial(_repeat, replace_a_node, per_second=_NODES_PER_SECOND)
            shares[name].append(sum(_shares_of_a_core(processes, churn)))
            _time_to_bind(arena)
            for process in processes:
                process.kill()
    rows = [
        [name, median(each, ".1%"), ratio(shares[BERTH], each)] for name, each in shares.items()
    ]
    fleet = f"{_FLEET:,} with {_BOUND_PODS:,} pods"
    title = f"{_NODES_PER_SECOND} nodes a second come and go, among {fleet}"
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
    pod = api.post(PODS, _new_pod())
    path = f"{PODS}/{pod['metadata']['name']}"
    wait_for(lambda: api.get(path)["spec"].get("nodeName"), "a new pod to be bound")
    return time.monotonic() - started


def _repeat(step: Callable[[], None], *, per_second: int, seconds: int = _SECONDS) -> None:
    started = time.monotonic()
    for number in range(1, per_second * seconds + 1):
        step()
        due = started + number / per_second
        time.sleep(max(due - time.monotonic(), 0))
    require(
        time.monotonic() - started < _LONGEST_OVERRUN * seconds, "the load could not be kept up"
    )


def _shares_of_a_core(processes: Sequence[Process], during: Callable[[], None]) -> list[float]:
    before = [cpu_seconds(process) for process in processes]
    during()
    return [
        (cpu_seconds(each) - cpu) / _SECONDS for each, cpu in zip(processes, before, strict=True)
    ]
