"""One step of learning: which changes count as evidence, for each metric and budget."""

import math
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scoring.learning.figures import CPU, Figures, across_kinds, across_loads, figures_of
from scoring.learning.fit import Evidence, Fit
from scoring.learning.signals import Lagged, Series
from scoring.model.arrays import Floats, Ints, Mask

# As shares of a node: a smaller change may be only the error of measuring use.
_LEAST_CHANGE = 0.01
_HEAVY_LOAD = 0.5
_PEAK_WINDOWS = 6
# In spans. No load does this in one step.
_JUMP = 3.0
# Of a site's nodes, this many may lack a reading of their use.
_MOST_UNSEEN = 0.1
# In windows. Heat is slow, and watts are not.
_USUAL_NODE_LAG, _USUAL_BUDGET_LAG = 1.5, 0.25
_USUAL_NOISE = 0.002
_POINTS_KEPT = 60


class Use(NamedTuple):
    """By resource and node."""

    shares: Floats
    is_measured: Mask
    """Elsewhere requests stand in."""


class Readings(NamedTuple):
    """One metric by node, or one budget by site. Higher is worse, and missing is NaN."""

    keys: Sequence[str | tuple[str, str]]
    values: Floats
    spans: Floats
    guess: Floats
    """The first, in spans, by kind and resource."""
    site_of: Ints | None = None
    """For a budget: each node's place among the keys, or -1."""


class Lesson(NamedTuple):
    figures: Figures
    points: list[Floats]
    """By kind: recent changes in CPU, as the lag passes them on, and the metric's."""


class Learner:
    def __init__(self, steps_per_window: float, ranges: Sequence[int]) -> None:
        """`ranges` has the steps that each resource's usage query averages over."""
        self._over, self._ranges = math.ceil(steps_per_window / 2), np.array(ranges)
        length = self._length = self._over + max(*ranges, self._over + 1)
        self._use, self._is_measured, self._lagged = (
            Series(length),
            Series(2),
            Lagged(steps_per_window),
        )
        self._peak, self._peak_kept = Series(2), math.exp(-1 / (_PEAK_WINDOWS * steps_per_window))
        self._subjects: dict[str, _Subject] = {}

    def observe(
        self, nodes: Sequence[str], kinds: Ints, use: Use, readings: Mapping[str, Readings]
    ) -> dict[str, Lesson]:
        self._is_measured.push(nodes, use.is_measured.astype(float))
        self._use.push(nodes, np.where(self._is_measured.is_still(1), use.shares, np.nan))
        # Usage is an average over its range, so all else is averaged to match the longest.
        smoothed = int(max(self._ranges[use.is_measured.any(axis=1)], default=0)) or 1
        changes = self._use.change(self._over, smoothed)
        for row in np.flatnonzero(use.is_measured.any(axis=1) & (self._ranges > 1)):
            own = self._use.change(self._over, smoothed - self._ranges[row] + 1)[row]
            changes[row] = np.where(use.is_measured[row], own, changes[row])
        lagged = self._lagged.push(nodes, changes).transpose(0, 2, 1)
        # A reading still shows a heavy load for a while after it has gone.
        self._peak.push(nodes, use.shares[CPU])
        self._peak.past[-1] = np.fmax(use.shares[CPU], self._peak_kept * self._peak.past[0])
        is_heavy = np.array([use.shares[CPU], self._peak.past[-1]]) > _HEAVY_LOAD
        for name in readings.keys() - self._subjects.keys():
            usual_lag = _USUAL_NODE_LAG if readings[name].site_of is None else _USUAL_BUDGET_LAG
            self._subjects[name] = _Subject(self._length, self._over, usual_lag)
        return {
            name: self._subjects[name].observe(each, kinds, lagged, is_heavy, smoothed)
            for name, each in readings.items()
        }


class _Subject:
    def __init__(self, length: int, over: int, usual_lag: float) -> None:
        self._over, self._readings, self._raw = over, Series(length), Series(2)
        self._evidence, self._fit = Evidence(usual_lag), Fit(*[np.zeros((0, 0))] * 6)  # type: ignore[arg-type]
        self._points: dict[int, deque[Floats]] = defaultdict(lambda: deque(maxlen=_POINTS_KEPT))
        self._spans, self._idle_noise = np.zeros(0), deque[float](maxlen=_POINTS_KEPT)

    @property
    def _noise(self) -> float:
        """In spans: how far readings move while use does not."""
        return max(float(np.mean(self._idle_noise or _USUAL_NOISE)), _USUAL_NOISE / 10)

    def observe(
        self, readings: Readings, kinds: Ints, lagged: Floats, is_heavy: Mask, smoothed: int
    ) -> Lesson:
        """`lagged` is lags by nodes by resources. `is_heavy` is now, and of late."""
        (count, resources), changes = readings.guess.shape, self._changes(readings, smoothed)
        spans = self._spans = np.pad(self._spans, (0, count - len(self._spans)), constant_values=1)
        if readings.site_of is None:
            spans[kinds] = readings.spans
            guess = (readings.guess * spans[:, np.newaxis]).repeat(2, axis=0)
            self._add(kinds * 2 + is_heavy[1], changes, lagged, spans.repeat(2))
            self._fit = self._evidence.fit(guess, self._noise * spans.repeat(2))
            both = figures_of(self._fit, guess, spans.repeat(2), self._evidence.observations)
            light, heavy = (both.at(slice(band, None, 2)) for band in (0, 1))
            figures = across_loads(light, heavy, np.bincount(kinds, ~is_heavy[0], count) > 0)
        else:
            spans[:] = readings.spans.max(initial=0) or spans[0]
            guess = readings.guess * spans[0]
            uses = _by_site(lagged, readings.site_of, len(changes), kinds, count)
            self._add(np.zeros(len(changes), np.int64), changes, uses, spans[:1])
            self._fit = self._evidence.fit(guess.reshape(1, -1), self._noise * spans[:1])
            per_node = spans[:1] / np.bincount(readings.site_of + 1)[1:].max(initial=1)
            figures = across_kinds(
                figures_of(self._fit, guess, per_node, self._evidence.observations), guess
            )
        points = [
            self._points_of(kind, resources, readings.site_of is None) for kind in range(count)
        ]
        return Lesson(figures, points)

    def _changes(self, readings: Readings, smoothed: int) -> Floats:
        self._raw.push(readings.keys, readings.values)
        is_jump = np.abs(self._raw.change(1, 1)) > _JUMP * readings.spans
        self._readings.push(readings.keys, np.where(is_jump, np.nan, readings.values))
        return self._readings.change(self._over, smoothed)

    def _add(self, groups: Ints, changes: Floats, uses: Floats, spans: Floats) -> None:
        self._evidence.widen(len(spans), uses.shape[2])
        size = np.abs(uses[[0, -1]]).sum(axis=2).max(axis=0)
        counts = np.isfinite(changes) & (size >= _LEAST_CHANGE)
        if (is_idle := np.isfinite(changes) & (size < _LEAST_CHANGE)).any():
            self._idle_noise.append(np.sqrt(np.mean((changes / spans[groups])[is_idle] ** 2)))
        # A reading that stands still, where load is known to move it, is a stuck sensor's.
        moving = np.flatnonzero(self._fit.moves.any(axis=1))
        counts &= ~(self._readings.is_still(2 * self._over) & np.isin(groups, moving))
        for group in np.unique(groups[counts]).tolist():
            rows = np.flatnonzero(counts & (groups == group))
            self._evidence.add(group, changes[rows], uses[:, rows], 1 / self._over)
            row = rows[size[rows].argmax()]
            self._points[group].append(np.insert(uses[:, row], 0, changes[row], axis=1))

    def _points_of(self, kind: int, resources: int, is_by_node: bool) -> Floats:
        """What the fit puts down to other resources and kinds is taken out."""
        found, at = [np.zeros((0, 2))], CPU if is_by_node else kind * resources + CPU
        for group in (2 * kind, 2 * kind + 1) if is_by_node else (0,):
            gains, lag = self._fit.likely[group], self._fit.best_lag[group]
            rows = [each[lag] for each in self._points[group] if len(each[lag]) == len(gains) + 1]
            if rows:
                changes, uses = np.split(np.array(rows), [1], axis=1)
                own = changes[:, 0] - uses @ gains + uses[:, at] * gains[at]
                found.append(np.column_stack([uses[:, at], own]))
        return np.concatenate(found)


def _by_site(lagged: Floats, site_of: Ints, sites: int, kinds: Ints, count: int) -> Floats:
    """Lags by sites by features, which are each kind's resources in turn."""
    nodes = np.flatnonzero(site_of >= 0)
    sums = np.zeros((sites, count, len(lagged), lagged.shape[2]))
    np.add.at(sums, (site_of[nodes], kinds[nodes]), np.nan_to_num(lagged[:, nodes]).swapaxes(0, 1))
    is_unseen = np.isnan(lagged[0, nodes]).any(axis=1)
    sums[np.bincount(site_of[nodes], is_unseen - _MOST_UNSEEN, sites) > 0] = np.nan
    return sums.transpose(2, 0, 1, 3).reshape(len(lagged), sites, count * lagged.shape[2])
