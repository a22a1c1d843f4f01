"""The criteria that a config gives a fleet: which metrics judge each node, and by what targets."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from scoring.config.schema import Args, Config
from scoring.config.sources import Metric
from scoring.model.arrays import Ints
from scoring.model.fleet import Fleet
from scoring.model.publication import Criteria


class Cell(NamedTuple):
    """One definition of a metric, with its row and the columns of the nodes that it judges."""

    name: str
    metric: Metric
    row: int
    nodes: Ints


def cells_of(args: Args, fleet: Fleet) -> list[Cell]:
    """Only the definitions that judge some node."""
    members = defaultdict(list)
    for column, node in enumerate(fleet.nodes):
        members[node.group if node.group in args.groups else None].append(column)
    names = args.metric_names()
    return [
        Cell(name=name, metric=metric, row=names.index(name), nodes=np.array(columns))
        for group, columns in members.items()
        for name, metric in args.criteria(group).items()
    ]


def criteria_of(config: Config, fleet: Fleet, cells: list[Cell]) -> Criteria:
    args = config.args
    metrics = args.metric_names()
    units = {name: metric.known_unit or "" for name, metric in reversed(args.node_metrics())}
    shape = (len(metrics), len(fleet.nodes))
    criteria = Criteria(
        nodes=list(fleet.index),
        metrics=metrics,
        units=[units[name] for name in metrics],
        applies=np.zeros(shape, dtype=bool),
        ideal=np.zeros(shape),
        worst=np.ones(shape),
        weight=np.zeros(shape),
        is_limit=np.ones(shape, dtype=bool),
        rejects_missing=np.zeros(shape, dtype=bool),
        allocatable=np.array([fleet.allocatable("cpu"), fleet.allocatable("memory")]),
        ranks_by_metrics=config.ranks_by_metrics and bool(cells),
        cooldown=args.post_bind_delay,
        preferences=config.preferences,
    )
    for _, metric, row, nodes in cells:
        on_missing = metric.on_missing or args.on_missing
        criteria.applies[row, nodes] = True
        criteria.ideal[row, nodes] = metric.ideal
        criteria.worst[row, nodes] = metric.worst
        criteria.weight[row, nodes] = metric.weight
        criteria.is_limit[row, nodes] = metric.limit
        criteria.rejects_missing[row, nodes] = metric.limit and on_missing == "reject"
    return criteria
