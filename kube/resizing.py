"""What keeps a pod's CPU from being resized in place with no harm."""

from enum import Enum

from kube.objects import Json, annotations_of, dig
from kube.quantity import NANO, nano_units

# A request this small says nothing of use. It only keeps a pod out of the BestEffort class.
TOKEN_MILLICORES = 1
_VPA_MARKS = ("vpaObservedContainers", "vpaUpdates")


class Obstacle(Enum):
    """Each value is the words that follow the pod's name."""

    BEST_EFFORT = "requests nothing, and a resize cannot change its QoS class"
    RESTARTS = "has a resizePolicy that restarts a container for its CPU"
    POD_LEVEL = "has pod-level resources"
    WINDOWS = "runs on Windows"
    AUTOSCALED = "is managed by a VerticalPodAutoscaler"
    EXCLUSIVE_CORES = "is Guaranteed with whole cores, which may be its alone"
    UNREPORTED = "has a kubelet that does not resize"


def obstacle_in_the_spec(pod: Json) -> Obstacle | None:
    spec = pod.get("spec") or {}
    containers = spec.get("containers") or ()
    if dig(spec, "resources", "requests") or dig(spec, "resources", "limits"):
        return Obstacle.POD_LEVEL
    if dig(spec, "os", "name") == "windows":
        return Obstacle.WINDOWS
    if any(map(_restarts_for_cpu, containers)):
        return Obstacle.RESTARTS
    if any(mark in annotations_of(pod) for mark in _VPA_MARKS):
        return Obstacle.AUTOSCALED
    return Obstacle.BEST_EFFORT if is_best_effort(spec) else None


def obstacle_on_its_node(pod: Json) -> Obstacle | None:
    """For a pod that runs, and has not been resized."""
    statuses = dig(pod, "status", "containerStatuses") or ()
    if not (statuses and all(each.get("resources") is not None for each in statuses)):
        return Obstacle.UNREPORTED
    requests = (dig(each, "resources", "requests", "cpu") for each in pod["spec"]["containers"])
    if is_guaranteed(pod) and any(nano_units(each or 0) % NANO == 0 for each in requests):
        return Obstacle.EXCLUSIVE_CORES
    return None


def is_guaranteed(pod: Json) -> bool:
    return bool(dig(pod, "status", "qosClass") == "Guaranteed")


def is_best_effort(spec: Json) -> bool:
    containers = (*(spec.get("containers") or ()), *(spec.get("initContainers") or ()))
    amounts = (
        dig(holder, "resources", kind, resource)
        for holder in (spec, *containers)
        for kind in ("requests", "limits")
        for resource in ("cpu", "memory")
    )
    return all(str(each or 0) == "0" for each in amounts)


def _restarts_for_cpu(container: Json) -> bool:
    return any(
        (each.get("resourceName"), each.get("restartPolicy")) == ("cpu", "RestartContainer")
        for each in container.get("resizePolicy") or ()
    )
