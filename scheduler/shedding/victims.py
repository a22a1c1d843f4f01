"""Choosing the pods to evict from one place: the lowest priority first, and as few as will do."""

import contextlib
import heapq
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scheduler.cache.pods import PendingPod, Pod
from scheduler.placement.choosing import slots_of
from scheduler.placement.filtering import find_feasible
from scheduler.placement.victims import importance
from scheduler.shedding.overloads import Overload, Overloads
from scheduler.shedding.protections import Scene, objection_beside, objection_to

# These bound the time that one plan takes from placing pods.
_MOST_CONSIDERED = 1000
_MOST_VICTIMS = 100
# In spans. A pod that is worth no more is never passed over for a smaller one.
_MODEST = 0.05
# Of what its request is worth. So a usage query that reads too low cannot empty a node.
_LEAST_COUNTED = 0.5
# Of the same. A pod whose CPU is worth less is nearly idle.
_IDLE = 0.1


class Victim(NamedTuple):
    pod: Pod
    column: int
    expected_reduction: float
    """What its going is counted on to bring."""
    likely: float
    cpu: float
    """These two are by what it uses, where that is known, and decide who goes first."""
    idle_worth: float | None = None
    """For a node's limit: what the CPU of a nearly idle pod is worth."""
    moves_to: str | None = None
    """For a node's limit: a node that could take its replacement."""


class Goal(NamedTuple):
    overload: Overload
    amount: float
    below: float = math.inf
    """Only pods of lower priority may go."""


class Plan(NamedTuple):
    victims: list[Victim]
    spared: dict[str, list[str]]
    """Pods' keys, by the objection."""
    is_enough: bool


def plan(goal: Goal, overloads: Overloads, scene: Scene, going: Sequence[Victim]) -> Plan:
    """`going` are earlier victims, whose going the cluster may not show in full yet."""
    overload, left = goal.overload, goal.amount
    chosen, spared = list[Victim](), defaultdict[str, list[str]](list)
    candidates = _candidates(goal, overloads, scene, {each.pod.uid for each in going}, spared)
    with contextlib.ExitStack() as moves:
        for each in going:
            moves.enter_context(_moved(each, scene))
        for _, group in itertools.groupby(candidates, lambda each: each.pod.footprint.priority):
            tier, taken_from = list(group), Counter(each.column for each in chosen)
            while tier and (left > 0 or not chosen) and len(chosen) < _MOST_VICTIMS:
                tier.remove(victim := _next_of(tier, left, overload.span))
                if taken_from[victim.column] and not overload.has_impact:
                    continue
                pod, others = victim.pod, [each.pod for each in (*going, *chosen)]
                objection = _objection_if_idle(victim, tier, left if left > 0 else overload.excess)
                objection = objection or objection_beside(pod, others, scene)
                if not (objection or overload.key.is_site):
                    victim = victim._replace(moves_to=_destination(victim, scene))
                    is_offered = pod.tenancy and pod.tenancy.evictability.is_offered
                    if victim.moves_to is None and not is_offered:
                        objection = "no other node could take it"
                if objection:
                    spared[objection].append(pod.key)
                    continue
                moves.enter_context(_moved(victim, scene))
                chosen.append(victim)
                taken_from[victim.column] += 1
                left -= victim.expected_reduction
    # A large pod of higher priority may have made smaller ones needless.
    for victim in chosen[-2::-1]:
        if left + victim.expected_reduction <= 0:
            chosen.remove(victim)
            left += victim.expected_reduction
    return Plan(chosen, dict(spared), bool(chosen) and left <= 0)


def count_pods(overload: Overload, scene: Scene) -> int:
    return sum(1 for _ in pods_at(overload, scene))


def pods_at(overload: Overload, scene: Scene) -> Iterator[tuple[Pod, int]]:
    """The bound ones, each with its node's column."""
    slots = slots_of(scene.snapshot, scene.cluster)
    for column in overload.columns.tolist():
        pods = scene.cluster.pods_on.get(slots[column], {}).values()
        yield from ((pod, column) for pod in pods if pod.resident)


def _candidates(
    goal: Goal, overloads: Overloads, scene: Scene, going: set[str], spared: dict[str, list[str]]
) -> list[Victim]:
    """The least important first."""
    overload, found = goal.overload, list[Victim]()
    everyone = list(pods_at(overload, scene))
    staying = (
        (pod, column)
        for pod, column in everyone
        if not (pod.footprint.is_terminating or pod.uid in going)
        and pod.footprint.priority < goal.below
    )
    # With no impact known, one pod may do for a node. At a site, none draws more than its share.
    guess = overload.value / max(len(everyone), 1) if overload.key.is_site else goal.amount

    def order(pair: tuple[Pod, int]) -> tuple[bool, float, float]:
        is_eligible = pair[0].tenancy is not None and not pair[0].tenancy.evictability.objection
        return is_eligible, *importance(pair[0])

    for pod, column in heapq.nlargest(_MOST_CONSIDERED, staying, key=order):
        expected_reduction = (
            overloads.expected_reduction(overload, pod, column)
            if overload.has_impact
            else max(guess, 0)
        )
        if objection := objection_to(pod, overload, scene):
            spared[objection].append(pod.key)
        elif expected_reduction <= 0 and overload.has_impact:
            spared["adds nothing to it"].append(pod.key)
        else:
            found.append(_as_used(pod, column, expected_reduction, overload, overloads))
    return found


def _as_used(
    pod: Pod, column: int, expected_reduction: float, overload: Overload, overloads: Overloads
) -> Victim:
    """`worth` is by its request."""
    used = overloads.cpu_used(pod, column)
    likely = (
        overloads.expected_reduction(overload, pod, column, used)
        if overload.has_impact
        else expected_reduction
    )
    cpu = pod.footprint.requests.get("cpu", 0) if used is None else used
    victim = Victim(pod, column, max(likely, _LEAST_COUNTED * expected_reduction), likely, cpu)
    # Where memory or a device is most of its worth, idle cores say little.
    if likely < victim.expected_reduction and not overload.key.is_site:
        by_cpu = likely - overloads.expected_reduction(overload, pod, column, cpu=0)
        if by_cpu < _IDLE * expected_reduction:
            return victim._replace(idle_worth=by_cpu)
    return victim


def _objection_if_idle(victim: Victim, rest: list[Victim], wanted: float) -> str | None:
    """Nearly idle pods go only if those of one priority would do together."""
    if victim.idle_worth is None:
        return None
    together = victim.idle_worth + sum(each.idle_worth or 0 for each in rest)
    return "is nearly idle" if together < wanted else None


def _next_of(tier: list[Victim], left: float, span: float) -> Victim:
    """The largest, which also puts off the next eviction, unless it would be far too much."""
    fitting = [each for each in tier if each.likely <= max(left, _MODEST * span)]
    enough = [each for each in tier if each.likely >= left]
    if left > 0 and enough and not any(each.likely >= left for each in fitting):
        least = min(each.likely for each in enough)
        fitting = [each for each in enough if each.likely == least]
    return max(fitting if left > 0 else tier, key=lambda each: (each.likely, each.cpu))


def _destination(victim: Victim, scene: Scene) -> str | None:
    pod, cluster, snapshot = victim.pod, scene.cluster, scene.snapshot
    if pod.tenancy is None or snapshot.measured.outage:
        return None
    replacement = PendingPod(
        pod.key, pod.uid, pod.owner, None, pod.footprint, None, None,
        version="", created=scene.now, needs=pod.tenancy.needs, weights={}, condition=None,
    )  # fmt: skip
    with cluster.supposing(pod.node, removed=[pod]):
        nodes = find_feasible(replacement, cluster).feasible[slots_of(snapshot, cluster)]
    own, spending, site_of = pod.footprint, snapshot.spending, snapshot.budgets.site_of
    cost_of = snapshot.cost_of(own.requests, pod.workload, own.priority, own.labels, 0)
    # Within its own site, a pod brings its part of the budget along.
    is_paid = (site_of == site_of[:, [victim.column]]) & ~(spending.is_over | spending.is_out)[
        site_of
    ]
    nodes &= ~(spending.spent(cost_of) & ~is_paid).any(axis=0)
    nodes &= np.arange(len(nodes)) != victim.column
    ranking = snapshot.rank(cost_of, {}, nodes)
    return snapshot.criteria.nodes[snapshot.best(ranking)] if ranking.eligible.any() else None


@contextlib.contextmanager
def _moved(victim: Victim, scene: Scene) -> Iterator[None]:
    """So that no two victims count on the same room."""
    pod, snapshot = victim.pod, scene.snapshot
    if (column := snapshot.criteria.columns.get(victim.moves_to or "")) is None or (
        victim.moves_to not in scene.cluster.nodes.slots
    ):
        yield
        return
    demand = snapshot.impact.demand(pod.footprint.requests, pod.workload)
    with scene.cluster.supposing(victim.moves_to, added=[replace(pod, key=f"{pod.uid} moved")]):
        snapshot.assume(demand, column)
        try:
            yield
        finally:
            snapshot.assume(-demand, column)
