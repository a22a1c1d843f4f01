"""The config, the nodes and the queries' results, and what they publish. No I/O and no clock."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from scoring.config.budgets import enforced, sites_of
from scoring.config.criteria import Cell, cells_of, criteria_of, impact_of
from scoring.config.schema import Budget, Config, Metric
from scoring.metrics.results import Result
from scoring.metrics.sites import BySite, tolerances_at, values_at
from scoring.model.arrays import Floats, Ints
from scoring.model.fleet import Fleet, Node, Samples, node_named_by
from scoring.model.publication import Budgets, Criteria, Impact, Measurements, Publication

T = TypeVar("T")
Memo = dict[Hashable, tuple[Result, Any]]


class View(NamedTuple):
    fleet: Fleet
    cells: list[Cell]
    criteria: Criteria
    impact: Impact
    budgets: Budgets
    memo: Memo


class State:
    def __init__(self, config: Config) -> None:
        self.config = config
        self._nodes: dict[str, Node] = {}
        self._results: Mapping[str, Result] = {}
        self._memo: Memo = {}
        self._view: View | None = None

    @property
    def view(self) -> View:
        """Worked out again when it is first needed after a change of the config or the nodes."""
        if self._view is None:
            fleet = Fleet(self._nodes.values())
            parts = (self.config, fleet, cells := cells_of(self.config.args, fleet))
            budgets = sites_of(enforced(self.config), fleet)
            self._view = View(fleet, cells, criteria_of(*parts), impact_of(*parts), budgets, {})
        return self._view

    def result(self, query: str) -> Result:
        return self._results.get(query) or Result()

    def set_results(self, config: Config, results: Mapping[str, Result]) -> None:
        """A new config takes effect with its queries' results, which may go on changing."""
        if config is not self.config:
            self.config, self._view, self._memo = config, None, {}
        self._results = results

    def set_node(self, name: str, node: Node | None) -> None:
        if self._nodes.pop(name, None) != node:
            self._view = None
        if node:
            self._nodes[name] = node

    def samples(self, query: str, node_label: str | None) -> Samples:
        result, view = self.result(query), self.view
        key = _, label = query, node_label or self.config.args.node_label
        names = _recall(
            self._memo, key, result, lambda: [node_named_by(s, label) for s in result.good]
        )
        return _recall(view.memo, key, result, lambda: view.fleet.match(result.good, names))

    def publication(self, now: float) -> Publication:
        view = self.view
        shape, sites = view.criteria.applies.shape, len(view.budgets.site_names) + 1
        measured = Measurements(
            values=np.full(shape, np.nan),
            is_out=np.zeros(shape, dtype=bool),
            frozen_for=np.zeros(shape),
            budget_values=np.full(sites, np.nan),
            tolerances=np.full(sites, np.nan),
            is_whole=np.zeros((2, sites), dtype=bool),
            budget_is_out=np.zeros(sites, dtype=bool),
            budget_frozen_for=np.zeros(len(view.budgets.names)),
            outage=None,
        )
        for cell in view.cells:
            self._measure_nodes(measured, cell, now)
        for row, budget in enumerate(enforced(self.config).values()):
            self._measure_sites(measured, row, budget, now)
        return Publication(view.criteria, view.impact, measured, view.budgets)

    def _measure_nodes(self, measured: Measurements, cell: Cell, now: float) -> None:
        (name, metric, row, nodes), args, criteria = cell, self.config.args, self.view.criteria
        result, max_age = self.result(metric.query), args.max_age_of(metric)
        measured.frozen_for[row, nodes] = min(result.frozen_for(now), max_age)
        if result.is_out(now, max_age):
            measured.is_out[row, nodes] = True
            is_used = criteria.enforces_limits or criteria.ranks_by_metrics
            if is_used and args.holds_without(metric) and not measured.outage:
                measured.outage = f"the query of metric {name} is failing (onOutage: hold)"
        else:
            samples = self.samples(metric.query, metric.node_label)
            measured.values[row, nodes] = _worst_of(samples, metric)[nodes]
        if result.doubted and metric.limit:
            values = _worst_of(self._partial_samples(metric, result), metric)
            past = nodes[(values[nodes] - metric.worst) * (metric.worst - metric.ideal) > 0]
            measured.values[row, past], measured.is_out[row, past] = values[past], False

    def _partial_samples(self, metric: Metric, result: Result) -> Samples:
        label, view = metric.node_label or self.config.args.node_label, self.view

        def match() -> Samples:
            series = result.partial
            return view.fleet.match(series, [node_named_by(each, label) for each in series])

        return _recall(view.memo, ("partial", id(metric)), result, match)

    def _measure_sites(self, measured: Measurements, row: int, budget: Budget, now: float) -> None:
        sites = np.flatnonzero(self.view.budgets.site_rows == row)
        values, partial = self._read(values_at, budget.query, budget, sites, now)
        measured.budget_values[sites] = np.fmax(values.values, partial)
        measured.is_whole[0, sites], measured.is_whole[1, sites] = values.is_whole, True
        measured.tolerances[sites] = budget.tolerance
        if budget.tolerance_query:
            queried, partial = self._read(tolerances_at, budget.tolerance_query, budget, sites, now)
            each = [measured.tolerances[sites], queried.values, partial]
            measured.tolerances[sites] = np.fmin.reduce(each)
            measured.is_whole[1, sites] = queried.is_whole
        args = self.config.args
        is_whole = measured.is_whole[:, sites].all(axis=0)
        measured.budget_is_out[sites] = ~is_whole & args.holds_without(budget)
        frozen_for = self.result(budget.query).frozen_for(now)
        measured.budget_frozen_for[row] = min(frozen_for, args.max_age_of(budget))

    def _read(
        self, reader: Callable[..., BySite], query: str, budget: Budget, sites: Ints, now: float
    ) -> tuple[BySite, Floats]:
        """What the last good reply says of these sites, and what partial ones do."""
        result, view = self.result(query), self.view
        is_out = result.is_out(now, self.config.args.max_age_of(budget))

        def read() -> tuple[BySite, Floats]:
            names, label = [view.budgets.site_names[at] for at in sites], budget.site_label
            good = reader(names, () if is_out else result.good, label)
            return good, reader(names, result.partial, label).values

        return _recall(view.memo, (reader, id(budget), is_out), result, read)


def _worst_of(samples: Samples, metric: Metric) -> Floats:
    return samples.highest if metric.worst > metric.ideal else samples.lowest


def _recall(memo: Memo, key: Hashable, result: Result, compute: Callable[[], T]) -> T:
    """Keep what is worked out from a result until there is a newer one."""
    if key not in memo or memo[key][0] is not result:
        memo[key] = result, compute()
    value: T = memo[key][1]
    return value
