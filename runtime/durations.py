"""Go's duration syntax: 500ms, 1m30s."""

import re

from runtime.errors import quote

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_PART = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_SECONDS)})")
_DURATION = re.compile(rf"\+?(?:{_PART.pattern})+")
_LONGEST = 2**63 / 1e9  # Go counts nanoseconds in an int64.


def parse_duration(value: object) -> float:
    """A duration of zero or more, in seconds."""
    text = str(value).strip()
    if text == "0":
        return 0.0
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
        raise ValueError(f"{quote(value)} has no unit; write {text}s for seconds")
    if not _DURATION.fullmatch(text):
        raise ValueError(f"{quote(value)} is not a duration; write one like 500ms, 15s or 1m30s")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in _PART.findall(text))
    if seconds > _LONGEST:
        raise ValueError(f"{quote(value)} is too long; the limit is 292 years")
    return seconds
