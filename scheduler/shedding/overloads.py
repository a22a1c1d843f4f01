"""An overload is one limit on one node, or one budget at one site, as shedding sees it.

Shedding treats the two alike, and goes on following one after its reading has come back down.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scoring.model.account import AccountKey, Index
from scoring.model.arrays import SLACK, Floats, Ints
from scoring.model.impact import OWN_UNIT
from scoring.model.publication import OnBreach, Publication

# A change cannot be seen to have shown in fewer polls than this.
_FEWEST_POLLS = 2


class Overload(NamedTuple):
    """Higher is worse here: where it is better, `sign` has turned the figures round."""

    key: AccountKey
    row: int
    """Of its metric, or of its budget."""
    demand_row: int
    """The same, where the budgets come after the metrics."""
    at: Index
    columns: Ints
    """Of its nodes."""
    sign: float
    value: float
    limit: float
    unit: str
    span: float
    """The size of the values that it deals in."""
    is_fresh: bool
    on_breach: OnBreach
    breach_for: float
    window: float
    """Seconds that a change takes to show in full."""
    impact: Floats
    """By entry of a demand, and column. Without its doubt, which would shed too little."""
    has_impact: bool
    poll_seconds: float
    surplus: float = 0.0
    """What meters at fault may add to `value`. Nothing is shed for it, and it is no room."""
    next_cut: float = 0.0
    next_cut_in: float = math.inf
    """How far a curtailment is about to lower the limit, and the seconds until then."""
    is_ahead_of_a_cut: bool = False
    """The limit is the one to come."""

    def curtailed(self) -> "Overload":
        if not self.next_cut:
            return self
        return self._replace(limit=self.limit - self.next_cut, next_cut=0.0, is_ahead_of_a_cut=True)

    @property
    def excess(self) -> float:
        return self.value - self.limit

    @property
    def most(self) -> float:
        """What admission goes by. It does not jump when a meter fails, or returns."""
        return self.value + self.surplus

    @property
    def is_over(self) -> bool:
        return self.excess > SLACK * self.span


class Overloads:
    def __init__(self, publication: Publication) -> None:
        self._criteria = publication.criteria
        self._impact = publication.impact
        self._measured = publication.measurements
        self._budgets = publication.budgets
        self._responses = publication.responses
        self._pod_usage = publication.pod_usage
        self._made: dict[Index, Overload] = {}
        self._impacts: dict[int, Floats] = {}

    def breached(self) -> Iterator[Overload]:
        """Those that fresh readings show to be over, now or once curtailed, and not ignored."""
        measured = self._measured
        is_past = (measured.values - self._criteria.worst) * self._criteria.sign > 0
        is_past &= self._responses.on_limit != OnBreach.IGNORE
        curtailed = measured.tolerances - measured.next_cut
        sites = np.flatnonzero(measured.budget_values > curtailed).tolist()
        found = [self.at_site(site) for site in sites]
        found += [self._on_node(row, column) for row, column in np.argwhere(is_past).tolist()]
        for each in found:
            if each.is_fresh and each.curtailed().is_over and each.on_breach > OnBreach.IGNORE:
                yield each

    def covering(self, column: int) -> Iterator[Overload]:
        """The accounts of one node that are not ignored, whether or not they are over."""
        is_heeded = self._responses.on_limit[:, column] != OnBreach.IGNORE
        for row in np.flatnonzero(is_heeded & self._criteria.applies[:, column]).tolist():
            yield self._on_node(row, column)
        for site in self._budgets.site_of[:, column].tolist():
            if site != self._budgets.no_site:
                yield self.at_site(site)

    def find(self, key: AccountKey) -> Overload | None:
        if key.is_site:
            site = self._budgets.site_numbers.get((key.metric, key.name))
            return None if site is None else self.at_site(site)
        column = self._criteria.columns.get(key.name)
        if column is None or key.metric not in self._criteria.metrics:
            return None
        return self._on_node(self._criteria.metrics.index(key.metric), column)

    def at_site(self, site: int) -> Overload:
        if (site,) not in self._made:
            self._made[site,] = self._of_a_budget(site)
        return self._made[site,]

    def _on_node(self, row: int, column: int) -> Overload:
        if (row, column) not in self._made:
            self._made[row, column] = self._of_a_limit(row, column)
        return self._made[row, column]

    def _of_a_budget(self, site: int) -> Overload:
        row = int(self._budgets.site_rows[site])
        budget, name = self._budgets.site_keys[site]
        columns = np.flatnonzero(self._budgets.site_of[row] == site)
        surplus = float(self._measured.budget_surplus[site])
        value = float(self._measured.budget_values[site]) - surplus
        limit = float(self._measured.tolerances[site])
        demand_row = self._impact.budget_rows.start + row
        has_impact = self._has_impact(demand_row, columns)
        breach_for = float(self._responses.budget_breach_for[row])
        return Overload(
            key=AccountKey(is_site=True, metric=budget, name=name),
            row=row,
            demand_row=demand_row,
            at=(site,),
            columns=columns,
            sign=1.0,
            value=value,
            limit=limit,
            unit=self._budgets.units[row],
            span=max(abs(value), abs(limit)),
            is_fresh=bool(self._measured.budget_is_fresh[site]),
            on_breach=OnBreach(self._responses.on_budget[row]),
            breach_for=breach_for,
            window=self._window(self._impact.budget_windows[row, columns], has_impact, breach_for),
            impact=self._impact_on(demand_row),
            has_impact=has_impact,
            poll_seconds=self._responses.scrape_interval,
            surplus=surplus,
            next_cut=float(self._measured.next_cut[site]),
            next_cut_in=float(self._measured.next_cut_in[site]),
        )

    def _of_a_limit(self, row: int, column: int) -> Overload:
        criteria = self._criteria
        at = (row, column)
        columns = np.array([column])
        sign = float(criteria.sign[at])
        value = float(self._measured.values[at])
        has_impact = self._has_impact(row, columns)
        breach_for = float(self._responses.limit_breach_for[at])
        return Overload(
            key=AccountKey(
                is_site=False, metric=criteria.metrics[row], name=criteria.nodes[column]
            ),
            row=row,
            demand_row=row,
            at=at,
            columns=columns,
            sign=sign,
            value=sign * value,
            limit=sign * float(criteria.worst[at]),
            unit=criteria.units[row],
            span=float(criteria.span[at]),
            is_fresh=bool(self._measured.is_fresh[at] and np.isfinite(value)),
            on_breach=OnBreach(self._responses.on_limit[at]),
            breach_for=breach_for,
            window=self._window(self._impact.windows[row, columns], has_impact, breach_for),
            impact=self._impact_on(row),
            has_impact=has_impact,
            poll_seconds=self._responses.scrape_interval,
        )

    def _impact_on(self, row: int) -> Floats:
        # A cached method would make a cycle, which keeps each publication until a collection.
        if row not in self._impacts:
            self._impacts[row] = self._likely_impact_on(row)
        return self._impacts[row]

    def _likely_impact_on(self, row: int) -> Floats:
        """A resource that has no likely figure yet has its first guess."""
        likely = self._impact.likely_on_rows[:, row]
        cautious = self._impact.for_shedding[:, row]
        return np.where(likely.any(axis=1, keepdims=True), likely, cautious)

    def _has_impact(self, row: int, columns: Ints) -> bool:
        """A first guess is none: it errs high, which for shedding is the unsafe side."""
        is_resource = np.array(self._impact.resources) != OWN_UNIT
        is_known = self._impact.likely_on_rows[:, row, columns][is_resource].any()
        return bool(is_known or self._pod_usage.parts[row])

    def _window(self, windows: Floats, has_impact: bool, breach_for: float) -> float:
        """Without an impact there is no window of its own, and `breachFor` hints at its pace."""
        window = (
            float(windows.max()) if has_impact else max(self._impact.default_window, breach_for)
        )
        return max(window, _FEWEST_POLLS * self._responses.scrape_interval)
