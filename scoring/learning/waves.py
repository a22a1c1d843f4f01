"""A wave of pods is let in before any of it can correct the figure that it is charged at.

So its size is bounded by what has been seen, and its charge has a margin: for power curves that
steepen with load, and for pods that happen to be busier than their mean.
"""

import math
from typing import NamedTuple

# Pods are let in up to this many times what has been proven, however little that drew.
_GROWTH = 8.0
# A wave is charged up to this share more, as far as there is room for more than has been seen.
_FOR_A_WAVE = 0.4
MOST_FOR_A_WAVE = 1 + _FOR_A_WAVE
# Where loads are late, several waves are let in first.
_FOR_A_LATE_WAVE = 0.6
# However many pods have come and gone, they say little of a level that the reading has never had.
_FOR_A_NEW_LEVEL = 0.3
# Less where the margin lasts, and comes on top of one for what may be yet to show.
_FOR_A_NEW_LEVEL_WHEN_LATE = 0.2
# A wave is allowed so many of its own spreads.
_SPREADS_FOR_CHANCE = 1.5
# Of their mean: how widely pods' draws spread, unless they are measured to be more alike.
USUAL_SPREAD = 1.0


class Room(NamedTuple):
    """How large the next wave of pods can be."""

    headroom: float
    untried: float = 0.0
    """The part of it that lies above the highest reading so far."""


def for_a_small_wave(room: Room, *, proven: float) -> float:
    """The charge at which the headroom takes only so many times the cores, devices or pods."""
    return room.headroom / (_GROWTH * proven)


def for_a_prompt_wave(room: Room, *, drawn: float) -> float:
    """What a charge is multiplied by, where the pods that have been seen draw that much."""
    return _margin(_FOR_A_WAVE, _FOR_A_NEW_LEVEL, room, drawn=drawn)


def for_a_late_wave(room: Room, *, drawn: float) -> float:
    return _margin(_FOR_A_LATE_WAVE, _FOR_A_NEW_LEVEL_WHEN_LATE, room, drawn=drawn)


def for_chance(room: Room, *, by_a_pod: float, spread: float) -> float:
    """A wave of n pods may be busier than their mean, by a share that falls as √n."""
    if room.headroom <= 0:
        return 1.0
    margin = _SPREADS_FOR_CHANCE * spread * math.sqrt(max(by_a_pod, 0.0) / room.headroom)
    return 1 + min(margin, _FOR_A_WAVE)


def _margin(for_size: float, for_level: float, room: Room, *, drawn: float) -> float:
    if room.headroom <= 0:
        return 1.0
    for_its_size = for_size * room.headroom / (room.headroom + drawn)
    for_its_level = for_level * min(room.untried / room.headroom, 1.0)
    return 1 + max(for_its_size, for_its_level)
