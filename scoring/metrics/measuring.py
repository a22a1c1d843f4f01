"""From queries' results to measurements by node and by site. No I/O and no clock."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from scoring.config.criteria import Cell
from scoring.config.sources import Budget, Metric
from scoring.config.view import View
from scoring.metrics.doubts import doubt_nodes, doubt_tolerances, doubt_values
from scoring.metrics.judges import Judges
from scoring.metrics.memo import Memo
from scoring.metrics.results import Result
from scoring.metrics.sites import BySite, tolerances_at, values_at
from scoring.metrics.unshown import Unshown, unshown_of
from scoring.model.arrays import Floats, Ints
from scoring.model.fleet import Samples
from scoring.model.publication import Measurements, Meters
from scoring.model.series import node_named_by
from scoring.readings.expectations import Role
from scoring.readings.faults import Fault
from scoring.readings.judge import Doubt, Reading


class _SiteReading(NamedTuple):
    good: BySite
    """What the last good reply says."""
    partial: Floats
    """What incomplete replies since then do."""


class Measurer:
    def __init__(self, view: View, lasting: Memo, judges: Judges) -> None:
        """`lasting` is for what does not depend on the fleet, and so outlives the view."""
        self.results: Mapping[str, Result] = {}
        self.view = view
        self._args = view.config.args
        self._lasting = lasting
        self._judges = judges
        self._memo = Memo()

    def result(self, query: str) -> Result:
        return self.results.get(query) or Result()

    def reading(self, role: Role, query: str) -> Reading:
        def believed_up_to() -> float:
            return max(self._tolerances_of(query), default=0.0) if role is Role.VALUE else 0.0

        result = self.result(query)
        return self._judges.reading((role, query), result, self.view, believed_up_to=believed_up_to)

    def _tolerances_of(self, query: str) -> Iterator[float]:
        """Of the budgets that read that query, at any site. None that is itself disbelieved."""
        for budget in self._args.cluster_metrics.values():
            if budget.query != query:
                continue
            if budget.tolerance:
                yield budget.tolerance
            if budget.tolerance_query:
                series = self.reading(Role.TOLERANCE, budget.tolerance_query).series
                yield from (each.value for each in series if math.isfinite(each.value))

    def ceiling(self, role: Role, query: str) -> float:
        """No load takes that query's value further from 0."""
        self.reading(role, query)
        return self._judges.ceiling((role, query), self.view)

    def faults(self) -> list[tuple[str, Fault]]:
        """Each with the name of its metric or budget."""
        named = self._judges.named(self.view)
        faults = [(name, fault) for name, key in named for fault in self.reading(*key).faults]
        for row, (name, budget) in enumerate(self._args.cluster_metrics.items()):
            faults += ((name, fault) for fault in self._unshown(row, budget).faults)
        return faults

    def has_an_old_reading(self) -> bool:
        return any(self.reading(*key).is_old for _, key in self._judges.named(self.view))

    def samples(self, role: Role, query: str, node_label: str | None) -> Samples:
        result = self.result(query)
        series = self.reading(role, query).series
        label = node_label or self._args.node_label
        names = self._lasting.recall(
            (query, label), result, lambda: [node_named_by(each.labels, label) for each in series]
        )
        key = (role, query, label)
        return self._memo.recall(key, result, lambda: self.view.fleet.match(series, names))

    def _doubts_by_column(
        self, role: Role, query: str, node_label: str | None
    ) -> Iterator[tuple[int, Doubt]]:
        fleet = self.view.fleet
        for doubt in self.reading(role, query).doubts:
            name = node_named_by(doubt.labels, node_label or self._args.node_label)
            if node := fleet.node_named(name):
                yield fleet.index[node.name], doubt

    def usage(self, now: float) -> Floats:
        """In cores, GiB or devices, by resource and node. NaN where no fresh value is known."""
        usage = [self._usage_of(name, now) for name in self.view.resources]
        return np.array(usage)

    def meters(self) -> list[Meters]:
        """For each budget."""
        nodes = self.view.criteria.nodes
        found = []
        for budget in self._args.cluster_metrics.values():
            by_node = self.reading(Role.VALUE, budget.query).by_node
            meters = Meters(
                has_one=np.array([node in by_node for node in nodes], dtype=bool),
                values=np.array([by_node.get(node, np.nan) for node in nodes], dtype=float),
            )
            found.append(meters)
        return found

    def _usage_of(self, resource: str, now: float) -> Floats:
        query = self._args.in_flight.queries().get(resource, "")
        if not self.result(query).is_fresh(now):
            return np.full(len(self.view.fleet.nodes), np.nan)
        # The default query keeps only `instance`, whatever `nodeLabel` says.
        label = None if resource in self._args.in_flight.usage else "instance"
        usage = self.samples(Role.USAGE, query, label).highest.copy()
        for column, doubt in self._doubts_by_column(Role.USAGE, query, label):
            if doubt.silent:
                usage[column] = np.nan
        return usage

    def measurements(self, now: float) -> Measurements:
        measured = _nothing_measured(self.view)
        measured.cores_used = self._usage_of("cpu", now)
        for cell in self.view.cells:
            self._measure_nodes(measured, cell, now)
        for row, budget in enumerate(self._args.cluster_metrics.values()):
            self._measure_sites(measured, row, budget, now)
        return measured

    def _measure_nodes(self, measured: Measurements, cell: Cell, now: float) -> None:
        metric = cell.metric
        at = (cell.row, cell.nodes)
        result = self.result(metric.query)
        max_age = self._args.max_age_of(metric)
        measured.frozen_for[at] = min(result.frozen_for(now), max_age)
        measured.is_fresh[at] = result.is_fresh(now)
        if result.is_out(now, max_age):
            measured.is_out[at] = True
            if self._args.holds_without(metric) and measured.failing_metric is None:
                measured.failing_metric = cell.name
        else:
            samples = self.samples(Role.METRIC, metric.query, metric.node_label)
            measured.values[at] = _worst_of(samples, metric)[cell.nodes]
            doubts = self._doubts_by_column(Role.METRIC, metric.query, metric.node_label)
            doubt_nodes(measured, cell, doubts, now)

        # An incomplete reply can still show that a node is past its limit.
        if result.doubted and metric.limit:
            values = _worst_of(self._partial_samples(metric, result), metric)
            is_past = (values[cell.nodes] - metric.worst) * (metric.worst - metric.ideal) > 0
            past = cell.nodes[is_past]
            measured.values[cell.row, past] = values[past]
            measured.is_out[cell.row, past] = False

    def _partial_samples(self, metric: Metric, result: Result) -> Samples:
        label = metric.node_label or self._args.node_label

        def match() -> Samples:
            series = result.partial
            return self.view.fleet.match(
                series, [node_named_by(each.labels, label) for each in series]
            )

        return self._memo.recall(("partial", id(metric)), result, match)

    def _measure_sites(self, measured: Measurements, row: int, budget: Budget, now: float) -> None:
        sites = self.view.budgets.sites_of(row)
        value = self._read(Role.VALUE, budget.query, budget, sites, now)
        measured.budget_values[sites] = np.fmax(value.good.values, value.partial)
        measured.value_is_whole[sites] = value.good.is_whole
        is_fresh = self.result(budget.query).is_fresh(now)

        measured.tolerances[sites] = budget.tolerance
        measured.tolerance_is_whole[sites] = True
        if budget.tolerance_query:
            queried = self._read(Role.TOLERANCE, budget.tolerance_query, budget, sites, now)
            candidates = [measured.tolerances[sites], queried.good.values, queried.partial]
            measured.tolerances[sites] = np.fmin.reduce(candidates)
            measured.tolerance_is_whole[sites] = queried.good.is_whole
            is_fresh = is_fresh and self.result(budget.tolerance_query).is_fresh(now)

        is_whole = measured.value_is_whole[sites] & measured.tolerance_is_whole[sites]
        measured.budget_is_out[sites] = ~is_whole & self._args.holds_without(budget)
        measured.budget_is_fresh[sites] = is_whole & is_fresh
        frozen_for = self.result(budget.query).frozen_for(now)
        measured.budget_frozen_for[row] = min(frozen_for, self._args.max_age_of(budget))

        doubts = self.reading(Role.VALUE, budget.query).doubts
        doubt_values(measured, self.view, row, doubts, now)
        self._unshown(row, budget).add_to(measured, row, now)
        if budget.tolerance_query:
            doubts = self.reading(Role.TOLERANCE, budget.tolerance_query).doubts
            doubt_tolerances(measured, self.view, row, doubts)

    def _unshown(self, row: int, budget: Budget) -> Unshown:
        result = self.result(budget.query)

        def find() -> Unshown:
            doubts = self.reading(Role.VALUE, budget.query).doubts
            return unshown_of(self.view, row, doubts, self._judges.ledger, result.fetched_at)

        return self._memo.recall(("unshown", row), result, find)

    def _read(
        self, role: Role, query: str, budget: Budget, sites: Ints, now: float
    ) -> _SiteReading:
        result = self.result(query)
        is_out = result.is_out(now, self._args.max_age_of(budget))

        def read() -> _SiteReading:
            reader = values_at if role is Role.VALUE else tolerances_at
            series = self.reading(role, query).series
            names = [self.view.budgets.site_names[site] for site in sites]
            return _SiteReading(
                good=reader(names, () if is_out else series, budget.site_label),
                partial=reader(names, result.partial, budget.site_label).values,
            )

        return self._memo.recall((role, id(budget), is_out), result, read)


def _nothing_measured(view: View) -> Measurements:
    shape = view.criteria.applies.shape
    sites = len(view.budgets.site_names) + 1
    return Measurements(
        values=np.full(shape, np.nan),
        is_out=np.zeros(shape, dtype=bool),
        frozen_for=np.zeros(shape),
        is_fresh=np.zeros(shape, dtype=bool),
        failing_metric=None,
        budget_values=np.full(sites, np.nan),
        tolerances=np.full(sites, np.nan),
        value_is_whole=np.zeros(sites, dtype=bool),
        tolerance_is_whole=np.zeros(sites, dtype=bool),
        budget_is_out=np.zeros(sites, dtype=bool),
        budget_is_fresh=np.zeros(sites, dtype=bool),
        budget_frozen_for=np.zeros(len(view.budgets.names)),
        budget_surplus=np.zeros(sites),
        budget_unseen_for=np.zeros(view.budgets.site_of.shape),
        budget_unmoved_for=np.zeros(view.budgets.site_of.shape),
        budget_is_silent=np.zeros(view.budgets.site_of.shape, dtype=bool),
        next_cut=np.zeros(sites),
        next_cut_in=np.zeros(sites),
        cores_used=np.full(len(view.fleet.nodes), np.nan),
    )


def _worst_of(samples: Samples, metric: Metric) -> Floats:
    return samples.highest if metric.worst > metric.ideal else samples.lowest
