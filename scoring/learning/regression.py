"""The regression: a metric's change = gains x the lagged changes in use, tried at several lags.

Each group is fitted apart. A gain is for one feature, such as a whole node's CPU.
"""

import copy
from typing import NamedTuple

import numpy as np

from scoring.model.arrays import Floats, Ints, Mask, ratio

LAGS = np.array([0, 0.25, 0.5, 1, 1.5, 2.5, 4])
"""Time constants, in windows."""
# In standard errors: how far a lag's fit may fall behind the best, or a gain toward 0, by chance.
_CHANCE = 2.0
# Until there are more than these, the standard error is itself in doubt.
_FEW_OBSERVATIONS = (4, 8)
# Evidence fades over this many steps that bring more. An idle night costs none.
_MEMORY_STEPS = 240


class Fit(NamedTuple):
    likely: Floats
    least: Floats
    most: Floats
    """By group and feature. The last two are the ends of what the data cannot rule out."""
    best_lag: Ints
    longest_lag: Ints
    """Places in LAGS, by group. The longest is that of the fits that are not ruled out."""
    misfit: Floats
    """The size of what the fit leaves unexplained, over that of what it explains."""

    @property
    def moves(self) -> Mask:
        return self.least > 0


class Evidence:
    """Sums of products, so its size does not grow with time. The metric is column 0."""

    def __init__(self, usual_lag: float, caution: float) -> None:
        """A lag beyond `usual_lag` is taken as possible only once the data favours it.

        `caution` is the number of standard errors from a gain to its bound, once data is ample.
        """
        self._handicap, self._caution = (usual_lag < LAGS) * 3 * _CHANCE**2, caution
        self._sums = np.zeros((0, len(LAGS), 1, 1))
        self.observations = np.zeros(0)

    def widen(self, groups: int, features: int) -> None:
        more_groups, more = groups - len(self._sums), 1 + features - self._sums.shape[-1]
        if more_groups or more:
            self._sums = np.pad(self._sums, ((0, more_groups), (0, 0), (0, more), (0, more)))
            self.observations = np.pad(self.observations, (0, more_groups))

    def add(self, group: int, changes: Floats, uses: Floats, weight: float) -> None:
        """`uses` is lags by rows by features. A row is worth `weight` independent observations."""
        rows = np.insert(uses, 0, changes, axis=2)
        kept = 1 - 1 / _MEMORY_STEPS
        self._sums[group] = kept * self._sums[group] + weight * rows.transpose(0, 2, 1) @ rows
        self.observations[group] = kept * self.observations[group] + weight * len(changes)

    def pooled(self, weights: Floats) -> "Evidence":
        """The same, for fewer features. Each is a column of weights for the present ones."""
        mixing = np.pad(weights, ((1, 0), (1, 0)))
        mixing[0, 0], other = 1, copy.copy(self)
        other._sums = mixing.T @ self._sums @ mixing
        return other

    def fit(self, guess: Floats, noise: Floats) -> Fit:
        """With no data the bound on a gain is `guess`. `noise` is a reading's least error."""
        yy, xy, xx = self._sums[..., 0, 0], self._sums[..., 1:, 0], self._sums[..., 1:, 1:]
        count, floor = self.observations[:, np.newaxis] + 1, noise[:, np.newaxis] ** 2
        # A few observations can be fitted exactly, so at first a part counts as unexplained.
        floor = floor + yy / count**3
        caution = np.interp(count, _FEW_OBSERVATIONS, [_CHANCE, self._caution])[..., np.newaxis]
        prior = (caution / guess[:, np.newaxis])[..., np.newaxis] ** 2 * np.eye(xx.shape[-1])
        # The gains and the noise each depend on the other. It starts with nothing explained.
        variance = (yy + floor) / count
        for _ in range(4):
            covariance = np.linalg.inv(xx / variance[..., np.newaxis, np.newaxis] + prior)
            gains = np.einsum("glab,glb->gla", covariance, xy) / variance[..., np.newaxis]
            explained = 2 * (gains * xy).sum(-1) - np.einsum("gla,glab,glb->gl", gains, xx, gains)
            left = np.maximum(yy - explained, 0) + floor
            pinned_down = xx.shape[-1] - (covariance * prior).sum((-1, -2))
            variance = left / np.maximum(count - pinned_down, 0.5)
        error = np.sqrt(np.einsum("glaa->gla", covariance))
        most = np.maximum(gains, 0) + caution * error
        most = np.clip(
            _if_alone(xx, xy, most, caution * np.sqrt(variance)[..., np.newaxis]), gains, most
        )
        surprise = count * np.log(left) + self._handicap
        is_possible = surprise <= surprise.min(1, keepdims=True) + _CHANCE**2
        best = np.arange(len(left)), surprise.argmin(1)
        return Fit(
            likely=gains[best],
            least=(gains - _CHANCE * error)[best],
            most=most.max(1, where=is_possible[..., np.newaxis], initial=0),
            best_lag=best[1],
            longest_lag=(is_possible * np.arange(len(LAGS))).max(1),
            misfit=np.sqrt(ratio(left[best], explained[best], otherwise=1e6)),
        )


def _if_alone(xx: Floats, xy: Floats, most: Floats, doubt: Floats) -> Floats:
    """Features that move together cannot be told apart, but none does more than all of them."""
    own = np.einsum("glaa->gla", xx)
    hidden_by_others = np.einsum("glab,glb->gla", np.maximum(-xx, 0), most)
    error = np.sqrt(own) * doubt
    return ratio(np.maximum(xy + hidden_by_others, 0) + error, own, otherwise=np.inf)
