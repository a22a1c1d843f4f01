"""What the scorer needs to know of a bound pod."""

import sys
from typing import NamedTuple

from kube.objects import Json, condition, dig, has_ended, parse_time
from kube.resources import Resources, pod_requests

_BACK_OFFS = frozenset(
    {
        "CreateContainerConfigError",
        "CreateContainerError",
        "ErrImageNeverPull",
        "ErrImagePull",
        "ImagePullBackOff",
        "InvalidImageName",
    }
)


class Resident(NamedTuple):
    uid: str
    node: str
    requests: Resources
    scheduler: str
    bound_at: float
    running_since: float | None = None
    is_stalled: bool = False
    """Being deleted, or in a back-off: it holds its room, but no load is on its way."""


def parse_resident(pod: Json) -> Resident | None:
    """None for a pod that is not on a node."""
    metadata, spec, status = pod["metadata"], pod["spec"], pod.get("status") or {}
    if not spec.get("nodeName") or has_ended(pod):
        return None
    scheduled = dig(condition(pod, "PodScheduled"), "lastTransitionTime")
    bound_at = parse_time(scheduled or metadata["creationTimestamp"])
    containers = status.get("containerStatuses") or ()
    running_since = None
    if status.get("phase") == "Running":
        starts = [dig(each, "state", "running", "startedAt") for each in containers]
        started = max(filter(None, starts), default=status.get("startTime"))
        # A node whose clock is behind must not make its pods look old.
        running_since = max(parse_time(started), bound_at) if started else bound_at
    is_backing_off = any(
        dig(each, "state", "waiting", "reason") in _BACK_OFFS
        for each in (*containers, *(status.get("initContainerStatuses") or ()))
    )
    return Resident(
        uid=metadata["uid"],
        node=sys.intern(spec["nodeName"]),
        requests=pod_requests(pod),
        scheduler=sys.intern(spec.get("schedulerName") or ""),
        bound_at=bound_at,
        running_since=running_since,
        is_stalled=is_backing_off or "deletionTimestamp" in metadata,
    )
