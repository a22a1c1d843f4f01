"""A bound volume's node affinity must match the node, and so must its zone labels."""

from kube.selectors import NodeTerm, Requirement
from scheduler.cache.cluster import Change, Cluster
from scheduler.cache.nodes import NodeTable
from scheduler.cache.pods import Pod
from scheduler.cache.storage import Volume
from scheduler.placement.rules.claims import claims_of
from scheduler.placement.rules.interface import Reads, Refusals, Rule
from scoring.model.arrays import Mask

# Each topology label, and the one that stands in for it on a node that lacks it.
_ZONE_LABELS = {
    f"{prefix}kubernetes.io/{level}": f"topology.kubernetes.io/{level}"
    for prefix in ("failure-domain.beta.", "topology.")
    for level in ("zone", "region")
}


def refusals(pod: Pod, cluster: Cluster) -> Refusals:
    table = cluster.nodes
    volumes = cluster.storage.volumes
    for claim in claims_of(pod, cluster):
        if claim.volume is not None and claim.volume not in volumes:
            reason = "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"
            yield reason, table.present
        elif claim.volume is not None:
            reason = "node(s) didn't match PersistentVolume's node affinity"
            yield reason, ~reach(volumes[claim.volume], table)
    for claim in claims_of(pod, cluster, ephemeral=False):
        if claim.volume in volumes:
            yield "node(s) had no available volume zone", ~_in_zone(volumes[claim.volume], table)


def reach(volume: Volume, table: NodeTable) -> Mask:
    """The nodes that can mount the volume. Only their labels count, so matchFields passes."""
    terms = volume.node_terms
    if terms is None or any(term.fields and not term.labels for term in terms):
        return table.present
    return table.matching_any(NodeTerm(term.labels, ()) for term in terms)


def _in_zone(volume: Volume, table: NodeTable) -> Mask:
    matches = table.present
    for key, stand_in in _ZONE_LABELS.items():
        zones = frozenset(volume.labels.get(key, "").split("__"))
        if "" not in zones:
            by_stand_in = [_absent(key), Requirement(stand_in, "In", zones)]
            by_key = [Requirement(key, "In", zones)]
            matches = matches & (table.meeting(by_key) | table.meeting(by_stand_in))
    return matches | table.meeting(map(_absent, _ZONE_LABELS))


def _absent(key: str) -> Requirement:
    return Requirement(key, "DoesNotExist", frozenset())


RULE = Rule("BoundVolumes", refusals, wakes_on=[Change.STORAGE], reads=Reads.VOLUMES)
