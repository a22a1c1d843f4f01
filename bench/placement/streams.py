"""A run's random numbers. Each part has a stream of its own, and shifts no other's draws."""

from enum import IntEnum

import numpy as np


class Stream(IntEnum):
    """The values are part of what a seed means."""

    FLEET = 0
    JOBS = 1
    HISTORY = 2
    SUN = 3
    SCORER_START = 4
    METERS = 5


def generator(seed: int, stream: Stream) -> np.random.Generator:
    return np.random.default_rng([seed, stream.value])
