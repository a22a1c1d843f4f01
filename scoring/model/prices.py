"""What a pod asks of the accounts: its demand at their prices, and the headroom that it needs."""

from typing import NamedTuple

import numpy as np

from scoring.model.arrays import Floats, Ints, Mask
from scoring.model.draw import Demand, draw_of

# A pod that is let in on its likely draw must fit with this much to spare.
_MARGIN_WHEN_ALONE = 1.25


class PodCost(NamedTuple):
    """A pod that asks to be admitted, as the accounts see it."""

    demand: Demand | None = None
    """None for a question about no pod in particular."""
    held_by: Mask | None = None
    """By budget: whether it may hold the pod. None where all may."""
    reserved: Floats | None = None
    """By site: what is kept for the pods that go before it. None where nothing is."""
    lacks_requests: bool = False

    def as_if_first(self) -> "PodCost":
        return self._replace(reserved=None)


class Prices(NamedTuple):
    """The impact on some of the rows, in whatever scale their accounts are kept."""

    rows: slice | Ints
    cautious: Floats
    likely: Floats
    """These two are resources by those rows by nodes. Without doubt they are one array."""

    def charge(self, demand: Demand | None) -> Floats:
        """What is counted for the pod once it is placed, by row and node."""
        if demand is None:
            return np.zeros(self.cautious.shape[1:])
        return draw_of(demand.at_first[self.rows], self.cautious)

    def charge_on(self, demand: Demand, column: int) -> Floats:
        """By row."""
        return draw_of(demand.at_first[self.rows], self.cautious[:, :, column])

    def likely_draw(self, demand: Demand | None) -> Floats:
        if demand is None:
            return np.zeros(self.likely.shape[1:])
        return draw_of(demand.likely[self.rows], self.likely)

    def is_in_doubt(self, demand: Demand | None) -> bool:
        if demand is None:
            return False
        if self.likely is not self.cautious:
            return True
        if demand.likely is demand.at_first:
            return False
        return demand.likely[self.rows].tobytes() != demand.at_first[self.rows].tobytes()

    def may_draw_far_more(self, demand: Demand) -> bool:
        """Than it is likely to, and for longer than its first window."""
        if demand.lasting is demand.likely:
            return False
        rows = self.rows
        return bool((demand.lasting[rows] > _MARGIN_WHEN_ALONE * demand.likely[rows]).any())

    def lasting_charge(self, demand: Demand) -> Floats:
        return draw_of(demand.lasting[self.rows], self.cautious)

    def needed(
        self, demand: Demand | None, committed: Floats, at_least: Floats | float = 0.0
    ) -> Floats:
        """The headroom that the pod needs, beside what is committed already.

        That is its charge. But doubt must slow Berth and never stop it, so where nothing of the
        pod's size is on its way, its likely draw will do. Once placed it is charged in full, and
        so such pods come one at a time, each when the last has shown.
        """
        charge = self.charge(demand)
        if not self.is_in_doubt(demand):
            return charge
        is_alone = (committed < charge / 2) & (charge > 0)
        if not is_alone.any():
            return charge
        likely = np.maximum(_MARGIN_WHEN_ALONE * self.likely_draw(demand), at_least)
        return np.where(is_alone, np.minimum(charge, likely), charge)
