"""From a fit to what pods are charged. Amounts are for a whole node's worth of a resource."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scoring.learning.regression import LAGS, Fit
from scoring.model.arrays import Floats, Mask

CPU, MEMORY = 0, 1
# In spans, which run from ideal to worst, or from nothing to a budget's tolerance.
_GUESS_FOR_A_NODE = 2.0
# A gain that cannot be told from none is none below this, by the number of observations.
_NEGLIGIBLE = {4: 0.0, 10: 0.1, 100: 0.3}
# Until more is known, this many cores, GiB or devices use up a whole budget.
_FILLS_A_BUDGET = {"cpu": 10, "memory": 128}
# How much of the gap to the pooled bound a kind's own keeps, as a ratio, by the observations.
# A gap that lasts comes from kinds that move together, and may hide a costly one.
_OWN_PART = {15: 0.2, 40: 0.5}
# For nodes that are worse than their kind, and for curves that steepen with load.
MARGIN = 1.05


class Figures(NamedTuple):
    """By kind and resource, but for the last two. Positive is toward `worst`."""

    likely: Floats
    most: Floats
    """The largest gain that the data cannot rule out."""
    is_sure: Mask
    lag: Floats
    """In windows."""
    observations: Floats

    def at(self, hardware_classes: slice) -> "Figures":
        return Figures._make(each[hardware_classes] for each in self)


def first_guess(resources: Sequence[str], sizes: Floats, *, is_budget: bool) -> Floats:
    """In spans. `sizes` has a row for each kind or node, in cores, GiB or devices."""
    if is_budget:
        return np.maximum(sizes, 1e-3) / [_FILLS_A_BUDGET.get(name, 2) for name in resources]
    return np.full_like(sizes, _GUESS_FOR_A_NODE)


def node_figures(fit: Fit, guess: Floats, spans: Floats, observations: Floats) -> Figures:
    """Each of the fit's groups is a kind."""
    likely, most = _bounded(fit, guess)
    # Where CPU explains a metric, little is left for memory. But the metric may be about memory,
    # so that must first have been seen to vary, which history without a usage query never shows.
    is_explained = fit.moves[:, CPU] & (most[:, MEMORY] < 0.9 * guess[:, MEMORY])
    left = np.minimum(most[:, MEMORY], likely[:, MEMORY] + fit.misfit * likely[:, CPU])
    most[:, MEMORY] = np.where(is_explained, left, most[:, MEMORY])
    return _settled(fit, likely, most, spans, observations)


def site_figures(
    fit: Fit, pooled: Fit, guess: Floats, spans: Floats, observations: Floats
) -> Figures:
    """The fit has one group, whose features go kind by kind. `spans` is one node's part of it.

    One series tells kinds apart slowly. So each borrows from `pooled`, a fit of all as one kind, in
    multiples of the guess. A bound goes part of the way there, but not below a gain that shows.
    """
    likely, most = _bounded(fit, guess)
    [shared], [shared_most] = _bounded(pooled, np.ones_like(pooled.most))
    if pooled.moves[0, CPU]:  # Memory's guess was probably too high by as much as CPU's.
        shared_most[MEMORY] = min(shared_most[MEMORY], shared[MEMORY] + shared_most[CPU])
    own = np.interp(observations, [*_OWN_PART], [*_OWN_PART.values()])
    borrowed = most**own * (shared_most * guess) ** (1 - own)
    shown = 1.2 * likely * fit.moves.reshape(guess.shape)
    most = np.minimum(np.maximum(borrowed, shown), most)
    return _settled(fit, np.minimum(likely, most), most, spans, observations)


def _bounded(fit: Fit, guess: Floats) -> tuple[Floats, Floats]:
    """The likely and the largest gains. Doubt alone takes none above the guess."""
    likely = np.maximum(fit.likely, 0).reshape(guess.shape)
    return likely, np.minimum(fit.most.reshape(guess.shape), np.maximum(guess, 2 * likely))


def _settled(
    fit: Fit, likely: Floats, most: Floats, spans: Floats, observations: Floats
) -> Figures:
    negligible = np.interp(observations, [*_NEGLIGIBLE], [*_NEGLIGIBLE.values()]) * spans
    is_free = ~fit.moves.any(1, keepdims=True) & (most <= negligible[:, np.newaxis])
    likely[is_free] = most[is_free] = 0
    lag = np.where(fit.moves.any(1), LAGS[fit.longest_lag], 0.0)
    is_sure = is_free | (fit.moves.reshape(most.shape) & (most <= 1.3 * likely))
    return Figures(likely, most, is_sure, *np.broadcast_arrays(lag, observations, most[:, 0])[:2])


def across_loads(light: Figures, heavy: Figures, is_light: Mask) -> Figures:
    """One figure from those for lightly and heavily loaded nodes, by kind.

    A node that throttles shows no gain at heavy load, so that never speaks for a light one.
    """
    is_heavy = ~is_light[:, np.newaxis] & (heavy.most < light.most)
    is_heavy |= heavy.is_sure & (heavy.most > light.most)
    floor = np.where(light.is_sure, light.likely, 0)
    return Figures(
        np.maximum(np.where(is_heavy, heavy.likely, light.likely), floor),
        np.maximum(np.where(is_heavy, heavy.most, light.most), floor),
        np.where(is_heavy, heavy.is_sure, light.is_sure),
        np.where(is_heavy[:, CPU], heavy.lag, light.lag),
        light.observations + heavy.observations,
    )
