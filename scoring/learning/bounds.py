"""From a fit to the gains that pods are charged: a likely one, and a cautious upper bound.

The regression's own bound is too wide to work with where features seldom move apart. So it is
narrowed by two assumptions, and by partial pooling of a budget's hardware classes:

- Where CPU explains a metric, memory adds little to it.
- A gain that stays too small to tell from zero, over many observations, is zero.

Gains are for a whole node's worth of a resource. A *span* is the range of a value that matters:
from ideal to worst, or from nothing to a budget's tolerance.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from scoring.learning.regression import LAGS, Fit
from scoring.model.arrays import Floats, Mask, any_row

# Positions among the resources.
CPU = 0
MEMORY = 1
# For nodes that are worse than their class, and for curves that steepen with load.
SAFETY_FACTOR = 1.05

# In spans, by the number of observations: a gain that cannot be told from none is none below this.
_NEGLIGIBLE = {4: 0.0, 10: 0.1, 100: 0.3}
# By the number of observations: the weight of a class's own bound, against the pooled one's.
# A gap between them that lasts comes from classes that move together, and may hide a costly one.
_OWN_WEIGHT = {15: 0.2, 40: 0.5}
# Pooling never takes a bound below this many times a gain that the class itself shows.
_LEAST_OVER_SHOWN = 1.2
# A resource has been seen to vary once its bound is below this share of the first guess.
_HAS_VARIED = 0.9
# Doubt takes a bound above the first guess only up to this many times the likely gain.
MOST_OVER_LIKELY = 2.0
# Of its guess, once that has been scaled down as far as CPU's: what memory is taken to add to a
# budget that it has not been seen to move.
_MEMORY_BESIDE_CPU = 0.25
# A gain is sure when its bound is at most this many times it.
_SURE_WITHIN = 1.3


class Gains(NamedTuple):
    """By hardware class and resource, but for the last three. Positive is toward `worst`."""

    likely: Floats
    most: Floats
    """The largest gain that the data cannot rule out."""
    is_sure: Mask
    lag: Floats
    """By class, in windows."""
    memory_for_cpu: Floats
    """By class: the share of a node's memory that has moved with all of its CPU. At least 1."""
    observations: Floats

    def at(self, classes: slice) -> "Gains":
        return Gains._make(each[classes] for each in self)


def node_gains(fit: Fit, guess: Floats, spans: Floats, observations: Floats) -> Gains:
    """Each of the fit's groups is a hardware class."""
    likely, most = _within_the_guess(fit, guess)
    # The metric may be about memory, so memory must have been seen to vary before its bound is
    # narrowed. History without a usage query never shows that.
    has_memory_varied = most[:, MEMORY] < _HAS_VARIED * guess[:, MEMORY]
    is_explained_by_cpu = fit.moves[:, CPU] & has_memory_varied
    left_for_memory = likely[:, MEMORY] + fit.misfit * likely[:, CPU]
    narrowed = np.minimum(most[:, MEMORY], left_for_memory)
    most[:, MEMORY] = np.where(is_explained_by_cpu, narrowed, most[:, MEMORY])
    return _settled(fit, likely, most, spans, observations)


def site_gains(
    fit: Fit, pooled: Fit, guess: Floats, spans: Floats, observations: Floats, *, is_by_use: bool
) -> Gains:
    """The fit has one group, whose features go class by class. `spans` is one node's part.

    One series tells classes apart slowly. So each bound is a weighted geometric mean of the
    class's own and that of `pooled`, which fits all classes as one, in multiples of the guess.
    """
    likely, most = _within_the_guess(fit, guess)
    [pooled_likely], [pooled_most] = _within_the_guess(pooled, np.ones_like(pooled.most))
    if pooled.moves[0, CPU]:
        # Memory's guess was probably too high by as much as CPU's.
        pooled_most[MEMORY] = min(pooled_most[MEMORY], pooled_likely[MEMORY] + pooled_most[CPU])

    own_weight = _by_observations(_OWN_WEIGHT, observations)
    blended = most**own_weight * (pooled_most * guess) ** (1 - own_weight)
    shown = np.where(fit.moves.reshape(guess.shape), _LEAST_OVER_SHOWN * likely, 0.0)
    most = np.minimum(np.maximum(blended, shown), most)
    if pooled.moves[0, CPU] and not pooled.moves[0, MEMORY]:
        beside_cpu = _MEMORY_BESIDE_CPU * pooled_most[CPU] * guess[:, MEMORY]
        handed_on = _memory_for_cpu(fit, guess.shape) if is_by_use else 0.0
        likely, most = _with_memory_within(beside_cpu, likely, most, handed_on=handed_on)
    return _settled(fit, np.minimum(likely, most), most, spans, observations)


def memory_beside_cpu(gains: Gains, guess: Floats, *, is_by_use: bool) -> Gains:
    """For a budget that CPU has been seen to move, and memory has not."""
    is_seen = gains.most <= MOST_OVER_LIKELY * gains.likely
    is_by_cpu = is_seen[:, CPU] & (gains.likely[:, CPU] > 0) & ~gains.is_sure[:, MEMORY]
    beside_cpu = _MEMORY_BESIDE_CPU * gains.most[:, CPU] / guess[:, CPU] * guess[:, MEMORY]
    ceiling = np.where(is_by_cpu, beside_cpu, np.inf)
    handed_on = gains.memory_for_cpu if is_by_use else 0.0
    likely, most = _with_memory_within(ceiling, gains.likely, gains.most, handed_on=handed_on)
    return gains._replace(likely=likely, most=most)


def _with_memory_within(
    ceiling: Floats, likely: Floats, most: Floats, *, handed_on: Floats | float
) -> tuple[Floats, Floats]:
    """The likely and the largest gains. `ceiling` is by class.

    Where memory moves with CPU, a fit splits one load's draw between the two. So what memory loses
    goes to CPU, times `handed_on`. Where requests stand in for use, `sizing.py` sees to that.
    """
    likely = likely.copy()
    most = most.copy()
    most[:, MEMORY] = np.minimum(most[:, MEMORY], ceiling)
    for_cpu = handed_on * np.maximum(likely[:, MEMORY] - ceiling, 0.0)
    likely[:, CPU] += for_cpu
    most[:, CPU] = np.maximum(most[:, CPU], np.where(for_cpu > 0, likely[:, CPU], 0.0))
    return np.minimum(likely, most), most


def most_for_cpu_and_its_memory(gains: Gains) -> Floats:
    """By class. Two fits may split a draw differently, and this compares them fairly."""
    together = gains.likely[:, CPU] + gains.memory_for_cpu * gains.likely[:, MEMORY]
    return np.maximum(gains.most[:, CPU], together)


def across_loads(light: Gains, heavy: Gains, has_light_nodes: Mask) -> Gains:
    """One gain for each class, from those of its lightly and its heavily loaded nodes.

    A node that throttles shows no gain at heavy load, so that never speaks for a light one.
    """
    is_all_that_is_left = ~has_light_nodes[:, np.newaxis] & (heavy.most < light.most)
    is_surely_steeper = heavy.is_sure & (heavy.most > light.most)
    # Busy cores make memory cost no more. Where it seems to, the fit has found the curve in it.
    is_surely_steeper[:, MEMORY] = False
    takes_heavy = is_all_that_is_left | is_surely_steeper
    floor = np.where(light.is_sure, light.likely, 0)
    return Gains(
        likely=np.maximum(np.where(takes_heavy, heavy.likely, light.likely), floor),
        most=np.maximum(np.where(takes_heavy, heavy.most, light.most), floor),
        is_sure=np.where(takes_heavy, heavy.is_sure, light.is_sure),
        lag=np.where(takes_heavy[:, CPU], heavy.lag, light.lag),
        memory_for_cpu=light.memory_for_cpu,
        observations=light.observations + heavy.observations,
    )


def _within_the_guess(fit: Fit, guess: Floats) -> tuple[Floats, Floats]:
    """The likely and the largest gains. Doubt alone takes none above the guess."""
    likely = np.maximum(fit.likely, 0).reshape(guess.shape)
    ceiling = np.maximum(guess, MOST_OVER_LIKELY * likely)
    return likely, np.minimum(fit.most.reshape(guess.shape), ceiling)


def _settled(fit: Fit, likely: Floats, most: Floats, spans: Floats, observations: Floats) -> Gains:
    """`spans` and `observations` are by the fit's groups."""
    negligible = _by_observations(_NEGLIGIBLE, observations) * spans
    group_moves = any_row(fit.moves.T)
    is_zero = ~group_moves[:, np.newaxis] & (most <= negligible[:, np.newaxis])
    likely = np.where(is_zero, 0.0, likely)
    most = np.where(is_zero, 0.0, most)
    is_narrow = fit.moves.reshape(most.shape) & (most <= _SURE_WITHIN * likely)
    lag = np.where(group_moves, LAGS[fit.longest_lag], 0.0)
    return Gains(
        likely=likely,
        most=most,
        is_sure=is_zero | is_narrow,
        lag=np.broadcast_to(lag, len(most)),
        memory_for_cpu=_memory_for_cpu(fit, most.shape),
        observations=np.broadcast_to(observations, len(most)),
    )


def _memory_for_cpu(fit: Fit, shape: tuple[int, ...]) -> Floats:
    """`shape` is classes by resources, whether those are the fit's groups or its features."""
    with_the_next = np.diagonal(fit.goes_with, offset=MEMORY - CPU, axis1=1, axis2=2)
    by_class = np.pad(with_the_next, ((0, 0), (0, MEMORY - CPU))).reshape(shape)
    return np.maximum(by_class[:, CPU], 1.0)


def _by_observations(table: Mapping[int, float], observations: Floats) -> Floats:
    """Between the table's entries, on a straight line."""
    values: Floats = np.interp(observations, list(table), list(table.values()))
    return values
