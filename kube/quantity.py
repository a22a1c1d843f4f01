"""Kubernetes' resource quantities, parsed exactly."""

import functools
import math
import re
import runpy
from decimal import Decimal
from importlib.metadata import distribution

from runtime.errors import quote

# The one file, since importing its package would cost each server up to 20 MB.
_LIBRARY = distribution("kubernetes").locate_file("kubernetes/utils/quantity.py")
_parse_quantity = runpy.run_path(str(_LIBRARY))["parse_quantity"]

NANO = 10**9
INT64_MAX = 2**63 - 1

# The library also takes what Kubernetes refuses, such as 1K, 1 Gi and NaN.
_SYNTAX = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+|[KMGTPE]i|[numkMGTPE]?)")


@functools.lru_cache(maxsize=4096)
def nano_units(quantity: str | int | float) -> int:
    """The quantity in billionths, rounded up and capped, as Kubernetes does. Never negative."""
    if not _SYNTAX.fullmatch(text := str(quantity).strip()):
        raise ValueError(f"{quote(quantity)} is not a quantity; write one like 250m, 2 or 512Mi")
    value: Decimal = _parse_quantity(text)
    return max(math.ceil(min(value, Decimal(INT64_MAX)) * NANO), 1) if value > 0 else 0


def whole_units(resource: str, nanos: int) -> int:
    """Round up to what schedulers count in: millicores for CPU, integers for the rest."""
    return min(-(-nanos // (NANO // 1000 if resource == "cpu" else NANO)), INT64_MAX)
