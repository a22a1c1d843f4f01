"""The regression's inputs: first differences of the nodes' use, passed through each candidate lag.

A lag is a first-order low-pass filter, as for a body that warms. All metrics share these inputs.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scoring.learning.bounds import CPU
from scoring.learning.changes import Pace
from scoring.learning.regression import LAGS
from scoring.learning.signals import Carried, Recent
from scoring.model.arrays import Floats, Ints, Mask, ratio

# As a share of a node's CPU.
_HEAVY_LOAD = 0.5
# The same. Most servers' power curves are steepest up to here, as cores wake from sleep.
_FOOT = 0.1
# A reading still shows a heavy load for a while after it has gone.
_PEAK_WINDOWS = 6
# Between scrapes a rate differs by no more than this share, from rounding.
_SAME_READING = 1e-9
_KEPT_OF_COUNTS = 0.98


class Use(NamedTuple):
    """By resource and node."""

    shares: Floats
    is_measured: Mask
    """Elsewhere requests stand in."""


class NodeLoad(NamedTuple):
    """What the nodes did in one step."""

    changes: Floats
    """Lags by nodes by resources, as shares of a node."""
    smoothed: int
    """The steps that use is averaged over, which the readings must be too."""
    is_by_use: bool
    """Whether any node's CPU is measured."""
    class_of: Ints
    """Each node's hardware class."""
    until_heavy: Floats
    """The share of each node that may yet be used before it is heavily loaded."""
    was_heavy: Mask
    is_past_the_foot: Mask
    """Of its power curve, and not yet heavily loaded. Only measured use says so."""
    stayed_past_the_foot: Mask
    """Through all the steps that its change is taken over."""

    @property
    def is_heavy(self) -> Mask:
        return self.until_heavy < 0


class LoadTracker:
    def __init__(
        self, steps_per_window: float, ranges: Sequence[int], are_rates: Sequence[bool]
    ) -> None:
        """By resource: the steps in its usage query's range, and whether that takes a rate."""
        over = math.ceil(steps_per_window / 2)
        self.pace = Pace(
            steps_per_window=steps_per_window, over=over, length=over + max(*ranges, 1)
        )
        self._written_ranges = np.array(ranges)
        self._ranges = self._written_ranges
        self._are_rates = np.array(are_rates)
        self._readings = np.zeros(len(ranges))
        self._new_readings = np.zeros(len(ranges))
        """These two are fading counts of use, by resource. Their ratio is the steps in a scrape."""
        self._use = Recent(self.pace.length)
        self._is_measured = Recent(2)
        self._lagged = Carried()
        self._peak = Carried()

    def observe(self, nodes: Sequence[str], class_of: Ints, use: Use) -> NodeLoad:
        self._follow_the_scrapes(use)
        # Usage is an average over its range, so all else is averaged to match the longest.
        measured_ranges = self._ranges[use.is_measured.any(axis=1)]
        smoothed = int(measured_ranges.max(initial=1))

        kept = self._kept_by(LAGS)[:, np.newaxis, np.newaxis]
        fresh = (1 - kept) * self._changes(nodes, use, smoothed)
        lagged = self._lagged.update(nodes, fresh, lambda last: fresh + kept * np.nan_to_num(last))

        cpu = use.shares[CPU]
        kept_of_peak = self._kept_by(_PEAK_WINDOWS)
        peak = self._peak.update(nodes, cpu, lambda last: np.fmax(cpu, kept_of_peak * last))
        lowest = np.min([each[CPU] for each in self._use.past], axis=0)
        return NodeLoad(
            changes=lagged.transpose(0, 2, 1),
            smoothed=smoothed,
            is_by_use=bool(use.is_measured[CPU].any()),
            class_of=class_of,
            until_heavy=_HEAVY_LOAD - cpu,
            was_heavy=peak > _HEAVY_LOAD,
            is_past_the_foot=use.is_measured[CPU] & (cpu > _FOOT) & (cpu <= _HEAVY_LOAD),
            stayed_past_the_foot=use.is_measured[CPU] & (lowest > _FOOT) & (peak <= _HEAVY_LOAD),
        )

    def _follow_the_scrapes(self, use: Use) -> None:
        """A rate covers a scrape less than its range.

        Readings that were averaged over the whole range would seem to move less than use does.
        """
        last = self._use.past[-1] if self._use.past else None
        if last is not None and last.shape == use.shares.shape:
            is_read = use.is_measured & (use.shares > 0) & np.isfinite(last)
            is_new = is_read & ~np.isclose(use.shares, last, rtol=_SAME_READING, atol=0)
            self._readings = _KEPT_OF_COUNTS * self._readings + is_read.sum(axis=1)
            self._new_readings = _KEPT_OF_COUNTS * self._new_readings + is_new.sum(axis=1)
        scrape = np.round(ratio(self._readings, self._new_readings, otherwise=1.0))
        # A range must hold two scrapes to give a rate at all.
        scrape = np.clip(scrape, 1, np.maximum(self._written_ranges // 2, 1)).astype(np.int64)
        # This many steps lie from the first sample that counts to the last.
        covered = np.maximum(self._written_ranges - 2 * scrape + 1, 0)
        self._ranges = np.where(self._are_rates, covered, self._written_ranges)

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
