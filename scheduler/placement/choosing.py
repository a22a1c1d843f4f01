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
from scheduler.queue.queued_pod import QueuedPod
from scheduler.queue.waits import Cause, OnSnapshot, Reason, Wait, condition_of
from scoring.model.arrays import Floats, Ints, Mask
from scoring.model.draw import PodCost
from scoring.model.snapshot import Snapshot
from scoring.ranking.report import UNKNOWN_NODE, log_hold, log_ranking

_log = logger("scheduler")

Draw = Callable[[], Budgets | None]
"""Gives the board of this pass, with its budgets; None while the scorer is down."""

SCORER_DOWN = Wait(
    Reason(Cause.SCORER_DOWN), condition_of(Cause.SCORER_DOWN, "Berth's scorer is not answering")
)


class Choice(NamedTuple):
    snapshot: Snapshot
    column: int
    """The node's place on the board."""
    totals: Floats
    """Scores plus preferences, by column; -inf for a node that is refused."""
    decision: Json
    details: Json


def choose(queued: QueuedPod, cluster: Cluster, draw: Draw) -> Choice | Wait:
    fit = find_feasible(pod := queued.pod, cluster)
    if not fit.feasible.any():
        reason = Reason(Cause.RULE, fit.refusals[-1].rule.name if fit.refusals else "")
        return Wait(reason, _no_node(cluster, _counts(fit, (), fit.feasible)), fit.wakes_on)
    if (budgets := draw()) is None:
        return SCORER_DOWN._replace(wakes_on=fit.wakes_on)
    snapshot, slots = budgets.snapshot, slots_of(budgets.snapshot, cluster)
    candidates, cost_of = fit.feasible[slots], budgets.cost_of(queued)
    affordable = candidates & snapshot.has_budget(cost_of) if snapshot.budgets.names else candidates
    ranking = snapshot.rank(cost_of, pod.weights, affordable)
    log_ranking(_log, pod.key, snapshot, ranking)
    if snapshot.measured.outage or snapshot.cooldown_left or not ranking.eligible.any():
        refusals = snapshot.refusals(snapshot.rank(cost_of, {}, candidates))
        counts = _counts(fit, refusals, candidates)
        past_limits = Wait(Reason(Cause.LIMIT), _no_node(cluster, counts), fit.wakes_on)
        return held_by_snapshot(queued, budgets, candidates, past_limits)
    eligible = np.zeros(cluster.nodes.size, dtype=bool)
    eligible[slots] = ranking.eligible
    bonus = preferences(pod, cluster, eligible, snapshot.criteria.preferences)
    totals = contest = ranking.totals(None if bonus is None else bonus[slots])
    if (favoured := _favoured(pod, queued.nominated, eligible, cluster)) is not eligible:
        contest = np.where(favoured[slots], totals, -np.inf)
    column = snapshot.highest(ranking, contest)
    counts = _counts(fit, snapshot.refusals(ranking) if ranking.refused.any() else (), candidates)
    counts.append(("have no room in a budget", int(np.count_nonzero(candidates != affordable))))
    summary = summary_of(snapshot, ranking, totals, column)
    return Choice(
        snapshot, column, totals, summary, details_of(snapshot, ranking, totals, column, counts)
    )


def held_by_snapshot(
    queued: QueuedPod, budgets: Budgets, candidates: Mask, past_limits: Wait
) -> Wait:
    """Why the board allows none of these nodes. `past_limits` has the words for a limit."""
    snapshot, cost_of = budgets.snapshot, budgets.cost_of(queued)
    obstacles = dict(_obstacles(snapshot, cost_of, candidates)) or {Reason(Cause.LIMIT): None}
    # While several things are in the way, one that comes and goes must not change the reason.
    last = queued.wait and queued.wait.reason
    reason = last if last and last in obstacles else next(iter(obstacles))
    sites, condition = obstacles[reason], past_limits.condition
    if reason.cause is not Cause.LIMIT:
        message = _message(snapshot, cost_of, candidates, reason, sites)
        log_hold(_log, queued.pod.key, snapshot, message)
        condition = condition_of(reason.cause, message)
    demand = None if cost_of.demand is None else cost_of.demand * snapshot.impact.matters
    arrays = (demand, cost_of.holds, np.packbits(np.append(candidates, cost_of.is_overdue)))
    traits = b"".join(each.tobytes() for each in arrays if each is not None)
    question = (
        snapshot.version,
        reason,
        queued.pod.footprint.priority,
        traits,
        queued.node and queued,
    )
    spent = (each for each in obstacles.values() if each is not None)
    keys = tuple(snapshot.budgets.site_keys[at] for each in spent for at in each)
    on_snapshot = OnSnapshot(snapshot.version, reason, candidates, question, keys)
    return Wait(reason, condition, past_limits.wakes_on, on_snapshot)


def still_stands(wait: Wait, queued: QueuedPod, draw: Draw) -> bool:
    """Whether its reason holds on a new board. This asks no rule, and ranks nothing."""
    if (seen := wait.on_snapshot) is None:
        return wait.reason.cause is not Cause.SCORER_DOWN or draw() is None
    if (budgets := draw()) is None or budgets.snapshot.version != seen.version:
        return False
    obstacles = _obstacles(budgets.snapshot, budgets.cost_of(queued), seen.candidates)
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
    snapshot: Snapshot, pod: PodCost, candidates: Mask
) -> Iterator[tuple[Reason, Ints | None]]:
    """Each with the sites that are spent, if it is a budget."""
    if snapshot.measured.outage:
        yield Reason(Cause.OUTAGE), None
    for sites in snapshot.spent_sites(pod, candidates):
        yield Reason(Cause.BUDGET, snapshot.budgets.site_keys[sites[0]][0]), sites
    if not snapshot.within_limits(pod, candidates).any():
        yield Reason(Cause.LIMIT), None
    if snapshot.cooldown_left:
        yield Reason(Cause.COOLDOWN), None


def _message(
    snapshot: Snapshot, pod: PodCost, nodes: Mask, reason: Reason, sites: Ints | None
) -> str:
    if sites is None:
        return str(
            snapshot.measured.outage
            if reason.cause is Cause.OUTAGE
            else snapshot.cooldown_message()
        )
    has_room = ~snapshot.spending.spent(pod._replace(kept=None)) & nodes
    is_kept = (has_room & np.isin(snapshot.budgets.site_of, sites)).any()
    ahead = ", counting a pod that goes first" if is_kept else ""
    return snapshot.spending.message(sites, for_a_pod=True) + ahead


def _favoured(pod: PendingPod, nominated: str | None, eligible: Mask, cluster: Cluster) -> Mask:
    """The node that a preemption was for; or else any that has not just rejected such a pod."""
    table = cluster.nodes
    if eligible[slot := table.slots.get(nominated or "", 0)]:
        return table.mask_of([slot])
    if shunned := cluster.shunned.get(pod.controller):
        others = eligible & ~table.mask_of(table.slots.get(node, 0) for node in shunned)
        return others if others.any() else eligible
    return eligible


def slots_of(snapshot: Snapshot, cluster: Cluster) -> Ints:
    table = cluster.nodes
    slots = (table.slots.get(name, 0) for name in snapshot.criteria.nodes)
    return table.cached(("board", snapshot.criteria.version), lambda: np.fromiter(slots, np.int64))


def _counts(
    fit: Fit, by_snapshot: Iterable[tuple[str, Mask]], known: Mask
) -> list[tuple[str, int]]:
    """How many nodes each cause refuses. `known` are the feasible ones that the board has."""
    refusals = (*((each.reason, each.nodes) for each in fit.refusals), *by_snapshot)
    counts = [(cause, int(np.count_nonzero(nodes))) for cause, nodes in refusals]
    return [*counts, (UNKNOWN_NODE, int(np.count_nonzero(fit.feasible) - np.count_nonzero(known)))]


def _no_node(cluster: Cluster, counts: list[tuple[str, int]]) -> Condition:
    if not cluster.nodes.nodes:
        return condition_of(Cause.RULE, "no nodes available to schedule pods")
    summary = ", ".join(sorted(f"{count} {reason}" for reason, count in counts if count))
    return condition_of(Cause.RULE, f"0/{len(cluster.nodes.nodes)} nodes are available: {summary}.")
