"""What a resource is taken to add to a metric or a budget, before anything has been seen.

A guess is a gain: it is for a whole node's worth, by hardware class or node, and by resource. It
errs high. With a known `unit` it comes from what hardware can do. Without one, all that there is to
go by is the *span*: from a metric's ideal to its worst, or from nothing to a budget's tolerance.
"""

import numpy as np

from scoring.config.sources import Source
from scoring.config.units import WATTS_IN
from scoring.config.view import View
from scoring.learning.bounds import CPU
from scoring.model.arrays import Floats

# The prior needs a width even for a resource that a class does not have.
_SMALLEST_SIZE = 1e-3

# Above idle, for a core or a GiB. Few servers reach these. A device may be the largest of GPUs.
_WATTS = {"cpu": 20.0, "memory": 0.5}
_WATTS_FOR_A_DEVICE = 1200.0
# From an idle node to a full one.
_FOR_A_NODE = {"%": 100.0, "°C": 80.0, "C": 80.0, "°F": 144.0, "F": 144.0}
_SPANS_FOR_A_NODE = 2.0

# At the least, this many cores, GiB or devices are taken to use up a whole budget.
_FILLS_A_BUDGET = {"cpu": 10, "memory": 128}
_DEVICES_THAT_FILL_A_BUDGET = 2
# A site's tolerance is above its idle draw, and full load adds at most this many times that.
_SPANS_FOR_A_SITE = 6
# Memory adds little to power, and a budget of memory itself is seldom under half of what there is.
_SPANS_FOR_ITS_MEMORY = 2
# A node that offers more than this may offer shares of something, or more than it can power.
_MOST_ON_A_NODE = {"cpu": 64, "memory": 512}
_MOST_DEVICES_ON_A_NODE = 8
# A span with less than this for each of its site's cores is in some larger unit than watts.
_FEWEST_WATTS_FOR_A_CORE = 0.1


def is_power(source: Source) -> bool:
    return source.known_unit in WATTS_IN


def guess_for_metric(view: View, metric: Source | None, span: float, sizes: Floats) -> Floats:
    """`sizes` has a row for each class or node, in cores, GiB or devices."""
    unit = metric.known_unit if metric else None
    if unit in WATTS_IN:
        return _by_watts(view, unit, sizes)
    return np.full_like(sizes, _FOR_A_NODE.get(unit or "", _SPANS_FOR_A_NODE * span))


def guess_for_budget(view: View, row: int, span: float, sizes: Floats) -> Floats:
    """`span` is that of its largest site."""
    unit = list(view.config.args.cluster_metrics.values())[row].known_unit
    if unit in WATTS_IN:
        return _by_watts(view, unit, sizes)
    fills = []
    for name in view.resources:
        least = _FILLS_A_BUDGET.get(name, _DEVICES_THAT_FILL_A_BUDGET)
        spans = _SPANS_FOR_ITS_MEMORY if name == "memory" else _SPANS_FOR_A_SITE
        fills.append(max(least, _largest_site(view, row, name) / spans))
    guess: Floats = span * np.maximum(sizes, _SMALLEST_SIZE) / fills
    if unit is None and span >= _FEWEST_WATTS_FOR_A_CORE * _largest_site(view, row, "cpu"):
        # It may be in watts, and a small part of what its nodes can draw.
        guess[:, CPU] = np.maximum(guess, _by_watts(view, "W", sizes))[:, CPU]
    return guess


def guess_for_a_device(budget: Source, span: float) -> float:
    """For one of a kind that nothing is learnt of, as no node lists it or few do."""
    by_the_span = span / _DEVICES_THAT_FILL_A_BUDGET
    if budget.known_unit in WATTS_IN:
        return min(_WATTS_FOR_A_DEVICE / WATTS_IN[budget.known_unit], by_the_span)
    return by_the_span


def _largest_site(view: View, row: int, resource: str) -> float:
    """In cores, GiB or devices."""
    covered = view.budgets.covers(row)
    by_node = view.sizes[view.resources.index(resource), covered]
    counted = np.minimum(by_node, _MOST_ON_A_NODE.get(resource, _MOST_DEVICES_ON_A_NODE))
    return float(np.bincount(view.budgets.site_of[row, covered], counted).max(initial=0))


def _by_watts(view: View, unit: str | None, sizes: Floats) -> Floats:
    watts = [_WATTS.get(name, _WATTS_FOR_A_DEVICE) for name in view.resources]
    return np.maximum(sizes, _SMALLEST_SIZE) * watts / WATTS_IN[unit or ""]
