"""Putting the judges' doubts about series into the measurements, by node and by site."""

from collections.abc import Iterable, Iterator

import numpy as np

from scoring.config.criteria import Cell
from scoring.config.sources import Budget
from scoring.config.view import View
from scoring.model.arrays import Ints
from scoring.model.publication import Measurements
from scoring.readings.judge import Doubt


def doubt_nodes(
    measured: Measurements, cell: Cell, doubts: Iterable[tuple[int, Doubt]], now: float
) -> None:
    """Each doubt comes with its node's column."""
    by_column = list(doubts)
    if not by_column:
        return
    own = set(cell.nodes.tolist())
    for column, doubt in by_column:
        if column in own:
            at = (cell.row, column)
            unseen_for = now - min(doubt.unseen_since.values(), default=now)
            measured.frozen_for[at] = max(measured.frozen_for[at], unseen_for)
            measured.is_fresh[at] &= not doubt.silent


def doubt_values(
    measured: Measurements, view: View, row: int, doubts: Iterable[Doubt], now: float
) -> None:
    for site, doubt in at_their_sites(view, row, doubts, serves_all=False):
        _doubt_site(measured, site, doubt, doubt.surplus)
        for node, since in doubt.unseen_since.items():
            at = (row, columns_behind(view, row, site, node))
            measured.budget_unseen_for[at] = np.maximum(measured.budget_unseen_for[at], now - since)
            measured.budget_is_silent[at] |= node in doubt.silent


def columns_behind(view: View, row: int, site: int, node: str | None) -> int | Ints:
    """A meter that is on none of the site's nodes may be in front of any of them."""
    site_of = view.budgets.site_of[row]
    column = view.fleet.index.get(node or "")
    if column is not None and site_of[column] == site:
        return column
    return np.flatnonzero(site_of == site)


def doubt_tolerances(measured: Measurements, view: View, row: int, doubts: Iterable[Doubt]) -> None:
    written = view.budgets.written_tolerances[row]
    for site, doubt in at_their_sites(view, row, doubts, serves_all=True):
        # Whatever the silent series supply, a written tolerance is still the ceiling.
        surplus = np.fmin(doubt.surplus, written - measured.tolerances[site])
        _doubt_site(measured, site, doubt, surplus)


def _doubt_site(measured: Measurements, site: int, doubt: Doubt, surplus: float) -> None:
    measured.budget_surplus[site] += np.nan_to_num(surplus)
    measured.budget_is_fresh[site] &= not doubt.is_late


def at_their_sites(
    view: View, row: int, doubts: Iterable[Doubt], *, serves_all: bool
) -> Iterator[tuple[int, Doubt]]:
    """With `serves_all`, a series that names no site is of every one."""
    name = view.budgets.names[row]
    budget: Budget = view.config.args.cluster_metrics[name]
    for doubt in doubts:
        label = doubt.labels.get(budget.site_label or "")
        site = view.budgets.site_numbers.get((name, label or ""))
        if site is not None:
            yield site, doubt
        elif label is None and serves_all:
            yield from ((each, doubt) for each in view.budgets.sites_of(row).tolist())
