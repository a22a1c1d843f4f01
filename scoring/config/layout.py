"""Laying a config out over a fleet, as the arrays that ranking works on."""

import uuid
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from scoring.config.schema import Args, ClusterImpact, ClusterMetric, Config, Metric
from scoring.model.arrays import Floats, Ints, ratio
from scoring.model.board import Layout
from scoring.model.fleet import Fleet


class Cell(NamedTuple):
    """One definition of a metric, with its row and the nodes that it judges."""

    name: str
    metric: Metric
    row: int
    nodes: Ints


def cells_of(args: Args, fleet: Fleet) -> list[Cell]:
    """Only the definitions that judge some node."""
    members = defaultdict(list)
    for index, node in enumerate(fleet.nodes):
        members[node.group if node.group in args.groups else None].append(index)
    rows = _metric_names(args)
    return [
        Cell(name, metric, rows.index(name), np.array(nodes))
        for group, nodes in members.items()
        for name, metric in args.criteria(group).items()
    ]


def budgets_of(config: Config) -> dict[str, ClusterMetric]:
    return config.args.cluster_metrics if config.stages.budgets else {}


def resources_of(args: Args) -> list[str]:
    named = [
        name
        for _, source in args.sources()
        if source.impact
        for name in (*source.impact.per_request, *getattr(source.impact, "per_node_share", ()))
    ]
    return list(dict.fromkeys(["cpu", "memory", *named]))


def lay_out(config: Config, fleet: Fleet, cells: list[Cell]) -> Layout:
    args, stages = config.args, config.stages
    metrics, resources, budgets = _metric_names(args), resources_of(args), budgets_of(config)
    shape = (len(metrics), len(fleet.nodes))
    allocatable = np.array(
        [[node.allocatable.get(name, 0) for node in fleet.nodes] for name in resources], dtype=float
    )
    layout = Layout(
        version=uuid.uuid4().hex,
        nodes=list(fleet.index),
        metrics=metrics,
        resources=resources,
        applies=np.zeros(shape, dtype=bool),
        ideal=np.zeros(shape),
        worst=np.ones(shape),
        weight=np.zeros(shape),
        rejects_missing=np.zeros(shape, dtype=bool),
        is_projected=np.zeros(shape, dtype=bool),
        impact=np.zeros((1 + len(resources), *shape)),
        capacity=allocatable[:2],
        budgets=list(budgets),
        tolerances=np.array([budget.tolerance for budget in budgets.values()]),
        budget_impact=np.zeros((1 + len(resources), len(budgets))),
        counts_in_flight=args.in_flight.window > 0,
        enforces_limits=stages.limits,
        ranks_by_metrics=stages.ranking and bool(cells),
        cooldown=args.post_bind_delay if stages.cooldown else 0.0,
        preferences=stages.preferences,
    )
    for _, metric, row, nodes in cells:
        layout.applies[row, nodes] = True
        layout.ideal[row, nodes] = metric.ideal
        layout.worst[row, nodes] = metric.worst
        layout.weight[row, nodes] = metric.weight
        layout.rejects_missing[row, nodes] = (metric.on_missing or args.on_missing) == "reject"
        if metric.impact and args.window_of(metric.impact):
            layout.is_projected[row, nodes] = True
            layout.impact[:, row, nodes] = _per_demand(metric.impact, resources)[:, np.newaxis]
            for name, amount in metric.impact.per_node_share.items():
                whole = allocatable[resources.index(name), nodes]
                layout.impact[1 + resources.index(name), row, nodes] += ratio(amount, whole)
    for column, budget in enumerate(budgets.values()):
        if budget.impact and args.window_of(budget.impact):
            layout.budget_impact[:, column] = _per_demand(budget.impact, resources)
    return layout


def _metric_names(args: Args) -> list[str]:
    return list(dict.fromkeys(name for name, _ in args.node_metrics()))


def _per_demand(impact: ClusterImpact, resources: list[str]) -> Floats:
    per_unit = (impact.per_request.get(name, 0.0) / _unit(name) for name in resources)
    return np.array([impact.per_pod, *per_unit])


def _unit(resource: str) -> int:
    """`perRequest` is per core, GiB or device; requests are in millicores, bytes and devices."""
    if resource == "cpu":
        return 1000
    is_bytes = resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")
    return 2**30 if is_bytes else 1
