"""Devices that come through DRA. Berth allocates none, but counts them for a gated pod."""

from collections import Counter

from kube.gate import DEVICE_CLASS_PREFIX
from scheduler.cache.cluster import Change, Cluster
from scheduler.cache.pods import Pod
from scheduler.placement.rules.interface import Refusals, Rule
from scoring.model.arrays import Mask
from scoring.model.wording import THE_GATE


def refusals(pod: Pod, cluster: Cluster) -> Refusals:
    if pod.at_the_gate and cluster.devices.claimed_by(pod.needs.claims) is None:
        yield "node(s) await a ResourceClaim, or its DeviceClass", cluster.nodes.present
    for name, count in pod.requests.items():
        if not comes_through_dra(name, cluster):
            continue
        by_dra = without_a_plugin(name, cluster)
        if pod.needs.goes_by_gate:
            yield f"node(s) had too few free {name}", by_dra & _too_few(name, count, cluster)
        else:
            what = "which Berth's scheduler does not implement"
            yield f"node(s) could supply {name} only through DRA, {what}; {THE_GATE}", by_dra


def comes_through_dra(resource: str, cluster: Cluster) -> bool:
    return resource.startswith(DEVICE_CLASS_PREFIX) or bool(cluster.devices.class_of(resource))


def without_a_plugin(resource: str, cluster: Cluster) -> Mask:
    """Where a device plugin advertises it, it is an ordinary resource."""
    table = cluster.nodes
    lacking = (slot for slot, node in table.nodes.items() if resource not in node.allocatable)
    return table.cached(("without", resource), lambda: table.mask_of(lacking))


def offering_by_dra(resource: str, count: int, cluster: Cluster) -> Mask:
    """The nodes that have so many, free or not."""
    return ~_too_few(resource, count, cluster, when_empty=True)


def _too_few(resource: str, count: int, cluster: Cluster, *, when_empty: bool = False) -> Mask:
    table = cluster.nodes
    its_class = cluster.devices.class_of(resource)
    if its_class is None:
        return table.present
    if its_class.driver is None or not cluster.devices.are_local(its_class.driver):
        return table.mask_of(())
    offered, allocated = cluster.devices.by_node(its_class.driver)

    def is_enough(node: str) -> bool:
        # A pod that has just been released has no allocation yet.
        counted = cluster.pod_index.used.get(table.slot_of(node), Counter())[resource]
        in_use = 0 if when_empty else max(allocated[node], counted)
        return offered[node] - in_use >= count

    return ~table.mask_of(table.slot_of(node) for node in offered if is_enough(node))


RULE = Rule("DynamicResources", refusals, wakes_on=[Change.DEVICES, Change.POD_LEFT])
