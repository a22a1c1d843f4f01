"""Limits' accounts on one scale: 0 at a metric's ideal, and 1 at its worst, where headroom ends.

Limits and the ranking both read these for every pod, so this is the scheduler's inner loop. The
metrics that no pod moves are worked out once, and only the *moving* ones for each pod.
"""

import numpy as np

from scoring.model.account import Account
from scoring.model.arrays import LARGEST, SLACK, Floats, Mask, any_row, positions_of
from scoring.model.draw import Demand
from scoring.model.prices import PodCost, Prices
from scoring.model.publication import Publication

AT_THE_LIMIT = 1 + SLACK


class Positions:
    """Matrices are moving metrics by nodes, unless they say otherwise. An unknown value is at 0."""

    def __init__(self, publication: Publication, account: Account, is_known: Mask) -> None:
        criteria = publication.criteria
        impact = publication.impact
        moves = impact.moves
        self.moves = moves
        self._span = criteria.span[moves]
        self._is_known = is_known[moves]

        from_ideal = account.measured + account.committed - criteria.sign * criteria.ideal
        positions = scaled(from_ideal, criteria.span, is_known)
        # Where `worst` is no limit, a value past it counts as `worst`.
        ceiling = np.where(criteria.is_limit, np.inf, 1.0)
        self.still: Floats = np.minimum(positions, ceiling)[~moves]
        """Of the metrics that do not move."""
        self._is_past_when_still = any_row(self.still > AT_THE_LIMIT)
        self._moving = positions[moves]
        self._ceiling = None if criteria.is_limit[moves].all() else ceiling[moves]
        self._committed = self._scaled(account.committed[moves])

        sign = criteria.sign[moves]
        cautious = self._scaled(sign * impact.added_on_metrics[:, moves])
        likely = cautious
        hoped = impact.likely_on_metrics
        if hoped is not None and not np.array_equal(hoped, impact.added_on_metrics):
            likely = self._scaled(sign * hoped[:, moves])
        self._prices = Prices(rows=positions_of(moves), cautious=cautious, likely=likely)

    def add(self, demand: Demand, column: int) -> None:
        charge = self._prices.charge_on(demand, column)
        self._moving[:, column] += charge
        self._committed[:, column] += charge

    def with_pod(self, cost: PodCost) -> Floats:
        return self._after(self._prices.needed(cost.demand, self._committed))

    def likely_with_pod(self, cost: PodCost) -> Floats | None:
        """None where its draw is not in doubt."""
        if not self._prices.is_in_doubt(cost.demand):
            return None
        return self._after(self._prices.likely_draw(cost.demand))

    def with_pod_after(self, cost: PodCost, freed: Floats) -> Floats:
        """Were that draw to end, which is of every metric."""
        scaled_freed = self._scaled(freed[self.moves])
        needed = self._prices.needed(cost.demand, self._committed - scaled_freed)
        return self._after(needed) - scaled_freed

    def past_a_limit(self, moved: Floats) -> Mask:
        """By node."""
        return self._is_past_when_still | any_row(moved > AT_THE_LIMIT)

    def past_for_any_pod(self) -> Mask:
        """By node: past a limit already, on a metric that no pod could bring back."""
        may_fall = (self._prices.cautious < 0).any(axis=0)
        return self.past_a_limit(np.where(may_fall, 0.0, self.with_pod(PodCost())))

    def of_every_metric(self, moved: Floats) -> Floats:
        positions = np.empty((len(self.moves), moved.shape[1]))
        positions[self.moves] = moved
        positions[~self.moves] = self.still
        return positions

    def _after(self, draw: Floats) -> Floats:
        """In place: on a large fleet, fresh memory costs more than the arithmetic."""
        draw += self._moving
        if self._ceiling is not None:
            np.minimum(draw, self._ceiling, out=draw)
        return draw

    def _scaled(self, values: Floats) -> Floats:
        return scaled(values, self._span, self._is_known)


def scaled(values: Floats, span: Floats, is_known: Mask) -> Floats:
    with np.errstate(over="ignore", invalid="ignore"):
        result = np.where(is_known, values / span, 0.0)
    return np.clip(result, -LARGEST, LARGEST, out=np.empty(result.shape))
