"""A budget's value and tolerance at each of its sites, from its queries' series."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from scoring.model.arrays import Floats, Mask
from scoring.model.series import Series


class BySite(NamedTuple):
    values: Floats
    """Of a site's usable series, the one that admits least. NaN if it has none."""
    is_whole: Mask
    """Whether it has series, and all are usable."""


def values_at(sites: Sequence[str | None], series: Sequence[Series], label: str | None) -> BySite:
    """`label` is the one that names a site in the series."""
    return _by_site(sites, _grouped(series, label), max)


def tolerances_at(
    sites: Sequence[str | None], series: Sequence[Series], label: str | None
) -> BySite:
    groups = _grouped(series, label)
    # Only a series that names no site serves others: one that does may be the last one left.
    return _by_site([site if site in groups else None for site in sites], groups, min)


def _grouped(series: Sequence[Series], label: str | None) -> dict[str | None, list[float]]:
    groups = defaultdict(list)
    for each in series:
        groups[each.labels.get(label) if label else None].append(each.value)
    return groups


def _by_site(
    sites: Sequence[str | None], groups: dict[str | None, list[float]], worst: Callable[..., float]
) -> BySite:
    found = [groups.get(site) or [math.nan] for site in sites]
    values = [worst(filter(math.isfinite, each), default=math.nan) for each in found]
    is_whole = [all(map(math.isfinite, each)) for each in found]
    return BySite(values=np.array(values, float), is_whole=np.array(is_whole, bool))
