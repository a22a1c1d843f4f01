"""Finding the pod templates in kinds that Kubernetes does not define."""

from collections.abc import Iterator
from typing import Any

from kube.objects import dig
from webhook.rules.patch import Path

# What is under these describes pods, and makes none.
_NOT_TEMPLATES = ("status", "metadata", "pattern", "anyPattern", "patchStrategicMerge", "versions")


def templates_in(value: Any, path: Path = ()) -> Iterator[tuple[Path, bool]]:
    """Each with whether it is whole. A bare pod spec has no place for annotations."""
    if isinstance(value, list):
        for index, each in enumerate(value):
            yield from templates_in(each, (*path, index))
    elif isinstance(value, dict):
        if path and (_has_containers(value.get("spec")) or _is_named_as_one(value, path[-1])):
            yield path, True
        elif _has_containers(value):
            yield path, False
        else:
            for key, each in value.items():
                yield from () if key in _NOT_TEMPLATES else templates_in(each, (*path, key))


def _has_containers(spec: Any) -> bool:
    containers = dig(spec, "containers")
    return isinstance(containers, list) and any(isinstance(each, dict) for each in containers)


def _is_named_as_one(value: dict[str, Any], key: str | int) -> bool:
    """Many operators supply the containers themselves."""
    is_named = str(key).lower().endswith(("podtemplate", "podtemplatespec"))
    return is_named and bool(value) and value.keys() <= {"apiVersion", "kind", "metadata", "spec"}
