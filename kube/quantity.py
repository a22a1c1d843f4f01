"""Kubernetes' resource quantities, parsed exactly."""

import functools
import math
import re
from fractions import Fraction

from runtime.errors import quote

NANO = 10**9
INT64_MAX = 2**63 - 1

_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_BINARY = {"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50, "Ei": 60}
_QUANTITY = re.compile(
    r"([+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+))(?:[eE]([+-]?[0-9]+)|([KMGTPE]i|[numkMGTPE]?))"
)
# Beyond this exponent a value is capped or rounded anyway; 1e999999999 must not be computed.
_LARGEST_EXPONENT = 1000


@functools.lru_cache(maxsize=4096)
def nano_units(quantity: str | int | float) -> int:
    """The quantity in billionths, rounded away from zero and capped, as Kubernetes does."""
    match = _QUANTITY.fullmatch(str(quantity).strip())
    if not match:
        raise ValueError(f"{quote(quantity)} is not a quantity; write one like 250m, 2 or 512Mi")
    number, exponent, suffix = match.groups()
    if suffix in _BINARY:
        scale = Fraction(2 ** _BINARY[suffix])
    else:
        power = int(exponent) if exponent else _DECIMAL[suffix]
        scale = Fraction(10) ** max(-_LARGEST_EXPONENT, min(power, _LARGEST_EXPONENT))
    value = Fraction(number) * scale
    size = min(math.ceil(abs(value) * NANO), INT64_MAX * NANO)
    return size if value >= 0 else -size


def whole_units(resource: str, nanos: int) -> int:
    """Round up to what schedulers count in: millicores for CPU, integers for the rest."""
    return min(-(-nanos // (NANO // 1000 if resource == "cpu" else NANO)), INT64_MAX)
