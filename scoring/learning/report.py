"""What has been learnt, beside what is configured: for /v1/impact, the page and `berth check`."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kube.objects import Json
from scoring.config.sources import Budget, Metric
from scoring.config.view import View
from scoring.learning.bounds import CPU, SAFETY_FACTOR
from scoring.learning.charges import window_for
from scoring.learning.knowledge import Knowledge
from scoring.learning.metric_model import Estimate
from scoring.model.arrays import Floats, Ints
from scoring.model.draw import draw_of
from scoring.model.hardware import classes_by_node
from scoring.model.publication import Publication


class _Topic(NamedTuple):
    """One definition of a metric, or one budget."""

    section: str
    name: str
    source: Metric | Budget
    estimate: Estimate
    nodes: Ints
    sign: int
    sizes: Floats
    """By resource and node: the amount that a gain is for."""
    configured: Floats
    """By entry of a demand, and node."""


def impact_report(view: View, knowledge: Knowledge) -> Json:
    report: Json = {"metrics": {}, "clusterMetrics": {}}
    for topic in _topics(view, knowledge):
        classes = np.array(view.hardware_classes)[topic.nodes]
        names, firsts, counts = np.unique(classes, return_index=True, return_counts=True)
        for name, first, count in zip(names.tolist(), firsts, counts.tolist(), strict=True):
            if name in knowledge.class_numbers:
                entry = _entry(view, topic, knowledge.class_numbers[name], topic.nodes[first])
                report[topic.section].setdefault(topic.name, {})[name] = {"nodes": count, **entry}

    units = dict(zip(view.resources, view.units.ravel().tolist(), strict=True))
    report["workloads"] = {
        workload: {name: amount / units.get(name, 1) for name, amount in uses.items()}
        for workload, uses in knowledge.uses.items()
    }
    return report


def habits_report(publication: Publication) -> list[Json]:
    """What each template's pods are charged on the mean node, by budget or limit."""
    impact = publication.impact
    habits = publication.habits
    metrics = publication.criteria.metrics
    budgets = publication.budgets
    names = [*metrics, *budgets.names]
    covers = [*publication.criteria.applies, *budgets.coverage()]
    report = []
    for template, figures, took in zip(habits.templates, habits.figures, habits.took, strict=True):
        [lasting, *_] = figures
        charges = draw_of(lasting, impact.on_rows)
        entry: Json = {"template": template, "metrics": {}, "clusterMetrics": {}}
        for row in np.flatnonzero(impact.is_held).tolist():
            if covers[row].any():
                section = "clusterMetrics" if impact.is_budget(row) else "metrics"
                charged = float(charges[row, covers[row]].mean())
                entry[section][names[row]] = {"charged": charged, "waitSeconds": took.item(row)}
        report.append(entry)
    return report


def _topics(view: View, knowledge: Knowledge) -> Iterator[_Topic]:
    if knowledge.resources != view.resources:
        return
    for name, metric, row, nodes in view.cells:
        if estimate := knowledge.of_metrics.get(name):
            yield _Topic(
                section="metrics",
                name=name,
                source=metric,
                estimate=estimate,
                nodes=nodes,
                sign=1 if metric.worst > metric.ideal else -1,
                sizes=view.sizes,
                configured=view.impact.on_metrics[:, row],
            )
    class_of = classes_by_node(view.hardware_classes, knowledge.class_numbers)
    for row, (name, budget) in enumerate(view.config.args.cluster_metrics.items()):
        if estimate := knowledge.of_budgets.get(name):
            yield _Topic(
                section="clusterMetrics",
                name=name,
                source=budget,
                estimate=estimate,
                nodes=np.flatnonzero(view.budgets.covers(row)),
                sign=1,
                sizes=knowledge.budget_sizes(class_of, view.sizes),
                configured=view.impact.on_budgets[:, row],
            )


def _entry(view: View, topic: _Topic, class_number: int, column: int) -> Json:
    """For one hardware class, of which the node at `column` is one."""
    args = view.config.args
    gains = topic.estimate.gains
    sizes = topic.sizes[:, column]
    configured = dict(zip(view.impact.resources, topic.configured[:, column], strict=True))
    is_by_hand = bool(topic.source.impact) and not args.is_auto(topic.source)
    # With a `perPod`, the configured figures are not comparable with learnt ones.
    is_comparable = is_by_hand and not configured["pods"]

    by_resource = {}
    for at, name in enumerate(view.resources):
        if sizes[at]:
            given = float(configured.get(name, 0) * view.units[at, 0])
            by_resource[name] = {
                "likely": float(topic.sign * gains.likely[class_number, at] / sizes[at]),
                "cautious": float(
                    topic.sign * SAFETY_FACTOR * gains.most[class_number, at] / sizes[at]
                ),
                "sure": bool(gains.is_sure[class_number, at]),
                "configured": given if is_comparable else None,
            }
    return {
        "group": view.fleet.nodes[column].group,
        "auto": args.is_auto(topic.source),
        "perRequest": by_resource,
        "lagSeconds": float(gains.lag[class_number] * args.in_flight.window),
        "windowSeconds": float(window_for(gains.lag, view.config)[class_number]),
        "observations": round(float(gains.observations[class_number])),
        "points": (topic.estimate.points[class_number] * (sizes[CPU], topic.sign))
        .round(4)
        .tolist(),
    }
