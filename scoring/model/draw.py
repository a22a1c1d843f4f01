"""A pod, as limits and budgets see it."""

from typing import NamedTuple

import numpy as np

from scoring.model.arrays import Floats, Mask

# A pod that has waited this many windows is overdue.
OVERDUE_WINDOWS = 10


class PodCost(NamedTuple):
    demand: Floats | None = None
    """With none, no incoming pod is assumed."""
    holds: Mask | None = None
    """The budgets that may hold it; None for all."""
    kept: Floats | None = None
    """What is kept of each site for pods that go first."""
    is_overdue: bool = False

    def adds(self, impact: Floats, likely: Floats | None, in_flight: Floats | float = 0) -> Floats:
        """Where nothing of its size is in flight, an overdue pod gets the benefit of the doubt.

        So such pods are let in one at a time, and no first guess can hold them for ever.
        """
        if self.demand is None:
            return np.zeros(impact.shape[1:])
        added: Floats = np.einsum("d,dmn->mn", self.demand, impact)
        if self.is_overdue and likely is not None:
            is_first = np.abs(in_flight) < np.abs(added) / 2
            return np.where(is_first, np.einsum("d,dmn->mn", self.demand, likely), added)
        return added
