"""From readings to changes. Fitting changes cancels each node's offset, and slow drift.

NaN spreads to every change that it touches, which is how gaps and jumps are left out.
"""

from collections import deque
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from scoring.model.arrays import Floats


class Series:
    """The last few readings of many series. The last axis has a column for each key."""

    def __init__(self, length: int) -> None:
        self.past: deque[Floats] = deque(maxlen=length)
        self._keys: Sequence[Hashable] = ()

    def push(self, keys: Sequence[Hashable], values: Floats) -> None:
        if self.past and keys is not self._keys and keys != self._keys:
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


class Carried:
    """A value for each series that is worked out from its last one, which at first is NaN."""

    def __init__(self) -> None:
        self._state = Series(2)

    def update(
        self, keys: Sequence[Hashable], like: Floats, step: Callable[[Floats], Floats]
    ) -> Floats:
        self._state.push(keys, np.full_like(like, np.nan))
        self._state.past[-1] = step(self._state.past[0])
        return self._state.past[-1]
