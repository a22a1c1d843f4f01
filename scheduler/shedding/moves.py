"""Where the replacement of a pod that is evicted for a node's limit could go."""

import contextlib
from collections.abc import Iterator

from msgspec.structs import replace

from scheduler.placement.filtering import find_feasible
from scheduler.shedding.actions import Victim
from scheduler.shedding.step import Step
from scoring.model.arrays import any_row
from scoring.ranking.ranker import Ranker


def destination_of(victim: Victim, step: Step) -> str | None:
    pod = victim.pod
    cluster = step.cluster
    snapshot = step.snapshot
    if snapshot.outage:
        return None
    with cluster.supposing(pod.node, removed=[pod]):
        fit = find_feasible(replace(pod, node=None), cluster)
    nodes = fit.feasible[cluster.slots_of(snapshot.criteria)]
    nodes[victim.column] = False

    # Within its own site a pod brings its part of the budget along, unless that site is over.
    budgets = snapshot.budgets
    site_of = budgets.layout.site_of
    is_same_site = site_of == site_of[:, [victim.column]]
    is_paid = is_same_site & ~(budgets.is_over | budgets.is_out)[site_of]
    cost = snapshot.cost_of(pod, age=0)._replace(demand=step.demand_of(pod, victim.column))
    nodes &= ~any_row(budgets.refuses(cost) & ~is_paid)

    projection = snapshot.limits.project(cost, nodes)
    if not projection.eligible.any():
        return None
    ranker = Ranker(snapshot)
    ranking = ranker.rank(projection, weights={})
    return snapshot.criteria.nodes[ranker.best(ranking, ranking.totals())]


@contextlib.contextmanager
def supposing_moved(victim: Victim, step: Step) -> Iterator[None]:
    """With its replacement at its destination, so that no two victims count on the same room."""
    node = victim.moves_to
    snapshot = step.snapshot
    if (
        node is None
        or node not in snapshot.criteria.columns
        or node not in step.cluster.nodes.slots
    ):
        yield
        return
    replacement = replace(victim.pod, key=f"{victim.pod.uid} moved")
    demand = step.demand_of(victim.pod, victim.column)
    with (
        step.cluster.supposing(node, added=[replacement]),
        snapshot.supposing(demand, snapshot.criteria.columns[node]),
    ):
        yield
