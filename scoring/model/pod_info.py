"""What the ledger needs to know of a pod on a node. Times are the API server's."""

import sys
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from kube.objects import Json, condition, dig, has_ended, parse_time, workload_of
from kube.resources import Resources, container_requests, is_sidecar, pod_requests

_BACK_OFFS = frozenset(
    {
        "CrashLoopBackOff",
        "CreateContainerConfigError",
        "CreateContainerError",
        "ErrImageNeverPull",
        "ErrImagePull",
        "ImagePullBackOff",
        "InvalidImageName",
    }
)
_WITHOUT_REQUESTS = {"cpu": 100, "memory": 200 * 2**20, "pods": 1}


Uses = dict[str, dict[str, int]]
"""By family and resource: what pods have been seen to use, where that is more than they request."""


def counted_requests(
    requests: Mapping[str, int], seen: Mapping[str, int] | None = None
) -> dict[str, int]:
    """A pod that leaves out CPU or memory still uses some."""
    counted = {**_WITHOUT_REQUESTS, **requests}
    for name, amount in (seen or {}).items():
        counted[name] = max(counted.get(name, 0), amount)
    return counted


class Load(NamedTuple):
    """A part of a pod that starts at one time."""

    requests: Resources
    running_since: float | None = None
    is_stalled: bool = False
    """Not running, and not about to."""


class PodInfo(NamedTuple):
    uid: str
    node: str
    requests: Resources
    scheduler: str
    bound_at: float
    running_since: float | None = None
    is_stalled: bool = False
    """These two are of its largest container, which carries all that is not in `others`."""
    others: tuple[Load, ...] = ()
    is_terminating: bool = False
    priority: int = 0
    created: float = 0.0
    workload: str = ""

    def loads(self, uses: Uses | None = None) -> Iterator[Load]:
        rest = counted_requests(self.requests, (uses or {}).get(self.workload))
        for load in self.others:
            for name, amount in load.requests.items():
                rest[name] = max(rest.get(name, 0) - amount, 0)
        yield Load(rest, self.running_since, self.is_stalled)
        yield from self.others


def parse_pod_info(pod: Json) -> PodInfo | None:
    """None for a pod that is not on a node."""
    metadata, spec = pod["metadata"], pod["spec"]
    if not spec.get("nodeName") or has_ended(pod):
        return None
    scheduled = dig(condition(pod, "PodScheduled"), "lastTransitionTime")
    created = parse_time(metadata["creationTimestamp"])
    loads = list(_container_loads(pod))
    main = max(
        loads, key=lambda load: (load.requests.get("cpu", 0), load.requests.get("memory", 0))
    )
    return PodInfo(
        uid=metadata["uid"],
        node=sys.intern(spec["nodeName"]),
        requests=pod_requests(pod),
        scheduler=sys.intern(spec.get("schedulerName") or ""),
        bound_at=parse_time(scheduled) if scheduled else created,
        running_since=main.running_since,
        is_stalled=main.is_stalled,
        others=tuple(load for load in loads if load[1:] != main[1:]),
        is_terminating="deletionTimestamp" in metadata,
        priority=spec.get("priority") or 0,
        created=created,
        workload=workload_of(pod),
    )


def _container_loads(pod: Json) -> Iterator[Load]:
    spec, status = pod["spec"], pod.get("status") or {}
    inits = status.get("initContainerStatuses") or ()
    statuses = {each["name"]: each for each in (*inits, *(status.get("containerStatuses") or ()))}
    has_run = status.get("phase") == "Running"
    is_held_up = any(map(_is_backing_off, inits))
    for container in (*spec["containers"], *filter(is_sidecar, spec.get("initContainers") or ())):
        own = statuses.get(container["name"])
        started = dig(own, "state", "running", "startedAt")
        if has_run and not dig(own, "state"):
            started = status.get("startTime") or pod["metadata"]["creationTimestamp"]
        if started:
            yield Load(container_requests(container), parse_time(started))
        else:
            is_stalled = has_run or is_held_up or _is_backing_off(own)
            yield Load(container_requests(container), None, is_stalled)


def _is_backing_off(status: Json | None) -> bool:
    return dig(status, "state", "waiting", "reason") in _BACK_OFFS
