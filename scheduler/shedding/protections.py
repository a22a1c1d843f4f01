"""Why a pod must not be evicted, given the others that are going."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from kube.selectors import selects
from scheduler.cache.cluster import Cluster
from scheduler.cache.evictability import LOCAL_DATA
from scheduler.cache.pods import Pod
from scheduler.placement.victims import protected_among
from scheduler.shedding.checkpoint import Checkpoint
from scheduler.shedding.overloads import Overload
from scoring.model.snapshot import Snapshot

# Kubernetes' timestamps, and what is known of its clock, are each good to a second.
_CLOCK_DOUBT = 2.0


class Scene(NamedTuple):
    cluster: Cluster
    snapshot: Snapshot
    checkpoint: Checkpoint
    refusals: Mapping[str, str]
    """By UID: what the API server has lately said to evicting it."""
    departures: Iterable[tuple[float, Pod]]
    sees_jobs: bool
    now: float


def objection_to(pod: Pod, overload: Overload, scene: Scene) -> str | None:
    """Whichever others go."""
    own, resident = pod.footprint, pod.resident
    if not (pod.tenancy and resident):
        return "has another scheduler"
    if objection := pod.tenancy.evictability.objection:
        return objection
    if resident.is_stalled:
        return "is not running"
    if not pod.tenancy.evictability.is_offered and _has_local_volume(pod, scene.cluster):
        return LOCAL_DATA
    if overload.key.is_site:
        age = scene.now - resident.created
        if not scene.snapshot.spending.holding(own.priority, own.labels, age)[overload.row]:
            return "is not held by this budget"
    # Only pods that were on the same node when their workload's move began may still join it.
    elif (move := scene.checkpoint.resting(pod.controller, scene.now)) and (
        resident.created > move.at - _CLOCK_DOUBT or pod.node not in move.nodes
    ):
        return "its workload was moved lately"
    return scene.refusals.get(pod.uid)


def objection_beside(pod: Pod, going: Sequence[Pod], scene: Scene) -> str | None:
    cluster, owner = scene.cluster, pod.owner
    # The API server lowers a PodDisruptionBudget's allowance as it evicts.
    seen = filter(None, (cluster.placed(each.key, each.uid) for each in going))
    uncounted = [each for each in seen if not each.footprint.is_terminating]
    if pod.uid in protected_among([*uncounted, pod], cluster, by_eviction=True):
        return "its PodDisruptionBudget allows no more"
    if owner and owner.kind == "Job":
        if not scene.sees_jobs:
            return "its Job cannot be read"
        remembered = scene.checkpoint.jobs.get(owner.uid, (0, math.inf))[1]
        left = min(failures_left(pod, cluster), remembered)
        if sum(each.controller == pod.controller for each in going) >= left:
            return "its Job could fail"
    is_offered = pod.tenancy and pod.tenancy.evictability.is_offered
    if not is_offered and _is_last_replica(pod, {pod.uid, *(each.uid for each in going)}, cluster):
        return "is the last ready replica"
    return None


def failures_left(pod: Pod, cluster: Cluster) -> float:
    jobs = cluster.job_failures_left.get(pod.footprint.namespace, {})
    return jobs.get(pod.owner.name, math.inf) if pod.owner and pod.owner.kind == "Job" else math.inf


def _has_local_volume(pod: Pod, cluster: Cluster) -> bool:
    room_requests = (cluster.storage.claims.get(each.claim or "") for each in pod.footprint.volumes)
    volumes = (cluster.storage.volumes.get(claim.volume or "") for claim in room_requests if claim)
    return any(volume and volume.is_local for volume in volumes)


def _is_last_replica(pod: Pod, going: Collection[str], cluster: Cluster) -> bool:
    """Of a Service, or of a controller that is no Job. An only one counts, ready or not."""
    namespace = pod.footprint.namespace

    def others(slots: Iterable[int]) -> Iterable[Pod]:
        pods = (each for slot in slots for each in cluster.pods_on[slot].values())
        staying = (each for each in pods if not each.footprint.is_terminating)
        return (e for e in staying if e.uid not in going and (e.is_ready or not pod.is_ready))

    siblings = others(cluster.occupants.siblings.slots(pod.controller))
    is_service = pod.owner and pod.owner.kind != "Job"
    if is_service and not any(each.controller == pod.controller for each in siblings):
        return True
    for selector in cluster.service_selectors.get(namespace, {}).values():
        if selects(selector, pod.footprint.labels):
            groups = cluster.occupants.selected_by(selector)
            slots = (
                at for pods, by_slot in groups if pods.namespace == namespace for at in by_slot
            )
            peers = (each.footprint for each in others(slots))
            if not any(p.namespace == namespace and selects(selector, p.labels) for p in peers):
                return True
    return False
