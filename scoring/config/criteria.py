"""The criteria and the impact that a config gives a fleet."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from scoring.config.budgets import enforced
from scoring.config.schema import Args, Config, FlatImpact, Metric
from scoring.model.arrays import Floats, Ints, ratio
from scoring.model.fleet import Fleet
from scoring.model.publication import Criteria, Impact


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


def criteria_of(config: Config, fleet: Fleet, cells: list[Cell]) -> Criteria:
    args, stages = config.args, config.stages
    metrics = _metric_names(args)
    shape = (len(metrics), len(fleet.nodes))
    criteria = Criteria(
        nodes=list(fleet.index),
        metrics=metrics,
        applies=np.zeros(shape, dtype=bool),
        ideal=np.zeros(shape),
        worst=np.ones(shape),
        weight=np.zeros(shape),
        is_limit=np.ones(shape, dtype=bool),
        rejects_missing=np.zeros(shape, dtype=bool),
        allocatable=np.array([fleet.allocatable("cpu"), fleet.allocatable("memory")]),
        enforces_limits=stages.limits,
        ranks_by_metrics=stages.ranking and bool(cells),
        cooldown=args.post_bind_delay if stages.cooldown else 0.0,
        preferences=stages.preferences,
    )
    for _, metric, row, nodes in cells:
        criteria.applies[row, nodes] = True
        criteria.ideal[row, nodes] = metric.ideal
        criteria.worst[row, nodes] = metric.worst
        criteria.weight[row, nodes] = metric.weight
        criteria.is_limit[row, nodes] = metric.limit
        rejects = (metric.on_missing or args.on_missing) == "reject"
        criteria.rejects_missing[row, nodes] = rejects and metric.limit
    return criteria


def impact_of(config: Config, fleet: Fleet, cells: list[Cell]) -> Impact:
    args, budgets = config.args, enforced(config).values()
    named = (
        name for _, source in args.sources() if source.impact for name in source.impact.resources()
    )
    resources = list(dict.fromkeys(["pods", "cpu", "memory", *named]))
    shape = (len(_metric_names(args)), len(fleet.nodes))
    impact = Impact(
        resources=resources,
        on_metrics=np.zeros((len(resources), *shape)),
        windows=np.zeros(shape),
        on_budgets=np.zeros((len(resources), len(budgets), shape[1])),
        budget_windows=np.zeros((len(budgets), shape[1])),
        default_window=args.in_flight.window,
    )
    for _, metric, row, nodes in cells:
        if metric.impact and (window := args.window_of(metric.impact)):
            impact.windows[row, nodes] = window
            impact.on_metrics[:, row, nodes] = _per_demand(metric.impact, resources)[:, np.newaxis]
            for name, amount in metric.impact.per_node_share.items():
                whole = fleet.capacity(name)[nodes]
                impact.on_metrics[resources.index(name), row, nodes] += ratio(amount, whole)
    groups = np.array([node.group for node in fleet.nodes] if budgets else [], dtype=object)
    for row, budget in enumerate(budgets):
        for group, own in (budget.impact.by_group() if budget.impact else {}).items():
            members, window = (groups == group) | (group is None), args.window_of(own)
            impact.budget_windows[row, members] = window
            impact.on_budgets[:, row, members] = _per_demand(own, resources)[:, np.newaxis] * bool(
                window
            )
    return impact


def _metric_names(args: Args) -> list[str]:
    return list(dict.fromkeys(name for name, _ in args.node_metrics()))


def _per_demand(impact: FlatImpact, resources: list[str]) -> Floats:
    per_unit = (impact.per_request.get(name, 0.0) / unit_of(name) for name in resources[1:])
    return np.array([impact.per_pod, *per_unit])


def unit_of(resource: str) -> int:
    """`perRequest` is per core, GiB or device; requests are in millicores, bytes and devices."""
    if resource == "cpu":
        return 1000
    is_bytes = resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")
    return 2**30 if is_bytes else 1
