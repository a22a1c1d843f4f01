"""Which changes count as evidence, for a node metric and for a budget."""

from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from scoring.learning.bounds import CPU, Figures, across_loads, node_figures, site_figures
from scoring.learning.regression import Evidence
from scoring.learning.signals import Carried, Series
from scoring.model.arrays import Floats, Ints, Mask

# As a share of a node: a smaller change may be only the error of measuring use.
_LEAST_CHANGE = 0.01
# In spans. No load makes such a jump in one step.
_JUMP, _USUAL_NOISE = 3.0, 0.002
_LARGEST_READING = 1e100
# A reading that stands still for fewer windows than this may come from a slow meter.
_CONSTANT_WINDOWS = 10
# Of a site's nodes, this share may lack a reading of their use.
_MOST_UNSEEN = 0.1
_POINTS_KEPT = 60


class Load(NamedTuple):
    changes: Floats
    """Lags by nodes by resources, as shares of a node."""
    smoothed: int
    hardware_classes: Ints
    is_heavy: Mask
    was_heavy: Mask


class Readings(NamedTuple):
    """One metric by node, or one budget by site. Higher is worse, and missing is NaN."""

    keys: Sequence[Hashable]
    values: Floats
    spans: Floats
    guess: Floats
    """The first, in spans, by kind and resource."""
    site_of: Ints | None = None
    """For a budget: each node's place among the keys, or -1."""
    sizes: Floats | float = 1.0
    """For a budget: by node and resource, a node's size over that of its slot."""


class Estimate(NamedTuple):
    figures: Figures
    points: list[Floats]
    """By kind: recent changes in CPU, as the lag passes them on, and the metric's."""


class MetricModel(ABC):
    usual_lag: float
    """In windows."""
    caution: float

    def __init__(self, length: int, over: int, steps_per_window: float) -> None:
        self._over, self._per_window = over, steps_per_window
        self._readings, self._raw, self._still_for = Series(length), Series(2), Carried()
        self._evidence, self._moving = Evidence(self.usual_lag, self.caution), np.zeros(0, np.int64)
        self._points: dict[int, deque[Floats]] = defaultdict(lambda: deque(maxlen=_POINTS_KEPT))
        self._noises = deque([_USUAL_NOISE], maxlen=_POINTS_KEPT)

    @abstractmethod
    def observe(self, readings: Readings, load: Load) -> Estimate: ...

    def _learn(
        self,
        readings: Readings,
        smoothed: int,
        groups: Ints,
        uses: Floats,
        guess: Floats,
        spans: Floats,
    ) -> None:
        """`groups` and `uses` go with the readings. `guess` and `spans` are by group."""
        changes, still_for = self._changes(readings, smoothed)
        size = np.abs(uses[[0, -1]]).sum(axis=2).max(axis=0)
        has_moved = np.isfinite(changes) & (still_for * self._per_window < self._over - 0.5)
        if (is_idle := has_moved & (size < _LEAST_CHANGE)).any():
            self._noises.append(np.sqrt(np.mean((changes / spans[groups])[is_idle] ** 2)))
        # A still reading is a stuck sensor's, unless it lasts and load is not known to move it.
        is_constant = (still_for >= _CONSTANT_WINDOWS) & ~np.isin(groups, self._moving)
        counts = (has_moved | (is_constant & np.isfinite(changes))) & (size >= _LEAST_CHANGE)
        self._evidence.widen(*guess.shape)
        for group in np.unique(groups[counts]).tolist():
            rows = np.flatnonzero(counts & (groups == group))
            self._evidence.add(group, changes[rows], uses[:, rows], 1 / self._over)
            row = rows[size[rows].argmax()]
            self._points[group].append(np.insert(uses[:, row], 0, changes[row], axis=1))
        noise = max(float(np.mean(self._noises)), _USUAL_NOISE / 10)
        self._noise = noise * spans
        self._fit = self._evidence.fit(guess, self._noise)
        self._moving = np.flatnonzero(self._fit.moves.any(axis=1))

    def _changes(self, readings: Readings, smoothed: int) -> tuple[Floats, Floats]:
        """Also for how many windows each reading has stood still. It starts at one."""
        keys, values = readings.keys, readings.values
        values = np.where(np.abs(values) < _LARGEST_READING, values, np.nan)
        self._raw.push(keys, np.array([values, readings.spans]))
        last, last_spans = self._raw.past[0]
        step = np.abs(values - last)
        is_jump = step > _JUMP * np.fmin(readings.spans, last_spans)
        self._readings.push(keys, np.where(is_jump, np.nan, values))
        still_for = self._still_for.update(
            keys,
            step,
            lambda so_far: np.where(
                step > 0, 0, np.nan_to_num(so_far, nan=1) + 1 / self._per_window
            ),
        )
        return self._readings.change(self._over, smoothed), still_for

    def _points_of(self, group: int, feature: int) -> Floats:
        """What the fit puts down to other features is taken out."""
        gains, lag = self._fit.likely[group], self._fit.best_lag[group]
        rows = [each[lag] for each in self._points[group] if len(each[lag]) == len(gains) + 1]
        changes, uses = np.split(np.reshape(rows, (-1, len(gains) + 1)), [1], axis=1)
        own = changes[:, 0] - uses @ gains + uses[:, feature] * gains[feature]
        return np.column_stack([uses[:, feature], own])


class NodeModel(MetricModel):
    """Two groups for each kind: its lightly loaded nodes, and its heavily loaded ones."""

    usual_lag, caution = 1.5, 2.0

    def observe(self, readings: Readings, load: Load) -> Estimate:
        count = len(readings.guess)
        spans = np.full(count, readings.spans.max())
        spans[load.hardware_classes] = readings.spans
        guess, spans = (readings.guess * spans[:, np.newaxis]).repeat(2, axis=0), spans.repeat(2)
        self._learn(
            readings,
            load.smoothed,
            load.hardware_classes * 2 + load.was_heavy,
            load.changes,
            guess,
            spans,
        )
        both = node_figures(self._fit, guess, spans, self._evidence.observations)
        light, heavy = (both.at(slice(band, None, 2)) for band in (0, 1))
        points = [self._points_of(group, CPU) for group in range(2 * count)]
        return Estimate(
            across_loads(
                light, heavy, np.bincount(load.hardware_classes, ~load.is_heavy, count) > 0
            ),
            [np.concatenate(points[2 * kind : 2 * kind + 2]) for kind in range(count)],
        )


class SiteModel(MetricModel):
    """One group, in which each site is a row, and each kind's resources in turn are features."""

    # A burst is charged the sum of many bounds, which are seldom all reached at once.
    usual_lag, caution = 0.25, 1.4
    _span = 1.0

    def observe(self, readings: Readings, load: Load) -> Estimate:
        site_of, sites, (count, resources) = (
            np.asarray(readings.site_of),
            len(readings.keys),
            readings.guess.shape,
        )
        self._span = min(readings.spans.max(initial=0), _LARGEST_READING) or self._span
        guess, spans, nodes = readings.guess * self._span, np.array([self._span]), site_of >= 0
        changes = (load.changes * readings.sizes)[:, nodes].swapaxes(0, 1)
        sums = np.zeros((sites, count, *changes.shape[1:]))
        np.add.at(sums, (site_of[nodes], load.hardware_classes[nodes]), np.nan_to_num(changes))
        is_unseen = np.isnan(changes[:, 0]).any(axis=1)
        sums[np.bincount(site_of[nodes], is_unseen - _MOST_UNSEEN, sites) > 0] = np.nan
        uses = sums.transpose(2, 0, 1, 3).reshape(len(load.changes), sites, guess.size)
        self._learn(
            readings, load.smoothed, np.zeros(sites, np.int64), uses, guess.reshape(1, -1), spans
        )
        per_node = spans / np.bincount(site_of[nodes]).max(initial=1)
        observations = self._evidence.observations
        points = [self._points_of(0, kind * resources + CPU) for kind in range(count)]
        by_size = (guess[..., np.newaxis] * np.eye(resources)).reshape(guess.size, resources)
        pooled = self._evidence.pooled(by_size).fit(np.ones((1, resources)), self._noise)
        return Estimate(site_figures(self._fit, pooled, guess, per_node, observations), points)
