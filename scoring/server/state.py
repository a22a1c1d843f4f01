"""The config, the nodes and the queries' results, and what they publish. No I/O and no clock."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar

import numpy as np

from scoring.config.budgets import enforced
from scoring.config.criteria import Cell
from scoring.config.schema import Budget, Config, Metric
from scoring.config.view import View
from scoring.learning.charges import Learnt
from scoring.learning.estimator import Estimator, terms_of_config
from scoring.metrics.results import Result
from scoring.metrics.sites import BySite, tolerances_at, values_at
from scoring.model.arrays import Floats, Ints
from scoring.model.fleet import Node, Samples, by_pod, node_named_by
from scoring.model.ledger import Ledger
from scoring.model.publication import Measurements, PodUsage, Publication

T = TypeVar("T")
Memo = dict[Hashable, tuple[Result, Any]]

_NO_POD_USAGE = PodUsage({})


class State:
    def __init__(self, config: Config) -> None:
        self.config = config
        self._nodes: dict[str, Node] = {}
        self._results: Mapping[str, Result] = {}
        self._memo: Memo = {}
        self._view_memo: Memo = {}
        self._view: View | None = None
        self.learnt = Learnt()

    @property
    def view(self) -> View:
        """Worked out again when it is first needed after a change of the config or the nodes."""
        if self._view is None:
            self._view, self._view_memo = View(self.config, self._nodes.values()), {}
        return self._view

    def copy(self) -> "State":
        """With the same view, for another thread to give other results."""
        other = State(self.config)
        other._view, other._results = self.view, dict(self._results)
        return other

    def result(self, query: str) -> Result:
        return self._results.get(query) or Result()

    def set_results(self, config: Config, results: Mapping[str, Result]) -> None:
        """A new config takes effect with its queries' results, which may go on changing."""
        if config is not self.config:
            if terms_of_config(config) != terms_of_config(self.config):
                self.learnt = Learnt()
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
        return _recall(self._view_memo, key, result, lambda: view.fleet.match(result.good, names))

    def publication(self, now: float) -> Publication:
        view, measured = self.view, self.measurements(now)
        self.learnt = self.learnt.for_(view, measured)
        impact = self.learnt.impact or view.impact
        parts = view.criteria, impact, measured, view.budgets, view.responses
        return Publication(*parts, self._pod_usage(now))

    def estimate(
        self, estimator: Estimator, now: float, ledger: Ledger | None
    ) -> Callable[[], Learnt]:
        """Gathers one step's readings. What it returns does the work, and needs no lock."""
        view, measured, usage, running = self.view, self.measurements(now), self.usage(now), None
        if ledger:
            ledger.set_nodes(view.criteria.nodes)
            running = ledger.running(view.resources, now - estimator.looks_back)
        return lambda: Learnt(estimator.observe(now, view, measured, usage, running)).for_(
            view, measured
        )

    def usage(self, now: float) -> Floats:
        """By resource and node. NaN where no fresh value is known."""
        queries, view = self.config.args.in_flight.queries(), self.view
        usage = np.full((len(view.resources), len(view.fleet.nodes)), np.nan)
        for name, query in queries.items():
            if self.result(query).is_fresh(now):
                # The default query keeps only `instance`, whatever `nodeLabel` says.
                own = name in self.config.args.in_flight.usage
                usage[view.resources.index(name)] = self.samples(
                    query, None if own else "instance"
                ).highest
        return usage

    def measurements(self, now: float) -> Measurements:
        view = self.view
        shape, sites = view.criteria.applies.shape, len(view.budgets.site_names) + 1
        measured = Measurements(
            values=np.full(shape, np.nan),
            is_out=np.zeros(shape, dtype=bool),
            frozen_for=np.zeros(shape),
            is_fresh=np.zeros(shape, dtype=bool),
            budget_values=np.full(sites, np.nan),
            tolerances=np.full(sites, np.nan),
            is_whole=np.zeros((2, sites), dtype=bool),
            budget_is_out=np.zeros(sites, dtype=bool),
            budget_is_fresh=np.zeros(sites, dtype=bool),
            budget_frozen_for=np.zeros(len(view.budgets.names)),
            outage=None,
        )
        for cell in view.cells:
            self._measure_nodes(measured, cell, now)
        for row, budget in enumerate(enforced(self.config).values()):
            self._measure_sites(measured, row, budget, now)
        return measured

    def _pod_usage(self, now: float) -> PodUsage:
        result = self.result(self.config.args.pod_usage_query() or "")
        if not result.is_fresh(now):
            return _NO_POD_USAGE
        return _recall(self._memo, PodUsage, result, lambda: PodUsage(by_pod(result.good)))

    def _measure_nodes(self, measured: Measurements, cell: Cell, now: float) -> None:
        (name, metric, row, nodes), args, criteria = cell, self.config.args, self.view.criteria
        result, max_age = self.result(metric.query), args.max_age_of(metric)
        measured.frozen_for[row, nodes] = min(result.frozen_for(now), max_age)
        measured.is_fresh[row, nodes] = result.is_fresh(now)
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

        return _recall(self._view_memo, ("partial", id(metric)), result, match)

    def _measure_sites(self, measured: Measurements, row: int, budget: Budget, now: float) -> None:
        sites = np.flatnonzero(self.view.budgets.site_rows == row)
        values, in_part = self._read(values_at, budget.query, budget, sites, now)
        measured.budget_values[sites] = np.fmax(values.values, in_part)
        measured.is_whole[0, sites], measured.is_whole[1, sites] = values.is_whole, True
        measured.tolerances[sites] = budget.tolerance
        if budget.tolerance_query:
            queried, in_part = self._read(tolerances_at, budget.tolerance_query, budget, sites, now)
            each = [measured.tolerances[sites], queried.values, in_part]
            measured.tolerances[sites] = np.fmin.reduce(each)
            measured.is_whole[1, sites] = queried.is_whole
        args = self.config.args
        is_whole = measured.is_whole[:, sites].all(axis=0)
        measured.budget_is_out[sites] = ~is_whole & args.holds_without(budget)
        queries = filter(None, [budget.query, budget.tolerance_query])
        measured.budget_is_fresh[sites] = is_whole & all(
            self.result(q).is_fresh(now) for q in queries
        )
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

        return _recall(self._view_memo, (reader, id(budget), is_out), result, read)


def _worst_of(samples: Samples, metric: Metric) -> Floats:
    return samples.highest if metric.worst > metric.ideal else samples.lowest


def _recall(memo: Memo, key: Hashable, result: Result, compute: Callable[[], T]) -> T:
    """Keep what is worked out from a result until there is a newer one."""
    if key not in memo or memo[key][0] is not result:
        memo[key] = result, compute()
    value: T = memo[key][1]
    return value
