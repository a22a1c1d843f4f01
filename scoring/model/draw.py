"""What a pod draws. Admission, shedding, preemption and reports all ask here.

    draw = demand x impact

A pod's *demand* is how much of each resource it is taken to use. The *impact* is what one unit of
a resource adds to a metric or a budget, on each node.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scoring.model.arrays import Floats, Mask
from scoring.model.pod_info import Load, PodInfo
from scoring.model.publication import Impact, Uses

# A pod that leaves out CPU or memory still uses some. These are kube-scheduler's figures.
_WITHOUT_REQUESTS = {"cpu": 100, "memory": 200 * 2**20, "pods": 1}


def use_of(pod: PodInfo, uses: Uses) -> dict[str, int]:
    """By resource: its request, or what its workload has been seen to use, if that is more."""
    amounts = {**_WITHOUT_REQUESTS, **pod.requests}
    for name, seen in uses.get(pod.workload, {}).items():
        amounts[name] = max(amounts.get(name, 0), seen)
    return amounts


def loads_of(pod: PodInfo, uses: Uses) -> Iterator[Load]:
    """The same, split among the parts of the pod that started at different times."""
    rest = use_of(pod, uses)
    for load in pod.other_loads:
        for name, amount in load.requests.items():
            rest[name] = max(rest.get(name, 0) - amount, 0)
    yield Load(rest, running_since=pod.running_since, is_stalled=pod.is_stalled)
    yield from pod.other_loads


def demand_of(pod: PodInfo, impact: Impact, *, millicores: float | None = None) -> Floats:
    """An entry for each of `impact.resources`. `millicores` is its CPU, where that is measured."""
    amounts = use_of(pod, impact.uses)
    demand = np.array([amounts.get(name, 0) for name in impact.resources], dtype=float)
    if millicores is not None:
        demand[impact.resources.index("cpu")] = millicores
    return demand


def draw_of(demand: Floats, impact: Floats) -> Floats:
    """`impact` has the demand's entries on its first axis. The result has its other axes."""
    draw: Floats = np.einsum("d,d...->...", demand, impact)
    return draw


def draw_by_node(demand: Floats, impact: Floats) -> Floats:
    """For a demand that differs by node: both have the nodes on their last axis."""
    draw: Floats = np.einsum("dn,d...n->...n", demand, impact)
    return draw


class PodCost(NamedTuple):
    """A pod that asks to be admitted, as the accounts see it."""

    demand: Floats | None = None
    """None for a question about no pod in particular."""
    held_by: Mask | None = None
    """By budget: whether it may hold the pod. None where all may."""
    reserved: Floats | None = None
    """By site: what is kept for the pods that go before it. None where nothing is."""
    is_overdue: bool = False
    """It has waited so long that it gets the benefit of the doubt."""

    def as_if_first(self) -> "PodCost":
        return self._replace(reserved=None)

    def draw(self, impact: Floats) -> Floats:
        if self.demand is None:
            return np.zeros(impact.shape[1:])
        return draw_of(self.demand, impact)

    def overdue_draw(self, cautious: Floats, likely: Floats, committed: Floats) -> Floats:
        """The likely figure serves where nothing of the pod's size is in flight.

        So overdue pods are let in one at a time, and no first guess can hold them for ever.
        """
        draw = self.draw(cautious)
        is_alone = np.abs(committed) < np.abs(draw) / 2
        return np.where(is_alone, self.draw(likely), draw)
