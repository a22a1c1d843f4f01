"""Each budget's account at each of its sites, and so the nodes that it refuses a pod.

A budget without a topology has one site. Matrices are budgets by nodes.
"""

import functools

import numpy as np

from kube.selectors import selects
from scoring.model.account import Account
from scoring.model.arrays import SLACK, Floats, Mask
from scoring.model.draw import Demand
from scoring.model.in_flight import Readings, in_flight
from scoring.model.ledger import Ledger
from scoring.model.placed import Placed
from scoring.model.pod_info import PodInfo
from scoring.model.prices import PodCost, Prices
from scoring.model.publication import Publication

# Of a tolerance. A quiet site with this much free takes a pod of unknown size.
_MOST_KEPT_FOR_DOUBT = 0.1
# So does one with this much free, of all the room that there is for pods.
_MOST_OF_THE_ROOM_FOR_PODS = 0.5


class BudgetAccounts:
    def __init__(self, publication: Publication, placed: Placed, ledger: Ledger) -> None:
        self._namespace_labels = ledger.namespace_labels
        self._placed = placed
        impact = publication.impact
        self.layout = publication.budgets
        self._impact = impact
        cautious = impact.added_on_budgets
        likely = cautious if impact.likely_on_budgets is None else impact.likely_on_budgets
        self.prices = Prices(rows=impact.budget_rows, cautious=cautious, likely=likely)
        self._measured = publication.measurements
        self.account = Account.opened(
            tolerance=self._measured.tolerances,
            measured=self._measured.budget_values,
            in_flight=self._in_flight(placed) + self._kept_shares(ledger),
        )
        """By site. It includes values that are known only in part, since those can refuse."""
        self.account.holdback += self._measured.next_cut
        self._slack = SLACK * np.abs(self.account.tolerance)
        self.is_over: Mask = self.account.measured > self.account.tolerance + self._slack
        """By site. No pod in flight that would lower the value makes up for this."""
        self.is_out = self._measured.budget_is_out
        self._is_shut_by_its_reading = self.is_out | self.is_over
        self._whole_values = np.where(self._measured.value_is_whole, self.account.measured, np.nan)
        self._whole_tolerances = np.where(
            self._measured.tolerance_is_whole, self.account.tolerance, np.nan
        )

    def shown(self, cost: PodCost | None = None) -> Account:
        """With what is reserved from that pod, and with NaN for what is known only in part."""
        account = self.account
        reserved = account.reserved
        if cost is not None and cost.reserved is not None:
            reserved = reserved + cost.reserved
        return Account(
            tolerance=self._whole_tolerances,
            measured=self._whole_values,
            in_flight=account.in_flight,
            reserved=reserved,
            holdback=account.holdback,
            is_closed=account.is_closed,
        )

    def holding(self, pod: PodInfo, age: float) -> Mask:
        """By budget: whether it may hold the pod, which counts toward the others all the same."""
        layout = self.layout
        # A namespace that is not known yet is no way out of a budget.
        of_its_namespace = self._namespace_labels.get(pod.namespace)
        holds = [
            pod.priority < layout.exempt_priorities.item(row)
            and age <= layout.max_waits.item(row)
            and selects(each.pods, pod.labels)
            and (of_its_namespace is None or selects(each.namespaces, of_its_namespace))
            for row, each in enumerate(layout.selectors)
        ]
        return np.array(holds, dtype=bool)

    def draw(self, cost: PodCost) -> Floats:
        """The headroom that the pod needs of each budget, on each node."""
        if not self.prices.is_in_doubt(cost.demand):
            return self.prices.charge(cost.demand)
        return self._needed(cost, self.account.committed[self.layout.site_of])

    def draw_when_alone(self, cost: PodCost) -> Floats:
        """The same at a quiet site, which gives the benefit of the doubt."""
        return self._needed(cost, committed=np.zeros(self.layout.site_of.shape))

    def is_mostly_doubt(self, cost: PodCost) -> Mask:
        """Where most of the pod's charge is doubt, and its likely draw would fit the reading."""
        likely = self.prices.likely_draw(cost.demand)
        free = (self.account.tolerance - self.account.measured)[self.layout.site_of]
        is_doubt: Mask = (2 * likely < self.prices.charge(cost.demand)) & (likely <= free)
        return is_doubt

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

    def is_ample_for(self, cost: PodCost) -> bool:
        """A quick test: whether even the fullest site could take the pod on the costliest node."""
        if cost.demand is None or cost.reserved is not None:
            return False
        if np.count_nonzero(self._is_shut_by_its_reading | self.account.is_closed):
            return False
        figure = cost.demand.at_first[self._impact.budget_rows]
        most = np.vdot(figure, self._impact.highest_on_budgets)
        return bool(most < np.fmin.reduce(self.account.headroom))

    def refuses(self, cost: PodCost, account: Account | None = None) -> Mask:
        """Where the pod does not fit in the headroom. `account` is for asking "what if"."""
        account = account or self.account
        draw = self.draw(cost)
        if cost.reserved is not None:
            # A pod that takes nothing from a budget takes nothing from those that go first.
            draw += np.where(draw > 0, cost.reserved[self.layout.site_of], 0.0)
        is_shut = self._is_shut_by_its_reading | account.is_closed
        return self._exceeding(cost, draw, account.headroom, is_shut)

    def would_refuse(self, cost: PodCost, freed: Floats) -> Mask:
        """The same, were that draw to end, by budget and node."""
        account = self.account
        headroom = self._headroom_after_a_fall(self._by_site(freed) - account.committed)
        needed = self.draw_when_alone(cost)
        return self._exceeding(cost, needed, headroom, self.is_out | account.is_closed)

    def could_never_take(self, cost: PodCost, drawn: Floats) -> Mask:
        """Where the pod's likely draw would not fit though all pods ended, which draw that much."""
        headroom = self._headroom_after_a_fall(self._by_site(drawn))
        never: Mask = (
            self.prices.likely_draw(cost.demand) > (headroom + self._slack)[self.layout.site_of]
        )
        return never

    def add(self, term: Floats, demand: Demand, column: int) -> None:
        """Add a pod's charge on one node to a term of the account."""
        if self.layout.names:
            term[self.layout.site_of[:, column]] += self.prices.charge_on(demand, column)

    def _needed(self, cost: PodCost, committed: Floats) -> Floats:
        """A pod that may draw far more than is likely is not tried out at a nearly full site.

        That must not stop it for ever, unless it has no request, and so only a token to go by.
        """
        demand = cost.demand
        if demand is None or not self.prices.may_draw_far_more(demand):
            return self.prices.needed(demand, committed)
        at_least = np.minimum(self.prices.lasting_charge(demand), self._most_kept_for_doubt)
        if not cost.lacks_requests:
            at_least = np.where(self._has_new_loads, at_least, 0.0)
        return self.prices.needed(demand, committed, at_least)

    @functools.cached_property
    def _has_new_loads(self) -> Mask:
        """Budgets by nodes: whether a load at the site has yet to pass its warm-up."""
        placed = self._placed
        is_new = placed.start > placed.now - self._impact.warm_up
        sites = self.layout.site_of[:, placed.column[is_new]]
        return np.isin(self.layout.site_of, sites)

    @functools.cached_property
    def _most_kept_for_doubt(self) -> Floats:
        """Budgets by nodes. A site that has no pods always takes one, however little is free."""
        drawn = self._placed.drawn(np.isinf(self._placed.ended))[self._impact.budget_rows]
        room_for_pods = self._headroom_after_a_fall(self._by_site(drawn))
        most = np.minimum(
            _MOST_KEPT_FOR_DOUBT * self.account.tolerance,
            _MOST_OF_THE_ROOM_FOR_PODS * room_for_pods,
        )
        by_node: Floats = np.nan_to_num(most)[self.layout.site_of]
        return by_node

    def _headroom_after_a_fall(self, fall: Floats) -> Floats:
        account = self.account
        # Only the value of a site that exports goes below 0.
        most_fall = np.where(account.measured < 0, np.inf, account.measured)
        headroom: Floats = account.tolerance - account.measured + np.minimum(fall, most_fall)
        return headroom

    def _exceeding(self, cost: PodCost, draw: Floats, headroom: Floats, is_shut: Mask) -> Mask:
        """An unknown headroom refuses nothing, unless its site is shut for that."""
        site_of = self.layout.site_of
        is_refused: Mask = is_shut[site_of] | (draw > (headroom + self._slack)[site_of])
        if cost.held_by is not None:
            is_refused &= cost.held_by[:, np.newaxis]
        return is_refused

    def _in_flight(self, placed: Placed) -> Floats:
        measured = self._measured
        total = np.zeros_like(measured.budget_values)
        first_row = self._impact.budget_rows.start
        for budget, windows in enumerate(self._impact.budget_windows):
            if not (windows.any() and len(placed.lines)):
                continue
            site_of = self.layout.site_of[budget]
            readings = Readings(
                value=measured.budget_values,
                as_of=np.full_like(total, placed.now - measured.budget_frozen_for[budget]),
                span=measured.site_spans,
                times=placed.past_times,
                past=placed.publication.past.budget_values,
            )
            loads = placed.loads(first_row + budget, site_of, windows, self.layout.covers(budget))
            if measured.budget_unseen_for[budget].any() or loads.raise_is_inherited.any():
                seconds = measured.budget_unseen_for[budget, placed.column]
                loads = loads.unseen_for(seconds, placed.now)
                raises = loads.unseen_raises(seconds, placed.now)
                total += np.bincount(loads.account, raises, len(total))
            total += in_flight(loads, readings, self._impact.warm_up)
        return total

    def _kept_shares(self, ledger: Ledger) -> Floats:
        """One that could never fit blocks nobody. It may be a blind guess, or in another unit."""
        held = np.zeros_like(self._measured.budget_values)
        numbers = self.layout.site_numbers
        for shares in ledger.kept_shares.values():
            for key in shares.keys() & numbers.keys():
                site = numbers[key]
                if shares[key] <= self._measured.tolerances[site]:
                    held[site] += shares[key]
        return held

    def _by_site(self, draws: Floats) -> Floats:
        """From budgets by nodes."""
        sites = len(self._measured.budget_values)
        return np.bincount(self.layout.site_of.ravel(), draws.ravel(), sites).astype(float)
