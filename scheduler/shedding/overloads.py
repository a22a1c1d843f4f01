"""A place is one metric on one node, or one budget at one site. Relief treats the two alike."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scheduler.cache.pods import Pod
from scoring.model.arrays import SLACK, Floats, Ints
from scoring.model.publication import Action, Publication
from scoring.model.snapshot import Holdback


class Key(NamedTuple):
    is_site: bool
    metric: str
    name: str
    """The node's or the site's. A budget without a topology has none."""


class Overload(NamedTuple):
    """Higher is worse here: where it is better, `sign` has turned the figures round."""

    key: Key
    row: int
    at: tuple[int, ...]
    columns: Ints
    sign: float
    value: float
    limit: float
    span: float
    is_fresh: bool
    action: Action
    breach_for: float
    window: float
    """How long a change takes to show in full."""
    impact: Floats
    """By entry of a demand, and column."""
    has_impact: bool

    @property
    def excess(self) -> float:
        return self.value - self.limit

    @property
    def is_over(self) -> bool:
        return self.excess > SLACK * self.span

    def holdback(self, amount: float) -> Holdback:
        return Holdback(self.key.is_site, self.at, self.sign * amount)

    def __str__(self) -> str:
        is_site, metric, name = self.key
        where = f" {'at site' if is_site else 'on node'} {name}" * bool(name)
        bound = "tolerance" if is_site else "limit"
        value, limit = self.sign * self.value, self.sign * self.limit
        return f"{metric}{where} is {value:g}, against a {bound} of {limit:g}"


class Overloads:
    def __init__(self, publication: Publication) -> None:
        self.publication = publication
        self._criteria, self._impact, self._measured, self._budgets, self._responses, _ = (
            publication
        )

    def breached(self) -> Iterator[Overload]:
        """Those that fresh readings show to be over, and that are not ignored."""
        criteria, measured = self._criteria, self._measured
        is_past = (measured.values - criteria.worst) * np.sign(criteria.worst - criteria.ideal) > 0
        is_past &= self._responses.to_limits[..., 0] != Action.IGNORE
        sites = np.flatnonzero(measured.budget_values > measured.tolerances).tolist()
        found = (*map(self.site, sites), *(self._node(*at) for at in np.argwhere(is_past).tolist()))
        return (each for each in found if each.is_fresh and each.is_over and each.action)

    def find(self, key: Key) -> Overload | None:
        if key.is_site:
            sites = self._budgets.site_keys
            return self.site(sites.index(key[1:])) if key[1:] in sites else None
        metrics, column = self._criteria.metrics, self._criteria.columns.get(key.name)
        is_known = key.metric in metrics and column is not None
        return self._node(metrics.index(key.metric), column or 0) if is_known else None

    def expected_reduction(
        self, overload: Overload, pod: Pod, column: int, cpu: float | None = None
    ) -> float:
        """By what it is charged for, or with this many millicores."""
        demand = self._impact.demand(pod.footprint.requests, pod.workload)
        if cpu is not None:
            demand[self._impact.resources.index("cpu")] = cpu
        return overload.sign * float(demand @ overload.impact[:, column])

    def cpu_used(self, pod: Pod, column: int) -> float | None:
        """In millicores, and no more than its node has."""
        cores = self.publication.pod_usage.cores.get(pod.key)
        return (
            None if cores is None else min(1000 * cores, self._criteria.allocatable.item(0, column))
        )

    def site(self, at: int) -> Overload:
        budgets, measured, row = self._budgets, self._measured, int(self._budgets.site_rows[at])
        columns, impact = (
            np.flatnonzero(budgets.site_of[row] == at),
            self._impact.on_budgets[:, row],
        )
        value, limit = float(measured.budget_values[at]), float(measured.tolerances[at])
        return Overload(
            Key(True, *budgets.site_keys[at]), row, (at,), columns, 1.0, value, limit,
            max(abs(value), abs(limit)), bool(measured.budget_is_fresh[at]),
            *self._terms(
                self._responses.to_budgets[row], self._impact.budget_windows[row], impact, columns
            ),
        )  # fmt: skip

    def _node(self, row: int, column: int) -> Overload:
        criteria, measured, at = self._criteria, self._measured, (row, column)
        span, value = float(criteria.worst[at] - criteria.ideal[at]), float(measured.values[at])
        sign, columns = float(np.sign(span)), np.array([column])
        return Overload(
            Key(False, criteria.metrics[row], criteria.nodes[column]), row, at, columns, sign,
            sign * value, sign * float(criteria.worst[at]), abs(span),
            bool(measured.is_fresh[at] and np.isfinite(value)),
            *self._terms(
                self._responses.to_limits[at], self._impact.windows[row],
                self._impact.on_metrics[:, row], columns,
            ),
        )  # fmt: skip

    def _terms(
        self, response: Floats, windows: Floats, impact: Floats, columns: Ints
    ) -> tuple[Action, float, float, Floats, bool]:
        action, breach_for = response.tolist()
        has_impact = bool(impact[:, columns].any())
        guess = max(self._impact.default_window, breach_for)
        window = float(windows[columns].max()) if has_impact else guess
        window = max(window, 2 * self._responses.scrape_interval)
        return Action(action), breach_for, window, impact, has_impact
