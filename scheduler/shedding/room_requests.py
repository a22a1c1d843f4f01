"""Room requests: what a waiting pod lacks of its budgets, which lesser pods may have to give up.

Only what is measured counts against a request, beside what the requests ahead of it will take. What
is in flight may never come, and no pod is evicted on a guess.
"""

import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from scheduler.accounting.costs import cost_of
from scheduler.cache.pods import Pod
from scheduler.placement.filtering import find_feasible
from scheduler.placement.victims import candidates
from scheduler.queue.lifecycle import Lifecycle
from scheduler.queue.ordering import SignatureGroup
from scheduler.queue.queued_pod import QueuedPod
from scheduler.queue.waits import Cause
from scheduler.shedding.actions import Goal, Plan, Victim
from scheduler.shedding.eviction import Eviction
from scheduler.shedding.overloads import Overload
from scheduler.shedding.rounds import Delay
from scheduler.shedding.step import Step
from scheduler.shedding.throttling.action import Throttling
from scoring.model.account import AccountKey
from scoring.model.arrays import Floats, Ints, Mask, any_row
from scoring.model.publication import OnBreach, SiteKey
from scoring.model.reservations import Reservation

# These bound the time that one step takes from placing pods.
_MOST_REQUESTS = 16
_MOST_SITES_TRIED = 3
_MOST_NODES_TRIED = 100


class _Option(NamedTuple):
    """Sites that the pod could go to."""

    goals: list[Goal]
    """What must go first, at each of them that is short."""
    sites: Ints
    """By budget, as is `draws`."""
    draws: Floats
    nodes: Mask


def waiting_for_budgets(pods: Lifecycle) -> list[SignatureGroup]:
    """Those that outrank some pod on a node, in the queue's order."""
    lowest = pods.cluster.pod_index.lowest_priority
    groups = itertools.takewhile(lambda alike: alike.first.pod.priority > lowest, pods.queue)
    return [alike for alike in groups if alike.wait and alike.wait.reason.cause is Cause.BUDGET]


class RoomRequests:
    def __init__(self, throttling: Throttling, eviction: Eviction) -> None:
        self._throttling = throttling
        self._eviction = eviction
        self._in_vain: set[str] = set()
        """The UIDs of pods that have been tried, and wait for the others to have their turn."""

    def serve(
        self, groups: Sequence[SignatureGroup], step: Step, *, lasting: Collection[AccountKey]
    ) -> None:
        """`lasting` are the breaches that have had their `breachFor`. No other is hurried."""
        reserved: set[SiteKey] = set()
        tries = 0

        def is_off_limits(overload: Overload) -> bool:
            is_early = overload.is_over and overload.key not in lasting
            return is_early or (overload.key.metric, overload.key.name) in reserved

        for alike in groups:
            # A gang's first pod asks for all of them.
            for queued in alike.members[:1] if alike.first.speaks_for else alike.members:
                if tries >= _MOST_REQUESTS:
                    return
                if queued.pod.uid not in self._in_vain:
                    tries += 1
                    options = _options(queued, step)
                    allowed = (
                        option
                        for option in options
                        if not any(is_off_limits(goal.overload) for goal in option.goals)
                    )
                    if any(self._grant(queued.pod, option, step) for option in allowed):
                        continue
                    self._in_vain.add(queued.pod.uid)
                # Whatever frees there goes to this pod, and so is of no use to those behind it.
                now = step.snapshot.now
                reserved.update(
                    site for site, until in alike.could_fit_until.items() if now <= until
                )
                break
        self._in_vain.clear()

    def _grant(self, pod: Pod, option: _Option, step: Step) -> bool:
        """Whether room is there, or on its way. No pod pays unless all of it can be had."""
        cuts: list[tuple[Goal, Plan]] = []
        rest: list[Goal] = []
        for goal in option.goals:
            if _has_victims(cuts):
                break  # The other budgets wait for the cluster to show these cuts.
            offer = self._throttling.offer(goal, step)
            if isinstance(offer, Delay):
                continue
            if not isinstance(offer, Plan):
                rest.append(goal)
                continue
            cuts.append((goal, offer))
            # The pods that are cut must be sure of enough, so only earlier cuts get the benefit.
            may_add = 0.0 if offer.victims else offer.may_add
            left = goal.amount - offer.expected_reduction - may_add
            if left > 0 and not offer.is_enough:
                rest.append(goal._replace(amount=left))

        evictions = self._evictions_for(rest, pod, option, step)
        if evictions is None:
            return False
        for goal, plan in cuts:
            self._throttling.take(goal, plan, step)
        # Evictions wait for the cluster to show the cuts.
        if not _has_victims(cuts):
            for goal, victims in evictions:
                self._eviction.evict(goal, victims, step, also=rest)

        amounts = np.zeros_like(step.snapshot.budgets.account.measured)
        amounts[option.sites] = option.draws
        step.granted.add(Reservation(holder=pod.uid, below=pod.priority, amounts=amounts))
        return True

    def _evictions_for(
        self, goals: list[Goal], pod: Pod, option: _Option, step: Step
    ) -> list[tuple[Goal, list[Victim]]] | None:
        """None if they would not be enough."""
        eviction = self._eviction
        planned: list[tuple[Goal, list[Victim]]] = []
        for goal in goals:
            if goal.overload.on_breach < eviction.rung or eviction.obstacle:
                return None
            need = eviction.need(goal, step)
            if isinstance(need, Delay):
                if need.is_on_its_way:
                    continue
                return None
            # The victims for one budget also lighten the others that cover their nodes.
            earlier = [victim for _, victims in planned for victim in victims]
            brought = sum(
                step.draw(goal.overload, victim.pod, victim.column)
                for victim in earlier
                if victim.column in goal.overload.columns
            )
            if brought > 0 and brought >= need:
                continue
            if not eviction.allowance(step):
                return None
            left = goal._replace(
                amount=max(need - brought, 0), in_its_way=_in_its_way(pod, option.nodes, step)
            )
            plan = eviction.plan(left, step, beside=earlier)
            if not plan.is_enough:
                return None
            planned.append((goal, plan.victims))
        return planned


def _has_victims(cuts: list[tuple[Goal, Plan]]) -> bool:
    return any(plan.victims for _, plan in cuts)


def _in_its_way(pod: Pod, nodes: Mask, step: Step) -> frozenset[str]:
    """The UIDs of the pods that it would preempt, if none of these nodes has room."""
    cluster = step.cluster
    among = cluster.nodes.mask_of(cluster.slots_of(step.snapshot.criteria)[nodes])
    if (find_feasible(pod, cluster).feasible & among).any():
        return frozenset()
    found = itertools.islice(candidates(pod, cluster, among), _MOST_NODES_TRIED)
    cheapest = min(found, key=lambda each: (each.cost, each.slot), default=None)
    return frozenset(each.uid for each in cheapest.victims) if cheapest else frozenset()


def _options(queued: QueuedPod, step: Step) -> Iterator[_Option]:
    """The cheapest first."""
    snapshot = step.snapshot
    seen = queued.wait.on_snapshot if queued.wait else None
    if seen is None or seen.version != snapshot.version:
        return
    if snapshot.outage or not queued.pod.needs.may_preempt:
        return

    # The matrices here are budgets by nodes.
    waited = snapshot.now - queued.waiting_since
    cost = cost_of(queued, snapshot)
    account = snapshot.budgets.shown()
    site_of = snapshot.budgets.layout.site_of
    is_held = snapshot.budgets.holding(queued.pod, age=waited)[:, np.newaxis]
    draws = snapshot.budgets.draw_when_alone(cost)
    free = account.tolerance - snapshot.measured.next_cut - account.measured
    for ahead in (cost.reserved, step.granted.kept_from(-math.inf)):
        free = free if ahead is None else free - ahead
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
        if not is_in_doubt and all(_may_shed_at(goal.overload, waited) for goal in goals):
            same_sites = nodes & (site_of == sites[:, np.newaxis]).all(axis=0)
            yield _Option(goals=goals, sites=sites, draws=draws[:, column], nodes=same_sites)


def _beyond_eviction(draws: Floats, step: Step) -> Mask:
    """Budgets by nodes: where no number of victims would admit a pod that draws this."""
    budgets = step.snapshot.budgets
    account = budgets.shown()
    site_of = budgets.layout.site_of
    # Only the value of a site that exports goes below 0.
    is_too_small = (draws > account.tolerance[site_of]) & (account.measured[site_of] >= 0)
    # A pod cannot ask for room in a budget that it takes nothing of.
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


def _may_shed_at(overload: Overload, waited: float) -> bool:
    # Pods that have just ended may yet leave room enough.
    has_waited = waited >= min(overload.breach_for, overload.window)
    return overload.is_fresh and overload.on_breach >= OnBreach.THROTTLE and has_waited
