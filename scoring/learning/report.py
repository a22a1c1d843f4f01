"""What has been learnt, beside what is configured: for /v1/impact, the page and `berth check`."""

import numpy as np

from kube.objects import Json
from scoring.config.budgets import enforced
from scoring.config.schema import Budget, Metric
from scoring.config.view import View
from scoring.learning.bounds import CPU, MARGIN
from scoring.learning.charges import Knowledge, sizes_for, window_for
from scoring.learning.metric_models import Estimate
from scoring.model.arrays import Floats, Ints


def impact_report(view: View, knowledge: Knowledge) -> Json:
    resources, fixed = knowledge.resources, view.impact
    report: Json = {"metrics": {}, "clusterMetrics": {}}
    subjects: list[tuple[str, str, Metric | Budget, Floats, Ints]] = [
        ("metrics", name, metric, fixed.on_metrics[:, row], nodes)
        for name, metric, row, nodes in view.cells
    ]
    for row, (name, budget) in enumerate(enforced(view.config).items()):
        nodes = np.flatnonzero(view.budgets.covers(row))
        subjects.append(("clusterMetrics", name, budget, fixed.on_budgets[:, row], nodes))
    for section, name, source, configured, nodes in subjects if resources == view.resources else ():
        estimate, hardware_classes = (
            knowledge.estimates.get(f"{section}.{name}"),
            np.array(view.hardware_classes)[nodes],
        )
        for kind, first, count in zip(
            *np.unique(hardware_classes, return_index=True, return_counts=True), strict=True
        ):
            if estimate and kind in knowledge.slots:
                entry = _entry(
                    view,
                    knowledge,
                    estimate,
                    knowledge.slots[kind],
                    nodes[first],
                    source,
                    configured,
                )
                report[section].setdefault(name, {})[str(kind)] = {"nodes": int(count), **entry}
    units = dict(zip(view.resources, view.units.ravel().tolist(), strict=True))
    report["workloads"] = {
        workload: {name: amount / units.get(name, 1) for name, amount in uses.items()}
        for workload, uses in knowledge.uses.items()
    }
    return report


def _entry(
    view: View,
    knowledge: Knowledge,
    estimate: Estimate,
    slot: int,
    node: int,
    source: Metric | Budget,
    configured: Floats,
) -> Json:
    args, figures, is_budget = view.config.args, estimate.figures, isinstance(source, Budget)
    sizes = sizes_for(knowledge, np.array([slot]), view.sizes[:, [node]], is_budget=is_budget)[:, 0]
    sign = -1 if isinstance(source, Metric) and source.worst < source.ideal else 1
    own = dict(zip(view.impact.resources, configured[:, node], strict=True))
    is_by_hand = bool(source.impact) and not args.is_auto(source) and not own["pods"]
    by_resource = {
        name: {
            "likely": float(sign * figures.likely[slot, at] / sizes[at]),
            "cautious": float(sign * MARGIN * figures.most[slot, at] / sizes[at]),
            "sure": bool(figures.is_sure[slot, at]),
            "configured": float(own.get(name, 0) * view.units[at, 0]) if is_by_hand else None,
        }
        for at, name in enumerate(view.resources)
        if sizes[at]
    }
    return {
        "group": view.fleet.nodes[node].group,
        "auto": args.is_auto(source),
        "perRequest": by_resource,
        "lagSeconds": float(figures.lag[slot] * args.in_flight.window),
        "windowSeconds": float(window_for(figures.lag, view.config)[slot]),
        "observations": round(float(figures.observations[slot])),
        "points": (estimate.points[slot] * (sizes[CPU], sign)).round(4).tolist(),
    }
