"""Berth's own costs: as the cluster grows, while idle, and under churn."""

import time
from collections import deque
from functools import partial

from bench.markdown import median, print_table
from bench.peers.arena import PODS, Arena
from bench.peers.measuring import cpu_seconds, megabytes, require
from bench.peers.workload import generated
from bench.units import MINUTE
from berth.sandbox import objects, servers
from berth.sandbox.core import Sandbox
from berth.sandbox.kubelets import Kubelets
from berth.sandbox.processes import Process, wait_for
from kube.annotations import SCHEDULE
from kube.objects import Json

_GROWTH_NODES = 1000
_GROWTH_PODS_A_TURN = 1000
_GROWTH_PODS_ALREADY_BOUND = (5000, 50_000)
_GROWTH_APPS = 500

_IDLE_NODES = 10
_IDLE_SECONDS = 30

_CHURN_NODES = 100
_CHURN_PODS_PER_SECOND = 20
_CHURN_POD_SECONDS = 10
_CHURN_MINUTES_A_ROW = 2


def run_growth(rounds: int) -> None:
    workload = generated(_GROWTH_NODES, _GROWTH_PODS_A_TURN)
    rows = []
    running = 0
    with Sandbox() as sandbox:
        arena = Arena(sandbox, workload.nodes)
        arena.plane.client.post("/api/v1/namespaces", objects.namespace("running", mode=None))
        for total in _GROWTH_PODS_ALREADY_BOUND:
            pods = (_bound_pod(number) for number in range(running, total))
            arena.create_all("/api/v1/namespaces/running/pods", pods)
            running = total
            turns = [arena.take_turn(workload, arena.start_berth) for _ in range(rounds)]
            row = [
                f"{total:,}",
                median((turn.start_up_seconds for turn in turns), ".1f"),
                median(turn.megabytes for turn in turns),
                median((turn.cpu_ms_per_pod for turn in turns), ".1f"),
                median(turn.rate for turn in turns),
            ]
            rows.append(row)
    columns = ["Pods already bound", "Start-up, s", "Memory, MB", "CPU, ms a pod", "Binds/s"]
    print_table(f"Growth, on {_GROWTH_NODES:,} nodes", columns, rows)


def _bound_pod(number: int) -> Json:
    return objects.pod(
        f"p{number}",
        labels={"app": f"a{number % _GROWTH_APPS}"},
        requests={"cpu": "10m"},
        nodeName=f"node-{number % _GROWTH_NODES}",
    )


def run_idle() -> None:
    with Sandbox() as sandbox:
        arena = Arena(sandbox, generated(_IDLE_NODES, pods=0).nodes)
        processes = _start_all(arena, inFlight={})  # That is, its defaults.
        before = [cpu_seconds(process) for process in processes]
        time.sleep(_IDLE_SECONDS)
        rows = [
            [
                each.name,
                f"{megabytes(each):.0f}",
                f"{(cpu_seconds(each) - cpu) / _IDLE_SECONDS:.1%}",
            ]
            for each, cpu in zip(processes, before, strict=True)
        ]
    print_table(f"Idle, on {_IDLE_NODES} nodes", ["Process", "Memory, MB", "Of one core"], rows)


def run_churn(minutes: int) -> None:
    """Each pod is created through the webhook, runs for ten seconds, and is deleted."""
    with Sandbox() as sandbox:
        arena = Arena(sandbox, generated(_CHURN_NODES, pods=0).nodes)
        api = arena.plane.client
        processes = _start_all(arena)
        Kubelets(arena.plane)
        api.patch("/api/v1/namespaces/default", objects.namespace("default", {SCHEDULE: "true"}))
        alive: deque[str] = deque()
        started = time.monotonic()
        rows = []
        per_minute = round(MINUTE * _CHURN_PODS_PER_SECOND)
        for number in range(1, minutes * per_minute + 1):
            due = started + number / _CHURN_PODS_PER_SECOND
            time.sleep(max(due - time.monotonic(), 0))
            name = f"p{number}"
            alive.append(name)
            api.post(PODS, objects.pod(name, labels={"id": name}, requests={"cpu": "100m"}))
            if len(alive) > _CHURN_PODS_PER_SECOND * _CHURN_POD_SECONDS:
                gone = api.request("DELETE", f"{PODS}/{alive.popleft()}", {"gracePeriodSeconds": 0})
                require(gone["spec"].get("nodeName"), f"{gone['metadata']['name']} was never bound")
            if number % (_CHURN_MINUTES_A_ROW * per_minute) == 0:
                sizes = [f"{megabytes(process):.1f}" for process in processes]
                rows.append([str(number // per_minute), *sizes])
        for name in alive:
            wait_for(partial(_node_of, arena, name), f"{name} to be bound")
    title = f"Churn: {minutes * per_minute:,} pods, none lost"
    print_table(title, ["Minute", *(f"{each.name}, MB" for each in processes)], rows)


def _node_of(arena: Arena, name: str) -> str | None:
    node: str | None = arena.plane.client.get(f"{PODS}/{name}")["spec"].get("nodeName")
    return node


def _start_all(arena: Arena, **args: object) -> list[Process]:
    webhook = servers.start_webhook(arena.plane)
    processes = [webhook.process, *arena.start_berth(**args)]
    for process in processes:
        process.wait_ready()
    servers.register_webhook(arena.plane, webhook.url)
    return processes
