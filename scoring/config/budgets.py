"""The budgets that a config gives a fleet: their sites, and the nodes at each."""

import math
from collections import defaultdict

import numpy as np

from kube.selectors import selects
from scoring.config.sources import Budget
from scoring.model.fleet import Fleet
from scoring.model.publication import Budgets


def selected_columns(budget: Budget, fleet: Fleet) -> list[int]:
    selector = budget.node_selector.requirements
    return [column for column, node in enumerate(fleet.nodes) if selects(selector, node.labels)]


def sites_of(budgets: dict[str, Budget], fleet: Fleet) -> Budgets:
    sites = [
        (row, name, columns)
        for row, budget in enumerate(budgets.values())
        for name, columns in _columns_by_site(budget, fleet).items()
    ]
    no_site = len(sites)
    site_of = np.full((len(budgets), len(fleet.nodes)), no_site)
    for site, (row, _, columns) in enumerate(sites):
        site_of[row, columns] = site

    each = budgets.values()
    return Budgets(
        names=list(budgets),
        units=[budget.known_unit or "" for budget in each],
        site_of=site_of,
        site_rows=np.array([row for row, _, _ in sites], dtype=np.int64),
        site_names=[name for _, name, _ in sites],
        fixed_tolerances=np.array([_fixed_tolerance(budget) for budget in each]),
        written_tolerances=np.array([budget.tolerance or math.nan for budget in each]),
        exempt_priorities=np.array([_or_endless(budget.exempt_priority) for budget in each]),
        max_waits=np.array([_or_endless(budget.max_wait) for budget in each]),
        pod_selectors=[budget.pod_selector.as_json() for budget in each],
        namespace_selectors=[budget.namespace_selector.as_json() for budget in each],
        node_selectors=[budget.node_selector.as_json() for budget in each],
        topology_keys=[budget.topology_key for budget in each],
        shares=[budget.shares for budget in each],
    )


def _columns_by_site(budget: Budget, fleet: Fleet) -> dict[str | None, list[int]]:
    covered = selected_columns(budget, fleet)
    if budget.topology_key is None:
        return {None: covered}
    by_site = defaultdict(list)
    for column in covered:
        site = fleet.nodes[column].labels.get(budget.topology_key)
        if site is not None:
            by_site[site].append(column)
    return {site: by_site[site] for site in sorted(by_site)}


def _fixed_tolerance(budget: Budget) -> float:
    if budget.tolerance is None or budget.tolerance_query or budget.curtailments:
        return math.nan
    return budget.tolerance


def _or_endless(value: float | None) -> float:
    return math.inf if value is None else float(value)
