"""Errors that are the user's to fix, and the wording that they share."""

import difflib
import json
import re
from collections.abc import Iterable

_LONGEST_QUOTE = 120
_ENCODER = json.JSONEncoder(default=str)
_PLAIN_STEP = re.compile(r"[A-Za-z0-9_-]{1,63}")


class InputError(Exception):
    """Unusable input. The message is complete, and is shown without a traceback."""

    def __str__(self) -> str:
        """Each argument is one line, whatever a file's name or a server's words in it hold."""
        return "\n  ".join(one_line(str(line)) for line in self.args)


def one_line(text: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def quote(value: object) -> str:
    """Render a user's value on one short line, with control characters escaped."""
    if isinstance(value, dict):
        return "a mapping"
    if isinstance(value, list):
        return "a list"
    text = _ENCODER.encode(value[:_LONGEST_QUOTE] if isinstance(value, str) else value)
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."


def nearest(word: str, choices: Iterable[str], *, cutoff: float = 0.7) -> str | None:
    """The choice that `word` is probably a misspelling of."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    found = difflib.get_close_matches(word[:256].lower(), by_lower_case, n=1, cutoff=cutoff)
    return by_lower_case[found[0]] if found else None


def format_path(path: Iterable[str | int]) -> str:
    """A field's path as users write it: `spec.tolerations[0].key`."""
    steps = (
        f".{step}" if isinstance(step, str) and _PLAIN_STEP.fullmatch(step) else f"[{quote(step)}]"
        for step in path
    )
    return "".join(steps).removeprefix(".")
