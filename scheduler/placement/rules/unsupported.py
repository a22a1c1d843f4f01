"""What this scheduler does not implement keeps a pod pending, and is never ignored."""

from scheduler.cache.cluster import Cluster
from scheduler.cache.pods import PendingPod
from scheduler.placement.rules.interface import OTHER_ENGINE, Reads, Refusals, Rule


def refusals(pod: PendingPod, cluster: Cluster) -> Refusals:
    if pod.needs.unsupported:
        what = " and ".join(pod.needs.unsupported)
        reason = f"the lightweight engine does not implement {what}; {OTHER_ENGINE}"
        yield reason, cluster.nodes.present


RULE = Rule("Unsupported", refusals, reads=Reads.NODES_AND_NEEDS)
