"""Versions of a publication's parts, which save sending and working out what has not changed."""

import uuid
from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np


@dataclass(kw_only=True)
class Versioned:
    """A part that seldom changes, and so is sent only to a reader that lacks this version."""

    version: str = field(default_factory=lambda: uuid.uuid4().hex)

    def unless_the_same_as(self, last: Self | None) -> Self:
        """A new version has every reader work out again all that rests on it."""
        if last is None:
            return self
        names = (each.name for each in fields(self) if each.name != "version")
        is_the_same = all(_are_equal(getattr(self, name), getattr(last, name)) for name in names)
        return last if is_the_same else self


def _are_equal(one: Any, other: Any) -> bool:
    if isinstance(one, np.ndarray) or isinstance(other, np.ndarray):
        return np.array_equal(one, other)
    return bool(one == other)
