"""All that the scorer knows, from which it draws boards. No I/O, no clock and no locking."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from kube.resources import Resources
from scoring.config.layout import Cell, budgets_of, cells_of, lay_out
from scoring.config.schema import Config, Source
from scoring.metrics.results import Result
from scoring.model.arrays import Floats
from scoring.model.board import Layout, Readings
from scoring.model.fleet import Fleet, Node, Samples
from scoring.model.ledger import Ledger
from scoring.model.residents import Resident

# A live scheduler repeats its claims every second.
_CLAIM_SECONDS = 30.0


class Claim(NamedTuple):
    """A pod whose node is chosen, but which the scorer may not have seen bound."""

    uid: str
    node: str
    requests: Resources
    is_binding: bool
    """False while it waits for a volume, which starts no cooldown."""


class _View(NamedTuple):
    fleet: Fleet
    cells: list[Cell]
    layout: Layout
    ledger: Ledger
    samples: dict[tuple[str, str | None], Samples]


class State:
    def __init__(self, config: Config, *, scheduler_name: str) -> None:
        self.config = config
        self._scheduler_name = scheduler_name
        self._nodes: dict[str, Node] = {}
        self._residents: dict[str, Resident] = {}
        self._uid_by_key: dict[str, str] = {}
        self._claims: dict[str, Claim] = {}
        self._claimed_at = -math.inf
        self._last_bind = -math.inf
        self._results: Mapping[str, Result] = {}
        self._view: _View | None = None

    @property
    def layout(self) -> Layout:
        return self._current().layout

    @property
    def fleet(self) -> Fleet:
        return self._current().fleet

    @property
    def cells(self) -> list[Cell]:
        return self._current().cells

    def result(self, query: str) -> Result:
        return self._results.get(query) or Result()

    def samples(self, cell: Cell) -> Samples:
        view = self._current()
        key = (cell.metric.query, cell.metric.node_label or self.config.args.node_label)
        if key not in view.samples:
            view.samples[key] = view.fleet.match(self.result(key[0]).series, key[1])
        return view.samples[key]

    def set_results(self, config: Config, results: Mapping[str, Result]) -> None:
        """A new config takes effect together with its queries' results."""
        if config is not self.config:
            self.config, self._view = config, None
        self._results = results
        if self._view:
            self._view.samples.clear()

    def set_node(self, name: str, node: Node | None) -> None:
        if node is None:
            del self._nodes[name]
        elif self._nodes.get(name) == node:
            return
        else:
            self._nodes[name] = node
        self._view = None

    def set_resident(self, key: str, pod: Resident | None, now: float) -> None:
        old = self._residents.pop(self._uid_by_key.pop(key, ""), None)
        if old and self._view:
            self._view.ledger.remove(old)
        if pod is None:
            return
        is_new = old is None or old.uid != pod.uid
        if pod.running_since is not None and pod.running_since > now:
            # The node's clock is ahead, so the first sighting stands in for the start.
            seen = None if is_new or old is None else old.running_since
            pod = pod._replace(running_since=now if seen is None else seen)
        was_claimed = self._claims.pop(pod.uid, None) is not None
        if was_claimed:
            self._last_bind = now
        elif is_new and pod.scheduler == self._scheduler_name:
            # Kubernetes cuts its timestamps down to the second.
            self._last_bind = max(self._last_bind, min(pod.bound_at + 1, now))
        self._residents[pod.uid] = pod
        self._uid_by_key[key] = pod.uid
        if self._view:
            self._view.ledger.add(pod)

    def set_claims(self, claims: Sequence[Claim], now: float) -> list[str]:
        """Replace the claims. Returns the UIDs seen bound, which need no claim any more."""
        self._claims = {claim.uid: claim for claim in claims if claim.uid not in self._residents}
        self._claimed_at = now
        return [claim.uid for claim in claims if claim.uid in self._residents]

    def cooldown_left(self, now: float) -> float:
        """It stays whole while a bind is under way, and runs from when that bind is seen."""
        is_binding = any(claim.is_binding for claim in self._claims.values())
        since_bind = 0.0 if is_binding else max(now - self._last_bind, 0.0)
        return max(self.layout.cooldown - since_bind, 0.0)

    def readings(self, now: float, *, without_uid: str | None = None) -> Readings:
        """The board's changing half. `without_uid` leaves out a pod that is being explained."""
        view = self._current()
        if now - self._claimed_at > _CLAIM_SECONDS:
            self._claims = {}
        view.ledger.expire(now)
        left_out = self._residents.get(without_uid or "")
        if left_out:
            view.ledger.remove(left_out)
        claims = [claim for claim in self._claims.values() if claim.uid != without_uid]
        try:
            return self._read(view, claims, now)
        finally:
            if left_out:
                view.ledger.add(left_out)

    def _current(self) -> _View:
        if self._view is None:
            args = self.config.args
            fleet = Fleet(self._nodes.values())
            cells = cells_of(args, fleet)
            layout = lay_out(self.config, fleet, cells)
            spans = [
                args.window_of(each.impact) + args.max_age_of(each) for _, each in args.sources()
            ]
            horizon = max([args.in_flight.window, *spans])
            ledger = Ledger(layout, self._residents.values(), horizon=horizon)
            self._view = _View(fleet, cells, layout, ledger, {})
        return self._view

    def _read(self, view: _View, claims: list[Claim], now: float) -> Readings:
        args, layout = self.config.args, view.layout
        claimed = np.zeros((1 + len(layout.resources), len(layout.nodes)))
        for claim in claims:
            if claim.node in view.fleet.index:
                claimed[:, view.fleet.index[claim.node]] += layout.demand(claim.requests)

        @functools.cache
        def arriving(window: float, as_of: float) -> Floats:
            return view.ledger.in_flight(window, as_of) + claimed if window else claimed * 0

        readings = Readings(
            measured=np.full(layout.applies.shape, np.nan),
            in_flight=np.zeros(layout.applies.shape),
            is_out=np.zeros_like(layout.applies),
            arriving=arriving(args.in_flight.window, now)[1:3].copy(),
            requested=view.ledger.requested + claimed[1:3],
            budget_measured=np.full(len(layout.budgets), np.nan),
            budget_in_flight=np.zeros(len(layout.budgets)),
            outage=None,
            cooldown_left=self.cooldown_left(now),
        )
        for cell in view.cells:
            name, metric, row, nodes = cell
            result = self.result(metric.query)
            if result.is_out(now, args.max_age_of(metric)):
                readings.is_out[row, nodes] = True
                if layout.enforces_limits or layout.ranks_by_metrics:
                    self._note_outage(readings, metric, f"the query of metric {name} is failing")
                continue
            samples = self.samples(cell)
            worst_values = samples.highest if metric.worst > metric.ideal else samples.lowest
            readings.measured[row, nodes] = worst_values[nodes]
            if window := args.window_of(metric.impact):
                demand = arriving(window, result.as_of(now))
                readings.in_flight[row, nodes] = (demand * layout.impact[:, row]).sum(axis=0)[nodes]
        for column, (name, budget) in enumerate(budgets_of(self.config).items()):
            result = self.result(budget.query)
            if result.is_out(now, args.max_age_of(budget)) or math.isnan(result.highest):
                self._note_outage(readings, budget, f"cluster metric {name} has no value")
                continue
            demand = arriving(args.window_of(budget.impact), result.as_of(now)).sum(axis=1)
            readings.budget_measured[column] = result.highest
            readings.budget_in_flight[column] = demand @ layout.budget_impact[:, column]
        return readings

    def _note_outage(self, readings: Readings, source: Source, cause: str) -> None:
        if readings.outage is None and self.config.args.holds_without(source):
            readings.outage = f"{cause} (onOutage: hold)"
