"""What is kept of each site for waiting pods, so that the pods behind them cannot take it."""

from typing import NamedTuple

import numpy as np

from scoring.model.arrays import Floats


class Reservation(NamedTuple):
    holder: str
    """The UID of the pod that it is for."""
    below: int
    """It is kept from the pods of a priority below this."""
    amounts: Floats
    """By site."""


class Reservations:
    def __init__(self) -> None:
        self._totals: dict[int, Floats] = {}
        """By `below`. There are few priorities, however many pods wait."""

    def add(self, reservation: Reservation) -> None:
        so_far = self._totals.get(reservation.below, 0.0)
        self._totals[reservation.below] = so_far + reservation.amounts

    def kept_from(self, priority: float) -> Floats | None:
        """By site. None if nothing is kept from a pod of this priority."""
        kept = [amounts for below, amounts in self._totals.items() if priority < below]
        return np.sum(kept, axis=0) if kept else None
