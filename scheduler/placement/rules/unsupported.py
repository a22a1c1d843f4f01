"""What this scheduler does not implement keeps a pod pending, and is never ignored."""

from scheduler.cache.cluster import Cluster
from scheduler.cache.pods import Pod
from scheduler.placement.rules.interface import Reads, Refusals, Rule
from scoring.model.wording import THE_GATE


def refusals(pod: Pod, cluster: Cluster) -> Refusals:
    if pod.needs.unsupported and not pod.needs.goes_by_gate:
        what = " and ".join(pod.needs.unsupported)
        reason = f"Berth's scheduler does not implement {what}; {THE_GATE}"
        yield reason, cluster.nodes.present


def is_sure_of(pod: Pod, cluster: Cluster) -> bool:
    """Whether the nodes that Berth's rules allow it are those that its own scheduler would."""
    needs = pod.needs
    if not needs.goes_by_gate:
        return True
    claimed = cluster.devices.claimed_by(needs.claims)
    beyond_claims = set(needs.unsupported) - {"spec.resourceClaims"}
    return bool(claimed and claimed.is_sure and not beyond_claims)


RULE = Rule("Unsupported", refusals, reads=Reads.NODES_AND_NEEDS)
