"""The impact that a config gives by hand, as arrays. Learnt figures are laid over it later."""

import numpy as np

from scoring.config.criteria import Cell
from scoring.config.schema import Args
from scoring.config.sources import Budget, FlatImpact, Metric
from scoring.model.arrays import Floats, ratio
from scoring.model.draw import MILLICORES_IN_A_CORE
from scoring.model.fleet import Fleet
from scoring.model.impact import BASIC_RESOURCES, OWN_UNIT, Impact

_BYTES_IN_A_GIB = 2**30


def impact_of(args: Args, fleet: Fleet, cells: list[Cell]) -> Impact:
    impacts = (source.impact for _, source in args.sources() if source.impact)
    named = (name for each in impacts for name in each.resources())
    own_unit = [OWN_UNIT] if args.pod_queries() else []
    resources = list(dict.fromkeys([*BASIC_RESOURCES, *named, *own_unit]))
    rows = len(args.metric_names()) + len(args.cluster_metrics)
    by_metric = (len(args.metric_names()), len(fleet.nodes))
    by_budget = (len(args.cluster_metrics), len(fleet.nodes))
    impact = Impact(
        resources=resources,
        on_metrics=np.zeros((len(resources), *by_metric)),
        windows=np.zeros(by_metric),
        on_budgets=np.zeros((len(resources), *by_budget)),
        budget_windows=np.zeros(by_budget),
        default_window=args.in_flight.window,
        warm_up=args.in_flight.longest_warm_up,
        is_held=np.zeros(rows, dtype=bool),
        is_learnt=np.zeros(rows, dtype=bool),
        is_per_core_used=np.ones(rows, dtype=bool),
        covers_the_pod=np.zeros((len(resources), rows), dtype=bool),
        guess_over_figure=np.ones((rows, len(resources))),
        first_window_margins=np.ones(rows),
    )
    for cell in cells:
        _set_metric(impact, cell, args, fleet)
        _mark(impact, cell.row, cell.metric, args)
    for row, budget in enumerate(args.cluster_metrics.values()):
        _set_budget(impact, row, budget, args, fleet)
        _mark(impact, by_metric[0] + row, budget, args)
    return impact


def unit_of(resource: str) -> int:
    """`perRequest` is per core, GiB or device; requests are in millicores, bytes and devices."""
    if resource == "cpu":
        return MILLICORES_IN_A_CORE
    is_bytes = resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")
    return _BYTES_IN_A_GIB if is_bytes else 1


def _mark(impact: Impact, row: int, source: Metric | Budget, args: Args) -> None:
    impact.is_held[row] |= source.holds_pods and args.is_projected(source)
    impact.is_learnt[row] |= args.is_auto(source)


def _set_metric(impact: Impact, cell: Cell, args: Args, fleet: Fleet) -> None:
    metric = cell.metric
    given = metric.impact
    window = args.window_of(given)
    if metric.pod_query:
        toward_worst = np.sign(metric.worst - metric.ideal)
        impact.on_metrics[impact.resources.index(OWN_UNIT), cell.row, cell.nodes] = toward_worst
    if given is None or not window:
        return
    impact.windows[cell.row, cell.nodes] = window
    impact.on_metrics[:, cell.row, cell.nodes] += _per_demand(given, impact.resources)
    for name, amount in given.per_node_share.items():
        per_unit = ratio(amount, fleet.capacity(name)[cell.nodes])
        impact.on_metrics[impact.resources.index(name), cell.row, cell.nodes] += per_unit


def _set_budget(impact: Impact, row: int, budget: Budget, args: Args, fleet: Fleet) -> None:
    by_group = budget.impact.by_group() if budget.impact else {}
    for group, given in by_group.items():
        members = np.array([group in (None, node.group) for node in fleet.nodes], dtype=bool)
        window = args.window_of(given)
        impact.budget_windows[row, members] = window
        impact.on_budgets[:, row, members] = _per_demand(given, impact.resources) if window else 0
    if budget.pod_query:
        impact.on_budgets[impact.resources.index(OWN_UNIT), row] = 1


def _per_demand(given: FlatImpact, resources: list[str]) -> Floats:
    """A column, with a row for each entry of a demand. The first of those counts pods."""
    per_unit = (given.per_request.get(name, 0.0) / unit_of(name) for name in resources[1:])
    return np.array([given.per_pod, *per_unit])[:, np.newaxis]
