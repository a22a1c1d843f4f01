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
from scheduler.shedding.overloads import Place, Places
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
    worth: float
    """What its going is counted on to bring."""
    likely: float
    cpu: float
    """These two are by what it uses, where that is known, and decide who goes first."""
    idle_worth: float | None = None
    """For a node's limit: what the CPU of a nearly idle pod is worth."""
    moves_to: str | None = None
    """For a node's limit: a node that could take its replacement."""


class Goal(NamedTuple):
    place: Place
    amount: float
    below: float = math.inf
    """Only pods of lower priority may go."""


class Plan(NamedTuple):
    victims: list[Victim]
    spared: dict[str, list[str]]
    """Pods' keys, by the objection."""
    is_enough: bool


def plan(goal: Goal, places: Places, scene: Scene, going: Sequence[Victim]) -> Plan:
    """`going` are earlier victims, whose going the cluster may not show in full yet."""
    place, left = goal.place, goal.amount
    chosen, spared = list[Victim](), defaultdict[str, list[str]](list)
    candidates = _candidates(goal, places, scene, {each.pod.uid for each in going}, spared)
    with contextlib.ExitStack() as moves:
        for each in going:
            moves.enter_context(_moved(each, scene))
        for _, group in itertools.groupby(candidates, lambda each: each.pod.footprint.priority):
            tier, taken_from = list(group), Counter(each.column for each in chosen)
            while tier and (left > 0 or not chosen) and len(chosen) < _MOST_VICTIMS:
                tier.remove(victim := _next_of(tier, left, place.span))
                if taken_from[victim.column] and not place.has_impact:
                    continue
                pod, others = victim.pod, [each.pod for each in (*going, *chosen)]
                objection = _objection_if_idle(victim, tier, left if left > 0 else place.excess)
                objection = objection or objection_beside(pod, others, scene)
                if not (objection or place.key.is_site):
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
                left -= victim.worth
    # A large pod of higher priority may have made smaller ones needless.
    for victim in chosen[-2::-1]:
        if left + victim.worth <= 0:
            chosen.remove(victim)
            left += victim.worth
    return Plan(chosen, dict(spared), bool(chosen) and left <= 0)


def count_pods(place: Place, scene: Scene) -> int:
    return sum(1 for _ in pods_at(place, scene))


def pods_at(place: Place, scene: Scene) -> Iterator[tuple[Pod, int]]:
    """The bound ones, each with its node's column."""
    slots = slots_of(scene.board, scene.cluster)
    for column in place.columns.tolist():
        pods = scene.cluster.pods_on.get(slots[column], {}).values()
        yield from ((pod, column) for pod in pods if pod.resident)


def _candidates(
    goal: Goal, places: Places, scene: Scene, going: set[str], spared: dict[str, list[str]]
) -> list[Victim]:
    """The least important first."""
    place, found = goal.place, list[Victim]()
    everyone = list(pods_at(place, scene))
    staying = (
        (pod, column)
        for pod, column in everyone
        if not (pod.footprint.is_terminating or pod.uid in going)
        and pod.footprint.priority < goal.below
    )
    # With no impact known, one pod may do for a node. At a site, none draws more than its share.
    guess = place.value / max(len(everyone), 1) if place.key.is_site else goal.amount

    def order(pair: tuple[Pod, int]) -> tuple[bool, float, float]:
        is_eligible = pair[0].tenancy is not None and not pair[0].tenancy.evictability.objection
        return is_eligible, *importance(pair[0])

    for pod, column in heapq.nlargest(_MOST_CONSIDERED, staying, key=order):
        worth = places.worth(place, pod, column) if place.has_impact else max(guess, 0)
        if objection := objection_to(pod, place, scene):
            spared[objection].append(pod.key)
        elif worth <= 0 and place.has_impact:
            spared["adds nothing to it"].append(pod.key)
        else:
            found.append(_as_used(pod, column, worth, place, places))
    return found


def _as_used(pod: Pod, column: int, worth: float, place: Place, places: Places) -> Victim:
    """`worth` is by its request."""
    used = places.cpu_used(pod, column)
    likely = places.worth(place, pod, column, used) if place.has_impact else worth
    cpu = pod.footprint.requests.get("cpu", 0) if used is None else used
    victim = Victim(pod, column, max(likely, _LEAST_COUNTED * worth), likely, cpu)
    # Where memory or a device is most of its worth, idle cores say little.
    if likely < victim.worth and not place.key.is_site:
        by_cpu = likely - places.worth(place, pod, column, cpu=0)
        if by_cpu < _IDLE * worth:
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
    pod, cluster, board = victim.pod, scene.cluster, scene.board
    if pod.tenancy is None or board.measured.outage:
        return None
    replacement = PendingPod(
        pod.key, pod.uid, pod.owner, None, pod.footprint, None, None,
        version="", created=scene.now, needs=pod.tenancy.needs, weights={}, condition=None,
    )  # fmt: skip
    with cluster.supposing(pod.node, removed=[pod]):
        nodes = find_feasible(replacement, cluster).feasible[slots_of(board, cluster)]
    own, spending, site_of = pod.footprint, board.spending, board.budgets.site_of
    applicant = board.applicant(own.requests, pod.family, own.priority, own.labels, 0)
    # Within its own site, a pod brings its part of the budget along.
    is_paid = (site_of == site_of[:, [victim.column]]) & ~(spending.is_over | spending.is_out)[
        site_of
    ]
    nodes &= ~(spending.spent(applicant) & ~is_paid).any(axis=0)
    nodes &= np.arange(len(nodes)) != victim.column
    ranking = board.rank(applicant, {}, nodes)
    return board.criteria.nodes[board.best(ranking)] if ranking.eligible.any() else None


@contextlib.contextmanager
def _moved(victim: Victim, scene: Scene) -> Iterator[None]:
    """So that no two victims count on the same room."""
    pod, board = victim.pod, scene.board
    if (column := board.criteria.columns.get(victim.moves_to or "")) is None or (
        victim.moves_to not in scene.cluster.nodes.slots
    ):
        yield
        return
    demand = board.impact.demand(pod.footprint.requests, pod.family)
    with scene.cluster.supposing(victim.moves_to, added=[replace(pod, key=f"{pod.uid} moved")]):
        board.assume(demand, column)
        try:
            yield
        finally:
            board.assume(-demand, column)
