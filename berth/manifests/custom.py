"""Finding the pod templates in kinds that Kubernetes does not define."""

from collections.abc import Iterator
from typing import Any

from kube.objects import dig
from webhook.rules.patch import Path

# What is under these describes pods, and makes none.
_NOT_TEMPLATES = (
    "status",
    "metadata",
    "pattern",
    "anyPattern",
    "patchStrategicMerge",
    "openAPIV3Schema",
)


def templates_in(value: Any, path: Path = (), kind: str = "") -> Iterator[tuple[Path, str, bool]]:
    """Each with the nearest kind around it, and whether it is whole, not a bare pod spec."""
    if isinstance(value, list):
        for index, each in enumerate(value):
            yield from templates_in(each, (*path, index), kind)
    elif isinstance(value, dict):
        if path and (_has_containers(value.get("spec")) or _is_named_as_one(value, path[-1])):
            yield path, kind, True
            return
        if _has_containers(value):
            yield path, kind, False
        kind = own if isinstance(own := value.get("kind"), str) else kind
        for key in (key for key in value if key not in _NOT_TEMPLATES):
            yield from templates_in(value[key], (*path, key), kind)


def _has_containers(spec: Any) -> bool:
    containers = dig(spec, "containers")
    return isinstance(containers, list) and any(isinstance(each, dict) for each in containers)


def _is_named_as_one(value: dict[str, Any], key: str | int) -> bool:
    """Many operators supply the containers themselves."""
    is_named = str(key).lower().endswith(("podtemplate", "podtemplatespec"))
    return is_named and bool(value) and value.keys() <= {"apiVersion", "kind", "metadata", "spec"}
