"""From readings to first differences. Fitting those cancels each node's offset, and slow drift.

NaN spreads to every difference that it touches, which is how gaps and jumps are left out.
"""

from collections import deque
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from scoring.model.arrays import Floats


class Recent:
    """The last few readings of many series. The last axis has a column for each key."""

    def __init__(self, length: int) -> None:
        self.past: deque[Floats] = deque(maxlen=length)
        """The oldest first."""
        self._keys: Sequence[Hashable] = ()

    @property
    def is_full(self) -> bool:
        return len(self.past) == self.past.maxlen

    def push(self, keys: Sequence[Hashable], values: Floats) -> None:
        if self.past and keys is not self._keys and keys != self._keys:
            self._realign(keys)
        self._keys = keys
        self.past.append(values)

    def change(self, over: int, smoothed: int) -> Floats:
        """How far the mean of `smoothed` readings has moved in `over` steps."""
        change = np.zeros_like(self.past[-1])
        if len(self.past) < over + smoothed:
            return change + np.nan
        moving_mean = np.ones(smoothed) / smoothed
        difference = [1, *[0] * (over - 1), -1]
        for back, weight in enumerate(np.convolve(moving_mean, difference)):
            change += weight * self.past[-1 - back]
        return change

    def _realign(self, keys: Sequence[Hashable]) -> None:
        """A new key's past is NaN."""
        old_columns = {key: column for column, key in enumerate(self._keys)}
        gap_column = len(self._keys)
        columns = [old_columns.get(key, gap_column) for key in keys]
        for step, readings in enumerate(self.past):
            gap = np.full((*readings.shape[:-1], 1), np.nan)
            self.past[step] = np.append(readings, gap, axis=-1)[..., columns]


class Carried:
    """A value for each series that is worked out from its last one, which at first is NaN."""

    def __init__(self) -> None:
        self._state = Recent(2)

    def update(
        self, keys: Sequence[Hashable], like: Floats, step: Callable[[Floats], Floats]
    ) -> Floats:
        """`like` gives the shape. `step` takes the last values, and gives the next."""
        self._state.push(keys, np.full_like(like, np.nan))
        self._state.past[-1] = step(self._state.past[0])
        return self._state.past[-1]
