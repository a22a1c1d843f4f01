"""Nodes and pods to schedule: generated, or read from a trace."""

import csv
import io
import itertools
import random
from pathlib import Path
from typing import NamedTuple

from berth.sandbox import objects
from kube.annotations import DEFAULT_SCHEDULER_NAME
from kube.objects import HOSTNAME_LABEL, Json
from kube.selectors import REQUIRED
from runtime.errors import InputError, quote
from runtime.files import read_text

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
    """The node and pod lists of Alibaba's cluster-trace-gpu-v2023. A shared GPU counts whole.

    nodes.csv  sn, cpu_milli, memory_mib, gpu, model
    pods.csv   name, cpu_milli, memory_mib, num_gpu, gpu_spec (models, joined by |)
    """
    fleet = [
        _node(name, "zone-0", f"{cpu}m", f"{memory}Mi", int(gpus), model)
        for name, model, cpu, memory, gpus in _rows(
            folder / "nodes.csv", ("sn", "model"), ("cpu_milli", "memory_mib", "gpu")
        )
    ]
    batch = [
        _pod(name, name, f"{cpu}m", f"{memory}Mi", int(gpus), models.replace("|", " ").split())
        for name, models, cpu, memory, gpus in _rows(
            folder / "pods.csv", ("name", "gpu_spec"), ("cpu_milli", "memory_mib", "num_gpu")
        )[:pods]
    ]
    return Workload(
        f"The trace's first {len(batch):,} pods on its {len(fleet):,} nodes", fleet, batch
    )


def _rows(path: Path, texts: tuple[str, ...], numbers: tuple[str, ...]) -> list[list[str]]:
    """The named columns of each row."""
    reader = csv.reader(io.StringIO(read_text(path)), skipinitialspace=True)
    filled = (row for row in ([cell.strip() for cell in each] for each in reader) if any(row))
    header = next(filled, [])
    columns = (*texts, *numbers)
    if missing := [name for name in columns if name not in header]:
        raise InputError(f"{path}: no column {missing[0]}. Start with {','.join(columns)}.")
    rows = []
    for cells in filled:
        row = dict(itertools.zip_longest(header, cells, fillvalue=""))
        if wrong := [name for name in numbers if not row[name].isdecimal()]:
            found = f"{wrong[0]} is {quote(row[wrong[0]])}"
            raise InputError(f"{path}:{reader.line_num}: {found}. Write it in digits only.")
        rows.append([row[name] for name in columns])
    if not rows:
        raise InputError(f"{path}: no rows. Add some under the header.")
    return rows


def _node(name: str, zone: str, cpu: str, memory: str, gpus: int, model: str) -> Json:
    allocatable = {"cpu": cpu, "memory": memory, GPU: str(gpus)}
    return objects.node(name, {ZONE: zone, "model": model}, allocatable=allocatable)


def _pod(name: str, app: str, cpu: str, memory: str, gpus: int, models: list[str]) -> Json:
    requests = {"cpu": cpu, "memory": memory, **({GPU: str(gpus)} if gpus else {})}
    term = {"matchExpressions": [{"key": "model", "operator": "In", "values": models}]}
    affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}} if models else {}
    spec: Json = {"affinity": affinity, "schedulerName": DEFAULT_SCHEDULER_NAME}
    return objects.pod(name, labels={"app": app}, requests=requests, **spec)
