"""Choosing a pod's node: the rules, then the board's ranking plus soft preferences."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from kube.objects import Json
from runtime.logs import logger
from scheduler.accounting.reservations import Budgets
from scheduler.cache.cluster import Cluster
from scheduler.cache.pods import Condition, PendingPod
from scheduler.placement.decision import details_of, summary_of
from scheduler.placement.filtering import Fit, find_feasible
from scheduler.placement.rules.registry import SOFT_RULES
from scheduler.queue.queued_pod import Entry
from scheduler.queue.waits import Cause, OnBoard, Reason, Wait, condition_of
from scoring.model.arrays import Floats, Ints, Mask
from scoring.model.draw import Applicant
from scoring.model.snapshot import Board
from scoring.ranking.report import UNKNOWN_NODE, log_hold, log_ranking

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
    totals: Floats
    """Scores plus preferences, by column; -inf for a node that is refused."""
    decision: Json
    details: Json


def choose(entry: Entry, cluster: Cluster, draw: Draw) -> Choice | Wait:
    fit = find_feasible(pod := entry.pod, cluster)
    if not fit.feasible.any():
        reason = Reason(Cause.RULE, fit.refusals[-1].rule.name if fit.refusals else "")
        return Wait(reason, _no_node(cluster, _counts(fit, (), fit.feasible)), fit.wakes_on)
    if (budgets := draw()) is None:
        return SCORER_DOWN._replace(wakes_on=fit.wakes_on)
    board, slots = budgets.board, slots_of(budgets.board, cluster)
    candidates, applicant = fit.feasible[slots], budgets.applicant(entry)
    affordable = candidates & board.has_budget(applicant) if board.budgets.names else candidates
    ranking = board.rank(applicant, pod.weights, affordable)
    log_ranking(_log, pod.key, board, ranking)
    if board.measured.outage or board.cooldown_left or not ranking.eligible.any():
        refusals = board.refusals(board.rank(applicant, {}, candidates))
        counts = _counts(fit, refusals, candidates)
        past_limits = Wait(Reason(Cause.LIMIT), _no_node(cluster, counts), fit.wakes_on)
        return held_by_board(entry, budgets, candidates, past_limits)
    eligible = np.zeros(cluster.nodes.size, dtype=bool)
    eligible[slots] = ranking.eligible
    bonus = preferences(pod, cluster, eligible, board.criteria.preferences)
    totals = contest = ranking.totals(None if bonus is None else bonus[slots])
    if (favoured := _favoured(pod, entry.nominated, eligible, cluster)) is not eligible:
        contest = np.where(favoured[slots], totals, -np.inf)
    column = board.highest(ranking, contest)
    counts = _counts(fit, board.refusals(ranking) if ranking.refused.any() else (), candidates)
    counts.append(("have no room in a budget", int(np.count_nonzero(candidates != affordable))))
    summary = summary_of(board, ranking, totals, column)
    return Choice(
        board, column, totals, summary, details_of(board, ranking, totals, column, counts)
    )


def held_by_board(entry: Entry, budgets: Budgets, candidates: Mask, past_limits: Wait) -> Wait:
    """Why the board allows none of these nodes. `past_limits` has the words for a limit."""
    board, applicant = budgets.board, budgets.applicant(entry)
    obstacles = dict(_obstacles(board, applicant, candidates)) or {Reason(Cause.LIMIT): None}
    # While several things are in the way, one that comes and goes must not change the reason.
    last = entry.wait and entry.wait.reason
    reason = last if last and last in obstacles else next(iter(obstacles))
    sites, condition = obstacles[reason], past_limits.condition
    if reason.cause is not Cause.LIMIT:
        message = _message(board, applicant, candidates, reason, sites)
        log_hold(_log, entry.pod.key, board, message)
        condition = condition_of(reason.cause, message)
    demand = None if applicant.demand is None else applicant.demand * board.impact.matters
    arrays = (demand, applicant.holds, np.packbits(np.append(candidates, applicant.is_overdue)))
    traits = b"".join(each.tobytes() for each in arrays if each is not None)
    question = (board.version, reason, entry.pod.footprint.priority, traits, entry.node and entry)
    spent = (each for each in obstacles.values() if each is not None)
    keys = tuple(board.budgets.site_keys[at] for each in spent for at in each)
    on_board = OnBoard(board.version, reason, candidates, question, keys)
    return Wait(reason, condition, past_limits.wakes_on, on_board)


def still_stands(wait: Wait, entry: Entry, draw: Draw) -> bool:
    """Whether its reason holds on a new board. This asks no rule, and ranks nothing."""
    if (seen := wait.on_board) is None:
        return wait.reason.cause is not Cause.SCORER_DOWN or draw() is None
    if (budgets := draw()) is None or budgets.board.version != seen.version:
        return False
    obstacles = _obstacles(budgets.board, budgets.applicant(entry), seen.candidates)
    return any(reason == seen.reason for reason, _ in obstacles)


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
    board: Board, pod: Applicant, candidates: Mask
) -> Iterator[tuple[Reason, Ints | None]]:
    """Each with the sites that are spent, if it is a budget."""
    if board.measured.outage:
        yield Reason(Cause.OUTAGE), None
    for sites in board.spent_sites(pod, candidates):
        yield Reason(Cause.BUDGET, board.budgets.site_keys[sites[0]][0]), sites
    if not board.within_limits(pod, candidates).any():
        yield Reason(Cause.LIMIT), None
    if board.cooldown_left:
        yield Reason(Cause.COOLDOWN), None


def _message(board: Board, pod: Applicant, nodes: Mask, reason: Reason, sites: Ints | None) -> str:
    if sites is None:
        return str(
            board.measured.outage if reason.cause is Cause.OUTAGE else board.cooldown_message()
        )
    has_room = ~board.spending.spent(pod._replace(kept=None)) & nodes
    is_kept = (has_room & np.isin(board.budgets.site_of, sites)).any()
    ahead = ", counting a pod that goes first" if is_kept else ""
    return board.spending.message(sites, for_a_pod=True) + ahead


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


def _counts(fit: Fit, by_board: Iterable[tuple[str, Mask]], known: Mask) -> list[tuple[str, int]]:
    """How many nodes each cause refuses. `known` are the feasible ones that the board has."""
    refusals = (*((each.reason, each.nodes) for each in fit.refusals), *by_board)
    counts = [(cause, int(np.count_nonzero(nodes))) for cause, nodes in refusals]
    return [*counts, (UNKNOWN_NODE, int(np.count_nonzero(fit.feasible) - np.count_nonzero(known)))]


def _no_node(cluster: Cluster, counts: list[tuple[str, int]]) -> Condition:
    if not cluster.nodes.nodes:
        return condition_of(Cause.RULE, "no nodes available to schedule pods")
    summary = ", ".join(sorted(f"{count} {reason}" for reason, count in counts if count))
    return condition_of(Cause.RULE, f"0/{len(cluster.nodes.nodes)} nodes are available: {summary}.")
