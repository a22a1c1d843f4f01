"""A finding, and lists of names for its text."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

MOST_LISTED = 20
# What a finding says is indented past its level.
LEVEL_WIDTH = len("problem")


class Finding(NamedTuple):
    level: Literal["ok", "note", "problem"]
    subject: str
    text: str
    lines: Sequence[str] = ()
    """To be shown below it, as they are."""


def listed(names: Sequence[str], noun: str = "node") -> str:
    if not names:
        return f"no {noun}"
    more = f" and {len(names) - MOST_LISTED} more" if len(names) > MOST_LISTED else ""
    return f"{counted(len(names), noun)}: {', '.join(names[:MOST_LISTED])}{more}"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"
