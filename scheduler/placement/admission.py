"""How a pod is admitted.

A node admits a pod if all of these hold:

1. Kubernetes' rules allow the pod there.
2. Every budget that covers the node has headroom for what the pod would draw. A budget's
   `podSelector`, `exemptPriority` and `maxWait` can let a pod off this.
3. Every limit on the node has headroom too.
4. Nothing pauses every pod: the scorer is up, no query has failed for long, and no cooldown runs.

Headroom is defined in `scoring/model/account.py`, and what a pod draws in `scoring/model/draw.py`.
A pod that some node admits goes on to be placed. Any other gets a wait, which says why.

Masks of nodes are by *slot* where they come from the rules, and by *column* from the accounts.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from runtime.logs import logger
from scheduler.accounting.accounts import Accounts
from scheduler.accounting.waiting import SCORER_DOWN, wait_for_accounts
from scheduler.cache.cluster import Cluster
from scheduler.placement.filtering import find_feasible, reachable_nodes
from scheduler.placement.fit import Fit
from scheduler.placement.rules.unsupported import is_sure_of
from scheduler.queue.assumed import without_own_room
from scheduler.queue.queued_pod import QueuedPod
from scheduler.queue.waits import Cause, Reason, Wait
from scoring.model.arrays import Mask
from scoring.model.limit_accounts import Projection
from scoring.model.refusals import NodeCause, NodeRefusal, NoNode
from scoring.ranking.tracing import log_refused_nodes

_log = logger("scheduler")


class Admission(NamedTuple):
    """Each field narrows the one before it."""

    queued: QueuedPod
    accounts: Accounts
    fit: Fit
    """What the rules allow, by slot."""
    candidates: Mask
    """Those of them that the scorer knows, by column."""
    affordable: Mask
    """Those that the budgets allow."""
    projection: Projection
    """Its eligible nodes are those that the limits allow too."""

    def refused_counts(self) -> list[tuple[NodeRefusal, int]]:
        without_budget = _count(self.candidates) - _count(self.affordable)
        counts = _refused_counts(self.fit, self.candidates, self.projection)
        return [*counts, (NodeCause.NO_BUDGET, without_budget)]


def admit_pod(
    queued: QueuedPod, cluster: Cluster, accounts: Accounts | None, *, paid_for: Mask | None = None
) -> Admission | Wait:
    """There are no accounts while the scorer is down.

    For a gang's member, `paid_for` are the columns where its gang has found it room in the budgets.
    """
    with without_own_room(queued, cluster):
        fit = find_feasible(queued.pod, cluster)
    if not fit.feasible.any():
        return _wait_for_rules(fit, cluster)
    if accounts is None:
        return replace(SCORER_DOWN, wakes_on=fit.wakes_on)

    snapshot = accounts.snapshot
    cost = accounts.turn_to(queued)
    is_paused = snapshot.outage or snapshot.cooldown_left
    slots = cluster.slots_of(snapshot.criteria)
    candidates = fit.feasible[slots]
    affordable = candidates
    if paid_for is not None:
        affordable = candidates & paid_for
    elif snapshot.budgets.layout.names:
        has_budget = snapshot.has_budget(cost)
        affordable = candidates & has_budget
        # A pod that cannot be narrowed could go to any node, even one that is full for now.
        if not is_sure_of(queued.pod, cluster):
            short = reachable_nodes(queued.pod, cluster)[slots] & ~has_budget
            if short.any():
                candidates = short
                affordable = np.zeros_like(affordable)
    projection = snapshot.limits.project(cost, affordable)
    log_refused_nodes(_log, queued.pod.key, projection)

    if is_paused or not projection.eligible.any():
        counts = _refused_counts(fit, candidates, snapshot.limits.project(cost, candidates))
        if_limits = _no_node(Reason(Cause.LIMIT), counts, fit, cluster)
        return wait_for_accounts(queued, accounts, candidates, if_limits)
    return Admission(
        queued=queued,
        accounts=accounts,
        fit=fit,
        candidates=candidates,
        affordable=affordable,
        projection=projection,
    )


def _wait_for_rules(fit: Fit, cluster: Cluster) -> Wait:
    last_rule = fit.refusals[-1].rule.name if fit.refusals else ""
    return _no_node(Reason(Cause.RULE, last_rule), _counts_by_rules(fit), fit, cluster)


def _no_node(
    reason: Reason, counts: list[tuple[NodeRefusal, int]], fit: Fit, cluster: Cluster
) -> Wait:
    refusal = NoNode(nodes=len(cluster.nodes.nodes), counts=tuple(counts))
    return Wait(reason=reason, refusal=refusal, wakes_on=fit.wakes_on)


def _refused_counts(
    fit: Fit, candidates: Mask, projection: Projection
) -> list[tuple[NodeRefusal, int]]:
    counts = _counts_by_rules(fit)
    if projection.refused.any():
        counts += [(cause, _count(nodes)) for cause, nodes in projection.causes()]
    unknown = _count(fit.feasible) - _count(candidates)
    return [*counts, (NodeCause.UNKNOWN_TO_THE_SCORER, unknown)]


def _counts_by_rules(fit: Fit) -> list[tuple[NodeRefusal, int]]:
    return [(each.reason, _count(each.nodes)) for each in fit.refusals]


def _count(nodes: Mask) -> int:
    return int(np.count_nonzero(nodes))
