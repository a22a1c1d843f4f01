"""Placing a gang: all of its pods or none, and at one site if some site could ever hold it.

The whole gang is put to the accounts first, so it waits, reserves room and asks for room as one
large pod would. Nothing is held until every member has a node, so two gangs cannot deadlock.
"""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from kube.gangs import Gang
from scheduler.accounting.accounts import Accounts
from scheduler.accounting.costs import cost_alone
from scheduler.cache.cluster import Change, Cluster
from scheduler.cache.pods import Pod
from scheduler.placement.admission import Admission, admit_pod
from scheduler.placement.choosing import Choice, choose, supposing
from scheduler.placement.filtering import usable_nodes
from scheduler.queue.queued_pod import GangAsk, PodGroup, QueuedPod
from scheduler.queue.waits import Cause, Reason, Wait
from scoring.model.arrays import SLACK, Ints, Mask, any_row
from scoring.model.refusals import GangWithoutRoom, IncompleteGang
from scoring.model.snapshot import Snapshot

# A leader that has no workers by then is taken to be one whose workers wait for it.
LEADER_PATIENCE_SECONDS = 10.0
# A gang that does not fit together is tried again this often, as readings may have moved.
_RETRY_SECONDS = 2.0
# This bounds the time that one gang takes.
_MOST_SITES_TRIED = 16


def members_to_place(
    gang: Gang, waiting: Sequence[QueuedPod], cluster: Cluster, now: float
) -> PodGroup | Wait:
    """Those that go together next. Once a gang is whole, any further pod goes alone."""
    size = cluster.size_of(gang)
    placed = len(cluster.members_of(gang))
    if size is not None:
        size = _size_from_now_on(gang, size, waiting, cluster)
        # A member that no budget concerns has passed the gate alone, and may await the others.
        missing = size - placed - cluster.unheld_in(gang)
        # A gang that has started gains nothing by keeping its other pods out.
        if placed or len(waiting) >= missing:
            return tuple(waiting[: max(missing, 1)])
    leader = waiting[0]
    is_alone = gang.leads_its_workers and len(waiting) == 1
    if size and is_alone and now - leader.waiting_since >= LEADER_PATIENCE_SECONDS:
        return (leader, *(_stand_in(leader, number) for number in range(1, size)))
    return Wait(
        reason=Reason(Cause.GANG, "incomplete"),
        refusal=IncompleteGang(size),
        wakes_on=frozenset({Change.POD_GROUP}),
        good_for=_RETRY_SECONDS if is_alone else np.inf,
    )


def place_gang(group: PodGroup, cluster: Cluster, accounts: Accounts | None) -> list[Choice] | Wait:
    """It leaves everything as it was."""
    if accounts is None:
        wait = admit_pod(group[0], cluster, accounts)
        return wait if isinstance(wait, Wait) else _without_room(group)

    snapshot = accounts.snapshot
    # The one that draws most decides the site. A launcher may run anywhere.
    draws = {each: _draw_of(each.pod, cluster, snapshot) for each in group}
    members = sorted(group, key=lambda each: -draws[each])
    lead = members[0]
    ask = GangAsk(pods=tuple(each.pod for each in group if draws[each] or each is lead))
    lead.speaks_for = ask
    sites = _sites_to_span(lead, cluster, accounts)
    lead.speaks_for = ask._replace(site_share=1 / sites)
    # The queue knows a gang by its first pod, which reserves and asks for room in its name.
    group[0].speaks_for = lead.speaks_for
    whole = admit_pod(lead, cluster, accounts)
    if isinstance(whole, Wait):
        return whole

    everywhere = np.ones(len(snapshot.criteria.nodes), dtype=bool)
    for nodes in [everywhere] if sites > 1 else _sites_best_first(whole, cluster):
        outcome = _place_among(nodes, members, cluster, accounts)
        if outcome is not None:
            return outcome
    return _without_room(group)


def _size_from_now_on(gang: Gang, size: int, waiting: Sequence[QueuedPod], cluster: Cluster) -> int:
    """A Job near its end makes fewer pods, and the gang must not wait for the others."""
    jobs = {cluster.job_of(each.pod) for each in waiting}
    own_jobs = {job for job in jobs if job}
    if not own_jobs:
        return size
    began = min(job.created for job in own_jobs)
    # A Job that had ended by then was of an earlier run under the same name.
    of_this_run = own_jobs | {job for job in cluster.jobs_naming(gang) if job.ended > began}
    from_elsewhere = max(size - sum(job.parallelism for job in of_this_run), 0)
    return min(size, from_elsewhere + sum(job.pods_wanted for job in of_this_run))


def _stand_in(leader: QueuedPod, number: int) -> QueuedPod:
    """For a worker that is yet to be made. It is in no state, so nothing is written for it."""
    pod = structs.replace(leader.pod, key=f"{leader.pod.key} {number}")
    return replace(leader, pod=pod)


def _draw_of(pod: Pod, cluster: Cluster, snapshot: Snapshot) -> float:
    """The most, on any node that it could use. It is 0 where no budget covers them."""
    budgets = snapshot.budgets
    is_covered = budgets.layout.coverage()
    usable = usable_nodes(pod, cluster)[cluster.slots_of(snapshot.criteria)]
    charges = budgets.prices.charge(snapshot.demand_of(pod))
    return float(charges.max(initial=0, where=is_covered & usable))


def _site_of(snapshot: Snapshot) -> Ints:
    """Budgets by nodes, of the budgets that have sites."""
    layout = snapshot.budgets.layout
    has_sites = np.array([key is not None for key in layout.topology_keys], dtype=bool)
    site_of: Ints = layout.site_of[has_sites]
    return site_of


def _sites_to_span(lead: QueuedPod, cluster: Cluster, accounts: Accounts) -> int:
    """1 if some site could hold the whole gang, were it empty. Otherwise all that it could use."""
    snapshot = accounts.snapshot
    site_of = _site_of(snapshot)
    slots = cluster.slots_of(snapshot.criteria)
    usable = usable_nodes(lead.pod, cluster)[slots]
    if not (len(site_of) and usable.any() and lead.speaks_for):
        return 1
    _, site = np.unique(site_of[:, usable], axis=1, return_inverse=True)
    alike = [pod for pod in lead.speaks_for.pods if pod.requests == lead.pod.requests]
    holds = np.array([_how_many_fit(lead, slot, cluster) for slot in slots[usable].tolist()])
    cost = accounts.turn_to(lead)
    never = snapshot.could_never_take(cost)
    if cost.held_by is not None:
        never = never & cost.held_by[:, np.newaxis]
    is_too_small = any_row(never)
    pods_by_site = np.bincount(site.ravel(), np.where(is_too_small[usable], 0, holds))
    return 1 if (pods_by_site >= len(alike)).any() else len(pods_by_site)


def _how_many_fit(queued: QueuedPod, slot: int, cluster: Cluster) -> int:
    """On an empty node."""
    offered = cluster.nodes.nodes[slot].allocatable
    requests = {"pods": 1, **queued.pod.requests}
    # What a node does not offer may come through DRA, and the rules judge that.
    return min(
        (
            offered[name] // amount
            for name, amount in requests.items()
            if amount and name in offered
        ),
        default=0,
    )


def _sites_best_first(whole: Admission, cluster: Cluster) -> Iterator[Mask]:
    """For each: its nodes, and those at no site. Where the gang has started comes first."""
    snapshot = whole.accounts.snapshot
    site_of = _site_of(snapshot)
    is_at_none = site_of == snapshot.budgets.layout.no_site
    totals = choose(whole, cluster).totals
    gang = whole.queued.pod.gang
    started_on = cluster.nodes.mask_of(
        slot for _, slot in (cluster.members_of(gang) if gang else ())
    )
    has_started = started_on[cluster.slots_of(snapshot.criteria)]

    def sites() -> Iterator[Mask]:
        left = np.isfinite(totals)
        while left.any():
            contest = np.where(has_started, np.inf, totals)
            column = int(np.where(left, contest, -np.inf).argmax())
            is_same = site_of == site_of[:, [column]]
            yield (is_same | is_at_none).all(axis=0)
            left &= ~is_same.all(axis=0)

    return itertools.islice(sites(), _MOST_SITES_TRIED)


def _place_among(
    nodes: Mask, members: list[QueuedPod], cluster: Cluster, accounts: Accounts
) -> list[Choice] | None:
    """Members do not count against each other as doubt, so the gang keeps its own tally."""
    snapshot = accounts.snapshot
    budgets = snapshot.budgets
    site_of = budgets.layout.site_of
    costs = [cost_alone(each, snapshot) for each in members]
    draws = [budgets.draw(cost) for cost in costs]
    is_open = [snapshot.has_budget(cost._replace(demand=None)) for cost in costs]
    headroom = budgets.account.headroom + SLACK * np.abs(budgets.account.tolerance)
    if costs[0].reserved is not None:
        headroom = headroom - costs[0].reserved

    choices: list[Choice] = []
    with contextlib.ExitStack() as placed_so_far:
        for member, cost, draw, allowed in zip(members, costs, draws, is_open, strict=True):
            is_short = (draw > 0) & (draw > headroom[site_of])
            if cost.held_by is not None:
                is_short &= cost.held_by[:, np.newaxis]
            paid_for = nodes & allowed & ~any_row(is_short)
            admission = admit_pod(member, cluster, accounts, paid_for=paid_for)
            if isinstance(admission, Wait):
                return None
            choice = choose(admission, cluster)
            choices.append(choice)
            headroom[site_of[:, choice.column]] -= draw[:, choice.column]
            placed_so_far.enter_context(supposing(choice, cluster))
    return choices


def _without_room(group: PodGroup) -> Wait:
    return Wait(
        reason=Reason(Cause.GANG, "no room"),
        refusal=GangWithoutRoom(len(group)),
        wakes_on=frozenset({Change.NODE, Change.POD_LEFT, Change.DEVICES, Change.STORAGE}),
        good_for=_RETRY_SECONDS,
    )
