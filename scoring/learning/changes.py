"""Which of a reading's changes can be believed.

A glitch or a stuck sensor would teach that load is free, so both are screened out before the fit.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from scoring.learning.signals import Carried, Recent
from scoring.model.arrays import LARGEST, Floats, Mask

# In spans. No load makes such a jump in one step.
JUMP = 3.0
# A reading that stands still for fewer windows than this may come from a slow meter.
_CONSTANT_WINDOWS = 10


class Pace(NamedTuple):
    steps_per_window: float
    over: int
    """The steps that a difference is taken over: half a window."""
    length: int
    """The readings that it takes to work one out."""


class Changes(NamedTuple):
    """By node or site."""

    amounts: Floats
    has_moved: Mask
    """It is known, and the reading has changed within the steps that it is taken over."""
    is_constant: Mask
    """It is known, and the reading has stood still for longer than any meter is slow."""


class ChangeFilter:
    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self._raw = Recent(2)
        self._screened = Recent(pace.length)
        self._still_for = Carried()

    def observe(
        self, keys: Sequence[Hashable], values: Floats, spans: Floats, smoothed: int
    ) -> Changes:
        pace = self._pace
        values = np.where(np.abs(values) < LARGEST, values, np.nan)
        self._raw.push(keys, np.array([values, spans]))
        last_values, last_spans = self._raw.past[0]
        step = np.abs(values - last_values)
        is_jump = step > JUMP * np.fmin(spans, last_spans)
        self._screened.push(keys, np.where(is_jump, np.nan, values))

        def windows_still(so_far: Floats) -> Floats:
            # A new series has not been seen to move, so it starts at one window.
            return np.where(step > 0, 0, np.nan_to_num(so_far, nan=1) + 1 / pace.steps_per_window)

        still_for = self._still_for.update(keys, step, windows_still)
        amounts = self._screened.change(pace.over, smoothed)
        is_known = np.isfinite(amounts)
        # Half a step is allowed for rounding.
        has_moved = still_for * pace.steps_per_window < pace.over - 0.5
        return Changes(
            amounts=amounts,
            has_moved=is_known & has_moved,
            is_constant=is_known & (still_for >= _CONSTANT_WINDOWS),
        )
