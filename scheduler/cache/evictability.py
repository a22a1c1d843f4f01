"""What a pod's own fields say about evicting it."""

from typing import NamedTuple

from kube.annotations import EVICT, normalised
from kube.objects import Json, annotations_of, controller_of

_SYSTEM_CRITICAL = 2_000_000_000
_DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
_NO_EVICTION = "descheduler.alpha.kubernetes.io/prefer-no-eviction"
_REPLACERS = ("ReplicaSet", "ReplicationController", "StatefulSet", "Job")
_LOCAL_VOLUMES = ("emptyDir", "hostPath", "ephemeral")
LOCAL_DATA = "has local data"


class Evictability(NamedTuple):
    objection: str | None
    """In words that follow the pod's name."""
    is_offered: bool = False
    """Whether it says `berth.dev/evict: "true"`, which lifts the lesser objections."""


def evictability_of(pod: Json) -> Evictability:
    spec, annotations, owner = pod["spec"], annotations_of(pod), controller_of(pod)
    # Whatever is not plainly a yes is a no.
    wish = normalised(EVICT, annotations[EVICT]) if EVICT in annotations else None
    if owner is None:
        return Evictability("has no controller to replace it")
    if owner["kind"] in ("DaemonSet", "Node"):
        return Evictability("belongs to its node")
    if (spec.get("priority") or 0) >= _SYSTEM_CRITICAL:
        return Evictability("is system-critical")
    if wish not in (None, "true"):
        return Evictability(f'has {EVICT}: "false"')
    if annotations.get(_DO_NOT_DISRUPT, "false") != "false":
        return Evictability(f"has {_DO_NOT_DISRUPT}")
    if _NO_EVICTION in annotations:
        return Evictability(f"has {_NO_EVICTION}")
    if wish:
        return Evictability(None, is_offered=True)
    if owner["kind"] not in _REPLACERS:
        return Evictability("has a controller that may not replace it")
    is_local = any(kind in each for each in spec.get("volumes") or () for kind in _LOCAL_VOLUMES)
    return Evictability(LOCAL_DATA if is_local else None)
