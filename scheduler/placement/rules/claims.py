"""A pod's claims must exist, and be bound or be waiting for their first consumer."""

from scheduler.cache.cluster import Change, Cluster
from scheduler.cache.pods import Pod
from scheduler.cache.storage import Claim, Storage
from scheduler.placement.rules.interface import Reads, Refusals, Rule


def refusals(pod: Pod, cluster: Cluster) -> Refusals:
    for volume in pod.volumes:
        if volume.claim is None:
            continue
        claim = cluster.storage.claims.get(volume.claim)
        name = f'persistentvolumeclaim "{volume.claim.partition("/")[2]}"'
        if claim is None and volume.is_ephemeral:
            problem = f"waiting for ephemeral volume controller to create the {name}"
        elif claim is None:
            problem = f"{name} not found"
        elif claim.is_lost:
            problem = f'{name} bound to non-existent persistentvolume "{claim.volume}"'
        elif claim.is_deleting:
            problem = f"{name} is being deleted"
        elif volume.is_ephemeral and claim.controller_uid != pod.uid:
            problem = f"{name} was not created for this pod (pod is not owner)"
        elif not claim.is_bound and not _binds_late(claim, cluster.storage):
            problem = "pod has unbound immediate PersistentVolumeClaims"
        else:
            continue
        yield problem, cluster.nodes.present
        return


def claims_of(pod: Pod, cluster: Cluster, *, ephemeral: bool = True) -> list[Claim]:
    """The pod's distinct claims. One that is missing is left out, since this rule refuses it."""
    keys = (v.claim for v in pod.volumes if v.claim and (ephemeral or not v.is_ephemeral))
    known = cluster.storage.claims
    return [known[key] for key in dict.fromkeys(keys) if key in known]


def _binds_late(claim: Claim, storage: Storage) -> bool:
    storage_class = storage.classes.get(claim.traits.storage_class)
    return storage_class is not None and storage_class.waits_for_consumer and not claim.volume


RULE = Rule("VolumeClaims", refusals, wakes_on=[Change.STORAGE], reads=Reads.VOLUMES)
