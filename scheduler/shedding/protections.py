"""Why a pod must not be evicted."""

import math
from collections.abc import Iterable, Iterator, Sequence, Set

from kube.selectors import Requirements, selects
from scheduler.cache.cluster import Cluster
from scheduler.cache.evictability import Protection
from scheduler.cache.pods import Pod
from scheduler.placement.disruption_budgets import protected_among
from scheduler.shedding.overloads import Overload
from scheduler.shedding.step import Step

# Kubernetes' timestamps, and what is known of its clock, are each good to a second.
_CLOCK_DOUBT_SECONDS = 2.0


def own_protection(pod: Pod, cluster: Cluster) -> Protection | None:
    """Wherever it is, and whichever other pods go."""
    if not pod.is_admitted_here:
        return Protection.OTHER_SCHEDULER
    if pod.evictability.protection:
        return pod.evictability.protection
    if not pod.evictability.is_offered and _has_local_volume(pod, cluster):
        return Protection.LOCAL_DATA
    return None


def protection_of(pod: Pod, overload: Overload, step: Step) -> Protection | None:
    """Whichever other pods go."""
    if protection := own_protection(pod, step.cluster):
        return protection
    if not pod.is_running:
        return Protection.NOT_RUNNING
    if overload.key.is_site:
        if _is_unmeasured(pod, overload, step):
            return Protection.UNMEASURED
        is_held = step.snapshot.budgets.holding(pod, age=step.now - pod.created)[overload.row]
        return None if is_held else Protection.NOT_HELD
    return Protection.MOVED_LATELY if _was_moved_lately(pod, step) else None


def protection_of_all(pods: Sequence[Pod], going: Sequence[Pod], step: Step) -> Protection | None:
    """Of a gang, or of a Job that goes whole."""
    found = (
        protection_beside(pod, [*going, *pods[:at]], step, is_whole=True)
        for at, pod in enumerate(pods)
    )
    # The lesser protection may be lifted, and must not hide another.
    return min(filter(None, found), key=lambda it: it is Protection.LAST_REPLICA, default=None)


def protection_beside(
    pod: Pod, going: Sequence[Pod], step: Step, *, is_whole: bool = False
) -> Protection | None:
    """Given that these others go. What goes whole starts again whole, and counts as one loss."""
    cluster = step.cluster
    # The API server lowers a PodDisruptionBudget's allowance as it evicts.
    lingering = filter(None, (cluster.placed(each.key, each.uid) for each in going))
    uncounted = [each for each in lingering if not each.is_terminating]
    if pod.uid in protected_among([*uncounted, pod], cluster, by_eviction=True):
        return Protection.DISRUPTION_BUDGET

    if pod.is_a_jobs:
        if not step.sees_jobs:
            return Protection.JOB_UNREADABLE
        lost = 0 if is_whole else [each.controller for each in going].count(pod.controller)
        if _could_fail_its_job(pod, lost, step):
            return Protection.JOB_COULD_FAIL

    gone = {pod.uid, *(each.uid for each in going)}
    is_last = _is_last_of_a_service(pod, gone, cluster) or (
        not is_whole and _is_last_of_its_controller(pod, gone, cluster)
    )
    return Protection.LAST_REPLICA if is_last and not pod.evictability.is_offered else None


def failures_left(pod: Pod, cluster: Cluster) -> float:
    """How many pods its Job can lose and go on."""
    job = cluster.job_of(pod)
    return job.failures_left if job else math.inf


def _could_fail_its_job(pod: Pod, lost: int, step: Step) -> bool:
    job = step.cluster.job_of(pod)
    if job and pod.evictability.index_failures >= job.failures_per_index:
        return True
    by_status = failures_left(pod, step.cluster)
    return lost >= min(by_status, step.checkpoint.failures_left(pod.controller))


def _is_unmeasured(pod: Pod, overload: Overload, step: Step) -> bool:
    """Its going would not show, where that of others would."""
    is_silent = step.snapshot.measured.budget_is_silent[overload.row]
    column = step.snapshot.criteria.columns[pod.node or ""]
    return bool(is_silent[column] and not is_silent[overload.columns].all())


def _was_moved_lately(pod: Pod, step: Step) -> bool:
    """Only pods that were on the same node when their controller's move began may still join it."""
    move = step.checkpoint.resting(pod.controller, step.now)
    if move is None:
        return False
    return pod.created > move.at - _CLOCK_DOUBT_SECONDS or pod.node not in move.nodes


def _has_local_volume(pod: Pod, cluster: Cluster) -> bool:
    claims = (cluster.storage.claims.get(each.claim or "") for each in pod.volumes)
    volumes = (cluster.storage.volumes.get(claim.volume or "") for claim in claims if claim)
    return any(volume and volume.is_local for volume in volumes)


def _is_last_of_its_controller(pod: Pod, gone: Set[str], cluster: Cluster) -> bool:
    """A Job has no replicas. An only one counts, ready or not."""
    if pod.owner is None or pod.is_a_jobs:
        return False
    stand_ins = _stand_ins(pod, cluster.pod_index.siblings.slots(pod.controller), gone, cluster)
    return not any(each.controller == pod.controller for each in stand_ins)


def _is_last_of_a_service(pod: Pod, gone: Set[str], cluster: Cluster) -> bool:
    services = cluster.service_selectors.get(pod.namespace, {}).values()
    own = (selector for selector in services if selects(selector, pod.labels))
    return any(_is_last_endpoint(pod, selector, gone, cluster) for selector in own)


def _is_last_endpoint(pod: Pod, selector: Requirements, gone: Set[str], cluster: Cluster) -> bool:
    slots = (
        slot
        for lookalikes, by_slot in cluster.pod_index.selected_by(selector)
        if lookalikes.namespace == pod.namespace
        for slot in by_slot
    )
    return not any(
        each.namespace == pod.namespace and selects(selector, each.labels)
        for each in _stand_ins(pod, slots, gone, cluster)
    )


def _stand_ins(pod: Pod, slots: Iterable[int], gone: Set[str], cluster: Cluster) -> Iterator[Pod]:
    """The pods on those nodes that stay, and are at least as ready as this one."""
    for slot in slots:
        for other in cluster.pods_on[slot].values():
            stays = not other.is_terminating and other.uid not in gone
            if stays and (other.is_ready or not pod.is_ready):
                yield other
