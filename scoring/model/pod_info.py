"""The one record of a pod, pending or bound, whoever schedules it. Times are the API server's.

This is the part that accounts read. The scheduler extends it with what Kubernetes' rules read.
"""

import functools
import sys
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import msgspec

from kube.gate import released_of
from kube.objects import (
    Json,
    condition,
    controller_of,
    dig,
    has_ended,
    key_of,
    parse_time,
    workload_of,
)
from kube.resizing import TOKEN_MILLICORES
from kube.resources import (
    Resources,
    container_requests,
    cpu_limit,
    is_device,
    is_sidecar,
    pod_requests,
    statuses_of,
)
from kube.throttled import is_limited, last_resized_at, record_of, sizes_of, unthrottled

_TEMPLATES_REMEMBERED = 1024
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


class Load(NamedTuple):
    """A part of a pod that starts at one time."""

    requests: Resources
    running_since: float | None = None
    is_stalled: bool = False
    """Not running, and not about to. It may yet start, as when a back-off ends."""
    has_finished: bool = False
    """It has run, and will not be restarted."""

    def starts_with(self, other: "Load") -> bool:
        return self._replace(requests=other.requests) == other


class Throttle(NamedTuple):
    """In millicores."""

    limit: int
    used: int
    """What the pod was taken to use before."""


class PodInfo(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    key: str
    """`namespace/name`."""
    uid: str
    scheduler: str = ""
    workload: str = ""
    """What its controller's pods share, through roll-outs and runs. A bare pod has none."""
    revision: str = ""
    """What changes with a roll-out. For want of better, its namespace, image and program."""
    is_daemon: bool = False
    labels: Mapping[str, str] = {}
    priority: int = 0
    requests: Resources = {}
    cpu_limit: int | None = None
    """In millicores. These two are what a throttled pod will be restored to."""
    containers: int = 1
    created: float = 0.0
    is_terminating: bool = False

    node: str | None = None
    """None until it is bound. The fields below mean nothing before then."""
    bound_at: float = 0.0
    running_since: float | None = None
    is_stalled: bool = False
    """These two are of its largest unfinished container, which carries all but `other_loads`."""
    other_loads: tuple[Load, ...] = ()
    """The containers that did not start with the largest, such as one that has restarted."""
    throttle: Throttle | None = None
    resized_at: float | None = None
    """When shedding last cut or raised it."""

    @property
    def requests_cpu(self) -> bool:
        return self.requests.get("cpu", 0) > TOKEN_MILLICORES * self.containers

    @property
    def has_devices(self) -> bool:
        return any(map(is_device, self.requests))

    @property
    def pace(self) -> float:
        """The share of its usual CPU that it is allowed."""
        return min(self.throttle.limit / self.throttle.used, 1.0) if self.throttle else 1.0

    @property
    def namespace(self) -> str:
        return self.key.partition("/")[0]

    @property
    def name(self) -> str:
        return self.key.partition("/")[2]

    @property
    def is_running(self) -> bool:
        """Whether its largest unfinished container is."""
        return self.running_since is not None

    @property
    def shares_its_revision(self) -> bool:
        """Whether that is its namespace and image, which other workloads may run too.

        Any other revision is an object's name or a label's value, and neither may hold a slash.
        """
        return "/" in self.revision

    @property
    def charge_terms(self) -> tuple[int | None, bool]:
        """All that its charge depends on, beside its template."""
        return self.cpu_limit, self.requests_cpu

    @property
    def template(self) -> str:
        """Pods that share this are expected to draw alike. A launcher is not like its workers."""
        return _template_of(self.workload, self.revision, *self.requests.items())


@functools.lru_cache(maxsize=_TEMPLATES_REMEMBERED)
def _template_of(workload: str, revision: str, *requests: tuple[str, int]) -> str:
    amounts = (f"{name}={amount}" for name, amount in sorted(requests))
    return " ".join(filter(None, [workload, revision, *amounts]))


class Success(NamedTuple):
    """A pod that has ended with its work done."""

    uid: str


def parse_with_successes(pod: Json) -> PodInfo | Success | None:
    """A pod that is told to stop and exits with 0 has that phase too, with its work undone."""
    is_cut_short = "deletionTimestamp" in pod["metadata"] or condition(pod, "DisruptionTarget")
    if dig(pod, "status", "phase") == "Succeeded" and not is_cut_short:
        return Success(uid=pod["metadata"]["uid"])
    return parse_bound_pod(pod)


def parse_bound_pod(pod: Json) -> PodInfo | None:
    """None for a pod that is not on a node."""
    if not pod["spec"].get("nodeName") or has_ended(pod):
        return None
    return PodInfo(**fields_of(pod), **binding_fields_of(pod))


def fields_of(pod: Json) -> Json:
    """Those of a `PodInfo` that every pod has."""
    metadata = pod["metadata"]
    labels = metadata.get("labels") or {}
    created = metadata.get("creationTimestamp")
    record = record_of(pod)
    at_full_size = unthrottled(pod, record) if record else pod
    requests = pod_requests(at_full_size)
    released = released_of(pod)
    return {
        "key": key_of(pod),
        "uid": metadata["uid"],
        "scheduler": sys.intern(pod["spec"].get("schedulerName") or ""),
        "workload": workload_of(pod),
        "revision": revision_of(pod),
        "is_daemon": dig(controller_of(pod), "kind") == "DaemonSet",
        "labels": {key: sys.intern(text) for key, text in labels.items()},
        "priority": pod["spec"].get("priority") or 0,
        "requests": {**requests, **released.devices} if released else requests,
        "cpu_limit": cpu_limit(at_full_size),
        "containers": len(pod["spec"].get("containers") or ()),
        "created": parse_time(created) if created else 0.0,
        "is_terminating": "deletionTimestamp" in metadata,
    }


def revision_of(pod: Json) -> str:
    controller = controller_of(pod)
    if controller and controller.get("kind") == "ReplicaSet":
        return sys.intern(controller.get("name") or "")
    if of_its_set := dig(pod, "metadata", "labels", "controller-revision-hash"):
        return sys.intern(of_its_set)
    [first, *_] = dig(pod, "spec", "containers") or [{}]
    image = f"{dig(pod, 'metadata', 'namespace')}/{first.get('image')}"
    # One image may hold a notebook and a trainer. The words after the program differ by job.
    program = (first.get("command") or [])[:1]
    return sys.intern(" ".join([image, *program]))


def binding_fields_of(pod: Json) -> Json:
    """Those that only a bound pod has."""
    scheduled = dig(condition(pod, "PodScheduled"), "lastTransitionTime")
    loads = list(_container_loads(pod))
    largest = max(loads, key=_size)
    return {
        "node": sys.intern(pod["spec"]["nodeName"]),
        "bound_at": parse_time(scheduled or pod["metadata"]["creationTimestamp"]),
        "running_since": largest.running_since,
        "is_stalled": largest.is_stalled,
        "other_loads": tuple(load for load in loads if not load.starts_with(largest)),
        "throttle": _throttle_of(pod),
        "resized_at": last_resized_at(pod),
    }


def _throttle_of(pod: Json) -> Throttle | None:
    """None again once its limits are back, though its requests may not be yet."""
    record = record_of(pod)
    if record is None:
        return None
    sizes = sizes_of(pod)
    if not is_limited(sizes, record):
        return None
    return Throttle(limit=sum(each.limit for each in sizes.values()), used=record.used)


def _size(load: Load) -> tuple[bool, int, int]:
    return not load.has_finished, load.requests.get("cpu", 0), load.requests.get("memory", 0)


def _container_loads(pod: Json) -> Iterator[Load]:
    spec = pod["spec"]
    status = pod.get("status") or {}
    statuses = statuses_of(pod)
    has_run = status.get("phase") == "Running"
    is_held_up = any(map(_is_backing_off, status.get("initContainerStatuses") or ()))
    sidecars = filter(is_sidecar, spec.get("initContainers") or ())

    for container in (*spec["containers"], *sidecars):
        own = statuses.get(container["name"])
        started = dig(own, "state", "running", "startedAt")
        if has_run and not dig(own, "state"):
            started = status.get("startTime") or pod["metadata"]["creationTimestamp"]
        if started:
            yield Load(container_requests(container), running_since=parse_time(started))
        else:
            is_stalled = has_run or is_held_up or _is_backing_off(own)
            policy = container.get("restartPolicy") or spec.get("restartPolicy")
            yield Load(
                container_requests(container),
                is_stalled=is_stalled,
                has_finished=_has_finished(own, policy),
            )


def _has_finished(status: Json | None, restart_policy: str | None) -> bool:
    ended = dig(status, "state", "terminated")
    if not ended:
        return False
    return restart_policy == "Never" or (restart_policy == "OnFailure" and not ended["exitCode"])


def _is_backing_off(status: Json | None) -> bool:
    return dig(status, "state", "waiting", "reason") in _BACK_OFFS
