"""One step of one limit or budget, as the learning about pods sees it."""

from typing import NamedTuple

import numpy as np

from scoring.learning.metric_model import Readings
from scoring.learning.waves import Room
from scoring.model.arrays import Floats, Ints, Mask


class Scene(NamedTuple):
    readings: Readings
    is_budget: bool
    is_by_site: bool
    room: Room
    account_of: Ints
    """By node: its position among the keys, or a negative number."""
    lag: float
    """In windows: the time constant with which the reading follows load."""
    class_of: Ints
    """By node: its hardware class."""
    sizes: Floats
    """By class and resource."""
    steepening: Floats
    """By class, as in an `Estimate`."""

    @property
    def guess(self) -> Floats:
        return self.readings.guess

    def without(self, nodes: Mask) -> "Scene":
        """With no reading wherever it has a part of theirs."""
        values = self.readings.values.copy()
        values[self.account_of[nodes & (self.account_of >= 0)]] = np.nan
        return self._replace(readings=self.readings._replace(values=values))

    def budget_for_each(self, resource: int, classes: Mask) -> float:
        """The reading of the sites or nodes with those classes, over their cores or devices."""
        nodes = np.flatnonzero(classes[self.class_of] & (self.account_of >= 0))
        values = self.readings.values[self.account_of[nodes]]
        nodes = nodes[np.isfinite(values)]
        if not (self.is_budget and len(nodes)):
            return np.nan
        total = self.readings.values[np.unique(self.account_of[nodes])].sum()
        return float(total / self.sizes[self.class_of[nodes], resource].sum())
