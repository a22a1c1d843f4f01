"""Building a JSON Patch directly, which is far cheaper than finding one by comparison."""

import functools
from collections.abc import Sequence
from typing import Any

from kube.objects import Json

Path = tuple[str | int, ...]

_MOST_POINTERS_KEPT = 256


class Patch:
    """Operations against one unchanging document. Missing and null parents are created."""

    def __init__(self, document: Json) -> None:
        self._document = document
        self._created: dict[Path, Json] = {}
        self.operations: list[Json] = []

    def set(self, path: Path, value: Any) -> None:
        existing = self._existing_steps(path[:-1])
        if existing == len(path) - 1:
            self._add(path, value)
            return
        root = path[: existing + 1]
        if root not in self._created:
            self._created[root] = {}
            self._add(root, self._created[root])
        parent = self._created[root]
        for step in path[existing + 1 : -1]:
            parent = parent.setdefault(str(step), {})
        parent[str(path[-1])] = value

    def extend(self, path: Path, items: Sequence[Any]) -> None:
        """Append to a list. Call it once for each list."""
        if not items:
            return
        if self._existing_steps(path) < len(path):
            self.set(path, list(items))
        else:
            self._add((*path, "-"), *items)

    def _existing_steps(self, path: Path) -> int:
        value: Any = self._document
        for depth, step in enumerate(path):
            value = value[step] if isinstance(step, int) else value.get(step)
            if value is None:
                return depth
        return len(path)

    def _add(self, path: Path, *values: Any) -> None:
        pointer = _pointer(path)
        for value in values:
            self.operations.append({"op": "add", "path": pointer, "value": value})


@functools.lru_cache(maxsize=_MOST_POINTERS_KEPT)
def _pointer(path: Path) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)
