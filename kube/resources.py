"""How much of a node a pod takes, by kube-scheduler's arithmetic."""

import functools
from collections import Counter
from collections.abc import Mapping

from kube.objects import Json, condition, dig
from kube.quantity import nano_units, whole_units

# Resource name to millicores (CPU) or whole units (the rest). Zero amounts are left out.
Resources = Mapping[str, int]


def allocatable(node: Json) -> Resources:
    return _rounded(_parsed(dig(node, "status", "allocatable")))


def is_sidecar(init_container: Json) -> bool:
    return init_container.get("restartPolicy") == "Always"


def container_requests(container: Json) -> Resources:
    return _rounded(_parsed(dig(container, "resources", "requests")))


def pod_requests(pod: Json) -> Resources:
    """The pod's effective requests, with init containers, sidecars, overhead and resizes."""
    spec = pod.get("spec") or {}
    running, sidecars, starting = Counter[str](), Counter[str](), Counter[str]()
    statuses = _statuses_with_resources(pod)
    for container in spec.get("containers") or ():
        running += _long_running_requests(pod, container, statuses)
    for container in spec.get("initContainers") or ():
        if is_sidecar(container):
            sidecars += _long_running_requests(pod, container, statuses)
        else:
            starting |= _parsed(dig(container, "resources", "requests")) + sidecars
    running = (running + sidecars) | starting
    for name, amount in _parsed(dig(spec, "resources", "requests")).items():
        if name in ("cpu", "memory") or name.startswith("hugepages-"):
            running[name] = amount
    return _rounded(running + _parsed(spec.get("overhead")))


def _statuses_with_resources(pod: Json) -> dict[str, Json]:
    return {
        status["name"]: status
        for field in ("containerStatuses", "initContainerStatuses")
        for status in dig(pod, "status", field) or ()
        if status.get("resources") is not None
    }


def _long_running_requests(pod: Json, container: Json, statuses: dict[str, Json]) -> Counter[str]:
    """In the middle of a resize a container holds the larger of its old and new sizes."""
    requests = _parsed(dig(container, "resources", "requests"))
    status = statuses.get(container.get("name", ""))
    if status is None:
        return requests
    if dig(condition(pod, "PodResizePending"), "reason") == "Infeasible":
        requests.clear()
    return (
        requests
        | _parsed(status["resources"].get("requests"))
        | _parsed(status.get("allocatedResources"))
    )


def _parsed(quantities: Json | None) -> Counter[str]:
    return Counter({name: nano_units(text) for name, text in (quantities or {}).items()})


def _rounded(nanos: dict[str, int]) -> Resources:
    return _shared(tuple(nanos.items()))


@functools.lru_cache(maxsize=2048)
def _shared(nanos: tuple[tuple[str, int], ...]) -> Resources:
    """Pods and nodes of one size hold the same object."""
    return {name: whole_units(name, amount) for name, amount in nanos if amount > 0}
