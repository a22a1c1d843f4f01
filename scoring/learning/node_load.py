"""The regression's inputs: first differences of the nodes' use, passed through each candidate lag.

A lag is a first-order low-pass filter, as for a body that warms. All metrics share these inputs.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scoring.learning.bounds import CPU
from scoring.learning.changes import Pace
from scoring.learning.metric_models import NodeLoad
from scoring.learning.regression import LAGS
from scoring.learning.signals import Carried, Recent
from scoring.model.arrays import Floats, Ints, Mask

# As a share of a node's CPU.
_HEAVY_LOAD = 0.5
# A reading still shows a heavy load for a while after it has gone.
_PEAK_WINDOWS = 6


class Use(NamedTuple):
    """By resource and node."""

    shares: Floats
    is_measured: Mask
    """Elsewhere requests stand in."""


class LoadTracker:
    def __init__(self, steps_per_window: float, ranges: Sequence[int]) -> None:
        """`ranges` has the steps that each resource's usage query averages over."""
        over = math.ceil(steps_per_window / 2)
        self.pace = Pace(
            steps_per_window=steps_per_window, over=over, length=over + max(*ranges, 1)
        )
        self._ranges = np.array(ranges)
        self._use = Recent(self.pace.length)
        self._is_measured = Recent(2)
        self._lagged = Carried()
        self._peak = Carried()

    def observe(self, nodes: Sequence[str], slots: Ints, use: Use) -> NodeLoad:
        # Usage is an average over its range, so all else is averaged to match the longest.
        measured_ranges = self._ranges[use.is_measured.any(axis=1)]
        smoothed = int(measured_ranges.max(initial=1))

        kept = self._kept_by(LAGS)[:, np.newaxis, np.newaxis]
        fresh = (1 - kept) * self._changes(nodes, use, smoothed)
        lagged = self._lagged.update(nodes, fresh, lambda last: fresh + kept * np.nan_to_num(last))

        cpu = use.shares[CPU]
        kept_of_peak = self._kept_by(_PEAK_WINDOWS)
        peak = self._peak.update(nodes, cpu, lambda last: np.fmax(cpu, kept_of_peak * last))
        return NodeLoad(
            changes=lagged.transpose(0, 2, 1),
            smoothed=smoothed,
            slots=slots,
            is_heavy=cpu > _HEAVY_LOAD,
            was_heavy=peak > _HEAVY_LOAD,
        )

    def _changes(self, nodes: Sequence[str], use: Use, smoothed: int) -> Floats:
        """By resource and node."""
        # A switch between usage and requests is no change in load.
        self._is_measured.push(nodes, use.is_measured.astype(float))
        is_same_source = self._is_measured.past[0] == use.is_measured
        self._use.push(nodes, np.where(is_same_source, use.shares, np.nan))

        changes = self._use.change(self.pace.over, smoothed)
        # What Prometheus has averaged already needs only the rest of the smoothing.
        for row in np.flatnonzero(use.is_measured.any(axis=1) & (self._ranges > 1)):
            own = self._use.change(self.pace.over, smoothed - self._ranges[row] + 1)[row]
            changes[row] = np.where(use.is_measured[row], own, changes[row])
        return changes

    def _kept_by(self, windows: Floats | float) -> Floats:
        """Of a value that fades with this time constant, the part that is left after a step."""
        with np.errstate(divide="ignore"):
            return np.exp(-1 / np.multiply(windows, self.pace.steps_per_window))
