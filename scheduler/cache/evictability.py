"""Why a pod may be protected from eviction, and what its own fields say of that."""

from enum import Enum
from typing import NamedTuple

from kube.annotations import EVICT, normalised
from kube.objects import Json, annotations_of, controller_of

_SYSTEM_CRITICAL = 2_000_000_000
_DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
_NO_EVICTION = "descheduler.alpha.kubernetes.io/prefer-no-eviction"
_REPLACERS = ("ReplicaSet", "ReplicationController", "StatefulSet", "Job")
_LOCAL_VOLUMES = ("emptyDir", "hostPath", "ephemeral")


class Protection(Enum):
    """Each value is the words that follow the pod's name in an event."""

    NO_CONTROLLER = "has no controller to replace it"
    BELONGS_TO_ITS_NODE = "belongs to its node"
    SYSTEM_CRITICAL = "is system-critical"
    DECLINED = f'has {EVICT}: "false"'
    DO_NOT_DISRUPT = f"has {_DO_NOT_DISRUPT}"
    PREFERS_NO_EVICTION = f"has {_NO_EVICTION}"
    UNKNOWN_CONTROLLER = "has a controller that may not replace it"
    LOCAL_DATA = "has local data"
    OTHER_SCHEDULER = "has another scheduler"
    NOT_RUNNING = "is not running"
    UNMEASURED = "its node's meter is silent"
    NOT_HELD = "is not held by this budget"
    MOVED_LATELY = "its workload was moved lately"
    DISRUPTION_BUDGET = "its PodDisruptionBudget allows no more"
    JOB_UNREADABLE = "its Job cannot be read"
    JOB_COULD_FAIL = "its Job could fail"
    LAST_REPLICA = "is the last ready replica"
    ADDS_NOTHING = "adds nothing to it"
    NEARLY_IDLE = "is nearly idle"
    NOWHERE_TO_GO = "no other node could take it"


class Evictability(NamedTuple):
    protection: Protection | None
    is_offered: bool = False
    """Whether it says `berth.dev/evict: "true"`, which lifts the lesser protections."""


_OFFERED = Evictability(protection=None, is_offered=True)
# Every pod has one of these, so they are shared.
_BY_PROTECTION = {each: Evictability(protection=each) for each in (None, *Protection)}


def evictability_of(pod: Json) -> Evictability:
    owner = controller_of(pod)
    if owner is None:
        return _BY_PROTECTION[Protection.NO_CONTROLLER]
    annotations = annotations_of(pod)
    if protection := _firm_protection(pod["spec"], owner, annotations):
        return _BY_PROTECTION[protection]
    if EVICT in annotations:
        return _OFFERED
    return _BY_PROTECTION[_lesser_protection(pod["spec"], owner)]


def _firm_protection(spec: Json, owner: Json, annotations: dict[str, str]) -> Protection | None:
    if owner["kind"] in ("DaemonSet", "Node"):
        return Protection.BELONGS_TO_ITS_NODE
    if (spec.get("priority") or 0) >= _SYSTEM_CRITICAL:
        return Protection.SYSTEM_CRITICAL
    # Whatever is not plainly a yes is a no.
    if normalised(EVICT, annotations.get(EVICT, "true")) != "true":
        return Protection.DECLINED
    if annotations.get(_DO_NOT_DISRUPT, "false") != "false":
        return Protection.DO_NOT_DISRUPT
    if _NO_EVICTION in annotations:
        return Protection.PREFERS_NO_EVICTION
    return None


def _lesser_protection(spec: Json, owner: Json) -> Protection | None:
    if owner["kind"] not in _REPLACERS:
        return Protection.UNKNOWN_CONTROLLER
    volumes = spec.get("volumes") or ()
    if any(kind in volume for volume in volumes for kind in _LOCAL_VOLUMES):
        return Protection.LOCAL_DATA
    return None
