"""The board: everything that ranking needs, at one moment, and the ranking rules over it.

The scorer draws a board for each request. The scheduler fetches one for each batch of pods and
marks its own choices on it, so that every pod of a burst sees the ones before it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kube.resources import Resources
from scoring.model import topsis
from scoring.model.arrays import Floats, Mask, ratio

# "Equal passes" must survive the rounding in a sum of many pods' impacts.
_SLACK = 1e-11
# Keeps squares finite whatever Prometheus returns.
_FARTHEST = 1e150
_WEIGHTINGS_KEPT = 16
_WITHOUT_REQUESTS = {"cpu": 100, "memory": 200 * 2**20}


def counted_requests(requests: Mapping[str, int]) -> Resources:
    """A pod that leaves out CPU or memory still uses some."""
    return {**_WITHOUT_REQUESTS, **requests}


@dataclass
class Layout:
    """What changes only with the config or the fleet. Matrices are metrics by nodes."""

    version: str
    nodes: list[str]
    metrics: list[str]
    resources: list[str]
    """A pod's demand is a vector: 1, then its request for each of these (CPU and memory first)."""
    applies: Mask
    ideal: Floats
    worst: Floats
    weight: Floats
    rejects_missing: Mask
    is_projected: Mask
    impact: Floats
    """One matrix for each entry of a demand."""
    capacity: Floats
    """Allocatable CPU and memory."""
    budgets: list[str]
    tolerances: Floats
    budget_impact: Floats
    """Demand entries by budgets."""
    counts_in_flight: bool
    enforces_limits: bool
    ranks_by_metrics: bool
    cooldown: float
    preferences: dict[str, float]

    def demand(self, requests: Mapping[str, int]) -> Floats:
        counted = counted_requests(requests)
        return np.array([1.0, *(counted.get(name, 0) for name in self.resources)])


@dataclass
class Readings:
    """What changes from moment to moment. A missing sample is NaN."""

    measured: Floats
    in_flight: Floats
    is_out: Mask
    """Where the metric's query has failed for longer than `maxAge`."""
    arriving: Floats
    """CPU and memory in flight to each node."""
    requested: Floats
    """CPU and memory of all of each node's pods."""
    budget_measured: Floats
    budget_in_flight: Floats
    outage: str | None
    """Why all pods must wait for Prometheus, if they must."""
    cooldown_left: float


class Ranking(NamedTuple):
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


class Weighting(NamedTuple):
    configured: Floats
    normalised: Floats
    unprojected_part: Floats
    lacks_sample: Mask


class Board:
    """Messages here hold no live values, so that a pod's status changes only with the cause."""

    def __init__(self, layout: Layout, readings: Readings) -> None:
        self.layout = layout
        self.readings = readings
        self._is_known = layout.applies & np.isfinite(readings.measured) & ~readings.is_out
        self.missing: Mask = layout.applies & ~self._is_known & ~readings.is_out
        self.lacks_required = self.missing & layout.rejects_missing & layout.enforces_limits
        self._is_unmeasured = self.lacks_required.any(axis=0)
        self._span = layout.worst - layout.ideal
        self._positions = self._scaled(readings.measured + readings.in_flight - layout.ideal)
        self._impact = self._scaled(layout.impact)
        self._is_out = readings.is_out.any(axis=0)
        self._per_capacity = 1.0 / np.maximum(layout.capacity, 1.0)
        self._weightings: dict[frozenset[tuple[str, float]], Weighting] = {}

    def hold(self, demand: Floats | None) -> str | None:
        """Why a pod must wait whatever its node, or None."""
        layout, readings = self.layout, self.readings
        if readings.outage:
            return readings.outage
        if layout.budgets and (over_budget := self.over_budget(demand)):
            return over_budget
        if readings.cooldown_left > 0:
            return f"cooling down for {layout.cooldown:g}s after each bind (postBindDelay)"
        return None

    def over_budget(self, demand: Floats | None) -> str | None:
        layout, readings = self.layout, self.readings
        limit = layout.tolerances * (1 + _SLACK)
        projected = readings.budget_measured + readings.budget_in_flight
        # A pod gets one wording, so that its status does not flap with the projection.
        when_projected = "cluster metric {} is above its tolerance of {:g} with the pods in flight"
        if demand is not None:
            projected = projected + demand @ layout.budget_impact
            when_projected = "this pod would take cluster metric {} above its tolerance of {:g}"
        for values, wording in (
            (readings.budget_measured, "cluster metric {} is above its tolerance of {:g}"),
            (projected, when_projected),
        ):
            if (over := values > limit).any():
                first = int(over.argmax())
                return wording.format(layout.budgets[first], layout.tolerances[first])
        return None

    def rank(
        self, demand: Floats | None, weights: Mapping[str, float], candidates: Mask
    ) -> Ranking:
        """Rank `candidates`. With no demand, no incoming pod is assumed."""
        positions = self._positions
        if demand is not None and self.layout.counts_in_flight:
            positions = positions + np.tensordot(demand, self._impact, axes=1)
            np.clip(positions, -_FARTHEST, _FARTHEST, out=positions)
        past_worst = positions > (1 + _SLACK if self.layout.enforces_limits else np.inf)
        refused = candidates & (past_worst.any(axis=0) | self._is_unmeasured)
        eligible = candidates & ~refused
        weighting = self.weighting(weights)
        is_last = eligible & weighting.lacks_sample
        compared = eligible & ~is_last
        by_metrics = bool(
            self.layout.ranks_by_metrics and compared.any() and not (eligible & self._is_out).any()
        )
        if by_metrics:
            closeness = topsis.closeness(positions, weighting.normalised)
            closeness -= self.share_in_flight() * weighting.unprojected_part
        else:
            closeness = self._share_free(demand)
            compared, is_last = eligible, np.zeros_like(is_last)
        scores = np.zeros_like(closeness)
        scores[compared] = topsis.rescaled(closeness[compared])
        return Ranking(
            positions, past_worst, refused, eligible, closeness, scores, is_last, by_metrics
        )

    def best(self, ranking: Ranking, bonus: Floats | None = None) -> int:
        """The eligible node with the highest score plus bonus; on a tie, the least allocated."""
        totals = ranking.scores if bonus is None else ranking.scores + bonus
        totals = np.where(ranking.eligible, totals, -np.inf)
        tied = totals >= totals.max() - _SLACK
        if (measured := tied & ~ranking.is_last).any():
            tied = measured
        nodes = np.flatnonzero(tied)
        return int(nodes[0] if len(nodes) == 1 else nodes[self._share_free(None)[nodes].argmax()])

    def order(self, ranking: Ranking) -> list[int]:
        """The eligible nodes, best first."""
        nodes = np.lexsort((-self._share_free(None), ranking.is_last, -ranking.scores))
        return list(nodes[ranking.eligible[nodes]].tolist())

    def assume(self, demand: Floats, node: int, *, is_binding: bool = True) -> None:
        """Count a pod on a node from the moment of choice."""
        layout, readings = self.layout, self.readings
        readings.requested[:, node] += demand[1:3]
        if is_binding:
            readings.cooldown_left = layout.cooldown
        if layout.counts_in_flight:
            readings.arriving[:, node] += demand[1:3]
            readings.in_flight[:, node] += demand @ layout.impact[:, :, node]
            readings.budget_in_flight += demand @ layout.budget_impact
            self._positions[:, node] += demand @ self._impact[:, :, node]

    def refusals(self, ranking: Ranking) -> list[tuple[str, Mask]]:
        """Each cause of refusal, with its nodes. A node appears under its first cause only."""
        causes = []
        left = ranking.refused.copy()
        for wording, matrix in (
            ("node(s) are past the worst value of {}", ranking.past_worst),
            ("node(s) have no sample of {}", self.lacks_required),
        ):
            for metric, row in zip(self.layout.metrics, matrix, strict=True):
                if (nodes := left & row).any():
                    causes.append((wording.format(metric), nodes))
                    left &= ~nodes
        return causes

    def share_in_flight(self) -> Floats:
        result: Floats = (self.readings.arriving * self._per_capacity).max(axis=0)
        return result

    def weighting(self, overrides: Mapping[str, float]) -> Weighting:
        key = frozenset(overrides.items())
        if key not in self._weightings:
            if len(self._weightings) >= _WEIGHTINGS_KEPT:
                self._weightings.clear()
            self._weightings[key] = self._weigh(overrides)
        return self._weightings[key]

    def _weigh(self, overrides: Mapping[str, float]) -> Weighting:
        layout = self.layout
        weights = layout.weight.copy()
        for row, metric in enumerate(layout.metrics):
            if metric in overrides:
                weights[row] = np.where(layout.applies[row], overrides[metric], 0.0)
        normalised = topsis.normalised(weights)
        unprojected = (normalised * ~layout.is_projected).sum(axis=0)
        lacks_sample = np.logical_or.reduce(self.missing & (weights > 0))
        return Weighting(
            weights, normalised, ratio(unprojected, normalised.sum(axis=0)), lacks_sample
        )

    def _scaled(self, values: Floats) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = np.where(self._is_known, values / self._span, 0.0)
        return np.clip(scaled, -_FARTHEST, _FARTHEST, out=scaled)

    def _share_free(self, demand: Floats | None) -> Floats:
        requested = self.readings.requested
        if demand is not None:
            requested = requested + demand[1:3, np.newaxis]
        result: Floats = 1.0 - (requested * self._per_capacity).mean(axis=0)
        return result
