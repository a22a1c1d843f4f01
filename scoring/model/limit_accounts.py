"""Each limit's account on each node, and so the nodes that it refuses a pod.

Matrices are metrics by nodes. Where higher is better, the account's terms are negated.
"""

import functools
from dataclasses import dataclass

import numpy as np

from scoring.model.account import Account, Holdback
from scoring.model.arrays import Floats, Mask, any_row
from scoring.model.draw import Demand, draw_of
from scoring.model.in_flight import Readings, in_flight
from scoring.model.placed import Placed
from scoring.model.positions import AT_THE_LIMIT, Positions, scaled
from scoring.model.prices import PodCost, Prices
from scoring.model.publication import Publication
from scoring.model.refusals import LimitCause, LimitRefusal, NodeReading


class LimitAccounts:
    def __init__(self, publication: Publication, placed: Placed) -> None:
        criteria = publication.criteria
        measured = publication.measurements
        self._publication = publication
        self.criteria = criteria
        self.account = Account.opened(
            tolerance=criteria.sign * criteria.worst,
            measured=criteria.sign * measured.values,
            in_flight=_in_flight(publication, placed),
        )
        is_expected = criteria.applies & ~measured.is_out
        self.is_known: Mask = is_expected & np.isfinite(measured.values)
        self.is_missing: Mask = is_expected & ~self.is_known
        """The query works, and has no sample for the node."""
        self.lacks_required = self.is_missing & criteria.rejects_missing
        self._is_shut = any_row(self.lacks_required)
        """By node: refused whatever its values."""
        self._positions: Positions | None = None
        self._might_take: Mask | None = None

    @property
    def positions(self) -> Positions:
        """Worked out when first needed, which for a report of the budgets is never."""
        if self._positions is None:
            self._positions = Positions(self._publication, self.account, self.is_known)
        return self._positions

    def hold_back(self, holdback: Holdback) -> None:
        at = holdback.at
        if self.criteria.is_limit[at] and self.is_known[at]:
            self.account.hold_back(holdback)
            self._is_shut[at[-1]] |= self.account.is_closed[at]
            self._forget_positions()

    def reserve(self, row: int, column: int, amount: float) -> None:
        self.account.reserved[row, column] += amount
        self._forget_positions()

    def add(self, term: Floats, demand: Demand, column: int) -> None:
        """Add a pod's charge on one node to a term of the account."""
        self.positions.add(demand, column)
        term[:, column] += self.charge_on(demand, column)
        self._might_take = None

    def charge_on(self, demand: Demand, column: int) -> Floats:
        """By metric."""
        impact = self._publication.impact
        prices = impact.added_on_metrics[:, :, column]
        charge = draw_of(demand.at_first[impact.metric_rows], prices)
        return self.criteria.sign[:, column] * charge

    def incoming(self, cost: PodCost) -> Floats:
        """The headroom that the pod needs of each metric, with the metric's own sign."""
        impact = self._publication.impact
        sign = self.criteria.sign
        cautious = sign * impact.added_on_metrics
        likely = cautious if impact.likely_on_metrics is None else sign * impact.likely_on_metrics
        prices = Prices(rows=impact.metric_rows, cautious=cautious, likely=likely)
        return self.criteria.with_own_sign(prices.needed(cost.demand, self.account.committed))

    def project(self, cost: PodCost, candidates: Mask | bool = True) -> "Projection":
        moved = self.positions.with_pod(cost)
        refused = np.logical_and(candidates, self._refuses(moved))
        return Projection(
            limits=self, cost=cost, moved=moved, refused=refused, eligible=candidates & ~refused
        )

    def allow(self, cost: PodCost, nodes: Mask) -> Mask:
        """Those of the nodes that stay within their limits with the pod."""
        if not self.criteria.metrics:
            return nodes
        if self._might_take is None:
            self._might_take = ~(self.positions.past_for_any_pod() | self._is_shut)
        nodes = nodes & self._might_take
        if not nodes.any():  # Most pods that wait for a limit are answered by this alone.
            return nodes
        return nodes & ~self._refuses(self.positions.with_pod(cost))

    def would_refuse(self, cost: PodCost, freed: Floats) -> Mask:
        """By node: whether it would refuse the pod even were that draw to end."""
        if not self.criteria.metrics:
            return self._is_shut
        return self._refuses(self.positions.with_pod_after(cost, freed))

    def _refuses(self, moved: Floats) -> Mask:
        return self.positions.past_a_limit(moved) | self._is_shut

    def _forget_positions(self) -> None:
        self._positions = None
        self._might_take = None


@dataclass
class Projection:
    """Every node as it would be with a pod on it."""

    limits: LimitAccounts
    cost: PodCost
    moved: Floats
    """The positions of the moving metrics."""
    refused: Mask
    eligible: Mask
    """These two are by node, and together they make up the candidates."""

    @functools.cached_property
    def positions(self) -> Floats:
        return self.limits.positions.of_every_metric(self.moved)

    @functools.cached_property
    def lacks_headroom(self) -> Mask:
        return (self.positions > AT_THE_LIMIT) | self.limits.account.is_closed

    @functools.cached_property
    def past_worst(self) -> Mask:
        """Where the pod would lack headroom even with nothing held back."""
        return self._positions_without_holdback > AT_THE_LIMIT

    def causes(self) -> list[tuple[LimitRefusal, Mask]]:
        """Each cause of refusal, with its nodes. A node appears under its first cause only."""
        found = []
        unexplained = self.refused.copy()
        for cause, matrix in self._by_cause().items():
            for metric, row in zip(self.limits.criteria.metrics, matrix, strict=True):
                nodes = unexplained & row
                if nodes.any():
                    found.append((LimitRefusal(cause, metric), nodes))
                    unexplained &= ~nodes
        return found

    def readings_of(self, column: int) -> list[NodeReading]:
        """All that refuses one node, with live values."""
        criteria = self.limits.criteria
        found = []
        for row, metric in enumerate(criteria.metrics):
            at = (row, column)
            causes = [cause for cause, matrix in self._by_cause().items() if matrix[at]]
            if causes:
                position = self._positions_without_holdback[at]
                reading = NodeReading(
                    refusal=LimitRefusal(causes[0], metric),
                    measured=criteria.sign[at] * self.limits.account.measured[at],
                    projected=criteria.ideal[at] + position * criteria.sign[at] * criteria.span[at],
                    worst=criteria.worst[at],
                    unit=criteria.units[at[0]],
                    is_past_already=self.limits.account.measured[at]
                    > self.limits.account.tolerance[at],
                )
                found.append(reading)
        return found

    def _by_cause(self) -> dict[LimitCause, Mask]:
        return {
            LimitCause.PAST_WORST: self.past_worst,
            LimitCause.HOLDBACK: self.lacks_headroom,
            LimitCause.NO_SAMPLE: self.limits.lacks_required,
        }

    @functools.cached_property
    def _positions_without_holdback(self) -> Floats:
        limits = self.limits
        if not limits.account.holdback.any():
            return self.positions
        held_back = scaled(limits.account.holdback, limits.criteria.span, limits.is_known)
        return self.positions - held_back


def _in_flight(publication: Publication, placed: Placed) -> Floats:
    criteria = publication.criteria
    impact = publication.impact
    measured = publication.measurements
    total = np.zeros_like(measured.values)
    if not len(placed.lines):
        return total
    nodes = np.arange(len(criteria.nodes))
    for row in np.flatnonzero(impact.windows.any(axis=1)).tolist():
        readings = Readings(
            value=criteria.sign[row] * measured.values[row],
            as_of=placed.now - measured.frozen_for[row],
            span=criteria.span[row],
            times=placed.past_times,
            past=criteria.sign[row] * publication.past.values[:, row],
        )
        loads = placed.loads(row, nodes, impact.windows[row], criteria.is_limit[row])
        total[row] = in_flight(loads, readings, impact.warm_up)
    return total
