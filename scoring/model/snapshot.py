"""The snapshot: every account at one moment, from a publication and the ledger.

The scheduler takes one for each cycle and adds its own choices to it, so that every pod of a burst
sees the ones before it. The scorer takes one for each request.
"""

import contextlib
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from scoring.model.account import Holdback
from scoring.model.allocation import Allocation
from scoring.model.arrays import Floats, Mask, any_row
from scoring.model.budget_accounts import BudgetAccounts
from scoring.model.draw import Demand
from scoring.model.ledger import Ledger
from scoring.model.limit_accounts import LimitAccounts
from scoring.model.pod_info import PodInfo
from scoring.model.prices import PodCost
from scoring.model.publication import Publication
from scoring.model.refusals import Outage, ScorerNotReady
from scoring.model.reservations import THROTTLED_PODS, Reservation, Reservations

_PLAIN_POD = PodInfo(key="", uid="")


class Nomination(NamedTuple):
    uid: str
    node: str


class Snapshot:
    def __init__(self, publication: Publication, ledger: Ledger, now: float) -> None:
        self.publication = publication
        self.criteria = publication.criteria
        self.impact = publication.impact
        self.measured = publication.measurements
        self.now = now
        self.version = f"{self.criteria.version} {self.impact.what_matters}"
        """Figures may change under one version, but not what they are for."""

        self._ledger = ledger
        self._tariff = ledger.follow(publication)
        self.placed = ledger.placed(publication, now)
        self.budgets = BudgetAccounts(publication, self.placed, ledger)
        self.limits = LimitAccounts(publication, self.placed)
        self.allocation = Allocation(publication, ledger, self.placed)
        self.reservations = Reservations()
        self._holdbacks: list[Holdback] = []
        self._nominees: Mapping[Nomination, PodInfo] = {}
        self._reserved: dict[Nomination, Demand] = {}

        self.cooldown_left = ledger.cooldown_left(self.criteria.cooldown, now)
        self.outage: Outage | ScorerNotReady | None = None
        """Why no pod at all may be admitted."""
        if self.measured.failing_metric is not None:
            self.outage = Outage(self.measured.failing_metric)

    def demand_of(self, pod: PodInfo) -> Demand:
        return self._ledger.demand_of(pod, self._tariff)

    def cost_of(self, pod: PodInfo, age: float) -> PodCost:
        has_budgets = bool(self.budgets.layout.names)
        return PodCost(
            demand=self.demand_of(pod),
            held_by=self.budgets.holding(pod, age) if has_budgets else None,
            reserved=self.reservations.kept_from(pod.priority),
            lacks_requests=not (pod.requests_cpu or pod.has_devices),
        )

    def cost_of_no_pod(self) -> PodCost:
        """For questions about no pod in particular: it draws nothing, and is last in the queue."""
        return PodCost(
            held_by=self.budgets.holding(_PLAIN_POD, age=0),
            reserved=self.reservations.kept_from(-math.inf),
        )

    def has_budget(self, cost: PodCost) -> Mask:
        """By node: whether every budget there has headroom for the pod."""
        if self.budgets.is_ample_for(cost):
            return np.ones(len(self.criteria.nodes), dtype=bool)
        return ~any_row(self.budgets.refuses(cost))

    def admits(self, cost: PodCost) -> Mask:
        """By node: whether every budget and every limit there has."""
        return self.limits.allow(cost, self.has_budget(cost))

    def would_admit(self, cost: PodCost, ended: Mask) -> Mask:
        """The same, were these of the placed loads to end."""
        freed = self.placed.drawn(ended)
        by_budgets = any_row(self.budgets.would_refuse(cost, freed[self.impact.budget_rows]))
        return ~(by_budgets | self.limits.would_refuse(cost, freed[self.impact.metric_rows]))

    def could_never_take(self, cost: PodCost) -> Mask:
        """Budgets by nodes: where the pod would not fit even if every other pod ended."""
        # A pod that has just ended is still in the reading.
        longest_window = self.impact.budget_windows.max(initial=0)
        drawn = self.placed.drawn(self.placed.ended >= self.now - longest_window)
        return self.budgets.could_never_take(cost, drawn[self.impact.budget_rows])

    def assume(self, demand: Demand, column: int) -> None:
        """Count a pod as in flight on a node. A negated demand takes that back."""
        self.allocation.add(demand, column)
        self.limits.add(self.limits.account.in_flight, demand, column)
        self.budgets.add(self.budgets.account.in_flight, demand, column)

    @contextlib.contextmanager
    def supposing(self, demand: Demand, column: int) -> Iterator[None]:
        self.assume(demand, column)
        try:
            yield
        finally:
            self.assume(demand.negated(), column)

    def set_nominees(self, nominees: Mapping[Nomination, PodInfo]) -> None:
        """Reserve what these pods will draw on their nodes, in place of the last ones."""
        for nomination in self._nominees.keys() - nominees.keys():
            self._reserve(self._reserved.pop(nomination).negated(), nomination.node)
        for nomination in nominees.keys() - self._nominees.keys():
            self._reserved[nomination] = self.demand_of(nominees[nomination])
            self._reserve(self._reserved[nomination], nomination.node)
        self._nominees = nominees

    def hold_back(self, holdbacks: Iterable[Holdback]) -> None:
        kept = defaultdict[int, Floats](lambda: np.zeros_like(self.budgets.account.reserved))
        for holdback in holdbacks:
            if holdback.is_site and holdback.below is not None:
                kept[holdback.below][holdback.at] += holdback.amount
                continue
            self._holdbacks.append(holdback)
            if holdback.is_site:
                self.budgets.account.hold_back(holdback)
            else:
                self.limits.hold_back(holdback)
        for below, amounts in kept.items():
            self.reservations.add(Reservation(THROTTLED_PODS, below, amounts))

    def without(self, pods: Iterable[PodInfo]) -> "Snapshot":
        """As it would be with the same readings, and none of these pods in flight."""
        with self._ledger.without(pods):
            other = Snapshot(self.publication, self._ledger, self.now)
        other.hold_back(self._holdbacks)
        other.set_nominees(self._nominees)
        other.reservations = self.reservations
        return other

    def _reserve(self, demand: Demand, node: str) -> None:
        column = self.criteria.columns.get(node)
        if column is not None:
            self.allocation.add(demand, column)
            self.limits.add(self.limits.account.reserved, demand, column)
            self.budgets.add(self.budgets.account.reserved, demand, column)
