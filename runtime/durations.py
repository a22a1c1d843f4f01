"""Go's duration syntax: 500ms, 1m30s."""

import contextlib
import re

import durationpy

from runtime.errors import quote

DURATION_PATTERN = r"^\s*(0|\+?\s*([0-9.]+(ns|us|µs|μs|ms|s|m|h)\s*)+)\s*$"
"""For a JSON Schema."""
_LONGEST = 2**63 / 1e9  # Go counts nanoseconds in an int64.


def parse_duration(value: object) -> float:
    """A duration of zero or more, in seconds."""
    text = str(value).strip()
    if text != "0" and re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
        raise ValueError(f"{quote(value)} has no unit; write {text}s for seconds")
    if not re.search("-|[dwy]|mm", text):  # durationpy takes these too.
        with contextlib.suppress(ValueError):
            if (seconds := durationpy.from_str(text).total_seconds()) <= _LONGEST:
                return float(seconds)
    raise ValueError(f"{quote(value)} is not a duration; write one like 500ms, 15s or 1m30s")
