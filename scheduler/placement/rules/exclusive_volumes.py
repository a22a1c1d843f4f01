"""A ReadWriteOncePod claim serves one pod, and an inline disk one writer on each node."""

from scheduler.cache.cluster import Change, Cluster
from scheduler.cache.pods import Pod
from scheduler.placement.rules.claims import claims_of
from scheduler.placement.rules.interface import Reads, Refusals, Rule


def refusals(pod: Pod, cluster: Cluster) -> Refusals:
    table = cluster.nodes
    pod_index = cluster.pod_index
    for volume in pod.volumes:
        for disk in volume.disks:
            readers = () if volume.is_read_only else pod_index.disks.slots((disk, True))
            users = [*pod_index.disks.slots((disk, False)), *readers]
            yield "node(s) had no available disk", table.mask_of(users)
    for claim in claims_of(pod, cluster, ephemeral=False):
        is_in_use = any(slot in table.nodes for slot in pod_index.claims.slots(claim.key))
        if is_in_use and "ReadWriteOncePod" in claim.access_modes:
            reason = (
                "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod "
                "access mode already in-use by another pod"
            )
            yield reason, table.present


_WAKES_ON = [Change.POD_LEFT, Change.STORAGE]
RULE = Rule(
    "VolumeRestrictions", refusals, wakes_on=_WAKES_ON, eviction_helps=True, reads=Reads.VOLUMES
)
