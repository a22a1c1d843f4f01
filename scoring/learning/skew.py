"""Correcting a fit for queries that are out of step.

A reading and a usage query are scraped and polled apart, so either may show a change before the
other. Least squares takes that for a smaller gain: half as large at one step, and none at two.
Both remedies here come from the cross-covariances of the two.

- Up to a step: the gain is estimated again, with the sum of two neighbouring changes in use as an
  instrumental variable. That is unbiased for such a skew, and agrees where there is none.
- Beyond that: the same is done at each offset, and the covariances at all offsets are added up for
  the long-run gain. These are noisier than the fit, so they replace only one that is far too low.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from scoring.learning.regression import MEMORY_STEPS, Fit
from scoring.learning.signals import Recent
from scoring.model.arrays import Floats, Ints, ratio

# In steps: the furthest that use is looked for before or after its reading.
_MOST_OFFSET = 6
# Noise alone gives this much, and the safety factor covers it.
_LEAST_FACTOR = 1.03
# What a whole step of skew calls for.
_MOST_FACTOR = 2.0
# As shares of the first guess, a gain this many times a fit's largest contradicts it.
_CONTRADICTS = 1.5
# In standard errors. The largest of many noisy estimates is often a few above zero.
_STANDS_OUT = 4.0


class _Sums(NamedTuple):
    """Of products with changes in use, by offset in steps and by group."""

    earlier_readings: Floats
    later_readings: Floats
    earlier_use: Floats


class Skew:
    """Use is in the reading's unit: what it would add at the first guess."""

    def __init__(self) -> None:
        self._recent = Recent(_MOST_OFFSET + 1)
        self._sums = np.zeros((len(_Sums._fields), _MOST_OFFSET + 1, 0))

    def observe(
        self, keys: Sequence[Hashable], groups: Ints, *, of_readings: Floats, of_use: Floats
    ) -> None:
        """The arguments are by node or site. The last two are changes, and NaN where unknown."""
        is_known = np.isfinite(of_readings + of_use)
        self._recent.push(keys, np.where(is_known, [of_readings, of_use], 0.0))
        # These are offsets by rows.
        readings, uses = np.nan_to_num(np.array(self._recent.past)[::-1]).swapaxes(0, 1)
        products = np.array([readings * uses[0], uses * readings[0], uses * uses[0]])

        self._make_room_for(int(groups.max(initial=0)) + 1)
        is_in_group = groups[:, np.newaxis] == np.arange(self._sums.shape[-1])
        self._sums[:, : len(uses)] += products @ is_in_group.astype(float)

    def fade(self, group: int) -> None:
        """In step with the regression's evidence."""
        self._sums[..., group : group + 1] *= 1 - 1 / MEMORY_STEPS

    @property
    def factor(self) -> float:
        """What a bound that was fitted with no lag is to be multiplied by."""
        sums = _Sums(*self._sums.sum(axis=-1))
        in_step = sums.earlier_readings[0]
        out_of_step = max(sums.earlier_readings[1], sums.later_readings[1])
        with_its_neighbour = sums.earlier_use[0] + sums.earlier_use[1]
        if in_step <= 0 or with_its_neighbour <= 0:
            return 1.0
        by_least_squares = in_step / sums.earlier_use[0]
        by_the_instrument = (in_step + out_of_step) / with_its_neighbour
        factor = float(by_the_instrument / by_least_squares)
        return 1.0 if factor < _LEAST_FACTOR else min(factor, _MOST_FACTOR)

    def checked(self, fit: Fit, guess: Floats, noise: Floats, observations: Floats) -> Fit:
        """`guess` is by group and feature. The rest are by group: `noise` is a reading's error."""
        self._make_room_for(len(guess))
        sums = _Sums(*self._sums)
        shares = _shares_of_the_guess(sums)
        stands_out = shares * np.sqrt(sums.earlier_use[0]) > _STANDS_OUT * noise
        stands_out &= observations >= 1
        is_contradicted = stands_out & (shares > _CONTRADICTS * (fit.likely / guess).max(axis=1))
        return fit.at_least(np.where(is_contradicted, shares, 0.0)[:, np.newaxis] * guess)

    def _make_room_for(self, groups: int) -> None:
        more = groups - self._sums.shape[-1]
        if more > 0:
            self._sums = np.pad(self._sums, ((0, 0), (0, 0), (0, more)))


def _shares_of_the_guess(sums: _Sums) -> Floats:
    """By group: the gain, however far use is behind its reading."""
    readings = sums.earlier_readings
    use = sums.earlier_use
    at_the_best_offset = ratio((readings[:-1] + readings[1:]).max(axis=0), use[0] + use[1])
    at_all_offsets = ratio(
        readings.sum(axis=0) + sums.later_readings[1:].sum(axis=0),
        use[0] + 2 * np.maximum(use[1:].sum(axis=0), 0.0),
    )
    return np.minimum(np.maximum(at_the_best_offset, at_all_offsets), 1.0)
