"""What headroom is.

An account is the state of one limit on one node, or of one budget at one *site*: the nodes that
share a value, such as a feed's watts.

    headroom = tolerance - measured - in flight - reserved - holdback

A pod is admitted where what it would draw fits in the headroom of every account that holds it.
The leading scheduler owns the accounts. Only it knows the last two terms, and whatever shows an
account shows the leader's. Where there is no reading there is no headroom either, and `onOutage` or
`onMissing` decides whether pods wait.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from scoring.model.arrays import Floats, Mask

Index = tuple[int, ...]
"""One account's position in the arrays: a site, or a metric and a node."""


class AccountKey(NamedTuple):
    """Names an account, whatever its position in one snapshot."""

    is_site: bool
    metric: str
    """The budget's name, or the node metric's."""
    name: str
    """The site's, or the node's. The one site of a budget without a topology has none."""


class Holdback(NamedTuple):
    at: Index
    is_site: bool
    amount: float
    closes: bool
    """All the headroom is held back, whatever `amount` is, and no pod is admitted."""
    below: int | None = None
    """With this it is reserved for throttled pods, and only from those of a priority below it."""


@dataclass
class Account:
    """Each term is an array, so that one value holds the accounts of a whole fleet.

    Terms are in the metric's unit, and higher is worse. What is not known is NaN.
    """

    tolerance: Floats
    """What the value may reach: a budget's tolerance, or a metric's `worst`."""
    measured: Floats
    """The latest reading."""
    in_flight: Floats
    """What placed pods will add, and the reading does not show yet."""
    reserved: Floats
    """Kept for a pod that goes first, or held by a nominee. It counts only against those behind."""
    holdback: Floats
    """Stays empty after shedding, so that shed pods do not come straight back, and before a cut."""
    is_closed: Mask
    """Until shedding shows in the reading, not even a pod that draws nothing is admitted."""

    @classmethod
    def opened(cls, *, tolerance: Floats, measured: Floats, in_flight: Floats) -> Self:
        """With nothing reserved or held back."""
        return cls(
            tolerance=tolerance,
            measured=measured,
            in_flight=in_flight,
            reserved=np.zeros(measured.shape),
            holdback=np.zeros(measured.shape),
            is_closed=np.zeros(measured.shape, dtype=bool),
        )

    @property
    def committed(self) -> Floats:
        """All that counts against the tolerance beside the reading."""
        return self.in_flight + self.reserved + self.holdback

    @property
    def headroom(self) -> Floats:
        return self.tolerance - self.measured - self.committed

    def hold_back(self, holdback: Holdback) -> None:
        at = holdback.at
        if not holdback.closes:
            self.holdback[at] += holdback.amount
            return
        left = self.tolerance[at] - self.measured[at] - self.in_flight[at]
        # Where there is no reading, onOutage alone decides whether pods wait.
        if np.isfinite(left):
            self.holdback[at] = max(left, self.holdback[at])
            self.is_closed[at] = True

    def terms(self) -> dict[str, Floats]:
        """By the names that users see."""
        return {
            "measured": self.measured,
            "inFlight": self.in_flight,
            "reserved": self.reserved,
            "holdback": self.holdback,
            "tolerance": self.tolerance,
            "headroom": self.headroom,
        }
