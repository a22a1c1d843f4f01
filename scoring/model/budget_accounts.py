"""What each budget has left at each of its sites, and so which nodes it refuses a pod.

A budget without a topology has one site. Matrices are budgets by nodes.
"""

import math
from collections.abc import Mapping

import numpy as np

from scoring.model.arrays import SLACK, Floats, Ints, Mask
from scoring.model.draw import PodCost
from scoring.model.ledger import Ledger
from scoring.model.publication import Publication

_MOST_SITES_NAMED = 3


class BudgetAccounts:
    def __init__(self, publication: Publication, ledger: Ledger, now: float) -> None:
        _, self._impact, measured, self.budgets, *_ = publication
        self._values, tolerances = both = measured.budget_values, measured.tolerances
        self.values, self.tolerances = np.where(measured.is_whole, both, np.nan)
        """To be shown. What is known only in part is NaN here, though it may refuse a pod."""
        self.is_out = measured.budget_is_out
        self._room = tolerances + SLACK * np.abs(tolerances) - self._values
        self.is_over: Mask = self._room < 0
        self.in_flight = np.zeros_like(self.values)
        for row, windows in enumerate(self._impact.budget_windows):
            as_of = now - measured.budget_frozen_for[row]
            self.in_flight += self._drawn(
                ledger.in_flight(self._impact.resources, windows, as_of), row
            )

    def room(self) -> Floats:
        """By site. Where the measured value is over, nothing in flight can make up for it."""
        return np.where(self.is_over, -np.inf, self._room - self.in_flight)

    def holding(self, priority: int = 0, labels: Mapping[str, str] = {}, age: float = 0) -> Mask:
        """The budgets that may hold such a pod. It counts toward the others all the same."""
        budgets = self.budgets
        is_selected = [each.items() <= labels.items() for each in budgets.pod_selectors]
        holds: Mask = np.array(is_selected, bool) & (priority < budgets.exempt_priorities)
        holds &= age <= budgets.max_waits
        return holds

    def takes(self, pod: PodCost) -> Floats:
        in_flight = self.in_flight[self.budgets.site_of] if pod.is_overdue else 0
        return pod.adds(self._impact.on_budgets, self._impact.likely_on_budgets, in_flight)

    def spent(self, pod: PodCost) -> Mask:
        """Where there is no room for the pod, beside what is kept of each site for others."""
        more = self.takes(pod)
        if pod.kept is not None:
            more += np.where(more > 0, pod.kept[self.budgets.site_of], 0.0)
        return self._beyond(self.room(), more, pod)

    def spent_without(self, pod: PodCost, ended: Floats) -> Mask:
        """The same, were that demand by node to end. Only a site that exports goes below 0."""
        freed = sum(self._drawn(ended, row) for row in range(len(self.budgets.names)))
        most = np.where(self._values < 0, np.inf, self._values)
        return self._beyond(
            self._room + np.minimum(freed - self.in_flight, most), self.takes(pod), pod
        )

    def share_by_site(self, pod: PodCost, nodes: Mask) -> Floats:
        """The most that the pod takes from each site, on any of these nodes."""
        shares = np.full_like(self.values, -np.inf)
        np.maximum.at(shares, self.budgets.site_of[:, nodes], self.takes(pod)[:, nodes])
        return np.where(np.isfinite(shares), shares, 0.0)

    def assume(self, demand: Floats, node: int) -> None:
        if self.budgets.names:
            taken = demand @ self._impact.on_budgets[:, :, node]
            self.in_flight[self.budgets.site_of[:, node]] += taken

    def message(self, sites: Ints, *, for_a_pod: bool) -> str:
        """For some spent sites of one budget. It holds no value that moves."""
        budgets = self.budgets
        row = budgets.site_rows[sites[0]]
        subject = f"cluster metric {budgets.names[row]}"
        if names := [name for at in sites if (name := budgets.site_names[at]) is not None]:
            more = len(names) - _MOST_SITES_NAMED
            subject += f" at {', '.join(names[:_MOST_SITES_NAMED])}" + f" and {more} more" * (
                more > 0
            )
        fixed = budgets.fixed_tolerances[row]
        above = "above its tolerance" + ("" if math.isnan(fixed) else f" of {fixed:g}")
        if self.is_out[sites].all():
            return f"{subject} has no value (onOutage: hold)"
        if self.is_out[sites].any():
            return f"{subject} has no value, or no room"
        if self.is_over[sites].all():
            return f"{subject} is {above}"
        if for_a_pod:
            return f"this pod would take {subject} {above}"
        return f"{subject} is {above} with the pods in flight"

    def _beyond(self, room: Floats, taken: Floats, pod: PodCost) -> Mask:
        is_beyond = taken > np.where(self.is_out, -np.inf, room)[self.budgets.site_of]
        return is_beyond if pod.holds is None else is_beyond & pod.holds[:, np.newaxis]

    def _drawn(self, demand: Floats, row: int) -> Floats:
        """What a demand by node takes from the sites of one budget."""
        by_node = (demand * self._impact.on_budgets[:, row]).sum(axis=0)
        return np.bincount(self.budgets.site_of[row], by_node, len(self.values)).astype(float)
