"""The scorer's answer to "where could this pod go?", for /v1/rank and the page."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scoring.model.arrays import Mask, any_row
from scoring.model.obstacles import budget_refusal, shortages_of
from scoring.model.prices import PodCost
from scoring.model.refusals import BudgetRefusal
from scoring.model.snapshot import Snapshot
from scoring.ranking.ranker import Ranker, Ranking


class Answer(NamedTuple):
    ranking: Ranking
    best_first: list[int]
    without_budget: dict[int, BudgetRefusal]
    """By column."""

    @property
    def refused(self) -> list[int]:
        by_limits = np.flatnonzero(self.ranking.projection.refused).tolist()
        return sorted([*by_limits, *self.without_budget])


def candidates_among(snapshot: Snapshot, names: Sequence[str] | None) -> tuple[Mask, list[str]]:
    """A mask of the named nodes (all, for None), and the names that the snapshot lacks."""
    nodes = snapshot.criteria.nodes
    wanted = set(nodes if names is None else names)
    mask = np.fromiter((name in wanted for name in nodes), dtype=bool, count=len(nodes))
    return mask, sorted(wanted.difference(nodes))


def answer_for(
    snapshot: Snapshot, cost: PodCost, weights: Mapping[str, float], candidates: Mask
) -> Answer:
    """Where budgets would leave no node they refuse none, so that there is a ranking to show."""
    refused = snapshot.budgets.refuses(cost) & candidates
    if shortages_of(snapshot, cost, candidates):
        refused[:] = False
    ranker = Ranker(snapshot)
    ranking = ranker.rank(snapshot.limits.project(cost, candidates & ~any_row(refused)), weights)
    return Answer(
        ranking=ranking,
        best_first=ranker.order(ranking),
        without_budget=_budget_refusals(snapshot, cost, refused),
    )


def _budget_refusals(snapshot: Snapshot, cost: PodCost, refused: Mask) -> dict[int, BudgetRefusal]:
    """A node that several budgets refuse is put down to the first."""
    found: dict[int, BudgetRefusal] = {}
    for row, site_of in enumerate(snapshot.budgets.layout.site_of):
        for site in np.unique(site_of[refused[row]]):
            nodes = refused[row] & (site_of == site)
            refusal = budget_refusal(snapshot, cost, row, nodes)
            for column in np.flatnonzero(nodes).tolist():
                found.setdefault(column, refusal)
    return found
