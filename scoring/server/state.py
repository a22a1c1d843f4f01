"""The config, the nodes and the queries' results, and what they publish. No I/O and no clock."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from scoring.config.criteria import Cell, budgets_of, cells_of, criteria_of, impact_of
from scoring.config.schema import Config
from scoring.metrics.results import Result
from scoring.model.fleet import Fleet, Node, Samples, node_named_by
from scoring.model.publication import Criteria, Impact, Measurements, Publication


class View(NamedTuple):
    fleet: Fleet
    cells: list[Cell]
    criteria: Criteria
    impact: Impact
    samples: dict[tuple[str, str | None], Samples]


class State:
    def __init__(self, config: Config) -> None:
        self.config = config
        self._nodes: dict[str, Node] = {}
        self._results: Mapping[str, Result] = {}
        self._names: dict[tuple[str, str | None], list[str]] = {}
        self._view: View | None = None

    @property
    def view(self) -> View:
        """Worked out again when it is first needed after a change of the config or the nodes."""
        if self._view is None:
            fleet = Fleet(self._nodes.values())
            parts = (self.config, fleet, cells := cells_of(self.config.args, fleet))
            self._view = View(fleet, cells, criteria_of(*parts), impact_of(*parts), {})
        return self._view

    def result(self, query: str) -> Result:
        return self._results.get(query) or Result()

    def samples(self, cell: Cell) -> Samples:
        key = query, label = (
            cell.metric.query,
            cell.metric.node_label or self.config.args.node_label,
        )
        series, view = self.result(query).series, self.view
        if key not in self._names:
            self._names[key] = [node_named_by(each, label) for each in series]
        if key not in view.samples:
            view.samples[key] = view.fleet.match(series, self._names[key])
        return view.samples[key]

    def set_results(self, config: Config, results: Mapping[str, Result]) -> None:
        """A new config takes effect together with its queries' results."""
        if config is not self.config:
            self.config, self._view = config, None
        self._results, self._names = results, {}
        if self._view:
            self._view.samples.clear()

    def set_node(self, name: str, node: Node | None) -> None:
        if self._nodes.pop(name, None) != node:
            self._view = None
        if node:
            self._nodes[name] = node

    def publication(self, now: float) -> Publication:
        args, criteria = self.config.args, self.view.criteria
        measured = Measurements(
            values=np.full(criteria.applies.shape, np.nan),
            is_out=np.zeros_like(criteria.applies),
            frozen_for=np.zeros(criteria.applies.shape),
            budget_values=np.full(len(criteria.budgets), np.nan),
            budget_frozen_for=np.zeros(len(criteria.budgets)),
            outage=None,
        )
        outages = []
        for cell in self.view.cells:
            name, metric, row, nodes = cell
            result = self.result(metric.query)
            if result.is_out(now, args.max_age_of(metric)):
                measured.is_out[row, nodes] = True
                if args.holds_without(metric) and (
                    criteria.enforces_limits or criteria.ranks_by_metrics
                ):
                    outages.append(f"the query of metric {name} is failing")
                continue
            samples = self.samples(cell)
            worst_values = samples.highest if metric.worst > metric.ideal else samples.lowest
            measured.values[row, nodes] = worst_values[nodes]
            measured.frozen_for[row, nodes] = result.frozen_for(now)
        for column, (name, budget) in enumerate(budgets_of(self.config).items()):
            result = self.result(budget.query)
            if not (result.is_out(now, args.max_age_of(budget)) or math.isnan(result.highest)):
                measured.budget_values[column] = result.highest
                measured.budget_frozen_for[column] = result.frozen_for(now)
            elif args.holds_without(budget):
                outages.append(f"cluster metric {name} has no value")
        measured.outage = f"{outages[0]} (onOutage: hold)" if outages else None
        return Publication(criteria, self.view.impact, measured)
