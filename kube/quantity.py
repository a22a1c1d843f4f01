"""Kubernetes' resource quantities, parsed exactly."""

import functools
import math
import re
from decimal import Decimal

from kubernetes.utils import parse_quantity

from runtime.errors import quote

NANO = 10**9
INT64_MAX = 2**63 - 1

# The library also takes what Kubernetes refuses, such as 1K, 1 Gi and NaN.
_SYNTAX = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+|[KMGTPE]i|[numkMGTPE]?)")


@functools.lru_cache(maxsize=4096)
def nano_units(quantity: str | int | float) -> int:
    """The quantity in billionths, rounded up and capped, as Kubernetes does. Never negative."""
    if not _SYNTAX.fullmatch(text := str(quantity).strip()):
        raise ValueError(f"{quote(quantity)} is not a quantity; write one like 250m, 2 or 512Mi")
    value: Decimal = parse_quantity(text)
    return max(math.ceil(min(value, Decimal(INT64_MAX)) * NANO), 1) if value > 0 else 0


def whole_units(resource: str, nanos: int) -> int:
    """Round up to what schedulers count in: millicores for CPU, integers for the rest."""
    return min(-(-nanos // (NANO // 1000 if resource == "cpu" else NANO)), INT64_MAX)
