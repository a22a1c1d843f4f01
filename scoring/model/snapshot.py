"""The board: a publication and the pods in flight at one moment, and the rules over them.

The scorer draws one for each request. The scheduler draws one for each pass over its queue and
marks its own choices on it, so that every pod of a burst sees the ones before it.
"""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scoring.model import topsis
from scoring.model.arrays import SLACK, Floats, Ints, Mask, ratio
from scoring.model.budget_accounts import BudgetAccounts
from scoring.model.draw import OVERDUE_WINDOWS, PodCost
from scoring.model.ledger import Ledger
from scoring.model.limit_accounts import LimitAccounts, Projection
from scoring.model.publication import Publication


class Holdback(NamedTuple):
    """Room that is kept from every pod, as if it were in flight."""

    is_site: bool
    at: tuple[int, ...]
    """A site, or a metric and a node."""
    amount: float


class Weighting(NamedTuple):
    configured: Floats
    normalised: Floats
    of_moving: Floats
    still_squares: Floats
    """What the metrics that no pod moves add to each distance."""
    unprojected_part: Floats
    lacks_sample: Mask


class Ranking(NamedTuple):
    weighting: Weighting
    projection: Projection
    refused: Mask
    eligible: Mask
    closeness: Floats
    scores: Floats
    """0-100 for eligible nodes, and 0 for the rest."""
    is_last: Mask
    """Eligible, but short of a sample: such a node loses every tie."""
    by_metrics: bool
    """False where least allocated stands in for TOPSIS."""

    @property
    def basis(self) -> str:
        return "metrics" if self.by_metrics else "leastAllocated"

    @property
    def positions(self) -> Floats:
        return self.projection.positions

    @property
    def past_worst(self) -> Mask:
        return self.projection.past_worst

    def totals(self, bonus: Floats | None = None) -> Floats:
        """Scores plus bonus; -inf for a node that is not eligible."""
        scores = self.scores if bonus is None else self.scores + bonus
        return np.where(self.eligible, scores, -np.inf)


class Snapshot:
    """Messages here hold no live values, so that a pod's status changes only with the cause."""

    def __init__(
        self,
        publication: Publication,
        ledger: Ledger,
        now: float,
        holdbacks: Sequence[Holdback] = (),
    ) -> None:
        criteria, impact, measured, self.budgets, *_ = publication
        self.criteria, self.impact, self.measured = criteria, impact, measured
        self.publication, self.holdbacks = publication, holdbacks
        self.version = f"{criteria.version} {impact.resources} {impact.matters}"
        """Figures may change under one version, but not what they are for."""
        self._count_pods(ledger, now)
        self.spending = BudgetAccounts(publication, ledger, now)
        for is_site, at, amount in holdbacks:
            (self.spending.in_flight if is_site else self.in_flight)[at] += amount
        self.cooldown_left = ledger.cooldown_left(criteria.cooldown, now)
        is_known = criteria.applies & np.isfinite(measured.values) & ~measured.is_out
        self.missing: Mask = criteria.applies & ~is_known & ~measured.is_out
        self.lacks_required = self.missing & criteria.rejects_missing & criteria.enforces_limits
        self._is_unmeasured = self.lacks_required.any(axis=0)
        self._positions = LimitAccounts(publication, self.in_flight, is_known)
        self._is_out = measured.is_out.any(axis=0)
        self._per_capacity = 1.0 / np.maximum(criteria.allocatable, 1.0)
        self.share_in_flight: Floats = (self.arriving * self._per_capacity).max(axis=0)
        self._last_weighed: tuple[Mapping[str, float], Weighting] = ({}, self._weigh({}))

    def _count_pods(self, ledger: Ledger, now: float) -> None:
        """Pods in flight do not fade while the values that should replace them stand still."""
        impact, measured, resources = self.impact, self.measured, self.impact.resources
        ledger.set_nodes(self.criteria.nodes)
        ledger.set_uses(impact.uses)
        self.requested = ledger.requested(resources[1:3])
        self.arriving = ledger.in_flight(resources[1:3], impact.default_window, now)
        self.in_flight = np.zeros_like(measured.values)
        for row in np.flatnonzero(impact.windows.any(axis=1)):
            demand = ledger.in_flight(
                resources, impact.windows[row], now - measured.frozen_for[row]
            )
            self.in_flight[row] = (demand * impact.on_metrics[:, row]).sum(axis=0)

    def cost_of(
        self,
        requests: Mapping[str, int],
        workload: str,
        priority: int,
        labels: Mapping[str, str],
        age: float,
    ) -> PodCost:
        holds = self.spending.holding(priority, labels, age) if self.budgets.names else None
        is_in_doubt = self.impact.likely_on_metrics is not None
        is_overdue = is_in_doubt and age > OVERDUE_WINDOWS * self.impact.default_window
        return PodCost(self.impact.demand(requests, workload), holds, None, is_overdue)

    def plain_pod(self) -> PodCost:
        """For questions about no pod in particular: it has no demand, labels or priority."""
        return PodCost(None, self.spending.holding())

    def hold(self, pod: PodCost, candidates: Mask) -> str | None:
        """Why a pod must wait whatever its node among these, or None."""
        spent = next(self.spent_sites(pod, candidates), None)
        message = (
            None
            if spent is None
            else self.spending.message(spent, for_a_pod=pod.demand is not None)
        )
        return self.measured.outage or message or self.cooldown_message()

    def has_budget(self, pod: PodCost) -> Mask:
        """The nodes that no spent budget takes from the pod."""
        return np.logical_not(self.spending.spent(pod).any(axis=0))

    def spent_sites(self, pod: PodCost, candidates: Mask) -> Iterator[Ints]:
        """If budgets are what leave a pod none of these nodes, each such budget's sites."""
        if not self.budgets.names or not (spent := self.spending.spent(pod) & candidates).any():
            return
        if (open_nodes := candidates & ~spent.any(axis=0)).any():
            within_limits = self.within_limits(pod, candidates)
            spent &= within_limits & (not (within_limits & open_nodes).any())
        by_budget = [
            np.unique(sites[on])
            for sites, on in zip(self.budgets.site_of, spent, strict=True)
            if on.any()
        ]
        yield from sorted(by_budget, key=lambda sites: not self.spending.is_out[sites].any())

    def cooldown_message(self) -> str | None:
        message = f"cooling down for {self.criteria.cooldown:g}s after each bind (postBindDelay)"
        return message if self.cooldown_left > 0 else None

    def within_limits(self, pod: PodCost, nodes: Mask) -> Mask:
        if not (nodes := nodes & self._might_take).any():
            return nodes
        return nodes & ~self._refuses(self._positions.with_pod(pod))

    def would_fit(self, pod: PodCost, ended: Floats) -> Mask:
        """The nodes that limits and budgets would allow, were that demand by node to end."""
        moved = self._positions.with_pod(pod) - self._positions.drawn_by(ended)
        is_spent: Mask = np.logical_or.reduce(self.spending.spent_without(pod, ended))
        return ~(is_spent | self._refuses(moved))

    @functools.cached_property
    def _might_take(self) -> Mask:
        """Most pods that wait for a limit are answered by this alone."""
        return np.logical_not(self._positions.past_for_any_pod() | self._is_unmeasured)

    def _refuses(self, moved: Floats) -> Mask:
        return np.logical_or(self._positions.past_a_limit(moved), self._is_unmeasured)

    def rank(
        self, pod: PodCost, weights: Mapping[str, float], candidates: Mask | bool = True
    ) -> Ranking:
        moved = self._positions.with_pod(pod)
        refused = np.logical_and(candidates, self._refuses(moved))
        eligible = candidates & ~refused
        if weights != self._last_weighed[0]:
            self._last_weighed = weights, self._weigh(weights)
        weighting = self._last_weighed[1]
        is_last = eligible & weighting.lacks_sample
        compared = eligible & ~is_last
        by_metrics = bool(
            self.criteria.ranks_by_metrics
            and compared.any()
            and not (eligible & self._is_out).any()
        )
        if by_metrics:
            # Doubt must not keep pods from the nodes that would end it.
            likely = self._positions.likely_with(pod)
            squares = topsis.squares(moved if likely is None else likely, weighting.of_moving)
            closeness = topsis.closeness(squares + weighting.still_squares)
            closeness -= self.share_in_flight * weighting.unprojected_part
        else:
            closeness = self._share_free(pod.demand)
            compared, is_last = eligible, np.zeros_like(is_last)
        scores, columns = np.zeros(len(closeness)), compared.nonzero()
        scores[columns] = topsis.rescaled(closeness[columns])
        projection = Projection(self._positions, moved)
        return Ranking(
            weighting, projection, refused, eligible, closeness, scores, is_last, by_metrics
        )

    def best(self, ranking: Ranking, bonus: Floats | None = None) -> int:
        """The eligible node with the highest score plus bonus; on a tie, the least allocated."""
        return self.highest(ranking, ranking.totals(bonus))

    def highest(self, ranking: Ranking, totals: Floats) -> int:
        [tied] = (totals >= totals.max() - SLACK).nonzero()
        if len(tied) == 1:
            return int(tied[0])
        tied = tied if ranking.is_last[tied].all() else tied[~ranking.is_last[tied]]
        return int(tied[self._share_free(None)[tied].argmax()])

    def order(self, ranking: Ranking) -> list[int]:
        """The eligible nodes, best first."""
        nodes = np.lexsort((-self._share_free(None), ranking.is_last, -ranking.scores))
        return list(nodes[ranking.eligible[nodes]].tolist())

    def assume(self, demand: Floats, node: int) -> None:
        """Count a pod on a node from the moment of choice. A negated demand takes that back."""
        vars(self).pop("_might_take", None)
        self.requested[:, node] += demand[1:3]
        if self.impact.default_window:
            self.arriving[:, node] += demand[1:3]
            self.share_in_flight[node] = max(self.arriving[:, node] * self._per_capacity[:, node])
            self.in_flight[:, node] += demand @ self.impact.on_metrics[:, :, node]
            self.spending.assume(demand, node)
            self._positions.assume(demand, node)

    def refusals(self, ranking: Ranking) -> list[tuple[str, Mask]]:
        """Each cause of refusal, with its nodes. A node appears under its first cause only."""
        causes = []
        left = ranking.refused.copy()
        for wording, matrix in (
            ("node(s) are past the worst value of {}", ranking.past_worst),
            ("node(s) have no sample of {}", self.lacks_required),
        ):
            for metric, row in zip(self.criteria.metrics, matrix, strict=True):
                if (nodes := left & row).any():
                    causes.append((wording.format(metric), nodes))
                    left &= ~nodes
        return causes

    def _weigh(self, overrides: Mapping[str, float]) -> Weighting:
        criteria = self.criteria
        weights = criteria.weight.copy()
        for row, metric in enumerate(criteria.metrics):
            if metric in overrides:
                weights[row] = np.where(criteria.applies[row], overrides[metric], 0.0)
        normalised = topsis.normalised(weights)
        unprojected = (normalised * (self.impact.windows == 0)).sum(axis=0)
        lacks_sample = np.logical_or.reduce(self.missing & (weights > 0))
        part, moves = ratio(unprojected, normalised.sum(axis=0)), self._positions.moves
        still_squares = topsis.squares(self._positions.still, normalised[~moves])
        return Weighting(weights, normalised, normalised[moves], still_squares, part, lacks_sample)

    def incoming(self, pod: PodCost) -> Floats:
        return pod.adds(self.impact.on_metrics, self.impact.likely_on_metrics, self.in_flight)

    def _share_free(self, demand: Floats | None) -> Floats:
        requested = self.requested
        if demand is not None:
            requested = requested + demand[1:3, np.newaxis]
        result: Floats = 1.0 - (requested * self._per_capacity).mean(axis=0)
        return result
