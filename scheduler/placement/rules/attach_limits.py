"""A CSI driver can attach only so many volumes to a node."""

from collections import defaultdict
from collections.abc import Iterable

from scheduler.cache.cluster import Change, Cluster
from scheduler.cache.pod_volumes import DRIVER_OF_PLUGIN, Attachable, PodVolume
from scheduler.cache.pods import Pod
from scheduler.cache.storage import Storage
from scheduler.placement.rules.interface import Reads, Refusals, Rule


def refusals(pod: Pod, cluster: Cluster) -> Refusals:
    storage = cluster.storage
    table = cluster.nodes
    wanted = attachables(pod.volumes, storage)
    if not wanted:
        return
    # A volume can stay attached for a while after its pod has gone.
    lingering = defaultdict(set)
    for node, name in storage.attachments.values():
        volume = storage.volumes.get(name)
        if volume and volume.attachable:
            lingering[node].add(volume.attachable)
    full = []
    for node, limits in storage.attach_limits.items():
        slot = table.slot_of(node)
        mounted = cluster.pod_index.volumes.get(slot, ())
        if len(mounted) + len(lingering[node]) + len(wanted) <= min(limits.values()):
            continue
        attached = attachables(mounted, storage)
        drivers = [each.driver for each in (*(attached | lingering[node]), *(wanted - attached))]
        limited = {each.driver for each in wanted - attached} & limits.keys()
        if any(drivers.count(driver) > limits[driver] for driver in limited):
            full.append(slot)
    yield "node(s) exceed max volume count", table.mask_of(full)


def attachables(volumes: Iterable[PodVolume], storage: Storage) -> set[Attachable]:
    return set(filter(None, (_attachable(volume, storage) for volume in volumes)))


def _attachable(volume: PodVolume, storage: Storage) -> Attachable | None:
    claim = storage.claims.get(volume.claim or "")
    if claim is None:
        return volume.attachable
    if claim.volume in storage.volumes:
        return storage.volumes[claim.volume].attachable
    if storage_class := storage.classes.get(claim.traits.storage_class):
        provisioner = storage_class.provisioner
        return Attachable(DRIVER_OF_PLUGIN.get(provisioner, provisioner), f"claim {claim.key}")
    return None


_WAKES_ON = [Change.POD_LEFT, Change.POD_ADDED, Change.STORAGE]
RULE = Rule(
    "NodeVolumeLimits", refusals, wakes_on=_WAKES_ON, eviction_helps=True, reads=Reads.VOLUMES
)
