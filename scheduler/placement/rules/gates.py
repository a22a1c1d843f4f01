"""A pod with scheduling gates goes nowhere until they are removed."""

from scheduler.cache.cluster import Cluster
from scheduler.cache.pods import Pod
from scheduler.placement.rules.interface import Reads, Refusals, Rule


def refusals(pod: Pod, cluster: Cluster) -> Refusals:
    if pod.needs.is_gated:
        yield "waiting for scheduling gates", cluster.nodes.present


RULE = Rule("SchedulingGates", refusals, reads=Reads.NODES_AND_NEEDS)
