"""The budgets that a config gives a fleet: their sites, and the nodes at each."""

import math

import numpy as np

from scoring.config.schema import Budget, Config
from scoring.model.fleet import Fleet, Node
from scoring.model.publication import Budgets


def enforced(config: Config) -> dict[str, Budget]:
    return config.args.cluster_metrics if config.stages.budgets else {}


def covers(budget: Budget, node: Node) -> bool:
    return budget.node_selector.items() <= node.labels.items()


def sites_of(budgets: dict[str, Budget], fleet: Fleet) -> Budgets:
    sites: list[tuple[int, str | None]] = []
    # A negative index is the last site, which stands for none.
    site_of = np.full((len(budgets), len(fleet.nodes)), -1)
    for row, budget in enumerate(budgets.values()):
        key = budget.topology_key
        members = {
            column: node.labels[key] if key else None
            for column, node in enumerate(fleet.nodes)
            if covers(budget, node) and (key is None or key in node.labels)
        }
        names = sorted({*members.values()}, key=str) if key else [None]
        index = {name: at for at, name in enumerate(names, len(sites))}
        site_of[row, list(members)] = [index[name] for name in members.values()]
        sites += [(row, name) for name in names]
    each = budgets.values()
    return Budgets(
        names=list(budgets),
        site_of=site_of % (len(sites) + 1),
        site_rows=np.array([row for row, _ in sites], dtype=np.int64),
        site_names=[name for _, name in sites],
        fixed_tolerances=np.array(
            [None if b.tolerance_query else b.tolerance for b in each], float
        ),
        exempt_priorities=np.array([_or_endless(b.exempt_priority) for b in each]),
        max_waits=np.array([_or_endless(b.max_wait) for b in each]),
        pod_selectors=[b.pod_selector for b in each],
    )


def _or_endless(value: float | None) -> float:
    return math.inf if value is None else float(value)
