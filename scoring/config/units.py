"""A query's unit of power, where its series' names say so, as Prometheus' conventions have them."""

import math
import re

from scoring.config.promql import shape_of

WATTS_IN = {"µW": 1e-6, "mW": 1e-3, "W": 1.0, "kW": 1e3, "MW": 1e6}

_PREFIXES = {"micro": 1e-6, "milli": 1e-3, "": 1.0, "kilo": 1e3, "k": 1e3}
_GAUGE = re.compile(r"(?:^|[_:])(micro|milli|kilo|k|)(?:watts?|(?<=k)[wW])$")
_COUNTER = re.compile(r"(?:^|[_:])(micro|milli|kilo|)joules_total$")


def unit_of_query(query: str) -> str | None:
    shape = shape_of(query)
    pattern = _COUNTER if shape.is_a_rate else _GAUGE
    prefixes = {found and found[1] for found in map(pattern.search, shape.names)}
    prefix = prefixes.pop() if len(prefixes) == 1 else None
    if prefix is None or not shape.scale:
        return None
    watts = _PREFIXES[prefix] / shape.scale
    return next((unit for unit, size in WATTS_IN.items() if math.isclose(size, watts)), None)
