"""TOPSIS against fixed targets. Arrays are metrics by nodes.

A metric's position is `x = (value - ideal) / (worst - ideal)`: 0 at ideal, 1 at worst.
"""

import numpy as np

from scoring.model.arrays import Floats, Mask, ratio

# Rounding must not be stretched into a difference between 0 and 100.
_TIE = 1e-12
_NEUTRAL = 0.5
_BEST_SCORE = 100.0


def normalised(weights: Floats) -> Floats:
    """Scale each node's largest weight to 1. Closeness is the same, and squares cannot overflow."""
    largest = weights.max(axis=0, initial=0.0)
    return ratio(weights, largest)


def squares(positions: Floats, weights: Floats) -> Floats:
    """`d+` and `d-` squared, given normalised weights. Those of separate metrics add up."""
    result = np.empty((2, positions.shape[1]))
    offsets = weights * positions
    np.einsum("mn,mn->n", offsets, offsets, out=result[0])
    np.subtract(weights, offsets, out=offsets)
    np.einsum("mn,mn->n", offsets, offsets, out=result[1])
    return result


def closeness(squared: Floats) -> Floats:
    """`d- / (d+ + d-)` for each node. With no weight at all, 0.5."""
    distances = np.sqrt(squared)
    from_ideal = distances[0]
    from_worst = distances[1]
    return ratio(from_worst, from_ideal + from_worst, otherwise=_NEUTRAL)


def rescaled(values: Floats, *, among: Mask) -> Floats:
    """Stretch some to 0-100, and give the rest 0. On a tie, they all get 100."""
    chosen = values[among]
    lowest = np.minimum.reduce(chosen, initial=np.inf)
    spread = np.maximum.reduce(chosen, initial=-np.inf) - lowest
    if spread <= _TIE:
        return np.where(among, _BEST_SCORE, 0.0)
    return np.where(among, (values - lowest) / spread * _BEST_SCORE, 0.0)


def shares_of_distance(positions: Floats, weights: Floats) -> Floats:
    """Each metric's part of a node's squared distance from the ideal."""
    squares = np.square(weights * positions)
    return ratio(squares, squares.sum(axis=0))
