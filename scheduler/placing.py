"""Choosing a pod's node: the rules, then the board's ranking plus soft preferences."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from kube.objects import Json
from runtime.logs import logger
from scheduler.budgets import Budgets
from scheduler.cache.cluster import Change, Cluster
from scheduler.cache.pods import Condition, PendingPod
from scheduler.filtering import Fit, find_feasible
from scheduler.rules.registry import SOFT_RULES
from scheduler.waits import Cause, OnBoard, Reason, Wait, condition_of
from scoring.model.arrays import Floats, Ints, Mask
from scoring.model.board import Board
from scoring.model.report import UNKNOWN_NODE, log_hold, log_ranking

_log = logger("scheduler")

Draw = Callable[[], Budgets | None]
"""Gives the board of this pass, with its budgets; None while the scorer is down."""

SCORER_DOWN = Wait(
    Reason(Cause.SCORER_DOWN), condition_of(Cause.SCORER_DOWN, "Berth's scorer is not answering")
)


class Choice(NamedTuple):
    board: Board
    column: int
    """The node's place on the board."""
    decision: Json


def choose(
    pod: PendingPod,
    cluster: Cluster,
    draw: Draw,
    last: Wait | None = None,
    nominated: str | None = None,
) -> Choice | Wait:
    fit = find_feasible(pod, cluster)
    wakes_on = frozenset({Change.NODE}.union(*(each.rule.wakes_on for each in fit.refusals)))
    if not fit.feasible.any():
        reason = Reason(Cause.RULE, fit.refusals[-1].rule.name if fit.refusals else "")
        return Wait(reason, _no_node(cluster, fit, []), wakes_on)
    if (budgets := draw()) is None:
        return SCORER_DOWN._replace(wakes_on=wakes_on)
    board, slots = budgets.board, slots_of(budgets.board, cluster)
    candidates, demand = fit.feasible[slots], board.impact.demand(pod.footprint.requests)
    ranking = board.rank(demand, pod.weights, candidates)
    log_ranking(_log, pod.key, board, ranking)
    if any(_obstacles(pod, demand, budgets, ranking.eligible.any)):
        counts = [(text, int(nodes.sum())) for text, nodes in board.refusals(ranking)]
        counts.append((UNKNOWN_NODE, int(fit.feasible.sum() - candidates.sum())))
        past_limits = Wait(Reason(Cause.LIMIT), _no_node(cluster, fit, counts), wakes_on)
        return held_by_board(pod, budgets, candidates, past_limits, last) or past_limits
    eligible = np.zeros_like(fit.feasible)
    eligible[slots] = ranking.eligible
    bonus = preferences(pod, cluster, eligible, board.criteria.preferences)
    favoured = _favoured(pod, nominated, eligible, cluster)[slots]
    column = board.best(
        ranking._replace(eligible=favoured), None if bonus is None else bonus[slots]
    )
    decision = {
        "node": board.criteria.nodes[column],
        "score": round(float(ranking.scores[column]), 2),
        "preferences": 0.0 if bonus is None else round(float(bonus[slots[column]]), 2),
        "candidates": int(np.count_nonzero(ranking.eligible)),
        "rankedBy": ranking.basis,
    }
    return Choice(board, column, decision)


def held_by_board(
    pod: PendingPod, budgets: Budgets, candidates: Mask, past_limits: Wait, last: Wait | None
) -> Wait | None:
    """Why the board allows none of these nodes. `past_limits` has the words for a limit."""
    board = budgets.board
    demand = board.impact.demand(pod.footprint.requests)
    within_limits = partial(board.within_limits, demand, candidates)
    if not (obstacles := dict(_obstacles(pod, demand, budgets, within_limits))):
        return None
    # While several things are in the way, one that comes and goes must not change the reason.
    reason = last.reason if last and last.reason in obstacles else next(iter(obstacles))
    condition = past_limits.condition
    if reason.cause is not Cause.LIMIT:
        log_hold(_log, pod.key, board, obstacles[reason])
        condition = condition_of(reason.cause, obstacles[reason])
    arrays = (demand * board.impact.matters).tobytes() + np.packbits(candidates).tobytes()
    question = (board.version, reason, pod.footprint.priority, arrays)
    return Wait(
        reason, condition, past_limits.wakes_on, OnBoard(board.version, candidates, question)
    )


def still_stands(wait: Wait, pod: PendingPod, draw: Draw) -> bool:
    """Whether its reason holds on a new board. This asks no rule, and ranks nothing."""
    if (seen := wait.on_board) is None:
        return wait.reason.cause is not Cause.SCORER_DOWN or draw() is None
    if (budgets := draw()) is None or budgets.board.version != seen.version:
        return False
    demand = budgets.board.impact.demand(pod.footprint.requests)
    within_limits = partial(budgets.board.within_limits, demand, seen.candidates)
    return any(wait.reason == each for each, _ in _obstacles(pod, demand, budgets, within_limits))


def preferences(
    pod: PendingPod, cluster: Cluster, candidates: Mask, weights: Mapping[str, float]
) -> Floats | None:
    """The weighted sum of the pod's soft preferences, by slot; None if none applies."""
    total = None
    for rule in SOFT_RULES:
        weight = rule.weight_under(weights)
        if weight and (scores := rule.preference(pod, cluster, candidates)) is not None:
            total = weight * scores + (0.0 if total is None else total)
    return total


def _obstacles(
    pod: PendingPod, demand: Floats, budgets: Budgets, within_limits: Callable[[], object]
) -> Iterator[tuple[Reason, str]]:
    if outage := budgets.board.measured.outage:
        yield Reason(Cause.OUTAGE), outage
    for budget, message in budgets.spent_for(pod.footprint.priority, demand):
        yield Reason(Cause.BUDGET, budget), message
    if not within_limits():
        yield Reason(Cause.LIMIT), ""
    if cooldown := budgets.board.cooldown_message():
        yield Reason(Cause.COOLDOWN), cooldown


def _favoured(pod: PendingPod, nominated: str | None, eligible: Mask, cluster: Cluster) -> Mask:
    """The node that a preemption was for; or else any that has not just rejected such a pod."""
    table = cluster.nodes
    if eligible[slot := table.slots.get(nominated or "", 0)]:
        return table.mask_of([slot])
    if shunned := cluster.shunned.get(pod.workload):
        others = eligible & ~table.mask_of(table.slots.get(node, 0) for node in shunned)
        return others if others.any() else eligible
    return eligible


def slots_of(board: Board, cluster: Cluster) -> Ints:
    table = cluster.nodes
    slots = (table.slots.get(name, 0) for name in board.criteria.nodes)
    return table.cached(("board", board.criteria.version), lambda: np.fromiter(slots, np.int64))


def _no_node(cluster: Cluster, fit: Fit, more: list[tuple[str, int]]) -> Condition:
    if not cluster.nodes.nodes:
        return condition_of(Cause.RULE, "no nodes available to schedule pods")
    counts = [*((refusal.reason, int(refusal.nodes.sum())) for refusal in fit.refusals), *more]
    summary = ", ".join(sorted(f"{count} {reason}" for reason, count in counts if count))
    return condition_of(Cause.RULE, f"0/{len(cluster.nodes.nodes)} nodes are available: {summary}.")
