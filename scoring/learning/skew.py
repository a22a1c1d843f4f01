"""Correcting a gain for queries that are out of step.

A reading and a usage query are scraped and polled apart, so either may show a change a step before
the other. Least squares takes that for a smaller gain: half as large, at a whole step.

So the gain is estimated again, with the sum of two neighbouring steps' changes in use as an
instrumental variable. That is unbiased for any skew up to a step, and agrees where there is none.
"""

from collections.abc import Hashable, Sequence

import numpy as np

from scoring.learning.regression import MEMORY_STEPS
from scoring.learning.signals import Recent
from scoring.model.arrays import Floats

# Positions in the sums of products: changes in the reading and in use, a step ago and now.
_EARLIER_READING, _EARLIER_USE, _READING, _USE = range(4)
# What a whole step of skew calls for.
_MOST_FACTOR = 2.0


class Skew:
    def __init__(self) -> None:
        self._recent = Recent(2)
        self._sums = np.zeros((4, 4))

    def observe(
        self, keys: Sequence[Hashable], *, of_readings: Floats, of_use: Floats, is_news: bool
    ) -> None:
        """The changes are by node or site. Evidence fades only in steps that bring news."""
        self._recent.push(keys, np.array([of_readings, of_use]))
        if not self._recent.is_full:
            return
        changes = np.concatenate(self._recent.past)
        known = changes[:, np.isfinite(changes).all(axis=0)]
        kept = 1 - 1 / MEMORY_STEPS if is_news else 1.0
        self._sums = kept * self._sums + known @ known.T

    @property
    def factor(self) -> float:
        """What a gain that was fitted with no lag is to be multiplied by."""
        sums = self._sums
        in_step = sums[_READING, _USE]
        out_of_step = max(sums[_EARLIER_READING, _USE], sums[_READING, _EARLIER_USE])
        with_its_neighbour = sums[_USE, _USE] + sums[_EARLIER_USE, _USE]
        if in_step <= 0 or with_its_neighbour <= 0:
            return 1.0
        by_least_squares = in_step / sums[_USE, _USE]
        by_the_instrument = (in_step + out_of_step) / with_its_neighbour
        return float(np.clip(by_the_instrument / by_least_squares, 1.0, _MOST_FACTOR))
