"""What a queued pod asks of the accounts: for itself, or for its whole gang."""

import numpy as np

from scheduler.queue.queued_pod import QueuedPod
from scoring.model.prices import PodCost
from scoring.model.snapshot import Snapshot

_FIGURES = ("at_first", "lasting", "likely", "least", "most")


def cost_alone(queued: QueuedPod, snapshot: Snapshot) -> PodCost:
    return snapshot.cost_of(queued.pod, age=snapshot.now - queued.waiting_since)


def cost_of(queued: QueuedPod, snapshot: Snapshot) -> PodCost:
    """A gang asks each budget for the sum of its pods' draws, and each limit for one pod's."""
    cost = cost_alone(queued, snapshot)
    ask = queued.speaks_for
    if ask is None or cost.demand is None:
        return cost
    demands = [snapshot.demand_of(pod) for pod in ask.pods]
    rows = snapshot.impact.budget_rows
    has_sites = [key is not None for key in snapshot.budgets.layout.topology_keys]
    shares = np.where(has_sites, ask.site_share, 1.0)[:, np.newaxis]

    figures = {}
    for name in _FIGURES:
        figures[name] = getattr(cost.demand, name).copy()
        figures[name][rows] = shares * sum(getattr(each, name)[rows] for each in demands)
    return cost._replace(demand=cost.demand._replace(**figures))
