"""Where each node stands on each metric, from 0 at ideal to 1 at worst, and where a pod takes it.

Metrics that no pod moves are worked out once, and the others for each pod.
"""

import functools
from dataclasses import dataclass

import numpy as np

from scoring.model.arrays import SLACK, Floats, Mask
from scoring.model.draw import PodCost
from scoring.model.publication import Publication

# Keeps squares finite whatever Prometheus returns, and whatever pods request.
_FARTHEST = 1e100


class LimitAccounts:
    def __init__(self, publication: Publication, in_flight: Floats, is_known: Mask) -> None:
        """`in_flight` is the board's, which keeps it current."""
        criteria, impact, measured, *_ = publication
        self.moves = moves = impact.moves
        self.limit = 1 + SLACK if criteria.enforces_limits else np.inf
        span, ceiling = criteria.worst - criteria.ideal, np.where(criteria.is_limit, np.inf, 1.0)
        now = _scaled(measured.values + in_flight - criteria.ideal, span, is_known)
        self.still: Floats = np.minimum(now, ceiling)[~moves]
        self._is_past: Mask = np.logical_or.reduce(self.still > self.limit)
        self._moving, self._in_flight = now[moves], in_flight
        self._ceiling = None if criteria.is_limit[moves].all() else ceiling[moves]
        self._scaled = functools.partial(_scaled, span=span[moves], is_known=is_known[moves])
        self._impact, likely = self._scaled(impact.on_metrics[:, moves]), impact.likely_on_metrics
        self._likely = None if likely is None else self._scaled(likely[:, moves])

    def assume(self, demand: Floats, node: int) -> None:
        self._moving[:, node] += demand @ self._impact[:, :, node]

    def with_pod(self, pod: PodCost) -> Floats:
        """Of the metrics that move, as are the next two."""
        in_flight = self._scaled(self._in_flight[self.moves]) if pod.is_overdue else 0
        return self._after(pod.adds(self._impact, self._likely, in_flight))

    def likely_with(self, pod: PodCost) -> Floats | None:
        """None where no impact is in doubt."""
        return None if self._likely is None else self._after(pod.adds(self._likely, None))

    def drawn_by(self, demand: Floats) -> Floats:
        """For a demand by node."""
        drawn: Floats = np.einsum("dn,dmn->mn", demand, self._impact)
        return drawn

    def past_a_limit(self, moved: Floats) -> Mask:
        return np.logical_or(self._is_past, (moved > self.limit).any(axis=0))

    def past_for_any_pod(self) -> Mask:
        may_fall = (self._impact < 0).any(axis=0)
        return self.past_a_limit(np.where(may_fall, 0.0, self.with_pod(PodCost())))

    def _after(self, more: Floats) -> Floats:
        """In place: on a large fleet, fresh memory costs more than the arithmetic."""
        more += self._moving
        return more if self._ceiling is None else np.minimum(more, self._ceiling, out=more)


@dataclass
class Projection:
    """With a pod added. Every metric is put together only when that is asked for."""

    before: LimitAccounts
    moved: Floats

    @functools.cached_property
    def positions(self) -> Floats:
        moves = self.before.moves
        positions = np.empty((len(moves), self.moved.shape[1]))
        positions[moves], positions[~moves] = self.moved, self.before.still
        return positions

    @functools.cached_property
    def past_worst(self) -> Mask:
        return self.positions > self.before.limit


def _scaled(values: Floats, span: Floats, is_known: Mask) -> Floats:
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = np.where(is_known, values / span, 0.0)
    return np.clip(scaled, -_FARTHEST, _FARTHEST, out=np.empty(scaled.shape))
