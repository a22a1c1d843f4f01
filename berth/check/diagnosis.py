"""All the findings, and those on stages, node metrics and groups."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from berth.check.budgets import budget_findings
from berth.check.findings import MOST_LISTED, Finding, listed
from berth.check.impact import impact_findings
from berth.check.readings import reading_findings
from berth.check.rehearsal import rehearse
from kube.annotations import GROUP_LABEL
from runtime.clocks import time_of_day
from runtime.errors import nearest, quote
from scheduler.engine import Engine
from scheduler.placement.rules.registry import SOFT_RULES
from scoring.config.loading import WrittenConfig
from scoring.config.sources import Metric
from scoring.metrics.results import Result
from scoring.model.fleet import Node
from scoring.model.ledger import Ledger
from scoring.model.prices import PodCost
from scoring.model.series import by_pod
from scoring.model.snapshot import Snapshot
from scoring.model.wording import words_for_readings
from scoring.readings.expectations import Role
from scoring.server.state import State

# A pod counts in full for half a window, which must hold a poll.
_POLLS_IN_A_WINDOW = 2
_LONGEST_LABELS = 300


def diagnose(
    config: WrittenConfig,
    results: Mapping[str, Result],
    nodes: Sequence[Node],
    engine: Engine | None,
    now: float,
) -> list[Finding]:
    """There is no engine where the cluster's pods cannot be read."""
    # A budget that is switched off is looked at all the same.
    with_budgets = config._replace(stages=replace(config.stages, budgets=True))
    state = _state_of(with_budgets, results, nodes)
    findings = list(stage_findings(config))
    for name, metric in state.config.args.metrics.items():
        findings += _node_metric(state, f"metrics.{name}", metric)
    for group, metrics in state.config.args.groups.items():
        for name, metric in metrics.items():
            findings += _node_metric(state, f"groups.{group}.{name}", metric)
    snapshot = Snapshot(state.publication(now), Ledger(""), now)
    findings += budget_findings(state, snapshot.budgets, is_enforced=config.stages.budgets)
    findings += reading_findings(state, now)
    findings += _pod_usage(state)
    findings += _groups(state)
    findings += _limits(snapshot)
    findings += impact_findings(state, now)
    if engine:
        in_force = state if config.stages.budgets else _state_of(config, results, nodes)
        findings += rehearse(engine, in_force.publication(now), now)
    return findings


def _state_of(config: WrittenConfig, results: Mapping[str, Result], nodes: Sequence[Node]) -> State:
    state = State(config.in_force(), time_of_day=time_of_day)
    for node in nodes:
        state.set_node(node.name, node)
    state.set_results(state.config, results)
    return state


def stage_findings(config: WrittenConfig) -> Iterator[Finding]:
    args = config.args
    stages = config.stages
    for point, is_on, is_configured, effect in (
        ("preFilter", stages.budgets, args.cluster_metrics, "no tolerance is enforced"),
        ("filter", stages.limits, args.node_metrics(), "no worst value is enforced"),
        ("score", stages.ranking, args.node_metrics(), "nodes are ranked by least allocated"),
        ("postBind", stages.cooldown, args.post_bind_delay, "postBindDelay has no effect"),
    ):
        if is_configured and not is_on:
            yield Finding("note", f"plugins.{point}", f"HappyEdge is not enabled, so {effect}.")
    if off := [rule.name for rule in SOFT_RULES if not rule.weight_under(stages.preferences)]:
        text = f"Pods' soft preferences are ignored for {', '.join(off)}. Take those off the list"
        yield Finding("note", "plugins.score.disabled", f"{text} to honour them.")
    for name, source in dict(args.sources()).items():
        window = args.window_of(source.impact)
        if not args.is_auto(source) and 0 < window < _POLLS_IN_A_WINDOW * args.scrape_interval:
            text = (
                f"Pods fade from it before the next poll: {window:g}s is under "
                f"{_POLLS_IN_A_WINDOW} x scrapeInterval. Lengthen it."
            )
            yield Finding("note", f"the window of {name}", text)
    if not args.sources():
        yield Finding("note", "metrics", "There are none, so nodes are ranked by least allocated.")


def _node_metric(state: State, subject: str, metric: Metric) -> Iterator[Finding]:
    result = state.result(metric.query)
    cells = [cell for cell in state.view.cells if cell.metric is metric]
    if result.error:
        yield Finding("problem", subject, f"The query failed: {result.error}")
        return
    if not cells:
        yield Finding("note", subject, f"{len(result.good)} series, but it applies to no node.")
        return
    samples = state.measurer.samples(Role.METRIC, metric.query, metric.node_label)
    found: list[str] = []
    missed: list[str] = []
    for node in np.sort(np.concatenate([cell.nodes for cell in cells])).tolist():
        names = found if math.isfinite(samples.highest[node]) else missed
        names.append(state.view.criteria.nodes[node])
    matched = f"Matched {listed(found)}."
    if not missed:
        yield Finding("ok", subject, matched)
        return
    if not result.good:
        why = "The query returned nothing: check its names, and that a range spans two scrapes."
    elif samples.strays and not found:
        labels = ", ".join(f"{key}={quote(text)}" for key, text in samples.strays[0].labels.items())
        why = (
            f"{len(samples.strays)} series name no node, such as {{{labels[:_LONGEST_LABELS]}}}. "
            "Keep a label that names the node, and set nodeLabel if it is not node or instance."
        )
    else:
        why = "Each has no series, or one that is NaN, infinite or at fault."
        if samples.strays:
            why += f" {len(samples.strays)} other series name no node."
    yield Finding("problem", subject, f"{matched} Missed {listed(missed)}. {why}")


def _pod_usage(state: State) -> Iterator[Finding]:
    args = state.config.args
    if query := args.pod_usage_query():
        result = state.result(query)
        effect = "Pods go by their requests for longer, and shedding may evict idle ones."
        if result.error:
            yield Finding("problem", "podUsage", f"{effect} The query failed: {result.error}")
        elif pods := by_pod(result.good):
            yield Finding("ok", "podUsage", f"Pods whose CPU use is known: {len(pods)}.")
        else:
            remedy = "Scrape cAdvisor, or set a query that gives cores by namespace and pod."
            yield Finding("note", "podUsage", f"It names no pod. {effect} {remedy}")
    for name, source in args.sources():
        if source.pod_query:
            yield _pod_query(f"the podQuery of {name}", state.result(source.pod_query))


def _pod_query(subject: str, result: Result) -> Finding:
    if result.error:
        return Finding("problem", subject, f"The query failed: {result.error}")
    if pods := by_pod(result.good):
        return Finding("ok", subject, f"Pods whose part is known: {len(pods)}.")
    if not result.good:
        return Finding("note", subject, "It returned nothing. Check it while some pod is at work.")
    remedy = "Keep namespace and pod, or exported_namespace and exported_pod."
    return Finding("problem", subject, f"Its {len(result.good)} series name no pod. {remedy}")


def _groups(state: State) -> Iterator[Finding]:
    args = state.config.args
    impacts = (budget.impact for budget in args.cluster_metrics.values())
    groups = [*args.groups, *(name for each in impacts if each for name in each.groups)]
    strangers = defaultdict(list)
    for node in state.view.fleet.nodes:
        if node.group is not None and node.group not in groups:
            strangers[node.group].append(node.name)
    for group, names in strangers.items():
        near = nearest(group, groups)
        remedy = f"Did you mean {quote(near)}?" if near else "Add the group, or remove the label."
        text = f"It matches no group, so only the base metrics judge {listed(names)}. {remedy}"
        yield Finding("problem", f"{GROUP_LABEL}={group}", text)


def _limits(snapshot: Snapshot) -> Iterator[Finding]:
    projection = snapshot.limits.project(PodCost())
    past_worst = np.flatnonzero(projection.past_worst.any(axis=0)).tolist()
    for node in past_worst[:MOST_LISTED]:
        text = f"It gets no pods: {words_for_readings(projection.readings_of(node))}."
        yield Finding("problem", f"node {snapshot.criteria.nodes[node]}", text)
    if more := [snapshot.criteria.nodes[node] for node in past_worst[MOST_LISTED:]]:
        yield Finding("problem", "more nodes", f"Also past a limit: {listed(more)}.")
