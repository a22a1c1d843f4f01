"""How much of a node a pod takes, by kube-scheduler's arithmetic."""

import functools
from collections.abc import Callable, Mapping
from operator import add

from kube.objects import Json, condition, dig
from kube.quantity import nano_units, whole_units

# Resource name to millicores (CPU) or whole units (the rest). Zero amounts are left out.
Resources = Mapping[str, int]


def allocatable(node: Json) -> Resources:
    return _rounded(_parsed(dig(node, "status", "allocatable")))


def capacity(node: Json) -> Resources:
    return _rounded(
        _parsed(dig(node, "status", "allocatable")) | _parsed(dig(node, "status", "capacity"))
    )


def is_device(resource: str) -> bool:
    """Extended resources, and only those, have a domain."""
    return "/" in resource


def is_sidecar(init_container: Json) -> bool:
    return init_container.get("restartPolicy") == "Always"


def container_requests(container: Json) -> Resources:
    return _rounded(_own_requests(container))


def statuses_of(pod: Json) -> dict[str, Json]:
    """Of its containers and init containers, by name."""
    status = pod.get("status") or {}
    init_statuses = status.get("initContainerStatuses") or ()
    app_statuses = status.get("containerStatuses") or ()
    return {each["name"]: each for each in (*init_statuses, *app_statuses)}


def pod_requests(pod: Json) -> Resources:
    """The pod's effective requests, with init containers, sidecars, overhead and resizes."""
    spec = pod.get("spec") or {}
    statuses = statuses_of(pod)
    running = [
        _held(pod, each, statuses.get(each.get("name"))) for each in spec.get("containers") or ()
    ]
    sidecars = []
    starting = []
    for container in spec.get("initContainers") or ():
        if is_sidecar(container):
            sidecars.append(_held(pod, container, statuses.get(container.get("name"))))
        else:
            starting.append(_merged(add, _own_requests(container), *sidecars))
    total = _merged(add, *running, *sidecars)
    if starting:
        total = _merged(max, total, *starting)
    if pod_level := _own_requests(spec):
        held = _held(pod, spec, pod.get("status"))
        for name in pod_level:
            if name in ("cpu", "memory") or name.startswith("hugepages-"):
                total[name] = held.get(name, 0)
    if overhead := spec.get("overhead"):
        total = _merged(add, total, _parsed(overhead))
    return _rounded(total)


def cpu_limit(pod: Json) -> int | None:
    """In millicores. None unless the pod has a limit, or each of its containers does."""
    spec = pod.get("spec") or {}
    if own := dig(spec, "resources", "limits", "cpu"):
        return whole_units("cpu", nano_units(own))
    total = 0
    sidecars = filter(is_sidecar, spec.get("initContainers") or ())
    for container in (*(spec.get("containers") or ()), *sidecars):
        limit = dig(container, "resources", "limits", "cpu")
        if not limit:
            return None
        total += nano_units(limit)
    return whole_units("cpu", total) or None


def _held(pod: Json, spec: Json, status: Json | None) -> dict[str, int]:
    """In the middle of a resize, a container or a pod holds the larger of its old and new sizes."""
    requests = _own_requests(spec)
    if status is None or status.get("resources") is None:
        return requests
    if dig(condition(pod, "PodResizePending"), "reason") == "Infeasible":
        requests = {}
    return _merged(max, requests, _own_requests(status), _parsed(status.get("allocatedResources")))


def _own_requests(holder: Json) -> dict[str, int]:
    return _parsed(dig(holder, "resources", "requests"))


def _parsed(quantities: Json | None) -> dict[str, int]:
    return {name: nano_units(text) for name, text in quantities.items()} if quantities else {}


def _merged(combine: Callable[[int, int], int], *parts: dict[str, int]) -> dict[str, int]:
    total = dict(parts[0]) if parts else {}
    for part in parts[1:]:
        for name, amount in part.items():
            total[name] = combine(total.get(name, 0), amount)
    return total


def _rounded(nanos: dict[str, int]) -> Resources:
    return _shared(tuple(nanos.items()))


@functools.lru_cache(maxsize=2048)
def _shared(nanos: tuple[tuple[str, int], ...]) -> Resources:
    """Pods and nodes of one size hold the same object."""
    return {name: whole_units(name, amount) for name, amount in nanos if amount > 0}
