"""What the regressions of all metrics and budgets share: how readings become evidence for a fit.

Each assumes that the nodes of a hardware class are alike. The noise is estimated from the rows
whose use stood still.
"""

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from scoring.learning.bounds import Gains
from scoring.learning.changes import ChangeFilter, Pace
from scoring.learning.regression import Fit, Regression
from scoring.learning.skew import Skew
from scoring.model.arrays import Floats, Ints, Mask

NOT_COVERED = -1
# As a share of a node: a smaller change may be only the error of measuring use.
_LEAST_CHANGE = 0.01
# In spans: a reading's error before any is seen, and the least that it is ever taken to be.
_USUAL_NOISE = 0.002
_LEAST_NOISE = _USUAL_NOISE / 10
_POINTS_KEPT = 60
USUAL_LAG_OF_A_BUDGET = 0.25
# A burst is charged the sum of many bounds, which are seldom all reached at once.
CAUTION_FOR_A_BUDGET = 1.4


class Readings(NamedTuple):
    """One metric by node, or one budget by site. Higher is worse, and missing is NaN."""

    keys: Sequence[Hashable]
    values: Floats
    spans: Floats
    guess: Floats
    """The first, by class and resource."""
    share: float = 1.0
    """Of its span, that one reading usually deals in."""


class Estimate(NamedTuple):
    gains: Gains
    steepening: Floats
    """By class: the gain for CPU over that at a light load, where a heavy one has been steeper."""
    flattening: Floats
    """By class: the share of the gain for CPU that holds on a node past the foot of its curve."""
    points: list[Floats]
    """By class, for the page's plots: recent lagged changes in CPU, and the metric's."""


class Problem(NamedTuple):
    groups: Ints
    """By row."""
    uses: Floats
    """Lags by rows by features."""
    guess: Floats
    """By group and feature."""
    spans: Floats
    """By group."""


class Observed(NamedTuple):
    """By row."""

    changes: Floats
    counts: Mask
    """As evidence."""


class MetricModel:
    usual_lag: float
    """In windows."""
    caution: float
    """In standard errors."""

    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self._filter = ChangeFilter(pace)
        self._regression = Regression(usual_lag=self.usual_lag, caution=self.caution)
        self._skew = Skew()
        self._moving_groups = np.zeros(0, np.int64)
        self._noises = deque([_USUAL_NOISE], maxlen=_POINTS_KEPT)
        self._points: dict[int, deque[Floats]] = defaultdict(lambda: deque(maxlen=_POINTS_KEPT))

    def _learn(self, readings: Readings, smoothed: int, problem: Problem) -> Observed:
        groups, uses, guess, spans = problem
        changes = self._filter.observe(readings.keys, readings.values, readings.spans, smoothed)
        # By row, under the shortest lag or the longest.
        change_in_use = np.abs(uses[[0, -1]]).sum(axis=2).max(axis=0)

        is_idle = changes.has_moved & (change_in_use < _LEAST_CHANGE)
        if is_idle.any():
            in_spans = changes.amounts / spans[groups]
            self._noises.append(np.sqrt(np.mean(in_spans[is_idle] ** 2)))

        # A still reading is a stuck sensor's, unless it lasts and load is not known to move it.
        is_unrelated = changes.is_constant & ~np.isin(groups, self._moving_groups)
        is_evidence = (changes.has_moved | is_unrelated) & (change_in_use >= _LEAST_CHANGE)
        observed = Observed(changes=changes.amounts, counts=is_evidence)
        self._add(self._regression, observed, problem)
        for group in np.unique(groups[is_evidence]).tolist():
            rows = np.flatnonzero(is_evidence & (groups == group))
            self._skew.fade(group)
            largest = rows[change_in_use[rows].argmax()]
            point = np.insert(uses[:, largest], 0, changes.amounts[largest], axis=1)
            self._points[group].append(point)

        self._skew.observe(
            readings.keys,
            groups,
            of_readings=changes.amounts,
            of_use=(uses[0] * guess[groups]).sum(axis=1),
        )
        self._noise = max(float(np.mean(self._noises)), _LEAST_NOISE) * spans
        self._fit = self._fitted(self._regression, guess)
        self._moving_groups = np.flatnonzero(self._fit.moves.any(axis=1))
        return observed

    def _add(self, regression: Regression, observed: Observed, problem: Problem) -> None:
        regression.widen(*problem.guess.shape)
        # Differences overlap, so each is worth only a part of an observation.
        weight = 1 / self._pace.over
        for group in np.unique(problem.groups[observed.counts]).tolist():
            rows = np.flatnonzero(observed.counts & (problem.groups == group))
            regression.add(group, observed.changes[rows], problem.uses[:, rows], weight)

    def _fitted(self, regression: Regression, guess: Floats) -> Fit:
        fit = regression.fit(guess, self._noise, for_skew=self._skew.factor)
        return self._skew.checked(fit, guess, self._noise, regression.observations)

    def _points_of(self, group: int, feature: int) -> Floats:
        """A partial residual plot: what the fit puts down to other features is taken out."""
        gains = self._fit.likely[group]
        lag = self._fit.best_lag[group]
        width = len(gains) + 1
        # Points from before a class was added have fewer features.
        rows = [each[lag] for each in self._points[group] if len(each[lag]) == width]
        table = np.reshape(rows, (-1, width))
        uses = table[:, 1:]
        own_part = table[:, 0] - uses @ gains + uses[:, feature] * gains[feature]
        return np.column_stack([uses[:, feature], own_part])
