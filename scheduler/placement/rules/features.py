"""A node must declare the features that a pod relies on, or its kubelet fails the pod."""

from scheduler.cache.cluster import Cluster
from scheduler.cache.pods import Pod
from scheduler.placement.rules.interface import Reads, Refusals, Rule


def refusals(pod: Pod, cluster: Cluster) -> Refusals:
    if features := pod.needs.features:
        table = cluster.nodes
        lacking = (slot for slot, node in table.nodes.items() if not features <= node.features)
        nodes = table.cached(("features", features), lambda: table.mask_of(lacking))
        yield "node(s) didn't match Pod's required features", nodes


RULE = Rule("NodeDeclaredFeatures", refusals, reads=Reads.NODES_AND_NEEDS)
