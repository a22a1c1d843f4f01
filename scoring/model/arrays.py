"""Array types and helpers. Where an array has a node axis, it is the last."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

# A relative error. "Equal passes" must survive the rounding in a sum of many pods' impacts.
SLACK = 1e-11
# Figures are clipped to this, so that their squares stay finite whatever Prometheus returns.
LARGEST = 1e100


def ratio(top: Floats | float, bottom: Floats, *, otherwise: float = 0.0) -> Floats:
    """`top / bottom` where `bottom` is positive."""
    is_positive = bottom > 0
    if np.count_nonzero(is_positive) == is_positive.size:
        return top / bottom
    result = np.full(np.broadcast(top, bottom).shape, otherwise)
    np.divide(top, bottom, out=result, where=is_positive)
    return result


def positions_of(mask: Mask) -> slice | Ints:
    """Where it is true. A slice if those are side by side, since that indexes far faster."""
    positions = np.flatnonzero(mask)
    if len(positions) and mask[positions[0] : positions[-1]].all():
        return slice(positions.item(0), positions.item(-1) + 1)
    return positions


def any_row(matrix: Mask) -> Mask:
    """For each column, whether it is true in some row."""
    result: Mask = np.logical_or.reduce(matrix)
    return result
