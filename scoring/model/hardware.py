"""Kinds of hardware, and the resources whose impact is learnt."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from scoring.model.arrays import Ints
from scoring.model.fleet import Fleet, Node

MOST_CLASSES = 32
_MOST_DEVICES = 4
_LABELS = ("node.kubernetes.io/instance-type", "kubernetes.io/arch")


def hardware_class_of(node: Node) -> str:
    # Kernels reserve a little more or less, so only the first figures of memory count.
    gibibytes = float(f"{node.capacity.get('memory', 0) / 2**30:.2g}")
    size = f"{node.capacity.get('cpu', 0) / 1000:g} cores, {gibibytes:g}Gi"
    devices = (f"{node.capacity[name]} {name}" for name in sorted(_devices(node)))
    return ", ".join(filter(None, [node.group, *map(node.labels.get, _LABELS), size, *devices]))


def with_slots_for(hardware_classes: Iterable[str], slots: Mapping[str, int]) -> dict[str, int]:
    """The commonest get a slot of their own, and the rest share the last."""
    result = dict(slots)
    for kind, _ in Counter(hardware_classes).most_common():
        result.setdefault(kind, min(len(result), MOST_CLASSES - 1))
    return result


def slots_by_node(hardware_classes: Iterable[str], slots: Mapping[str, int]) -> Ints:
    """-1 for a kind that has none yet."""
    return np.array([slots.get(kind, -1) for kind in hardware_classes], dtype=np.int64)


def resources_of(fleet: Fleet, with_usage: Iterable[str]) -> list[str]:
    devices = Counter(name for node in fleet.nodes for name in _devices(node))
    commonest = sorted(name for name, _ in devices.most_common(_MOST_DEVICES))
    return list(dict.fromkeys(["cpu", "memory", *with_usage, *commonest]))


def _devices(node: Node) -> list[str]:
    return [name for name, amount in node.capacity.items() if amount and "/" in name]
