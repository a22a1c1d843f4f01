"""Sharing an amount evenly: each pod gets the same share of what it used, as far as it can."""

import numpy as np

from scoring.model.arrays import Floats


def level_settings(
    amount: float, *, slopes: Floats, used: Floats, lowest: Floats, highest: Floats
) -> Floats:
    """The settings, between those bounds, that draw `amount` more than the lowest do.

    All arrays are by pod.
    """

    def drawn_at(level: float) -> float:
        return float(slopes @ (np.clip(level * used, lowest, highest) - lowest))

    # The draw is linear in the level, between those at which some pod meets a bound.
    corners = np.unique(np.concatenate([lowest / used, highest / used]))
    below = 0
    above = len(corners) - 1
    while above - below > 1:
        middle = (below + above) // 2
        if drawn_at(corners[middle]) <= amount:
            below = middle
        else:
            above = middle
    ends = corners[[below, above]]
    level = np.interp(amount, [drawn_at(each) for each in ends], ends)
    settings: Floats = np.clip(level * used, lowest, highest)
    return settings
