"""Ridge regression on first differences, with a grid search over the lag.

    change in the metric = gains x lagged changes in use + noise

A *gain* is for one *feature*, such as a whole node's CPU. Each *group* of observations is fitted
apart, once for each lag. The ridge is a Gaussian prior around zero, just wide enough that with no
data a gain's upper bound is the first guess. Old evidence fades exponentially. Lags are compared by
profile likelihood, and the bound is the highest of all that cannot be ruled out.

It assumes that gains are constant and not negative, and that the noise is Gaussian and independent
of use. In einsum's subscripts, g is a group, l a lag, and a and b are features.
"""

import copy
from typing import NamedTuple

import numpy as np

from scoring.model.arrays import Floats, Ints, Mask, ratio

LAGS = np.array([0, 0.25, 0.5, 1, 1.5, 2.5, 4])
"""Time constants, in windows."""

# In standard errors: how far a lag's fit may fall behind the best, or a gain toward 0, by chance.
_CHANCE = 2.0
# In the units of a likelihood ratio test: how much better an unusually long lag must fit.
_HANDICAP = 3 * _CHANCE**2
# Between these counts of observations, the standard error itself ceases to be in doubt.
_FEW_OBSERVATIONS = (4, 8)
# Evidence fades over this many steps that bring more. An idle night costs none.
MEMORY_STEPS = 240
# The gains and the noise each depend on the other, and agree after this many rounds.
_ROUNDS = 4
_FEWEST_DEGREES_OF_FREEDOM = 0.5
# The misfit of a fit that explains nothing.
_UNEXPLAINED = 1e6


class Fit(NamedTuple):
    likely: Floats
    least: Floats
    most: Floats
    """By group and feature. The last two are the ends of what the data cannot rule out."""
    best_lag: Ints
    longest_lag: Ints
    """Indexes into LAGS, by group. The longest is that of the fits that are not ruled out."""
    misfit: Floats
    """By group: the size of what the fit leaves unexplained, over that of what it explains."""
    goes_with: Floats
    """Groups by features by features: how far the second has moved, for each unit of the first."""
    floor: Floats | float = 0.0
    """What other evidence has raised the gains to."""

    @property
    def moves(self) -> Mask:
        """By group and feature: whether the gain is surely above zero."""
        return self.least > 0

    def at_least(self, floor: Floats | float) -> "Fit":
        return self._replace(
            likely=np.maximum(self.likely, floor), most=np.maximum(self.most, floor), floor=floor
        )


class _Sums(NamedTuple):
    """Of products of the metric's changes (y) and the features' (x), by group and lag."""

    yy: Floats
    xy: Floats
    xx: Floats


class _Solution(NamedTuple):
    """By group and lag."""

    gains: Floats
    covariance: Floats
    variance: Floats
    """Of the noise."""
    explained: Floats
    unexplained: Floats
    """These two are sums of squares."""


class Regression:
    """It keeps only sums of products, so its size does not grow with time."""

    def __init__(self, *, usual_lag: float, caution: float) -> None:
        """A lag beyond `usual_lag` is taken as possible only once the data favours it.

        `caution` is the number of standard errors from a gain to its bound, once data is ample.
        """
        self._handicap = np.where(usual_lag < LAGS, _HANDICAP, 0.0)
        self._caution = caution
        self._sums = np.zeros((0, len(LAGS), 1, 1))
        """Groups by lags by a square matrix, in which the metric comes before the features."""
        self.observations = np.zeros(0)
        """By group."""

    def widen(self, groups: int, features: int) -> None:
        more_groups = groups - len(self._sums)
        more_features = 1 + features - self._sums.shape[-1]
        if more_groups or more_features:
            padding = ((0, more_groups), (0, 0), (0, more_features), (0, more_features))
            self._sums = np.pad(self._sums, padding)
            self.observations = np.pad(self.observations, (0, more_groups))

    def add(self, group: int, changes: Floats, uses: Floats, weight: float) -> None:
        """`uses` is lags by rows by features. A row is worth `weight` independent observations."""
        rows = np.insert(uses, 0, changes, axis=2)
        kept = 1 - 1 / MEMORY_STEPS
        self._sums[group] = kept * self._sums[group] + weight * rows.transpose(0, 2, 1) @ rows
        self.observations[group] = kept * self.observations[group] + weight * len(changes)

    def pooled(self, weights: Floats) -> "Regression":
        """The same, for fewer features. Each is a column of weights for the present ones."""
        mixing = np.zeros(np.add(weights.shape, 1))
        mixing[0, 0] = 1  # The metric stays as it is.
        mixing[1:, 1:] = weights
        other = copy.copy(self)
        other._sums = mixing.T @ self._sums @ mixing
        return other

    def fit(self, guess: Floats, noise: Floats, *, for_skew: float) -> Fit:
        """`guess` is by group and feature. `noise` is a reading's least error, by group.

        `for_skew` multiplies the bounds that are found with no lag. It is too noisy for the rest.
        """
        sums = _Sums(
            yy=self._sums[..., 0, 0], xy=self._sums[..., 1:, 0], xx=self._sums[..., 1:, 1:]
        )
        count = self.observations[:, np.newaxis] + 1
        caution = np.interp(count, _FEW_OBSERVATIONS, [_CHANCE, self._caution])[..., np.newaxis]
        precision = (caution / guess[:, np.newaxis]) ** 2
        prior = precision[..., np.newaxis] * np.eye(guess.shape[-1])
        # A few observations can be fitted exactly, so at first a part counts as unexplained.
        least_unexplained = noise[:, np.newaxis] ** 2 + sums.yy / count**3
        solution = _solve(sums, prior, count, least_unexplained)

        error = np.sqrt(np.einsum("glaa->gla", solution.covariance))
        most = np.maximum(solution.gains, 0) + caution * error
        doubt = caution * np.sqrt(solution.variance)[..., np.newaxis]
        most = np.clip(_if_alone(sums, most, doubt), solution.gains, most)
        most *= np.where(LAGS == 0, for_skew, 1.0)[:, np.newaxis]

        deviance = count * np.log(solution.unexplained) + self._handicap
        is_possible = deviance <= deviance.min(axis=1, keepdims=True) + _CHANCE**2
        best_lag = deviance.argmin(axis=1)
        best = (np.arange(len(best_lag)), best_lag)
        misfit = ratio(solution.unexplained[best], solution.explained[best], otherwise=_UNEXPLAINED)
        return Fit(
            likely=solution.gains[best],
            least=(solution.gains - _CHANCE * error)[best],
            most=most.max(axis=1, where=is_possible[..., np.newaxis], initial=0),
            best_lag=best_lag,
            longest_lag=np.where(is_possible, np.arange(len(LAGS)), 0).max(axis=1),
            misfit=np.sqrt(misfit),
            goes_with=ratio(sums.xx[best], np.einsum("gaa->ga", sums.xx[best])[..., np.newaxis]),
        )


def _solve(sums: _Sums, prior: Floats, count: Floats, least_unexplained: Floats) -> _Solution:
    """Alternates between the gains and the noise, starting with nothing explained."""
    yy, xy, xx = sums
    variance = (yy + least_unexplained) / count
    for _ in range(_ROUNDS):
        information = xx / variance[..., np.newaxis, np.newaxis] + prior
        covariance = np.linalg.inv(information).astype(float, copy=False)
        gains = np.einsum("glab,glb->gla", covariance, xy) / variance[..., np.newaxis]
        explained = 2 * (gains * xy).sum(-1) - np.einsum("gla,glab,glb->gl", gains, xx, gains)
        unexplained = np.maximum(yy - explained, 0) + least_unexplained
        # Under a ridge, a gain uses up only the part of a degree of freedom that data settles.
        effective_gains = xx.shape[-1] - (covariance * prior).sum((-1, -2))
        variance = unexplained / np.maximum(count - effective_gains, _FEWEST_DEGREES_OF_FREEDOM)
    return _Solution(
        gains=gains,
        covariance=covariance,
        variance=variance,
        explained=explained,
        unexplained=unexplained,
    )


def _if_alone(sums: _Sums, most: Floats, doubt: Floats) -> Floats:
    """A second bound: each feature's gain, were it to explain the metric alone.

    Features that move together cannot be told apart, but none does more than all of them.
    """
    own = np.einsum("glaa->gla", sums.xx)
    hidden_by_others = np.einsum("glab,glb->gla", np.maximum(-sums.xx, 0), most)
    error = np.sqrt(own) * doubt
    return ratio(np.maximum(sums.xy + hidden_by_others, 0) + error, own, otherwise=np.inf)
