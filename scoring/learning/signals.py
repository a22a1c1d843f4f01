"""From readings to changes. Fitting changes cancels each node's offset, and slow drift.

NaN spreads to every change that it touches, which is how gaps and jumps are left out.
"""

from collections import deque
from collections.abc import Hashable, Sequence

import numpy as np

from scoring.learning.fit import LAGS
from scoring.model.arrays import Floats, Mask


class Series:
    """The last few readings of many series. The last axis has a column for each key."""

    def __init__(self, length: int) -> None:
        self.past: deque[Floats] = deque(maxlen=length)
        self._keys: Sequence[Hashable] = ()

    def push(self, keys: Sequence[Hashable], values: Floats) -> None:
        if keys is not self._keys and self.past:
            old = {key: at for at, key in enumerate(self._keys)}
            columns = [old.get(key, -1) for key in keys]
            for at, each in enumerate(self.past):
                gap = np.full((*each.shape[:-1], 1), np.nan)
                self.past[at] = np.append(each, gap, axis=-1)[..., columns]
        self._keys = keys
        self.past.append(values)

    def change(self, over: int, smoothed: int) -> Floats:
        """How far the mean of `smoothed` readings has moved in `over` steps."""
        if len(self.past) < over + smoothed:
            return np.full_like(self.past[-1], np.nan)
        signs = np.convolve(np.ones(smoothed) / smoothed, [1, *[0] * (over - 1), -1])
        terms = (sign * self.past[-1 - back] for back, sign in enumerate(signs))
        return sum(terms, np.zeros_like(self.past[-1]))

    def is_still(self, over: int) -> Mask:
        recent = list(self.past)[-1 - over :]
        result: Mask = np.logical_and.reduce([each == recent[-1] for each in recent])
        return result


class Lagged:
    """Changes as a first-order lag would pass them on, for each of LAGS."""

    def __init__(self, steps_per_window: float) -> None:
        with np.errstate(divide="ignore"):
            self._kept = np.exp(-1 / (LAGS * steps_per_window))[:, np.newaxis, np.newaxis]
        self._state = Series(2)

    def push(self, keys: Sequence[Hashable], changes: Floats) -> Floats:
        state = self._state
        state.push(keys, (1 - self._kept) * changes)
        if len(state.past) > 1:
            state.past[1] += self._kept * np.nan_to_num(state.past[0])
        return state.past[-1]
