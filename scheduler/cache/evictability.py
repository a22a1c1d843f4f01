"""Why a pod may be protected from eviction, and what its own fields say of that."""

import functools
from enum import Enum
from typing import NamedTuple

from kube.annotations import EVICT, normalised, parse_weight
from kube.objects import Json, annotations_of, controller_of

_SYSTEM_CRITICAL = 2_000_000_000
_DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
_NO_EVICTION = "descheduler.alpha.kubernetes.io/prefer-no-eviction"
_SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
_INDEX_FAILURES = "batch.kubernetes.io/job-index-failure-count"
_DEFAULT_GRACE_SECONDS = 30
_REPLACERS = ("ReplicaSet", "ReplicationController", "StatefulSet", "Job")


class Protection(Enum):
    """Each value is the words that follow the pod's name in an event."""

    NO_CONTROLLER = "has no controller to replace it"
    BELONGS_TO_ITS_NODE = "belongs to its node"
    SYSTEM_CRITICAL = "is system-critical"
    DECLINED = f'has {EVICT}: "false"'
    DO_NOT_DISRUPT = f"has {_DO_NOT_DISRUPT}"
    PREFERS_NO_EVICTION = f"has {_NO_EVICTION}"
    NOT_SAFE_TO_EVICT = f'has {_SAFE_TO_EVICT}: "false"'
    UNKNOWN_CONTROLLER = "has a controller that may not replace it"
    LOCAL_DATA = "has local data"
    OTHER_SCHEDULER = "has another scheduler, and did not pass the gate"
    NOT_RUNNING = "is not running"
    UNMEASURED = "its node's meter is silent"
    NOT_HELD = "is not held by this budget"
    MOVED_LATELY = "its workload was moved lately"
    DISRUPTION_BUDGET = "its PodDisruptionBudget allows no more"
    JOB_UNREADABLE = "its Job cannot be read"
    JOB_COULD_FAIL = "its Job could fail"
    LAST_REPLICA = "is the last ready replica"
    IN_A_GANG = "another pod of its gang must stay"
    ADDS_NOTHING = "adds nothing to it"
    CPU_ADDS_NOTHING = "its CPU is not what draws"
    NEARLY_IDLE = "is nearly idle"
    NOWHERE_TO_GO = "no other node could take it"


class Evictability(NamedTuple):
    protection: Protection | None
    is_offered: bool
    """Whether it says `berth.dev/evict: "true"`, which lifts the lesser protections."""
    grace_seconds: int
    index_failures: int
    """In an indexed Job: how often its index has failed."""


def evictability_of(pod: Json) -> Evictability:
    spec = pod["spec"]
    owner = controller_of(pod)
    annotations = annotations_of(pod)
    protection = _firm_protection(spec, owner, annotations) if owner else Protection.NO_CONTROLLER
    is_offered = protection is None and EVICT in annotations
    if owner and not (protection or is_offered):
        protection = _lesser_protection(spec, owner)
    failures = annotations.get(_INDEX_FAILURES, "")
    evictability = Evictability(
        protection=protection,
        is_offered=is_offered,
        grace_seconds=spec.get("terminationGracePeriodSeconds", _DEFAULT_GRACE_SECONDS),
        index_failures=int(parse_weight(failures) or 0) if failures else 0,
    )
    return _shared(evictability)


def kind_of(owner: Json) -> str:
    """Other APIs have a Job too, such as Volcano's, and those are named with their group."""
    group = owner.get("apiVersion", "batch/v1").rpartition("/")[0]
    return f"Job.{group}" if owner["kind"] == "Job" and group != "batch" else str(owner["kind"])


@functools.lru_cache(maxsize=256)
def _shared(evictability: Evictability) -> Evictability:
    """One copy for all the pods that are alike."""
    return evictability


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
    if annotations.get(_SAFE_TO_EVICT, "").strip().lower() == "false":
        return Protection.NOT_SAFE_TO_EVICT
    return None


def _lesser_protection(spec: Json, owner: Json) -> Protection | None:
    if kind_of(owner) not in _REPLACERS:
        return Protection.UNKNOWN_CONTROLLER
    return Protection.LOCAL_DATA if any(map(_is_on_disk, spec.get("volumes") or ())) else None


def _is_on_disk(volume: Json) -> bool:
    if "emptyDir" in volume:
        # Any other medium is memory, or huge pages.
        return not (volume["emptyDir"] or {}).get("medium")
    return "hostPath" in volume or "ephemeral" in volume
