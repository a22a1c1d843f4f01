"""Working a thing out once for each result."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class Memo:
    """Keeps what is worked out from a result until there is a newer one."""

    def __init__(self) -> None:
        self._known: dict[Hashable, tuple[object, Any]] = {}

    def recall(self, key: Hashable, result: object, compute: Callable[[], T]) -> T:
        if key not in self._known or self._known[key][0] is not result:
            self._known[key] = result, compute()
        value: T = self._known[key][1]
        return value
