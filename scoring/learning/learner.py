"""One step of learning: the changes in use, and what each metric and budget makes of them."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scoring.learning.bounds import CPU
from scoring.learning.metric_models import (
    Estimate,
    Load,
    MetricModel,
    NodeModel,
    Readings,
    SiteModel,
)
from scoring.learning.regression import LAGS
from scoring.learning.signals import Carried, Series
from scoring.model.arrays import Floats, Ints, Mask

_HEAVY_LOAD = 0.5
# A reading still shows a heavy load for a while after it has gone.
_PEAK_WINDOWS = 6


class Use(NamedTuple):
    """By resource and node."""

    shares: Floats
    is_measured: Mask
    """Elsewhere requests stand in."""


class Learner:
    def __init__(self, steps_per_window: float, ranges: Sequence[int]) -> None:
        """`ranges` has the steps that each resource's usage query averages over."""
        self._per_window, self._ranges = steps_per_window, np.array(ranges)
        self._over = math.ceil(steps_per_window / 2)
        self._length = self._over + max(*ranges, 1)
        self._use, self._is_measured = Series(self._length), Series(2)
        self._lagged, self._peak = Carried(), Carried()
        self._models: dict[str, MetricModel] = {}

    def observe(
        self,
        nodes: Sequence[str],
        hardware_classes: Ints,
        use: Use,
        readings: Mapping[str, Readings],
    ) -> dict[str, Estimate]:
        # Usage is an average over its range, so all else is averaged to match the longest.
        smoothed = int(max(self._ranges[use.is_measured.any(axis=1)], default=0)) or 1
        kept, cpu = self._kept_by(LAGS)[:, np.newaxis, np.newaxis], use.shares[CPU]
        fresh = (1 - kept) * self._changes(nodes, use, smoothed)
        lagged = self._lagged.update(nodes, fresh, lambda last: fresh + kept * np.nan_to_num(last))
        peak = self._peak.update(
            nodes, cpu, lambda last: np.fmax(cpu, self._kept_by(_PEAK_WINDOWS) * last)
        )
        load = Load(
            lagged.transpose(0, 2, 1),
            smoothed,
            hardware_classes,
            cpu > _HEAVY_LOAD,
            peak > _HEAVY_LOAD,
        )
        for name in readings.keys() - self._models.keys():
            subject = NodeModel if readings[name].site_of is None else SiteModel
            self._models[name] = subject(self._length, self._over, self._per_window)
        return {name: self._models[name].observe(each, load) for name, each in readings.items()}

    def _changes(self, nodes: Sequence[str], use: Use, smoothed: int) -> Floats:
        self._is_measured.push(nodes, use.is_measured.astype(float))
        is_same_source = self._is_measured.past[0] == use.is_measured
        self._use.push(nodes, np.where(is_same_source, use.shares, np.nan))
        changes = self._use.change(self._over, smoothed)
        for row in np.flatnonzero(use.is_measured.any(axis=1) & (self._ranges > 1)):
            own = self._use.change(self._over, smoothed - self._ranges[row] + 1)[row]
            changes[row] = np.where(use.is_measured[row], own, changes[row])
        return changes

    def _kept_by(self, windows: Floats | float) -> Floats:
        """Of a value that fades with this time constant, the part that is left after a step."""
        with np.errstate(divide="ignore"):
            return np.exp(-1 / np.multiply(windows, self._per_window))
