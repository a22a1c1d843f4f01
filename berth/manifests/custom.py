"""Finding the pod templates in kinds that Kubernetes does not define."""

from collections.abc import Iterator
from typing import Any, NamedTuple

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
_OF_A_CONTAINER = {"command", "args", "source", "script"}


class Template(NamedTuple):
    path: Path
    kind: str
    """The nearest one around it."""
    scheduler: str | None
    """As named above it, for all of an object's templates."""
    is_whole: bool
    """Otherwise it is a bare pod spec."""


def templates_in(
    value: Any, path: Path = (), kind: str = "", scheduler: str | None = None
) -> Iterator[Template]:
    if isinstance(value, list):
        for index, each in enumerate(value):
            yield from templates_in(each, (*path, index), kind, scheduler)
    elif isinstance(value, dict):
        if path and (_has_containers(value.get("spec")) or _is_named_as_one(value, path[-1])):
            yield Template(path, kind, scheduler, is_whole=True)
            return
        if _has_containers(value):
            yield Template(path, kind, scheduler, is_whole=False)
        if isinstance(value.get("kind"), str):
            kind = value["kind"]
        scheduler = _scheduler_named_by(value) or scheduler
        for key in (key for key in value if key not in _NOT_TEMPLATES):
            yield from templates_in(value[key], (*path, key), kind, scheduler)


def loose_containers_in(value: Any, path: Path = ()) -> Iterator[Path]:
    """Containers in no pod spec, from which an operator builds pods, as Argo Workflows does."""
    if isinstance(value, list):
        for index, each in enumerate(value):
            yield from loose_containers_in(each, (*path, index))
    elif isinstance(value, dict) and not _has_containers(value):
        is_named = path[-1:] == ("container",)
        if isinstance(value.get("image"), str) and (is_named or value.keys() & _OF_A_CONTAINER):
            yield path
        elif not (path and _is_named_as_one(value, path[-1])):
            for key in (key for key in value if key not in _NOT_TEMPLATES):
                yield from loose_containers_in(value[key], (*path, key))


def _scheduler_named_by(value: dict[str, Any]) -> str | None:
    name = value.get("schedulerName")
    if isinstance(name, str) and name:
        return name
    # Volcano's own webhook fills this in.
    return "volcano" if str(value.get("apiVersion")).startswith("batch.volcano.sh/") else None


def _has_containers(spec: Any) -> bool:
    containers = dig(spec, "containers")
    return isinstance(containers, list) and any(isinstance(each, dict) for each in containers)


def _is_named_as_one(value: dict[str, Any], key: str | int) -> bool:
    """Many operators supply the containers themselves."""
    is_named = str(key).lower().endswith(("podtemplate", "podtemplatespec"))
    return is_named and bool(value) and value.keys() <= {"apiVersion", "kind", "metadata", "spec"}
