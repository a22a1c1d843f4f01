"""From a fit to what pods are charged. Amounts are for a whole node's worth of a resource."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scoring.learning.fit import LAGS, Fit
from scoring.model.arrays import Floats, Mask

CPU, MEMORY = 0, 1
# In spans, which run from ideal to worst, or from nothing to a budget's tolerance.
_GUESS_FOR_A_NODE = 2.0
# A gain that cannot be told from none is none below this, by the number of observations.
_NEGLIGIBLE = {4: 0.0, 10: 0.1, 100: 0.3}
# Until more is known, this many cores, GiB or devices use up a whole budget.
_FILLS_A_BUDGET = {"cpu": 10, "memory": 128}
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

    def at(self, kinds: slice) -> "Figures":
        return Figures._make(each[kinds] for each in self)


def first_guess(resources: Sequence[str], sizes: Floats, *, is_budget: bool) -> Floats:
    """In spans. `sizes` has a row for each kind or node, in cores, GiB or devices."""
    if is_budget:
        return np.maximum(sizes, 1e-3) / [_FILLS_A_BUDGET.get(name, 2) for name in resources]
    return np.full_like(sizes, _GUESS_FOR_A_NODE)


def figures_of(
    fit: Fit, guess: Floats, spans: Floats, observations: Floats, *, is_budget: bool
) -> Figures:
    """A fit's groups are kinds, or else it has one group whose features go kind by kind.

    `spans` has one for each group. A budget's is divided among the nodes of a site.
    """
    likely, least, most = (each.reshape(guess.shape).copy() for each in fit[:3])
    likely, moves = np.maximum(likely, 0), least > 0
    most = np.minimum(most, np.maximum(guess, 2 * likely))
    # Where CPU explains a metric, little is left for memory. A node metric may be about memory, so
    # there it must first have been seen to vary, which history without a usage query never shows.
    is_explained = moves[:, CPU] & (is_budget | (most[:, MEMORY] < 0.9 * guess[:, MEMORY]))
    left = np.minimum(most[:, MEMORY], likely[:, MEMORY] + fit.misfit * likely[:, CPU])
    most[:, MEMORY] = np.where(is_explained, left, most[:, MEMORY])
    negligible = np.interp(observations, [*_NEGLIGIBLE], [*_NEGLIGIBLE.values()]) * spans
    is_free = ~fit.moves.any(1, keepdims=True) & (most <= negligible[:, np.newaxis])
    likely[is_free] = most[is_free] = 0
    lag = np.where(fit.moves.any(1), LAGS[fit.longest_lag], 0.0)
    is_sure = is_free | (moves & (most <= 1.3 * likely))
    return Figures(likely, most, is_sure, *np.broadcast_arrays(lag, observations, guess[:, 0])[:2])


def across_kinds(figures: Figures, guess: Floats) -> Figures:
    """A budget's one series tells kinds apart slowly, so each borrows from the best known.

    A wide bound goes two thirds of the way there, as a ratio, but stays above the kind's own fit.
    """
    likely, most = figures.likely, figures.most
    best_known = (most / guess).min(axis=0, where=most > 0, initial=1) * guess
    borrowed = np.clip(1.2 * likely, np.cbrt(most * best_known**2), most)
    return figures._replace(most=borrowed)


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
