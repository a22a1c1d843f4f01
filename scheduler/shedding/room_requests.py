"""Room requests: what a waiting pod lacks of its budgets, which lesser pods may have to give up.

Only what is measured counts against a request, beside what the requests ahead of it will take. What
is in flight may never come, and no pod is evicted on a guess.
"""

from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.queue.ordering import Queue, SignatureGroup
from scheduler.queue.queued_pod import QueuedPod
from scheduler.queue.waits import Cause
from scheduler.shedding.actions import Goal, Victim
from scheduler.shedding.eviction import Eviction
from scheduler.shedding.overloads import Overload
from scheduler.shedding.rounds import Delay
from scheduler.shedding.step import Step
from scoring.model.account import AccountKey
from scoring.model.arrays import Floats, Ints, Mask, any_row
from scoring.model.publication import OnBreach, SiteKey

# These bound the time that one step takes from placing pods.
_MOST_REQUESTS = 16
_MOST_SITES_TRIED = 3


class RoomRequest(NamedTuple):
    queued: QueuedPod
    alike: SignatureGroup


class _Option(NamedTuple):
    """A node that the pod could go to."""

    goals: list[Goal]
    """What must go first, at each of its sites that is short."""
    sites: Ints
    draws: Floats
    """These two are by budget."""


def room_requests(queue: Queue, cluster: Cluster) -> list[RoomRequest]:
    """In the queue's order."""
    requests: list[RoomRequest] = []
    for alike in queue:
        first = alike.first.pod
        if first.priority <= cluster.pod_index.lowest_priority or len(requests) >= _MOST_REQUESTS:
            break
        if alike.wait and alike.wait.reason.cause is Cause.BUDGET:
            # Of pods that may not preempt the first is enough, to show what is reserved.
            count = _MOST_REQUESTS if first.needs.may_preempt else 1
            requests += (RoomRequest(queued, alike) for queued in alike.members[:count])
    return requests[:_MOST_REQUESTS]


def serve(
    requests: Sequence[RoomRequest], eviction: Eviction, step: Step, lasting: Set[AccountKey]
) -> None:
    """`lasting` are the breaches that have had their `breachFor`. No other is hurried."""
    granted = np.zeros_like(step.snapshot.budgets.account.measured)
    reserved: set[SiteKey] = set()

    def is_off_limits(overload: Overload) -> bool:
        is_early = overload.is_over and overload.key not in lasting
        return is_early or (overload.key.metric, overload.key.name) in reserved

    for queued, alike in requests:
        for option in _options(queued, step, granted):
            if any(is_off_limits(goal.overload) for goal in option.goals):
                continue
            if _make_room(option.goals, eviction, step):
                granted[option.sites] += option.draws
                break
        else:
            # Whatever frees there goes to this pod, and so is of no use to those behind it.
            now = step.snapshot.now
            reserved.update(site for site, until in alike.could_fit_until.items() if now <= until)


def _options(queued: QueuedPod, step: Step, granted: Floats) -> Iterator[_Option]:
    """The cheapest first. `granted` is what the pods ahead will take, by site."""
    snapshot = step.snapshot
    seen = queued.wait.on_snapshot if queued.wait else None
    if seen is None or seen.version != snapshot.version:
        return
    if snapshot.outage or not queued.pod.needs.may_preempt:
        return

    # The matrices here are budgets by nodes.
    waited = snapshot.now - queued.waiting_since
    cost = snapshot.cost_of(queued.pod, age=waited)
    account = snapshot.budgets.shown()
    site_of = snapshot.budgets.layout.site_of
    is_held = snapshot.budgets.holding(queued.pod, age=waited)[:, np.newaxis]
    draws = snapshot.budgets.draw_when_alone(cost)
    free = account.tolerance - account.measured - granted
    short = np.where(is_held & (draws > 0), np.fmax(draws - free[site_of], 0), 0)

    is_hopeless = any_row(is_held & _beyond_eviction(draws, step))
    nodes = snapshot.limits.allow(cost, seen.candidates & ~is_hopeless)
    for column in _cheapest_nodes(nodes, short, step):
        sites = site_of[:, column]
        goals = [
            Goal(step.overloads.at_site(site), amount, for_pod=queued.pod)
            for site, amount in zip(sites.tolist(), short[:, column].tolist(), strict=True)
            if amount
        ]
        # Room that is made beside a silent meter might not be enough to admit the pod.
        is_in_doubt = snapshot.measured.budget_surplus[sites].any()
        if not is_in_doubt and all(_may_evict_at(goal.overload, waited) for goal in goals):
            yield _Option(goals=goals, sites=sites, draws=draws[:, column])


def _beyond_eviction(draws: Floats, step: Step) -> Mask:
    """Budgets by nodes: where no number of victims would admit a pod that draws this."""
    budgets = step.snapshot.budgets
    account = budgets.shown()
    site_of = budgets.layout.site_of
    # Only the value of a site that exports goes below 0.
    is_too_small = (draws > account.tolerance[site_of]) & (account.measured[site_of] >= 0)
    # A pod has no claim on a budget that it takes nothing of.
    is_over_anyway = budgets.is_over[site_of] & (draws <= 0)
    beyond: Mask = budgets.is_out[site_of] | is_too_small | is_over_anyway
    return beyond


def _cheapest_nodes(nodes: Mask, short: Floats, step: Step) -> list[int]:
    """One for each combination of sites. A site where room is being made costs that much less."""
    layout = step.snapshot.budgets.layout
    on_its_way = np.zeros_like(step.snapshot.budgets.account.measured)
    for key, progress in step.checkpoint.progress.items():
        site = layout.site_numbers.get((key.metric, key.name))
        if key.is_site and site is not None:
            on_its_way[site] = progress.on_its_way
    still_short = np.fmax(short - on_its_way[layout.site_of], 0).sum(axis=0)

    columns = np.flatnonzero(nodes)
    columns = columns[np.argsort(still_short[columns], kind="stable")]
    _, firsts = np.unique(layout.site_of[:, columns], axis=1, return_index=True)
    return list(columns[np.sort(firsts)[:_MOST_SITES_TRIED]].tolist())


def _may_evict_at(overload: Overload, waited: float) -> bool:
    # Pods that have just ended may yet leave room enough.
    has_waited = waited >= min(overload.breach_for, overload.window)
    return overload.is_fresh and overload.on_breach >= OnBreach.EVICT and has_waited


def _make_room(goals: list[Goal], eviction: Eviction, step: Step) -> bool:
    """Whether room is there, or on its way. No pod goes unless all that is lacking can be had."""
    planned: list[tuple[Goal, list[Victim]]] = []
    for goal in goals:
        need = eviction.need(goal, step)
        if isinstance(need, Delay):
            if need.is_on_its_way:
                continue
            return False
        # The victims for one budget also lighten the others that cover their nodes.
        earlier = [victim for _, victims in planned for victim in victims]
        brought = sum(
            step.draw(goal.overload, victim.pod, victim.column)
            for victim in earlier
            if victim.column in goal.overload.columns
        )
        if brought > 0 and brought >= need:
            continue
        plan = eviction.plan(goal._replace(amount=max(need - brought, 0)), step, beside=earlier)
        if not plan.is_enough:
            return False
        planned.append((goal, plan.victims))

    for goal, victims in planned:
        eviction.evict(goal, victims, step, also=goals)
    return True
