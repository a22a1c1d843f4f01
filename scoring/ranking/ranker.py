"""Ranking the nodes that a pod is admitted to: by TOPSIS, or by least allocated without metrics."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from scoring.model.arrays import SLACK, Floats, Mask, any_row, ratio
from scoring.model.limit_accounts import Projection
from scoring.model.snapshot import Snapshot
from scoring.ranking import topsis


class Weighting(NamedTuple):
    """All that follows from a pod's weights, and not from its size. Metrics by nodes."""

    configured: Floats
    normalised: Floats
    of_moving: Floats
    still_squares: Floats
    """What the metrics that no pod moves add to each of TOPSIS' two distances."""
    unprojected_part: Floats
    """By node: the part of its weight that is on metrics with no impact."""
    lacks_sample: Mask
    """By node."""


class Ranking(NamedTuple):
    """Its arrays are by node."""

    projection: Projection
    weighting: Weighting
    closeness: Floats
    scores: Floats
    """0-100 for eligible nodes, and 0 for the rest."""
    is_last: Mask
    """Eligible, but short of a sample: such a node loses every tie."""
    by_metrics: bool
    """False where least allocated stands in for TOPSIS."""

    @property
    def eligible(self) -> Mask:
        return self.projection.eligible

    @property
    def basis(self) -> str:
        return "metrics" if self.by_metrics else "leastAllocated"

    def totals(self, bonus: Floats | None = None) -> Floats:
        """Scores plus bonus; -inf for a node that is not eligible."""
        scores = self.scores if bonus is None else self.scores + bonus
        return np.where(self.eligible, scores, -np.inf)


class Ranker:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._has_failing_query = any_row(snapshot.measured.is_out)
        # Pods of one workload come together, so the last weights are the likeliest next.
        self._last_overrides: Mapping[str, float] = {}
        self._last_weighting: Weighting | None = None

    def rank(self, projection: Projection, weights: Mapping[str, float]) -> Ranking:
        """`weights` are the pod's own, by metric."""
        weighting = self._weighting(weights)
        eligible = projection.eligible
        is_last = eligible & weighting.lacks_sample
        compared = eligible & ~is_last
        by_metrics = bool(
            self._snapshot.criteria.ranks_by_metrics
            and np.count_nonzero(compared)
            and not np.count_nonzero(eligible & self._has_failing_query)
        )
        if by_metrics:
            closeness = self._closeness(projection, weighting)
        else:
            closeness = self._snapshot.allocation.share_free(projection.cost.demand)
            compared = eligible
            is_last = np.zeros_like(is_last)

        return Ranking(
            projection=projection,
            weighting=weighting,
            closeness=closeness,
            scores=topsis.rescaled(closeness, among=compared),
            is_last=is_last,
            by_metrics=by_metrics,
        )

    def best(self, ranking: Ranking, totals: Floats) -> int:
        """The node with the highest total; on a tie, the least allocated."""
        [tied] = (totals >= totals.max() - SLACK).nonzero()
        if len(tied) == 1:
            return int(tied[0])
        if not ranking.is_last[tied].all():
            tied = tied[~ranking.is_last[tied]]
        share_free = self._snapshot.allocation.share_free()
        return int(tied[share_free[tied].argmax()])

    def order(self, ranking: Ranking) -> list[int]:
        """The eligible nodes, best first."""
        share_free = self._snapshot.allocation.share_free()
        columns = np.lexsort((-share_free, ranking.is_last, -ranking.scores))
        return list(columns[ranking.eligible[columns]].tolist())

    def _closeness(self, projection: Projection, weighting: Weighting) -> Floats:
        # Ranking by the cautious impact would keep pods from the very nodes that could end doubt.
        moved = self._snapshot.limits.positions.likely_with_pod(projection.cost)
        if moved is None:
            moved = projection.moved
        squares = topsis.squares(moved, weighting.of_moving) + weighting.still_squares
        closeness = topsis.closeness(squares)
        # A metric with no impact cannot show the pods in flight, so their share stands in.
        closeness -= self._snapshot.allocation.share_in_flight * weighting.unprojected_part
        return closeness

    def _weighting(self, overrides: Mapping[str, float]) -> Weighting:
        if self._last_weighting is None or overrides != self._last_overrides:
            self._last_overrides = overrides
            self._last_weighting = _weigh(self._snapshot, overrides)
        return self._last_weighting


def _weigh(snapshot: Snapshot, overrides: Mapping[str, float]) -> Weighting:
    criteria = snapshot.criteria
    positions = snapshot.limits.positions
    weights = criteria.weight.copy()
    for row, metric in enumerate(criteria.metrics):
        if metric in overrides:
            weights[row] = np.where(criteria.applies[row], overrides[metric], 0.0)
    normalised = topsis.normalised(weights)
    unprojected = np.where(snapshot.impact.windows == 0, normalised, 0.0)
    return Weighting(
        configured=weights,
        normalised=normalised,
        of_moving=normalised[positions.moves],
        still_squares=topsis.squares(positions.still, normalised[~positions.moves]),
        unprojected_part=ratio(unprojected.sum(axis=0), normalised.sum(axis=0)),
        lacks_sample=any_row(snapshot.limits.is_missing & (weights > 0)),
    )
