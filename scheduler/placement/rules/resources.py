"""A pod's requests must fit in what is left of a node."""

import itertools
from collections.abc import Mapping, Sequence

from scheduler.cache.cluster import Change, Cluster
from scheduler.cache.pods import Pod
from scheduler.placement.rules import devices
from scheduler.placement.rules.interface import Refusals, Rule


def refusals(pod: Pod, cluster: Cluster) -> Refusals:
    yield "Too many pods", cluster.free("pods") < 1
    for name, amount in pod.requests.items():
        is_short = cluster.free(name) < amount
        if pod.needs.goes_by_gate and devices.comes_through_dra(name, cluster):
            is_short &= ~devices.without_a_plugin(name, cluster)
        yield f"Insufficient {name}", is_short


def shortfall(pod: Pod, cluster: Cluster, slot: int, guests: Sequence[Pod]) -> dict[str, int]:
    """The same for one node, with more pods on it: what would have to be freed there."""
    offered = cluster.nodes.nodes[slot].allocatable
    used: Mapping[str, int] = cluster.pod_index.used.get(slot, {})
    names = (
        it for it in pod.requests if it in offered or not devices.comes_through_dra(it, cluster)
    )
    lacking = {name: used.get(name, 0) - offered.get(name, 0) for name in ("pods", *names)}
    for name, each in itertools.product(lacking, (pod, *guests)):
        lacking[name] += taken_by(each, name)
    return {name: amount for name, amount in lacking.items() if amount > 0}


def taken_by(pod: Pod, resource: str) -> int:
    return 1 if resource == "pods" else pod.requests.get(resource, 0)


# A new DeviceClass can turn a lack of a resource into a reason to use the gate.
RULE = Rule(
    "NodeResourcesFit", refusals, wakes_on=[Change.POD_LEFT, Change.DEVICES], eviction_helps=True
)
