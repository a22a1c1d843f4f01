"""How long a query averages over, and so how late it shows a change."""

import re

from runtime.durations import parse_duration

_AVERAGED = re.compile(r"\b(?:rate|increase|avg_over_time)\s*\(.*?\[\s*((?:\d+(?:ms|[smh]))+)")


def range_of(query: str) -> float:
    """In seconds."""
    return max(map(parse_duration, _AVERAGED.findall(query)), default=0.0)
