"""The wait of a pod that Kubernetes' rules would allow a node, and the accounts do not."""

from collections.abc import Hashable

import numpy as np

from runtime.logs import logger
from scheduler.accounting.accounts import Accounts
from scheduler.queue.queued_pod import QueuedPod
from scheduler.queue.waits import Cause, Figures, OnSnapshot, Reason, Wait
from scoring.model.arrays import Mask
from scoring.model.obstacles import Shortage, explanations, no_headroom, shortages_of, shortfall_of
from scoring.model.prices import PodCost
from scoring.model.refusals import Cooldown, Refusal, ScorerDown
from scoring.model.snapshot import Snapshot
from scoring.ranking.tracing import log_pause

_log = logger("scheduler")

SCORER_DOWN = Wait(reason=Reason(Cause.SCORER_DOWN), refusal=ScorerDown())


def wait_for_accounts(
    queued: QueuedPod, accounts: Accounts, candidates: Mask, if_limits: Wait
) -> Wait:
    """Why none of these nodes admits the pod. `if_limits` serves where limits are the cause."""
    snapshot = accounts.snapshot
    cost = accounts.turn_to(queued)
    shortages = shortages_of(snapshot, cost, candidates)
    obstacles = _obstacles(snapshot, cost, candidates, shortages)

    # While several things are in the way, one that comes and goes must not change the reason.
    if queued.wait and queued.wait.reason in obstacles:
        reason = queued.wait.reason
    else:
        reason = next(iter(obstacles), Reason(Cause.LIMIT))

    refusal = if_limits.refusal
    if reason.cause is not Cause.LIMIT:
        refusal = _pause(snapshot, cost, reason, obstacles[reason])
        log_pause(_log, queued.pod.key, snapshot, refusal)
    site_keys = snapshot.budgets.layout.site_keys
    on_snapshot = OnSnapshot(
        version=snapshot.version,
        reason=reason,
        candidates=candidates,
        question=(reason, _question(queued, snapshot, cost, candidates)),
        sites=tuple(site_keys[site] for each in shortages for site in each.sites),
    )
    figures = None
    if reason.cause is Cause.BUDGET:
        figures = _figures(snapshot, cost, obstacles[reason], shortages)
    return Wait(
        reason=reason,
        refusal=refusal,
        wakes_on=if_limits.wakes_on,
        on_snapshot=on_snapshot,
        figures=figures,
    )


def still_stands(wait: Wait, queued: QueuedPod, accounts: Accounts | None) -> bool:
    """Whether its reason holds under new accounts. This asks no rule, and ranks nothing."""
    seen = wait.on_snapshot
    if seen is None:
        return wait.reason.cause is not Cause.SCORER_DOWN or accounts is None
    if accounts is None or accounts.snapshot.version != seen.version:
        return False
    cost = accounts.turn_to(queued)
    shortages = shortages_of(accounts.snapshot, cost, seen.candidates)
    return seen.reason in _obstacles(accounts.snapshot, cost, seen.candidates, shortages)


def _obstacles(
    snapshot: Snapshot, cost: PodCost, candidates: Mask, shortages: list[Shortage]
) -> dict[Reason, list[Shortage]]:
    """Each true reason to wait, the most telling first. A budget's comes with its shortages."""
    obstacles: dict[Reason, list[Shortage]] = {}
    if snapshot.outage:
        obstacles[Reason(Cause.OUTAGE)] = []
    for to_blame in explanations(shortages):
        is_alone = len(to_blame) == 1
        name = snapshot.budgets.layout.names[to_blame[0].row] if is_alone else ""
        obstacles[Reason(Cause.BUDGET, name)] = to_blame
    if not snapshot.limits.allow(cost, candidates).any():
        obstacles[Reason(Cause.LIMIT)] = []
    if snapshot.cooldown_left:
        obstacles[Reason(Cause.COOLDOWN)] = []
    return obstacles


def _pause(snapshot: Snapshot, cost: PodCost, reason: Reason, to_blame: list[Shortage]) -> Refusal:
    if reason.cause is Cause.OUTAGE and snapshot.outage:
        return snapshot.outage
    if reason.cause is Cause.BUDGET:
        return no_headroom(snapshot, cost, to_blame)
    return Cooldown(snapshot.criteria.cooldown)


def _figures(
    snapshot: Snapshot, cost: PodCost, named: list[Shortage], shortages: list[Shortage]
) -> Figures:
    rows = {each.row for each in named}
    others = [each for each in shortages if each.is_decisive and each.row not in rows]
    holding = [*named, *others]
    return Figures(
        shortfalls=tuple(shortfall_of(snapshot, cost, each) for each in holding),
        other_refusals=no_headroom(snapshot, cost, others).budgets,
        goes_by_shares=any(snapshot.budgets.layout.shares[each.row] for each in holding),
    )


def _question(queued: QueuedPod, snapshot: Snapshot, cost: PodCost, candidates: Mask) -> Hashable:
    """All that the accounts can see of a pod."""
    if queued.node:
        return queued
    demand = cost.demand or snapshot.demand_of(queued.pod)
    matters = snapshot.impact.matters
    return (
        snapshot.version,
        queued.pod.priority,
        demand.at_first[:, matters].tobytes(),
        demand.lasting[:, matters].tobytes(),
        cost.lacks_requests,
        demand.likely[:, matters].tobytes(),
        None if cost.held_by is None else cost.held_by.tobytes(),
        np.packbits(candidates).tobytes(),
    )
