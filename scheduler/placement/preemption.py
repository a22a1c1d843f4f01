"""Whether a pod that has no node should preempt, and where."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from scheduler.accounting.reservations import Budgets
from scheduler.cache.cluster import Change, Cluster
from scheduler.cache.pods import PendingPod
from scheduler.placement.choosing import SCORER_DOWN, Draw, held_by_snapshot, slots_of
from scheduler.placement.filtering import apply_rules
from scheduler.placement.rules import spread
from scheduler.placement.rules.interface import OTHER_ENGINE
from scheduler.placement.rules.registry import RULES
from scheduler.placement.victims import Candidate, candidates, rules_at_stake
from scheduler.queue.queued_pod import QueuedPod
from scheduler.queue.waits import Cause, Reason, Wait, condition_of
from scoring.model.arrays import Mask
from scoring.model.snapshot import Snapshot

# How long a nominated pod keeps to its node while only a limit or a budget refuses it there.
PATIENCE_SECONDS = 120.0
# As in kube-scheduler, a large cluster is searched until this many nodes, or a tenth, would do.
_FEWEST_CANDIDATES = 100
_MOST_BOARDS_REDRAWN = 8
# How soon to look again whether the readings are good enough to preempt on.
_DOUBT_SECONDS = 5.0
_FOR_LACK_OF_A_NODE = (Cause.RULE, Cause.LIMIT, Cause.BUDGET)


def consider(
    queued: QueuedPod, wait: Wait, cluster: Cluster, draw: Draw, now: float
) -> Candidate | Wait:
    """`wait` says why no node takes the pod as things are."""
    pod = replace(queued.pod, nominated_node=queued.nominated)
    if wait.reason.cause is not Cause.SCORER_DOWN and _awaits_victims(queued, cluster):
        # New readings may yet give it a node that has room already.
        return awaiting(str(queued.nominated))._replace(on_snapshot=wait.on_snapshot)
    if wait.reason.cause not in _FOR_LACK_OF_A_NODE or not _has_lessers(pod, cluster):
        return wait
    # A rule that did not refuse first may be what rules preemption out.
    more = (change for rule in rules_at_stake(pod, cluster) for change in rule.wakes_on)
    wait = wait._replace(wakes_on=wait.wakes_on.union([Change.STORAGE, Change.NAMESPACE], more))
    if not any(candidates(pod, cluster, cluster.nodes.present)):
        return wait
    if (budgets := draw()) is None:
        return SCORER_DOWN._replace(wakes_on=wait.wakes_on)
    slots = slots_of(budgets.snapshot, cluster)
    with_room = (
        wait.on_snapshot.candidates if wait.on_snapshot else np.zeros(len(slots), dtype=bool)
    )
    if wait.on_snapshot and not _are_refused(queued, with_room, cluster, budgets, now):
        return wait._replace(good_for=_DOUBT_SECONDS)
    # Victims may make room on a node, but never in a limit or a budget alone.
    if found := _best(queued, pod, cluster, budgets, credits_victims=not with_room.any()):
        return found
    possible = cluster.nodes.mask_of(
        each.slot for each in candidates(pod, cluster, cluster.nodes.present)
    )
    wait = _adding(wait, "Preemption would make room only on nodes that a limit refuses.")
    return held_by_snapshot(queued, budgets, with_room | possible[slots], wait)


def awaiting(node: str) -> Wait:
    message = f"No node has room, so pods of lower priority are being preempted on {node}."
    return Wait(
        Reason(Cause.VICTIMS, node), condition_of(Cause.VICTIMS, message), frozenset(Change)
    )


def is_worth_keeping(
    queued: QueuedPod, wait: Wait, cluster: Cluster, draw: Draw, now: float
) -> bool:
    """Whether a pod may yet get the node where it holds room."""
    if wait.reason.cause is Cause.VICTIMS or not wait.on_snapshot or not (budgets := draw()):
        return wait.reason.cause is not Cause.RULE
    nodes = wait.on_snapshot.candidates
    return queued.nominated is None or (
        _includes_its_node(nodes, queued, budgets.snapshot)
        and not _are_refused(queued, nodes, cluster, budgets, now)
    )


def declined(pod: PendingPod, wait: Wait, cluster: Cluster) -> Wait:
    """Where preemption is off, a pod that might have used it is told so."""
    if wait.reason.cause not in (Cause.RULE, Cause.LIMIT) or not _has_lessers(pod, cluster):
        return wait
    if not any(candidates(pod, cluster, cluster.nodes.present)):
        return wait
    remedy = f"switch preemption on and grant its rights, or {OTHER_ENGINE}"
    return _adding(wait, f"The lightweight engine does not preempt here; for that, {remedy}.")


def _has_lessers(pod: PendingPod, cluster: Cluster) -> bool:
    lowest = min(cluster.occupants.priorities.by_key, default=pod.footprint.priority)
    return pod.needs.may_preempt and lowest < pod.footprint.priority


def _awaits_victims(queued: QueuedPod, cluster: Cluster) -> bool:
    """Unless its node has become one that no eviction would win it."""
    pod, slot = queued.pod, cluster.nodes.slots.get(queued.nominated or "", 0)
    awaited = {each.uid for each in queued.victims}
    if not any(
        each.uid in awaited
        or (each.is_preempted and each.footprint.priority < pod.footprint.priority)
        for each in cluster.pods_on.get(slot, {}).values()
    ):
        return False
    fixed = [rule for rule in RULES if not rule.eviction_helps]
    node = cluster.nodes.mask_of([slot]) & cluster.nodes.present
    return bool(apply_rules(fixed, pod, cluster, node).feasible.any())


def _are_refused(
    queued: QueuedPod, nodes: Mask, cluster: Cluster, budgets: Budgets, now: float
) -> bool:
    """Whether fresh values refuse every node that has room. Missing data must cost no victim."""
    snapshot, pod = budgets.snapshot, budgets.cost_of(queued)._replace(kept=None)
    if now - queued.since < PATIENCE_SECONDS and _includes_its_node(nodes, queued, snapshot):
        return False
    is_past: Mask = snapshot.rank(pod, {}, nodes).past_worst & snapshot.measured.is_fresh
    is_spent: Mask = (
        snapshot.spending.spent(pod) & snapshot.measured.budget_is_fresh[snapshot.budgets.site_of]
    )
    is_unknown = cluster.nodes.present & ~cluster.nodes.mask_of(slots_of(snapshot, cluster))
    return bool(np.vstack([is_past, is_spent])[:, nodes].any(axis=0).all() and not is_unknown.any())


def _best(
    queued: QueuedPod, pod: PendingPod, cluster: Cluster, budgets: Budgets, *, credits_victims: bool
) -> Candidate | None:
    """The cheapest, on a node that limits and budgets would allow with today's readings.

    A victim is credited only with what it has in flight: what it really uses is not known.
    """
    snapshot, slots = budgets.snapshot, slots_of(budgets.snapshot, cluster)
    if snapshot.measured.outage or snapshot.cooldown_left:
        return None
    is_allowed = _allowed(queued, budgets)
    searches = [
        is_allowed | snapshot.arriving.any(axis=0) | snapshot.in_flight.any(axis=0)
    ] * credits_victims
    enough, redraws = max(_FEWEST_CANDIDATES, len(slots) // 10), itertools.count()
    for nodes in (*searches, is_allowed):
        among = cluster.nodes.mask_of(slots[nodes])
        for each in sorted(_sample(candidates(pod, cluster, among), enough), key=lambda c: c[:2]):
            column = snapshot.criteria.columns[cluster.nodes.names[each.slot]]
            if not _truly_spreads(pod, each, cluster):
                continue
            if is_allowed[column]:
                return each
            is_worth_a_look = next(redraws) < _MOST_BOARDS_REDRAWN
            if (
                is_worth_a_look
                and _allowed(queued, budgets.without([*each.victims, *each.leaving]))[column]
            ):
                return each
    return None


def _truly_spreads(pod: PendingPod, found: Candidate, cluster: Cluster) -> bool:
    """kube-scheduler's search credits a terminating pod to a spread that never counted it."""
    alive = [each for each in found.victims if not each.footprint.is_terminating]
    if not pod.needs.spread or len(alive) == len(found.victims) + len(found.leaving):
        return True
    with cluster.supposing(cluster.nodes.names[found.slot], removed=alive):
        node = cluster.nodes.mask_of([found.slot])
        return not apply_rules([spread.RULE], pod, cluster, node).refusals


def _includes_its_node(nodes: Mask, queued: QueuedPod, snapshot: Snapshot) -> bool:
    column = snapshot.criteria.columns.get(queued.nominated or "")
    return column is not None and bool(nodes[column])


def _allowed(queued: QueuedPod, budgets: Budgets) -> Mask:
    pod = budgets.cost_of(queued)
    return budgets.snapshot.within_limits(pod, budgets.snapshot.has_budget(pod))


def _sample(found: Iterator[Candidate], enough: int) -> Iterator[Candidate]:
    has_harmless = False
    for count, each in enumerate(found, 1):
        yield each
        has_harmless |= not each.cost.violations
        if count >= enough and has_harmless:
            return


def _adding(wait: Wait, sentence: str) -> Wait:
    message = f"{wait.condition.message} {sentence}"
    return wait._replace(condition=wait.condition._replace(message=message))
