"""Each budget's account at each of its sites, and so the nodes that it refuses a pod.

A budget without a topology has one site. Matrices are budgets by nodes.
"""

from dataclasses import replace

import numpy as np

from scoring.model.account import Account
from scoring.model.arrays import SLACK, Floats, Mask
from scoring.model.draw import PodCost, draw_by_node, draw_of
from scoring.model.ledger import Ledger
from scoring.model.pod_info import PodInfo
from scoring.model.publication import Publication


class BudgetAccounts:
    def __init__(self, publication: Publication, ledger: Ledger, now: float) -> None:
        self.layout = publication.budgets
        self._impact = publication.impact
        self._measured = publication.measurements
        self.account = Account.opened(
            tolerance=self._measured.tolerances,
            measured=self._measured.budget_values,
            in_flight=self._in_flight(ledger, now),
        )
        """By site. It includes values that are known only in part, since those can refuse."""
        self._slack = SLACK * np.abs(self.account.tolerance)
        self.is_over: Mask = self.account.measured > self.account.tolerance + self._slack
        """By site. No pod in flight that would lower the value makes up for this."""
        self.is_out = self._measured.budget_is_out

    def shown(self, cost: PodCost | None = None) -> Account:
        """With what is reserved from that pod, and with NaN for what is known only in part."""
        account = self.account
        ahead = 0.0 if cost is None or cost.reserved is None else cost.reserved
        return replace(
            account,
            tolerance=np.where(self._measured.tolerance_is_whole, account.tolerance, np.nan),
            measured=np.where(self._measured.value_is_whole, account.measured, np.nan),
            reserved=account.reserved + ahead,
        )

    def holding(self, pod: PodInfo, age: float) -> Mask:
        """By budget: whether it may hold the pod, which counts toward the others all the same."""
        layout = self.layout
        is_selected = [each.items() <= pod.labels.items() for each in layout.pod_selectors]
        is_exempt = pod.priority >= layout.exempt_priorities
        has_waited_enough = age > layout.max_waits
        holds: Mask = np.array(is_selected, dtype=bool) & ~(is_exempt | has_waited_enough)
        return holds

    def draw(self, cost: PodCost) -> Floats:
        """What the pod would take from each budget, on each node."""
        impact = self._impact
        if cost.is_overdue and impact.likely_on_budgets is not None:
            committed = self.account.committed[self.layout.site_of]
            return cost.overdue_draw(impact.on_budgets, impact.likely_on_budgets, committed)
        return cost.draw(impact.on_budgets)

    def most_drawn(self, cost: PodCost, nodes: Mask) -> Floats:
        """By site: the most that the pod would take from it, on any of these nodes."""
        most = np.full_like(self.account.measured, -np.inf)
        np.maximum.at(most, self.layout.site_of[:, nodes], self.draw(cost)[:, nodes])
        return np.where(np.isfinite(most), most, 0.0)

    def is_spent(self) -> Mask:
        """By site: whether it would refuse even a pod that draws nothing."""
        account = self.account
        is_spent: Mask = self.is_over | account.is_closed | (account.headroom + self._slack < 0)
        return is_spent

    def refuses(self, cost: PodCost, account: Account | None = None) -> Mask:
        """Where the pod does not fit in the headroom. `account` is for asking "what if"."""
        account = account or self.account
        draw = self.draw(cost)
        if cost.reserved is not None:
            # A pod that takes nothing from a budget takes nothing from those that go first.
            draw += np.where(draw > 0, cost.reserved[self.layout.site_of], 0.0)
        is_shut = self.is_out | self.is_over | account.is_closed
        return self._exceeding(cost, draw, account.headroom, is_shut)

    def would_refuse(self, cost: PodCost, ended: Floats) -> Mask:
        """The same, were that demand by node to end."""
        account = self.account
        freed = sum(self._by_site(ended, row) for row in range(len(self.layout.names)))
        # Only the value of a site that exports goes below 0.
        most_fall = np.where(account.measured < 0, np.inf, account.measured)
        fall = np.minimum(freed - account.committed, most_fall)
        headroom = account.tolerance - account.measured + fall
        return self._exceeding(cost, self.draw(cost), headroom, self.is_out | account.is_closed)

    def add(self, term: Floats, demand: Floats, column: int) -> None:
        """Add what a demand draws on one node to a term of the account."""
        if self.layout.names:
            sites = self.layout.site_of[:, column]
            term[sites] += draw_of(demand, self._impact.on_budgets[:, :, column])

    def _exceeding(self, cost: PodCost, draw: Floats, headroom: Floats, is_shut: Mask) -> Mask:
        """An unknown headroom refuses nothing, unless its site is shut for that."""
        site_of = self.layout.site_of
        is_refused: Mask = is_shut[site_of] | (draw > (headroom + self._slack)[site_of])
        if cost.held_by is not None:
            is_refused &= cost.held_by[:, np.newaxis]
        return is_refused

    def _in_flight(self, ledger: Ledger, now: float) -> Floats:
        in_flight = np.zeros_like(self._measured.budget_values)
        for row, windows in enumerate(self._impact.budget_windows):
            # Pods do not fade while the reading that should replace them stands still.
            as_of = now - self._measured.budget_frozen_for[row]
            in_flight += self._by_site(
                ledger.in_flight(self._impact.resources, windows, as_of), row
            )
        return in_flight

    def _by_site(self, demand: Floats, row: int) -> Floats:
        """What a demand by node takes from the sites of one budget."""
        by_node = draw_by_node(demand, self._impact.on_budgets[:, row])
        sites = len(self._measured.budget_values)
        return np.bincount(self.layout.site_of[row], by_node, sites).astype(float)
