"""A cordoned node takes only pods that tolerate the cordon."""

from kube.taints import Taint
from scheduler.cache.cluster import Cluster
from scheduler.cache.pods import Pod
from scheduler.placement.rules.interface import Reads, Refusals, Rule

_CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")


def refusals(pod: Pod, cluster: Cluster) -> Refusals:
    if not any(toleration.tolerates(_CORDON) for toleration in pod.needs.tolerations):
        table = cluster.nodes
        cordoned = (slot for slot, node in table.nodes.items() if node.is_cordoned)
        nodes = table.cached("cordoned", lambda: table.mask_of(cordoned))
        yield "node(s) were unschedulable", nodes


RULE = Rule("NodeUnschedulable", refusals, reads=Reads.NODES_AND_NEEDS)
