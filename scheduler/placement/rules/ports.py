"""Two pods on a node cannot share a host port, unless on different addresses."""

from scheduler.cache.cluster import Change, Cluster
from scheduler.cache.constraints import ANY_ADDRESS
from scheduler.cache.pods import Pod
from scheduler.placement.rules.interface import Refusals, Rule


def refusals(pod: Pod, cluster: Cluster) -> Refusals:
    in_use = cluster.pod_index.ports
    taken = [
        slot
        for protocol, port, address in pod.ports
        for other in in_use.tagged((protocol, port))
        if address == other.address or ANY_ADDRESS in (address, other.address)
        for slot in in_use.slots(other)
    ]
    if pod.ports:
        reason = "node(s) didn't have free ports for the requested pod ports"
        yield reason, cluster.nodes.mask_of(taken)


RULE = Rule("NodePorts", refusals, wakes_on=[Change.POD_LEFT], eviction_helps=True)
