"""Two pods on a node cannot share a host port, unless on different addresses."""

from scheduler.cache.cluster import Change, Cluster
from scheduler.cache.pods import ANY_ADDRESS, PendingPod
from scheduler.placement.rules.interface import Refusals, Rule


def refusals(pod: PendingPod, cluster: Cluster) -> Refusals:
    in_use = cluster.occupants.ports
    taken = [
        slot
        for protocol, port, address in pod.footprint.ports
        for other in in_use.tagged((protocol, port))
        if address == other[2] or ANY_ADDRESS in (address, other[2])
        for slot in in_use.slots(other)
    ]
    if pod.footprint.ports:
        reason = "node(s) didn't have free ports for the requested pod ports"
        yield reason, cluster.nodes.mask_of(taken)


RULE = Rule("NodePorts", refusals, wakes_on=[Change.POD_LEFT], eviction_helps=True)
