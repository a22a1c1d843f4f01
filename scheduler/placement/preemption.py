"""Whether a pod that has no node should preempt, and where.

Victims are chosen as kube-scheduler chooses them, but only on a node whose accounts would then
admit the pod. Victims may make room on a node, and never in a limit or a budget alone: that is
shedding's job.
"""

from collections.abc import Iterator
from dataclasses import replace

import msgspec.structs
import numpy as np

from scheduler.accounting.accounts import Accounts
from scheduler.accounting.waiting import SCORER_DOWN, wait_for_accounts
from scheduler.cache.cluster import Change, Cluster
from scheduler.cache.pods import Pod
from scheduler.placement.fit import apply_rules
from scheduler.placement.rules import spread
from scheduler.placement.rules.registry import RULES_BEYOND_EVICTION
from scheduler.placement.victims import Candidate, candidates, rules_at_stake
from scheduler.queue.queued_pod import QueuedPod
from scheduler.queue.waits import Cause, Reason, Wait
from scoring.model.arrays import Mask, any_row
from scoring.model.refusals import AwaitingVictims, NoNode, Preemption
from scoring.model.snapshot import Snapshot

# How long a nominated pod keeps to its node while only a limit or a budget refuses it there.
PATIENCE_SECONDS = 120.0
# Or for this long, if that is longer, so that a slow reading can show that its victims have gone.
_PATIENCE_WINDOWS = 2
# As in kube-scheduler, a large cluster is searched until this many nodes, or this share, would do.
_FEWEST_CANDIDATES = 100
_SHARE_SEARCHED = 0.1
# Each costs a snapshot of its own.
_MOST_SECOND_LOOKS = 8
# How soon to look again whether the readings are good enough to preempt on.
_DOUBT_SECONDS = 5.0
_FOR_LACK_OF_A_NODE = (Cause.RULE, Cause.LIMIT, Cause.BUDGET)


def consider(
    queued: QueuedPod, wait: Wait, cluster: Cluster, accounts: Accounts | None
) -> Candidate | Wait:
    """`wait` says why no node takes the pod as things are."""
    pod = msgspec.structs.replace(queued.pod, nominated_node=queued.nominated)
    if wait.reason.cause is not Cause.SCORER_DOWN and _awaits_victims(queued, cluster):
        # New readings may yet give it a node that has room already.
        return replace(awaiting(str(queued.nominated)), on_snapshot=wait.on_snapshot)
    if wait.reason.cause not in _FOR_LACK_OF_A_NODE or not _has_lessers(pod, cluster):
        return wait

    wait = _waking_for_preemption(wait, pod, cluster)
    if not any(candidates(pod, cluster, cluster.nodes.present)):
        return wait
    if accounts is None:
        return replace(SCORER_DOWN, wakes_on=wait.wakes_on)

    slots = cluster.slots_of(accounts.snapshot.criteria)
    with_room = np.zeros(len(slots), dtype=bool)
    if wait.on_snapshot:
        with_room = wait.on_snapshot.candidates
        if not _are_surely_refused(queued, with_room, cluster, accounts):
            return replace(wait, good_for=_DOUBT_SECONDS)
    if found := _cheapest(queued, pod, cluster, accounts, credits_victims=not with_room.any()):
        return found

    everywhere = candidates(pod, cluster, cluster.nodes.present)
    possible = cluster.nodes.mask_of(each.slot for each in everywhere)[slots]
    if_limits = _noting(wait, Preemption.ONLY_PAST_LIMITS)
    return wait_for_accounts(queued, accounts, with_room | possible, if_limits)


def awaiting(node: str) -> Wait:
    return Wait(
        reason=Reason(Cause.VICTIMS, node),
        refusal=AwaitingVictims(node),
        wakes_on=frozenset(Change),
    )


def is_worth_keeping(
    queued: QueuedPod, wait: Wait, cluster: Cluster, accounts: Accounts | None
) -> bool:
    """Whether a pod may yet get the node where it holds room."""
    if wait.reason.cause is Cause.VICTIMS or not (wait.on_snapshot and accounts):
        return wait.reason.cause is not Cause.RULE
    if queued.nominated is None:
        return True
    nodes = wait.on_snapshot.candidates
    if not _includes_its_node(nodes, queued, accounts.snapshot):
        return False
    if _is_being_saved_for(queued, accounts):
        return True
    return not _are_surely_refused(queued, nodes, cluster, accounts)


def declined(pod: Pod, wait: Wait, cluster: Cluster) -> Wait:
    """Where preemption is off, a pod that might have used it is told so."""
    if wait.reason.cause not in (Cause.RULE, Cause.LIMIT) or not _has_lessers(pod, cluster):
        return wait
    if not any(candidates(pod, cluster, cluster.nodes.present)):
        return wait
    return _noting(wait, Preemption.SWITCHED_OFF)


def _has_lessers(pod: Pod, cluster: Cluster) -> bool:
    return pod.needs.may_preempt and cluster.pod_index.lowest_priority < pod.priority


def _waking_for_preemption(wait: Wait, pod: Pod, cluster: Cluster) -> Wait:
    """A rule that did not refuse first may be what rules preemption out."""
    changes = {Change.STORAGE, Change.NAMESPACE}
    for rule in rules_at_stake(pod, cluster):
        changes.update(rule.wakes_on)
    return replace(wait, wakes_on=wait.wakes_on | changes)


def _awaits_victims(queued: QueuedPod, cluster: Cluster) -> bool:
    """Unless its node has become one that no eviction would win it."""
    pod = queued.pod
    slot = cluster.nodes.slot_of(queued.nominated)
    awaited = {each.uid for each in queued.victims}
    has_victims = any(
        each.uid in awaited or (each.is_preempted and each.priority < pod.priority)
        for each in cluster.pods_on.get(slot, {}).values()
    )
    if not has_victims:
        return False
    node = cluster.nodes.mask_of([slot]) & cluster.nodes.present
    return bool(apply_rules(RULES_BEYOND_EVICTION, pod, cluster, node).feasible.any())


def _is_being_saved_for(queued: QueuedPod, accounts: Accounts) -> bool:
    """Whether budgets refuse a nominee its node, and each keeps what frees from lesser pods.

    Its turn will then come, and to give the node up would cost a second set of victims.
    """
    snapshot = accounts.snapshot
    reserved = snapshot.reservations.kept_from(queued.pod.priority - 1)
    if reserved is None:
        return False
    column = snapshot.criteria.columns[str(queued.nominated)]
    is_short = snapshot.budgets.refuses(accounts.turn_to(queued).as_if_first())[:, column]
    sites = snapshot.budgets.layout.site_of[is_short, column]
    return bool(is_short.any() and reserved[sites].all())


def _patience(snapshot: Snapshot) -> float:
    impact = snapshot.impact
    longest_window = max(impact.windows.max(initial=0), impact.budget_windows.max(initial=0))
    return max(PATIENCE_SECONDS, _PATIENCE_WINDOWS * float(longest_window))


def _are_surely_refused(
    queued: QueuedPod, nodes: Mask, cluster: Cluster, accounts: Accounts
) -> bool:
    """Whether fresh values refuse every node that has room. Missing data must cost no victim."""
    snapshot = accounts.snapshot
    is_patient = snapshot.now - queued.since < _patience(snapshot)
    if is_patient and _includes_its_node(nodes, queued, snapshot):
        return False
    known = cluster.nodes.mask_of(cluster.slots_of(snapshot.criteria))
    if (cluster.nodes.present & ~known).any():
        return False

    cost = accounts.turn_to(queued).as_if_first()
    measured = snapshot.measured
    by_limits = snapshot.limits.project(cost, nodes).lacks_headroom & measured.is_fresh
    is_budget_fresh = measured.budget_is_fresh[snapshot.budgets.layout.site_of]
    by_budgets = snapshot.budgets.refuses(cost) & is_budget_fresh
    return bool((any_row(by_limits) | any_row(by_budgets))[nodes].all())


def _cheapest(
    queued: QueuedPod, pod: Pod, cluster: Cluster, accounts: Accounts, *, credits_victims: bool
) -> Candidate | None:
    """On a node that would admit the pod with today's readings.

    A victim is credited only with what it has in flight: what it really uses is not known.
    """
    snapshot = accounts.snapshot
    if snapshot.outage or snapshot.cooldown_left:
        return None
    cost = accounts.turn_to(queued)
    admits = snapshot.admits(cost)
    searches = [admits]
    if credits_victims:
        searches.insert(0, admits | _has_commitments(snapshot))

    second_looks = _MOST_SECOND_LOOKS
    for nodes in searches:
        for found in _cheapest_first(pod, cluster, snapshot, nodes):
            column = snapshot.criteria.columns[cluster.nodes.names[found.slot]]
            if admits[column]:
                return found
            if second_looks:
                second_looks -= 1
                if snapshot.without([*found.victims, *found.leaving]).admits(cost)[column]:
                    return found
    return None


def _has_commitments(snapshot: Snapshot) -> Mask:
    """By node: whether anything but the reading counts against it, such as a victim in flight."""
    account = snapshot.limits.account
    is_committed = account.is_closed | (account.committed != 0)
    return any_row(is_committed) | any_row(snapshot.allocation.arriving != 0)


def _cheapest_first(
    pod: Pod, cluster: Cluster, snapshot: Snapshot, nodes: Mask
) -> Iterator[Candidate]:
    slots = cluster.slots_of(snapshot.criteria)
    enough = max(_FEWEST_CANDIDATES, int(_SHARE_SEARCHED * len(slots)))
    sample = []
    has_harmless = False
    for found in candidates(pod, cluster, cluster.nodes.mask_of(slots[nodes])):
        sample.append(found)
        has_harmless = has_harmless or not found.cost.violations
        if has_harmless and len(sample) >= enough:
            break
    sample.sort(key=lambda each: (each.cost, each.slot))
    return (each for each in sample if _truly_spreads(pod, each, cluster))


def _truly_spreads(pod: Pod, found: Candidate, cluster: Cluster) -> bool:
    """kube-scheduler's search credits a terminating pod to a spread that never counted it."""
    here = [each for each in found.victims if each.key in cluster.pods_on[found.slot]]
    alive = [each for each in here if not each.is_terminating]
    if not pod.needs.spread or len(alive) == len(here) + len(found.leaving):
        return True
    with cluster.supposing(cluster.nodes.names[found.slot], removed=alive):
        node = cluster.nodes.mask_of([found.slot])
        return not apply_rules([spread.RULE], pod, cluster, node).refusals


def _includes_its_node(nodes: Mask, queued: QueuedPod, snapshot: Snapshot) -> bool:
    column = snapshot.criteria.columns.get(queued.nominated or "")
    return column is not None and bool(nodes[column])


def _noting(wait: Wait, preemption: Preemption) -> Wait:
    if not isinstance(wait.refusal, NoNode):
        return wait
    return replace(wait, refusal=replace(wait.refusal, preemption=preemption))
