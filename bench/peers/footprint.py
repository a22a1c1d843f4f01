"""Berth's own costs: as the cluster grows, while idle, and under churn."""

import time
from collections import deque

from bench.markdown import median, print_table
from bench.peers.arena import PODS, Arena
from bench.peers.measuring import cpu_seconds, megabytes, require
from bench.peers.workload import generated
from berth.sandbox import objects, servers
from berth.sandbox.core import Sandbox
from berth.sandbox.kubelets import Kubelets
from berth.sandbox.processes import Process
from kube.annotations import SCHEDULE

_IDLE_SECONDS = 30
_CHURN_PODS_PER_SECOND = 20
_CHURN_POD_SECONDS = 10


def run_growth(rounds: int) -> None:
    workload = generated(1000, 1000)
    rows = []
    running = 0
    with Sandbox() as sandbox:
        arena = Arena(sandbox, workload.nodes)
        arena.plane.client.post("/api/v1/namespaces", objects.namespace("running", mode=None))
        for total in (5000, 50_000):
            pods = (
                objects.pod(
                    f"p{n}",
                    labels={"app": f"a{n % 500}"},
                    requests={"cpu": "10m"},
                    nodeName=f"node-{n % 1000}",
                )
                for n in range(running, total)
            )
            arena.create_all("/api/v1/namespaces/running/pods", pods)
            running = total
            turns = [arena.take_turn(workload, arena.start_berth) for _ in range(rounds)]
            rows.append(
                [
                    f"{total:,}",
                    median((turn.start_up_seconds for turn in turns), ".1f"),
                    median(turn.megabytes for turn in turns),
                    median((turn.cpu_ms_per_pod for turn in turns), ".1f"),
                    median(turn.rate for turn in turns),
                ]
            )
    columns = ["Pods already bound", "Start-up, s", "Memory, MB", "CPU, ms a pod", "Binds/s"]
    print_table("Growth, on 1,000 nodes", columns, rows)


def run_idle() -> None:
    with Sandbox() as sandbox:
        processes = _start_all(Arena(sandbox, generated(10, 0).nodes))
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
    print_table("Idle, on 10 nodes", ["Process", "Memory, MB", "Of one core"], rows)


def run_churn(minutes: int) -> None:
    """Each pod is created through the webhook, runs for ten seconds, and is deleted."""
    with Sandbox() as sandbox:
        arena = Arena(sandbox, generated(100, 0).nodes)
        api = arena.plane.client
        processes = _start_all(arena)
        Kubelets(arena.plane)
        api.patch("/api/v1/namespaces/default", objects.namespace("default", {SCHEDULE: "true"}))
        alive: deque[str] = deque()
        started = time.monotonic()
        rows = []
        per_minute = 60 * _CHURN_PODS_PER_SECOND
        for number in range(1, minutes * per_minute + 1):
            time.sleep(max(started + number / _CHURN_PODS_PER_SECOND - time.monotonic(), 0))
            alive.append(f"p{number}")
            api.post(
                PODS, objects.pod(alive[-1], labels={"id": alive[-1]}, requests={"cpu": "100m"})
            )
            if len(alive) > _CHURN_PODS_PER_SECOND * _CHURN_POD_SECONDS:
                gone = api.request("DELETE", f"{PODS}/{alive.popleft()}", {"gracePeriodSeconds": 0})
                require(gone["spec"].get("nodeName"), f"{gone['metadata']['name']} was never bound")
            if number % (2 * per_minute) == 0:
                rows.append(
                    [str(number // per_minute), *(f"{megabytes(p):.1f}" for p in processes)]
                )
    title = f"Churn: {minutes * per_minute:,} pods, none lost"
    print_table(title, ["Minute", *(f"{each.name}, MB" for each in processes)], rows)


def _start_all(arena: Arena) -> list[Process]:
    webhook = servers.start_webhook(arena.plane)
    processes = [webhook.process, *arena.start_berth()]
    for process in processes:
        process.wait_ready()
    servers.register_webhook(arena.plane, webhook.url)
    return processes
