"""How much of each node's CPU and memory is requested, and how much of that is in flight.

A pod whose template has been seen to draw more than its requests explain counts as that much
larger. Otherwise such pods would all be packed onto the nodes that look emptiest.
"""

import numpy as np

from scoring.model.arrays import Floats
from scoring.model.draw import Demand
from scoring.model.impact import CPU_AND_MEMORY
from scoring.model.ledger import Ledger
from scoring.model.placed import Placed
from scoring.model.publication import Publication


class Allocation:
    """Matrices are CPU and memory by nodes."""

    def __init__(self, publication: Publication, ledger: Ledger, placed: Placed) -> None:
        resources = publication.impact.resources[CPU_AND_MEMORY]
        self._window = publication.impact.default_window
        self._share_of_unit = 1.0 / np.maximum(publication.criteria.allocatable, 1.0)
        self.requested = ledger.requested(resources) + placed.excess(CPU_AND_MEMORY)
        self.arriving = ledger.arriving(resources, self._window, placed.now)
        self.share_in_flight: Floats = (self.arriving * self._share_of_unit).max(axis=0)
        """By node: the larger of its two shares."""

    def add(self, demand: Demand, column: int) -> None:
        requests = demand.requests[CPU_AND_MEMORY].tolist()
        excess = demand.excess[CPU_AND_MEMORY].tolist()
        shares = []
        # For two numbers, plain arithmetic is faster than numpy's.
        for resource, request in enumerate(requests):
            at = (resource, column)
            self.requested[at] += request + excess[resource]
            if self._window:
                self.arriving[at] += request
            shares.append(self.arriving.item(at) * self._share_of_unit.item(at))
        self.share_in_flight[column] = max(shares)

    def share_free(self, demand: Demand | None = None) -> Floats:
        """By node, with that demand added. This is kube-scheduler's least allocated."""
        requested = self.requested
        if demand is not None:
            requested = requested + _size_of(demand)[:, np.newaxis]
        free: Floats = 1.0 - (requested * self._share_of_unit).mean(axis=0)
        return free


def _size_of(demand: Demand) -> Floats:
    return demand.requests[CPU_AND_MEMORY] + demand.excess[CPU_AND_MEMORY]
