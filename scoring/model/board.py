"""The board: a publication and the pods in flight at one moment, and the rules over them.

The scorer draws one for each request. The scheduler draws one for each pass over its queue and
marks its own choices on it, so that every pod of a burst sees the ones before it.
"""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scoring.model import topsis
from scoring.model.applicant import OVERDUE_WINDOWS, Applicant
from scoring.model.arrays import SLACK, Floats, Ints, Mask, ratio
from scoring.model.ledger import Ledger
from scoring.model.publication import Publication
from scoring.model.spending import Spending

# Keeps squares finite whatever Prometheus returns.
_FARTHEST = 1e150


class Margin(NamedTuple):
    """Room that is kept from every pod, as if it were in flight."""

    is_site: bool
    at: tuple[int, ...]
    """A site, or a metric and a node."""
    amount: float


class Weighting(NamedTuple):
    configured: Floats
    normalised: Floats
    unprojected_part: Floats
    lacks_sample: Mask


class Ranking(NamedTuple):
    weighting: Weighting
    positions: Floats
    past_worst: Mask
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


class Board:
    """Messages here hold no live values, so that a pod's status changes only with the cause."""

    def __init__(
        self, publication: Publication, ledger: Ledger, now: float, margins: Sequence[Margin] = ()
    ) -> None:
        criteria, impact, measured, self.budgets, *_ = publication
        self.criteria, self.impact, self.measured = criteria, impact, measured
        self.publication, self.margins = publication, margins
        self.version = f"{criteria.version} {impact.resources} {impact.matters}"
        """Figures may change under one version, but not what they are for."""
        self._count_pods(ledger, now)
        self.spending = Spending(publication, ledger, now)
        for is_site, at, amount in margins:
            (self.spending.in_flight if is_site else self.in_flight)[at] += amount
        self.cooldown_left = ledger.cooldown_left(criteria.cooldown, now)
        self._is_known = criteria.applies & np.isfinite(measured.values) & ~measured.is_out
        self.missing: Mask = criteria.applies & ~self._is_known & ~measured.is_out
        self.lacks_required = self.missing & criteria.rejects_missing & criteria.enforces_limits
        self._is_unmeasured = self.lacks_required.any(axis=0)
        self._span = criteria.worst - criteria.ideal
        self._ceiling = np.where(criteria.is_limit, _FARTHEST, 1.0)
        self._limit = 1 + SLACK if criteria.enforces_limits else np.inf
        self._positions = self._scaled(measured.values + self.in_flight - criteria.ideal)
        self._impact = self._scaled(impact.on_metrics)
        likely = impact.likely_on_metrics
        self._likely = None if likely is None else self._scaled(likely)
        self._is_out = measured.is_out.any(axis=0)
        self._per_capacity = 1.0 / np.maximum(criteria.allocatable, 1.0)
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

    def applicant(
        self,
        requests: Mapping[str, int],
        family: str,
        priority: int,
        labels: Mapping[str, str],
        age: float,
    ) -> Applicant:
        holds = self.spending.holding(priority, labels, age) if self.budgets.names else None
        is_overdue = self._likely is not None and age > OVERDUE_WINDOWS * self.impact.default_window
        return Applicant(self.impact.demand(requests, family), holds, None, is_overdue)

    def plain_pod(self) -> Applicant:
        """For questions about no pod in particular: it has no demand, labels or priority."""
        return Applicant(None, self.spending.holding())

    def hold(self, pod: Applicant, candidates: Mask) -> str | None:
        """Why a pod must wait whatever its node among these, or None."""
        spent = next(self.spent_sites(pod, candidates), None)
        message = (
            None
            if spent is None
            else self.spending.message(spent, for_a_pod=pod.demand is not None)
        )
        return self.measured.outage or message or self.cooldown_message()

    def has_budget(self, pod: Applicant) -> Mask:
        """The nodes that no spent budget takes from the pod."""
        return np.logical_not(self.spending.spent(pod).any(axis=0))

    def spent_sites(self, pod: Applicant, candidates: Mask) -> Iterator[Ints]:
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

    def within_limits(self, pod: Applicant, nodes: Mask) -> Mask:
        nodes = nodes & self._might_take
        return nodes & (self._projected(pod) <= self._limit).all(axis=0) if nodes.any() else nodes

    def would_fit(self, pod: Applicant, ended: Floats) -> Mask:
        """The nodes that limits and budgets would allow, were that demand by node to end."""
        positions = self._projected(pod) - np.einsum("dn,dmn->mn", ended, self._impact)
        is_spent = self.spending.spent_without(pod, ended).any(axis=0)
        is_refused: Mask = is_spent | self._is_unmeasured | (positions > self._limit).any(axis=0)
        return ~is_refused

    @functools.cached_property
    def _might_take(self) -> Mask:
        """Most pods that wait for a limit are answered by this alone."""
        is_past = (self._projected(Applicant()) > self._limit) & ~(self._impact < 0).any(axis=0)
        return np.logical_not(is_past.any(axis=0) | self._is_unmeasured)

    def rank(
        self, pod: Applicant, weights: Mapping[str, float], candidates: Mask | bool = True
    ) -> Ranking:
        positions = self._projected(pod)
        past_worst = positions > self._limit
        refused = np.logical_and(candidates, past_worst.any(axis=0) | self._is_unmeasured)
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
            ranked = positions
            # Doubt must not keep pods from the nodes that would end it.
            if self._likely is not None:
                ranked = self._bounded(pod.adds(self._likely, None))
            closeness = topsis.closeness(ranked, weighting.normalised)
            closeness -= self.share_in_flight() * weighting.unprojected_part
        else:
            closeness = self._share_free(pod.demand)
            compared, is_last = eligible, np.zeros_like(is_last)
        scores = np.zeros_like(closeness)
        scores[compared] = topsis.rescaled(closeness[compared])
        return Ranking(
            weighting,
            positions,
            past_worst,
            refused,
            eligible,
            closeness,
            scores,
            is_last,
            by_metrics,
        )

    def best(self, ranking: Ranking, bonus: Floats | None = None) -> int:
        """The eligible node with the highest score plus bonus; on a tie, the least allocated."""
        totals = ranking.scores if bonus is None else ranking.scores + bonus
        totals = np.where(ranking.eligible, totals, -np.inf)
        tied = totals >= totals.max() - SLACK
        if (measured := tied & ~ranking.is_last).any():
            tied = measured
        nodes = np.flatnonzero(tied)
        return int(nodes[0] if len(nodes) == 1 else nodes[self._share_free(None)[nodes].argmax()])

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
            self.in_flight[:, node] += demand @ self.impact.on_metrics[:, :, node]
            self.spending.assume(demand, node)
            self._positions[:, node] += demand @ self._impact[:, :, node]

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

    def share_in_flight(self) -> Floats:
        result: Floats = (self.arriving * self._per_capacity).max(axis=0)
        return result

    def _weigh(self, overrides: Mapping[str, float]) -> Weighting:
        criteria = self.criteria
        weights = criteria.weight.copy()
        for row, metric in enumerate(criteria.metrics):
            if metric in overrides:
                weights[row] = np.where(criteria.applies[row], overrides[metric], 0.0)
        normalised = topsis.normalised(weights)
        unprojected = (normalised * (self.impact.windows == 0)).sum(axis=0)
        lacks_sample = np.logical_or.reduce(self.missing & (weights > 0))
        return Weighting(
            weights, normalised, ratio(unprojected, normalised.sum(axis=0)), lacks_sample
        )

    def incoming(self, pod: Applicant) -> Floats:
        return pod.adds(self.impact.on_metrics, self.impact.likely_on_metrics, self.in_flight)

    def _projected(self, pod: Applicant) -> Floats:
        in_flight = self._scaled(self.in_flight) if pod.is_overdue else 0
        return self._bounded(pod.adds(self._impact, self._likely, in_flight))

    def _bounded(self, more: Floats) -> Floats:
        positions: Floats = np.minimum(self._positions + more, self._ceiling)
        return np.maximum(positions, -_FARTHEST, out=positions)

    def _scaled(self, values: Floats) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = np.where(self._is_known, values / self._span, 0.0)
        return np.clip(scaled, -_FARTHEST, _FARTHEST, out=scaled)

    def _share_free(self, demand: Floats | None) -> Floats:
        requested = self.requested
        if demand is not None:
            requested = requested + demand[1:3, np.newaxis]
        result: Floats = 1.0 - (requested * self._per_capacity).mean(axis=0)
        return result
