"""What a throttled pod is to be restored to. That is kept on the pod, so anyone can restore it.

The record is stored, so a change to its fields is a new format version.
"""

from collections.abc import Mapping
from typing import Annotated, Literal

import msgspec

from kube.annotations import THROTTLED
from kube.objects import FIELD_MANAGER, Json, dig, parse_time
from kube.quantity import nano_units, whole_units

_MOST_MILLICORES = 2**40
_Millicores = Annotated[int, msgspec.Meta(ge=0, le=_MOST_MILLICORES)]


class Size(msgspec.Struct, frozen=True, kw_only=True):
    """A container's CPU, in millicores. 0 for what it leaves out."""

    request: _Millicores
    limit: _Millicores


Sizes = Mapping[str, Size]
"""By container."""


class Record(msgspec.Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    scheduler: str
    """The name of the one that has throttled it. Any other leaves it alone."""
    used: Annotated[int, msgspec.Meta(ge=1, le=_MOST_MILLICORES)]
    """What the pod was taken to use before."""
    containers: dict[str, Size]
    """A limit cannot be removed, so where there was none this has the node's size."""


def record_of(pod: Json) -> Record | None:
    """With what someone else has resized since. That is the pod's own size from then on."""
    record = stored_record_of(pod)
    if record is None:
        return None
    containers = {
        name: _as_last_asked_for(pod, name, original)
        for name, original in record.containers.items()
    }
    return msgspec.structs.replace(record, containers=containers)


def stored_record_of(pod: Json) -> Record | None:
    """None unless it is readable, and of this pod's containers."""
    text = dig(pod, "metadata", "annotations", THROTTLED)
    if not text:
        return None
    try:
        record = msgspec.json.decode(text, type=Record)
    except msgspec.MsgspecError:
        return None
    names = {each["name"] for each in pod["spec"]["containers"]}
    return record if record.containers.keys() == names else None


def _as_last_asked_for(pod: Json, container: str, original: Size) -> Size:
    has_new_request = _is_resized_by_another(pod, container, "requests")
    has_new_limit = _is_resized_by_another(pod, container, "limits")
    if not (has_new_request or has_new_limit):
        return original
    current = sizes_of(pod)[container]
    limit = current.limit if has_new_limit else original.limit
    if has_new_request:
        return Size(request=current.request, limit=limit)
    if limit == original.limit:
        return original
    # A request that reached the limit could change the pod's QoS class.
    return Size(request=min(original.request, max(limit - 1, 0)), limit=limit)


def _is_resized_by_another(pod: Json, container: str, kind: str) -> bool:
    """The API server notes who last changed each field."""
    key = f'k:{{"name":"{container}"}}'
    path = ("fieldsV1", "f:spec", "f:containers", key, "f:resources", f"f:{kind}", "f:cpu")
    return any(
        entry.get("manager") != FIELD_MANAGER and dig(entry, *path) is not None
        for entry in _resizes_of(pod)
    )


def last_resized_at(pod: Json) -> float | None:
    """By Berth. The API server's note of this outlasts the record."""
    for entry in _resizes_of(pod):
        if entry.get("manager") == FIELD_MANAGER and entry.get("time"):
            return parse_time(entry["time"])
    return None


def last_resized_by_another_at(pod: Json) -> float | None:
    """None again once Berth has changed each field that the other did."""
    others = (each for each in _resizes_of(pod) if each.get("manager") != FIELD_MANAGER)
    return max((parse_time(each["time"]) for each in others if each.get("time")), default=None)


def _resizes_of(pod: Json) -> list[Json]:
    entries = pod["metadata"].get("managedFields") or ()
    return [each for each in entries if each.get("subresource") == "resize"]


def sizes_of(pod: Json) -> dict[str, Size]:
    return {each["name"]: size_of(each) for each in pod["spec"]["containers"]}


def size_of(container: Json) -> Size:
    """Of a container, or of its status."""

    def millicores(kind: str) -> int:
        return whole_units("cpu", nano_units(dig(container, "resources", kind, "cpu") or 0))

    return Size(request=millicores("requests"), limit=millicores("limits"))


def unthrottled(pod: Json, record: Record) -> Json:
    """The pod as it will be again. It keeps that room on its node meanwhile."""

    def restored(container: Json) -> Json:
        resources = container.get("resources") or {}
        changed = resources_of(record.containers[container["name"]])
        merged = {kind: (resources.get(kind) or {}) | cpu for kind, cpu in changed.items()}
        return container | {"resources": merged}

    containers = [restored(each) for each in pod["spec"]["containers"]]
    return pod | {"spec": pod["spec"] | {"containers": containers}}


def is_limited(sizes: Sizes, record: Record) -> bool:
    return any(0 < sizes[name].limit < size.limit for name, size in record.containers.items())


def restoring(sizes: Sizes, record: Record, *, is_guaranteed: bool) -> Sizes | None:
    """The next sizes on the way back, or None if only the record is left to remove.

    The limits go first, since a kubelet may defer a higher request, and a limit with it.
    """
    originals = record.containers
    if is_limited(sizes, record) and not is_guaranteed:
        return {
            name: Size(request=sizes[name].request or size.request, limit=size.limit)
            for name, size in originals.items()
        }
    is_whole = all(sizes[name].request == size.request for name, size in originals.items())
    return None if is_whole else originals


def resources_of(size: Size) -> Json:
    return {"requests": {"cpu": f"{size.request}m"}, "limits": {"cpu": f"{size.limit}m"}}
