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
MAX_SKEW = 1
SHAPES = 400
"""Each generated pod has one of this many sets of requests."""

_ZONES = 3
_NODE_CORES = (32, 64, 96)
_NODE_MEMORY = "256Gi"
_GPUS_ON_A_NODE = 8
_GPU_MODELS = ("small", "medium", "large")
# Two nodes in five have no GPU, and so an empty label.
_NODE_MODELS = ("", "", *_GPU_MODELS)

_POD_MILLICORES = range(100, 4000, 100)
_POD_MEBIBYTES = range(128, 8192, 128)
_CHANCE_OF_A_GPU = 0.3
# The fewest and the most that a pod accepts.
_MODELS_FOR_A_POD = (1, 2)


class Workload(NamedTuple):
    title: str
    nodes: list[Json]
    pods: list[Json]


class _Shape(NamedTuple):
    """What a pod asks for."""

    cpu: str
    memory: str
    gpus: int
    models: list[str]
    """Of GPU. Where it names any, its node must have one of them."""


def generated(nodes: int, pods: int, *, spread: bool = False) -> Workload:
    rng = random.Random(0)
    fleet = [_random_node(number, rng) for number in range(nodes)]
    shapes = [_random_shape(rng) for _ in range(SHAPES)]
    batch = []
    for number in range(pods):
        pick = rng.randrange(SHAPES)
        batch.append(_pod(f"pod-{number}", app=f"app-{pick}", shape=shapes[pick]))

    title = f"{pods:,} pods on {nodes:,} nodes"
    if spread:
        title += ", with zone spread and host anti-affinity"
        for pod in batch:
            _spread(pod)
    return Workload(title=title, nodes=fleet, pods=batch)


def _random_node(number: int, rng: random.Random) -> Json:
    model = rng.choice(_NODE_MODELS)
    return _node(
        f"node-{number}",
        zone=f"zone-{number % _ZONES}",
        cpu=str(rng.choice(_NODE_CORES)),
        memory=_NODE_MEMORY,
        gpus=_GPUS_ON_A_NODE if model else 0,
        model=model,
    )


def _random_shape(rng: random.Random) -> _Shape:
    cpu = f"{rng.choice(_POD_MILLICORES)}m"
    memory = f"{rng.choice(_POD_MEBIBYTES)}Mi"
    if rng.random() < _CHANCE_OF_A_GPU:
        models = rng.sample(_GPU_MODELS, rng.randint(*_MODELS_FOR_A_POD))
        return _Shape(cpu=cpu, memory=memory, gpus=1, models=models)
    return _Shape(cpu=cpu, memory=memory, gpus=0, models=[])


def _spread(pod: Json) -> None:
    """Its app's pods go evenly over the zones, and one to a node."""
    own = {"labelSelector": {"matchLabels": pod["metadata"]["labels"]}}
    by_zone = {
        **own,
        "topologyKey": ZONE,
        "maxSkew": MAX_SKEW,
        "whenUnsatisfiable": "DoNotSchedule",
    }
    by_host = {**own, "topologyKey": HOSTNAME_LABEL}
    pod["spec"]["topologySpreadConstraints"] = [by_zone]
    pod["spec"]["affinity"]["podAntiAffinity"] = {REQUIRED: [by_host]}


def from_trace(folder: Path, pods: int) -> Workload:
    """The node and pod lists of Alibaba's cluster-trace-gpu-v2023. A shared GPU counts whole.

    nodes.csv  sn, cpu_milli, memory_mib, gpu, model
    pods.csv   name, cpu_milli, memory_mib, num_gpu, gpu_spec (models, joined by |)
    """
    node_rows = _rows(folder / "nodes.csv", ("sn", "model"), ("cpu_milli", "memory_mib", "gpu"))
    fleet = [
        _node(name, zone="zone-0", cpu=f"{cpu}m", memory=f"{memory}Mi", gpus=int(gpus), model=model)
        for name, model, cpu, memory, gpus in node_rows
    ]

    pod_rows = _rows(
        folder / "pods.csv", ("name", "gpu_spec"), ("cpu_milli", "memory_mib", "num_gpu")
    )
    batch = []
    for name, gpu_spec, cpu, memory, gpus in pod_rows[:pods]:
        models = gpu_spec.replace("|", " ").split()
        shape = _Shape(cpu=f"{cpu}m", memory=f"{memory}Mi", gpus=int(gpus), models=models)
        batch.append(_pod(name, app=name, shape=shape))

    title = f"The trace's first {len(batch):,} pods on its {len(fleet):,} nodes"
    return Workload(title=title, nodes=fleet, pods=batch)


def _rows(path: Path, texts: tuple[str, ...], numbers: tuple[str, ...]) -> list[list[str]]:
    """The named columns of each row."""
    reader = csv.reader(io.StringIO(read_text(path)), skipinitialspace=True)
    stripped = ([cell.strip() for cell in cells] for cells in reader)
    filled = (cells for cells in stripped if any(cells))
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


def _node(name: str, *, zone: str, cpu: str, memory: str, gpus: int, model: str) -> Json:
    allocatable = {"cpu": cpu, "memory": memory, GPU: str(gpus)}
    return objects.node(name, {ZONE: zone, "model": model}, allocatable=allocatable)


def _pod(name: str, *, app: str, shape: _Shape) -> Json:
    requests = {"cpu": shape.cpu, "memory": shape.memory}
    if shape.gpus:
        requests[GPU] = str(shape.gpus)
    affinity = {}
    if shape.models:
        term = {"matchExpressions": [{"key": "model", "operator": "In", "values": shape.models}]}
        affinity["nodeAffinity"] = {REQUIRED: {"nodeSelectorTerms": [term]}}
    spec: Json = {"affinity": affinity, "schedulerName": DEFAULT_SCHEDULER_NAME}
    return objects.pod(name, labels={"app": app}, requests=requests, **spec)
