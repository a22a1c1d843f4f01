"""An extended resource that a node would supply through DRA is not this scheduler's to allocate."""

from scheduler.cache.cluster import Change, Cluster
from scheduler.cache.pods import Pod
from scheduler.placement.rules.interface import Refusals, Rule
from scoring.model.wording import OTHER_ENGINE

_ANY_CLASS = "deviceclass.resource.kubernetes.io/"


def refusals(pod: Pod, cluster: Cluster) -> Refusals:
    table = cluster.nodes
    for name in pod.requests:
        if name.startswith(_ANY_CLASS) or name in cluster.device_classes.values():
            # Where a device plugin advertises it, it is an ordinary resource.
            lacking = (slot for slot, node in table.nodes.items() if name not in node.allocatable)
            what = "which the lightweight engine does not implement"
            reason = f"node(s) could supply {name} only through DRA, {what}; {OTHER_ENGINE}"
            yield reason, table.mask_of(lacking)


RULE = Rule("DynamicResources", refusals, wakes_on=[Change.DEVICE_CLASS])
