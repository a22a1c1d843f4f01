"""Hardware classes: the nodes that share learnt figures, and the resources that those are for.

Each class has a *number*, which is its row in the learner's arrays.
"""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from kube.resources import is_device
from scoring.model.arrays import Ints
from scoring.model.fleet import Fleet, Node

# These two bound the cost of learning.
MOST_CLASSES = 32
_MOST_DEVICES = 4
NO_CLASS = -1
_LABELS = ("node.kubernetes.io/instance-type", "kubernetes.io/arch")


def hardware_class_of(node: Node) -> str:
    cores = node.capacity.get("cpu", 0) / 1000
    # Kernels reserve a little more or less, so only the first two figures of memory count.
    gibibytes = float(f"{node.capacity.get('memory', 0) / 2**30:.2g}")
    parts = [
        node.group,
        *(node.labels.get(label) for label in _LABELS),
        f"{cores:g} cores, {gibibytes:g}Gi",
        *(f"{node.capacity[name]} {name}" for name in sorted(_devices(node))),
    ]
    return ", ".join(filter(None, parts))


def numbered(classes: Iterable[str], class_numbers: Mapping[str, int]) -> dict[str, int]:
    """The commonest get a number of their own, and the rest share the last."""
    result = dict(class_numbers)
    for name, _ in Counter(classes).most_common():
        result.setdefault(name, min(len(result), MOST_CLASSES - 1))
    return result


def classes_by_node(classes: Iterable[str], class_numbers: Mapping[str, int]) -> Ints:
    return np.array([class_numbers.get(name, NO_CLASS) for name in classes], dtype=np.int64)


def resources_of(fleet: Fleet, with_usage: Iterable[str]) -> list[str]:
    devices = Counter(name for node in fleet.nodes for name in _devices(node))
    commonest = sorted(name for name, _ in devices.most_common(_MOST_DEVICES))
    return list(dict.fromkeys(["cpu", "memory", *with_usage, *commonest]))


def _devices(node: Node) -> list[str]:
    return [name for name, amount in node.capacity.items() if amount and is_device(name)]
