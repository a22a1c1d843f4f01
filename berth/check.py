"""What `berth check` finds in a config, given its queries' results and the cluster's nodes."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

import numpy as np

from kube.annotations import GROUP_LABEL
from runtime.errors import nearest, quote
from scheduler.rules.registry import SOFT_RULES
from scoring.config.schema import Config, Metric
from scoring.metrics.results import Result
from scoring.model.board import Board
from scoring.model.fleet import Node
from scoring.model.ledger import Ledger
from scoring.model.report import refusal_reason
from scoring.server.state import State

_MOST_LISTED = 20


class Finding(NamedTuple):
    level: Literal["ok", "note", "problem"]
    subject: str
    text: str


def diagnose(
    config: Config, results: Mapping[str, Result], nodes: Iterable[Node], now: float
) -> list[Finding]:
    state = State(config)
    for node in nodes:
        state.set_node(node.name, node)
    state.set_results(config, results)
    findings = list(_stages(config))
    for name, metric in config.args.metrics.items():
        findings += _node_metric(state, f"metrics.{name}", metric)
    for group, metrics in config.args.groups.items():
        for name, metric in metrics.items():
            findings += _node_metric(state, f"groups.{group}.{name}", metric)
    return [*findings, *_cluster_metrics(state), *_groups(state), *_limits(state, now)]


def _stages(config: Config) -> Iterator[Finding]:
    args, stages = config.args, config.stages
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
        if 0 < (window := args.window_of(source.impact)) < 2 * args.scrape_interval:
            text = f"Pods fade from it before the next poll: {window:g}s is under 2 x"
            yield Finding("note", f"the window of {name}", f"{text} scrapeInterval. Lengthen it.")
    if not args.sources():
        yield Finding("note", "metrics", "There are none, so nodes are ranked by least allocated.")


def _node_metric(state: State, subject: str, metric: Metric) -> Iterator[Finding]:
    result = state.result(metric.query)
    cells = [cell for cell in state.view.cells if cell.metric is metric]
    if result.error:
        yield Finding("problem", subject, f"The query failed: {result.error}")
        return
    if not cells:
        yield Finding("note", subject, f"{len(result.series)} series, but it applies to no node.")
        return
    samples = state.samples(cells[0])
    names: dict[bool, list[str]] = defaultdict(list)
    for node in np.sort(np.concatenate([cell.nodes for cell in cells])).tolist():
        names[math.isfinite(samples.highest[node])].append(state.view.criteria.nodes[node])
    matched = f"Matched {_listed(names[True])}."
    if not names[False]:
        yield Finding("ok", subject, matched)
        return
    if not result.series:
        why = "The query returned nothing: check its names, and that a range spans two scrapes."
    elif samples.strays and not names[True]:
        labels = ", ".join(f"{key}={quote(text)}" for key, text in samples.strays[0].labels.items())
        why = (
            f"{len(samples.strays)} series name no node, such as {{{labels[:300]}}}. "
            "Keep a label that names the node, and set nodeLabel if it is not node or instance."
        )
    else:
        why = "Each has no series, or one that is NaN or infinite."
        if samples.strays:
            why += f" {len(samples.strays)} other series name no node."
    yield Finding("problem", subject, f"{matched} Missed {_listed(names[False])}. {why}")


def _cluster_metrics(state: State) -> Iterator[Finding]:
    for name, metric in state.config.args.cluster_metrics.items():
        subject, result = f"clusterMetrics.{name}", state.result(metric.query)
        standing = f"It is {result.highest:g}, and its tolerance is {metric.tolerance:g}."
        if result.error:
            yield Finding("problem", subject, f"The query failed: {result.error}")
        elif math.isnan(result.highest):
            yield Finding("problem", subject, "The query has no finite value: check its names.")
        elif result.highest > metric.tolerance and state.config.stages.budgets:
            yield Finding("problem", subject, f"{standing} All pods wait.")
        else:
            yield Finding("ok", subject, standing)


def _groups(state: State) -> Iterator[Finding]:
    groups = state.config.args.groups
    strangers = defaultdict(list)
    for node in state.view.fleet.nodes:
        if node.group is not None and node.group not in groups:
            strangers[node.group].append(node.name)
    for group, names in strangers.items():
        near = nearest(group, groups)
        remedy = f"Did you mean {quote(near)}?" if near else "Add the group, or remove the label."
        text = f"It matches no group, so only the base metrics judge {_listed(names)}. {remedy}"
        yield Finding("problem", f"{GROUP_LABEL}={group}", text)


def _limits(state: State, now: float) -> Iterator[Finding]:
    board = Board(state.publication(now), Ledger(""), now)
    ranking = board.rank(None, {})
    past_worst = np.flatnonzero(ranking.past_worst.any(axis=0)).tolist()
    for node in past_worst[:_MOST_LISTED]:
        text = f"It gets no pods: {refusal_reason(board, ranking, node)}."
        yield Finding("problem", f"node {board.criteria.nodes[node]}", text)
    if more := [board.criteria.nodes[node] for node in past_worst[_MOST_LISTED:]]:
        yield Finding("problem", "more nodes", f"Also past a limit: {_listed(more)}.")


def _listed(names: list[str]) -> str:
    if not names:
        return "no node"
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return f"{len(names)} node{'s' * (len(names) > 1)}: {', '.join(names[:_MOST_LISTED])}{more}"
