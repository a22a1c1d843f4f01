"""Limits' accounts on one scale: 0 at a metric's ideal, and 1 at its worst, where headroom ends.

Limits and the ranking both read these for every pod, so this is the scheduler's inner loop. The
metrics that no pod moves are worked out once, and only the *moving* ones for each pod.
"""

import numpy as np

from scoring.model.account import Account
from scoring.model.arrays import LARGEST, SLACK, Floats, Mask, any_row
from scoring.model.draw import PodCost, draw_by_node, draw_of
from scoring.model.publication import Publication

AT_THE_LIMIT = 1 + SLACK


class Positions:
    """Matrices are moving metrics by nodes, unless they say otherwise. An unknown value is at 0."""

    def __init__(self, publication: Publication, account: Account, is_known: Mask) -> None:
        criteria = publication.criteria
        impact = publication.impact
        moves = impact.moves
        self.moves = moves
        self._account = account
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

        sign = criteria.sign[moves]
        self._impact = self._scaled(sign * impact.on_metrics[:, moves])
        self._likely_impact = None
        if impact.likely_on_metrics is not None:
            self._likely_impact = self._scaled(sign * impact.likely_on_metrics[:, moves])

    def add(self, demand: Floats, column: int) -> None:
        self._moving[:, column] += draw_of(demand, self._impact[:, :, column])

    def with_pod(self, cost: PodCost) -> Floats:
        if cost.is_overdue and self._likely_impact is not None:
            committed = self._scaled(self._account.committed[self.moves])
            return self._after(cost.overdue_draw(self._impact, self._likely_impact, committed))
        return self._after(cost.draw(self._impact))

    def likely_with_pod(self, cost: PodCost) -> Floats | None:
        """None where no impact is in doubt."""
        if self._likely_impact is None:
            return None
        return self._after(cost.draw(self._likely_impact))

    def drawn_by(self, demand: Floats) -> Floats:
        """For a demand by node."""
        return draw_by_node(demand, self._impact)

    def past_a_limit(self, moved: Floats) -> Mask:
        """By node."""
        return self._is_past_when_still | any_row(moved > AT_THE_LIMIT)

    def past_for_any_pod(self) -> Mask:
        """By node: past a limit already, on a metric that no pod could bring back."""
        may_fall = (self._impact < 0).any(axis=0)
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
