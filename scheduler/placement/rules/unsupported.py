"""What this scheduler does not implement keeps a pod pending, and is never ignored."""

from scheduler.cache.cluster import Cluster
from scheduler.cache.pods import Pod
from scheduler.placement.rules.interface import Reads, Refusals, Rule
from scoring.model.wording import OTHER_ENGINE


def refusals(pod: Pod, cluster: Cluster) -> Refusals:
    if pod.needs.unsupported:
        what = " and ".join(pod.needs.unsupported)
        reason = f"the lightweight engine does not implement {what}; {OTHER_ENGINE}"
        yield reason, cluster.nodes.present


RULE = Rule("Unsupported", refusals, reads=Reads.NODES_AND_NEEDS)
