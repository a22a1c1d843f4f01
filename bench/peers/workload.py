"""Nodes and pods to schedule: generated, or read from a trace."""

import csv
import io
import random
from pathlib import Path
from typing import NamedTuple

from berth.sandbox import objects
from kube.errors import InputError
from kube.files import read_text
from kube.objects import HOSTNAME_LABEL, Json
from kube.selectors import REQUIRED
from scoring.annotations import DEFAULT_SCHEDULER_NAME

ZONE = "topology.kubernetes.io/zone"
GPU = "nvidia.com/gpu"
_SHAPES = 400
_MODELS = ("", "", "small", "medium", "large")


class Workload(NamedTuple):
    title: str
    nodes: list[Json]
    pods: list[Json]


def generated(nodes: int, pods: int, *, spread: bool = False) -> Workload:
    rng = random.Random(0)
    fleet = [
        _node(
            f"node-{n}",
            f"zone-{n % 3}",
            f"{rng.choice((32, 64, 96))}",
            "256Gi",
            8 * bool(model),
            model,
        )
        for n, model in ((n, rng.choice(_MODELS)) for n in range(nodes))
    ]
    shapes = [
        (
            f"{rng.randrange(1, 40) * 100}m",
            f"{rng.randrange(1, 64) * 128}Mi",
            int(is_gpu := rng.random() < 0.3),
            rng.sample(_MODELS[2:], rng.randint(1, 2)) if is_gpu else [],
        )
        for _ in range(_SHAPES)
    ]
    picks = [rng.randrange(_SHAPES) for _ in range(pods)]
    batch = [_pod(f"pod-{n}", f"app-{pick}", *shapes[pick]) for n, pick in enumerate(picks)]
    for pod in batch if spread else ():
        own = {"labelSelector": {"matchLabels": pod["metadata"]["labels"]}}
        constraint = {
            **own,
            "topologyKey": ZONE,
            "maxSkew": 1,
            "whenUnsatisfiable": "DoNotSchedule",
        }
        pod["spec"]["topologySpreadConstraints"] = [constraint]
        pod["spec"]["affinity"]["podAntiAffinity"] = {
            REQUIRED: [{**own, "topologyKey": HOSTNAME_LABEL}]
        }
    rules = ", with zone spread and host anti-affinity" if spread else ""
    return Workload(f"{pods:,} pods on {nodes:,} nodes{rules}", fleet, batch)


def from_trace(folder: Path, pods: int) -> Workload:
    """nodes.csv and pods.csv of Alibaba's cluster-trace-gpu-v2023. A shared GPU counts whole."""
    tables = [
        list(csv.DictReader(io.StringIO(read_text(folder / name))))
        for name in ("nodes.csv", "pods.csv")
    ]
    try:
        fleet = [
            _node(
                r["sn"],
                "zone-0",
                f"{r['cpu_milli']}m",
                f"{r['memory_mib']}Mi",
                int(r["gpu"]),
                r["model"],
            )
            for r in tables[0]
        ]
        batch = [
            _pod(
                r["name"],
                r["name"],
                f"{r['cpu_milli']}m",
                f"{r['memory_mib']}Mi",
                int(r["num_gpu"]),
                [m for m in r["gpu_spec"].split("|") if m],
            )
            for r in tables[1][:pods]
        ]
    except (KeyError, ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{folder}: a column is missing or unreadable ({error}).") from error
    return Workload(
        f"The trace's first {len(batch):,} pods on its {len(fleet):,} nodes", fleet, batch
    )


def _node(name: str, zone: str, cpu: str, memory: str, gpus: int, model: str) -> Json:
    allocatable = {"cpu": cpu, "memory": memory, GPU: str(gpus)}
    return objects.node(name, {ZONE: zone, "model": model}, allocatable=allocatable)


def _pod(name: str, app: str, cpu: str, memory: str, gpus: int, models: list[str]) -> Json:
    requests = {"cpu": cpu, "memory": memory, **({GPU: str(gpus)} if gpus else {})}
    term = {"matchExpressions": [{"key": "model", "operator": "In", "values": models}]}
    affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}} if models else {}
    spec: Json = {"affinity": affinity, "schedulerName": DEFAULT_SCHEDULER_NAME}
    return objects.pod(name, labels={"app": app}, requests=requests, **spec)
