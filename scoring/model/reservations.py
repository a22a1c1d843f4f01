"""What is kept of each site for waiting and throttled pods, from the pods behind them."""

from typing import NamedTuple

import numpy as np

from scoring.model.arrays import Floats

THROTTLED_PODS = "throttled"


class Reservation(NamedTuple):
    holder: str
    """The UID of the pod that it is for, or THROTTLED_PODS."""
    below: int
    """It is kept from the pods of a priority below this."""
    amounts: Floats
    """By site."""


class Reservations:
    def __init__(self) -> None:
        self._totals: dict[int, Floats] = {}
        """By `below`. There are few priorities, however many pods wait."""
        self.for_throttled_pods: list[Reservation] = []

    def add(self, reservation: Reservation) -> None:
        so_far = self._totals.get(reservation.below, 0.0)
        self._totals[reservation.below] = so_far + reservation.amounts
        if reservation.holder == THROTTLED_PODS:
            self.for_throttled_pods.append(reservation)

    def kept_from(self, priority: float) -> Floats | None:
        """By site. None if nothing is kept from a pod of this priority."""
        kept = [amounts for below, amounts in self._totals.items() if priority < below]
        return np.sum(kept, axis=0) if kept else None
