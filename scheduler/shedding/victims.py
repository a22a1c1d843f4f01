"""How a victim is chosen.

1. Every bound pod at the overload is a candidate, unless it is protected (`protections.py`).
   Where a waiting pod wants the room, only pods of lower priority are.
2. The lowest priority goes first. A higher one is touched only when that has no more to give.
3. Within a priority the busiest goes, unless a smaller pod would cover what is left.
4. A pod is passed over if losing it beside the others would break a disruption budget, fail a Job
   or take a last replica. For a node's limit, so is one that is nearly idle or has nowhere to go.
5. This goes on until the expected reduction meets the goal. Victims that a later, larger one has
   made needless are then let off.

A pod is *likely* to bring what it draws (`scoring/model/draw.py`), by its measured CPU if that is
known. It is *expected* to bring at least half of what its request draws. With no impact known, one
pod a node goes. A *span* is the range from a metric's ideal to its worst, or a budget's tolerance.
"""

import contextlib
import heapq
import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence

from scheduler.cache.evictability import Protection
from scheduler.placement.victims import Importance, importance
from scheduler.shedding.actions import ApiRefusal, Goal, Plan, Victim
from scheduler.shedding.moves import destination_of, supposing_moved
from scheduler.shedding.overloads import Overload
from scheduler.shedding.protections import protection_beside, protection_of
from scheduler.shedding.step import Bound, Step

# These bound the time that one plan takes from placing pods.
_MOST_CONSIDERED = 1000
_MOST_VICTIMS = 100
# In spans. A pod that brings no more is never passed over for a smaller one.
_MODEST = 0.05
# Of what a pod's request draws. So a usage query that reads too low cannot empty a node.
_LEAST_COUNTED = 0.5
# Of the same. A pod whose CPU draws less is nearly idle.
_IDLE = 0.1


def choose_victims(
    goal: Goal, step: Step, going: Sequence[Victim], refusals: Mapping[str, ApiRefusal]
) -> Plan:
    """At least one, if any can go.

    `going` are earlier victims, whose going the cluster may not show in full yet. `refusals` are
    by UID.
    """
    search = _Search(goal, step, going)
    candidates = search.candidates(refusals)
    with contextlib.ExitStack() as moves:
        for victim in going:
            moves.enter_context(supposing_moved(victim, step))
        for _, tier in itertools.groupby(candidates, key=lambda each: each.pod.priority):
            search.take_from(list(tier), moves)
    search.let_off_the_needless()
    is_enough = bool(search.chosen) and search.left <= 0
    return Plan(victims=search.chosen, spared=dict(search.spared), is_enough=is_enough)


class _Search:
    def __init__(self, goal: Goal, step: Step, going: Sequence[Victim]) -> None:
        self._goal = goal
        self._overload = goal.overload
        self._step = step
        self._going = going
        self.chosen: list[Victim] = []
        self.spared: dict[Protection | ApiRefusal, list[str]] = defaultdict(list)
        self.left = goal.amount

    def candidates(self, refusals: Mapping[str, ApiRefusal]) -> list[Victim]:
        """The least important first."""
        overload = self._overload
        everyone = list(self._step.pods_at(overload))
        going = {each.pod.uid for each in self._going}
        staying = (
            each for each in everyone if self._may_give_way(each) and each.pod.uid not in going
        )

        found = []
        for pod, column in heapq.nlargest(_MOST_CONSIDERED, staying, key=_expendability):
            if overload.has_impact:
                charged = self._step.draw(overload, pod, column)
            else:
                charged = self._guess(len(everyone))
            why = protection_of(pod, overload, self._step) or refusals.get(pod.uid)
            if not why and overload.has_impact and charged <= 0:
                why = Protection.ADDS_NOTHING
            if why:
                self.spared[why].append(pod.key)
            else:
                found.append(_as_victim(Bound(pod, column), charged, overload, self._step))
        return found

    def take_from(self, tier: list[Victim], moves: contextlib.ExitStack) -> None:
        """From the candidates of one priority."""
        while tier and (self.left > 0 or not self.chosen) and len(self.chosen) < _MOST_VICTIMS:
            victim = _next_of(tier, self.left, self._overload.span)
            tier.remove(victim)
            # With no impact known, one pod a node goes, and then the reading is waited for.
            is_second_there = any(each.column == victim.column for each in self.chosen)
            if is_second_there and not self._overload.has_impact:
                continue
            vetted = self._vetted(victim, tier)
            if isinstance(vetted, Protection):
                self.spared[vetted].append(victim.pod.key)
                continue
            moves.enter_context(supposing_moved(vetted, self._step))
            self.chosen.append(vetted)
            self.left -= vetted.expected_reduction

    def let_off_the_needless(self) -> None:
        for victim in reversed(self.chosen[:-1]):
            if self.left + victim.expected_reduction <= 0:
                self.chosen.remove(victim)
                self.left += victim.expected_reduction

    def _may_give_way(self, bound: Bound) -> bool:
        for_pod = self._goal.for_pod
        is_lesser = for_pod is None or bound.pod.priority < for_pod.priority
        return is_lesser and not bound.pod.is_terminating

    def _guess(self, pods: int) -> float:
        """With no impact known, one pod may do for a node. At a site each draws an equal share."""
        if self._overload.key.is_site:
            return max(self._overload.value / pods, 0)
        return max(self._goal.amount, 0)

    def _vetted(self, victim: Victim, rest_of_tier: list[Victim]) -> Victim | Protection:
        """The victim with its destination, or what protects it beside those already chosen."""
        if victim.idle_reduction is not None:
            # Nearly idle pods go only if those of one priority would do together.
            together = victim.idle_reduction + sum(
                each.idle_reduction or 0 for each in rest_of_tier
            )
            wanted = self.left if self.left > 0 else self._overload.excess
            if together < wanted:
                return Protection.NEARLY_IDLE
        others = [each.pod for each in (*self._going, *self.chosen)]
        if protection := protection_beside(victim.pod, others, self._step):
            return protection
        if self._overload.key.is_site:
            return victim
        destination = destination_of(victim, self._step)
        if destination is None and not victim.pod.evictability.is_offered:
            return Protection.NOWHERE_TO_GO
        return victim._replace(moves_to=destination)


def _expendability(bound: Bound) -> tuple[bool, Importance]:
    """The highest goes first: the lowest priority, then the youngest.

    Pods that can never go come last, so that they crowd out none that can.
    """
    pod = bound.pod
    return pod.is_own and not pod.evictability.protection, importance(pod)


def _as_victim(bound: Bound, charged: float, overload: Overload, step: Step) -> Victim:
    """`charged` is what it draws by its request."""
    pod, column = bound
    used = step.millicores_used(pod, column)
    likely = step.draw(overload, pod, column, used) if overload.has_impact else charged
    victim = Victim(
        pod=pod,
        column=column,
        expected_reduction=max(likely, _LEAST_COUNTED * charged),
        likely_reduction=likely,
        millicores=pod.requests.get("cpu", 0) if used is None else used,
    )
    # Where memory or a device is most of its draw, idle cores say little.
    if likely < victim.expected_reduction and not overload.key.is_site:
        by_cpu = likely - step.draw(overload, pod, column, millicores=0)
        if by_cpu < _IDLE * charged:
            return victim._replace(idle_reduction=by_cpu)
    return victim


def _next_of(tier: list[Victim], left: float, span: float) -> Victim:
    """The largest, which also puts off the next eviction, unless it would be far too much."""
    if left <= 0:
        return max(tier, key=_size)
    modest = [each for each in tier if each.likely_reduction <= max(left, _MODEST * span)]
    enough = [each for each in tier if each.likely_reduction >= left]
    if enough and not any(each.likely_reduction >= left for each in modest):
        least = min(each.likely_reduction for each in enough)
        return max((each for each in enough if each.likely_reduction == least), key=_size)
    return max(modest, key=_size)


def _size(victim: Victim) -> tuple[float, float]:
    return victim.likely_reduction, victim.millicores
