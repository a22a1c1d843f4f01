"""How a victim is chosen.

1. Every bound pod at the overload is a candidate, unless it is protected (`protections.py`).
   Where a waiting pod wants the room, only pods of lower priority are.
2. The lowest priority goes first. A higher one is touched only when that has no more to give, its
   last replicas included.
3. Within a priority, pods that may be slow to stop go last. Of the rest the busiest goes, unless a
   smaller pod would cover what is left. The rest of its Job follows it, so few Jobs lose pods.
   A gang counts as one pod. With shares, the namespace that holds most for its weight gives first.
4. A pod is passed over if losing it beside the others would break a disruption budget, fail a Job
   or take a last replica. For a node's limit, so is one that is nearly idle or has nowhere to go.
5. This goes on until the expected reduction meets the goal. Victims that a later, larger one has
   made needless are then let off.

A pod is *likely* to bring what it draws (`scoring/model/draw.py`), by its measured CPU if that is
known. In a breach it is *expected* to bring at least half of what its request draws. With no impact
known, one pod a node goes. A *span* is the range from a metric's ideal to its worst, or a budget's
tolerance.
"""

import contextlib
import heapq
import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence

from scheduler.cache.evictability import Protection
from scheduler.cache.pods import Pod
from scheduler.placement.victims import Importance, importance
from scheduler.shedding.actions import ApiRefusal, Goal, Plan, Reason, Spared, Victim
from scheduler.shedding.gangs import in_gangs, one_by_one
from scheduler.shedding.moves import destination_of, supposing_moved
from scheduler.shedding.overloads import Overload
from scheduler.shedding.protections import (
    own_protection,
    protection_beside,
    protection_of,
    protection_of_all,
)
from scheduler.shedding.rounds import SLOW_SECONDS
from scheduler.shedding.step import Bound, Step

# These bound the time that one plan takes from placing pods.
MOST_CONSIDERED = 1000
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
    with contextlib.ExitStack() as moves:
        for victim in going:
            moves.enter_context(supposing_moved(victim, step))
        search = _Search(goal, step, going, moves)
        candidates = search.candidates(refusals)
        first = [each for each in candidates if each.pod.uid in goal.in_its_way]
        others = [each for each in candidates if each.pod.uid not in goal.in_its_way]
        search.take_all(first)
        for _, tier in itertools.groupby(sorted(others, key=_tier_of), key=_tier_of):
            search.take_from(list(tier))
    search.let_off_the_needless()
    is_enough = bool(search.chosen) and search.left <= 0
    return Plan(
        victims=list(one_by_one(search.chosen)), spared=search.spared(), is_enough=is_enough
    )


class _Search:
    def __init__(
        self, goal: Goal, step: Step, going: Sequence[Victim], moves: contextlib.ExitStack
    ) -> None:
        self._goal = goal
        self._overload = goal.overload
        self._step = step
        self._going = going
        self._moves = moves
        self._spared: dict[str, tuple[Victim, Reason]] = {}
        self._last_replicas: list[Victim] = []
        self.chosen: list[Victim] = []
        self.left = goal.amount
        self._held = _held_by_namespace(goal.overload, step, going)

    def candidates(self, refusals: Mapping[str, ApiRefusal]) -> list[Victim]:
        """The least important first."""
        overload = self._overload
        everyone = list(self._step.pods_at(overload))
        running = len([each for each in everyone if each.pod.is_running])
        going = {each.pod.uid for each in self._going}
        staying = (
            each for each in everyone if self._goal.may_cost(each.pod) and each.pod.uid not in going
        )

        found = []
        for pod, column in heapq.nlargest(MOST_CONSIDERED, staying, key=_expendability):
            if overload.has_impact:
                charged = self._step.draw(overload, pod, column)
            else:
                charged = self._guess(max(running, 1))
            victim = _as_victim(Bound(pod, column), charged, self._goal, self._step)
            why = protection_of(pod, overload, self._step) or refusals.get(pod.uid)
            if not why and overload.has_impact and victim.expected_reduction <= 0:
                why = Protection.ADDS_NOTHING
            if why:
                self._spare(victim, why)
            else:
                found.append(victim)

        def may_go_along(pod: Pod) -> bool:
            why = own_protection(pod, self._step.cluster) or refusals.get(pod.uid)
            return not why and self._goal.may_cost(pod)

        found, blocked = in_gangs(found, self._step, may_go_along)
        for victim in blocked:
            self._spare(victim, Protection.IN_A_GANG)
        return found

    def take_all(self, victims: list[Victim]) -> None:
        """Preemption spares no last replica, and these would be its victims."""
        for victim in victims:
            self._take_if_allowed(victim, [], spares_last_replicas=False)

    def take_from(self, tier: list[Victim]) -> None:
        """From candidates that are alike in priority, and in how slow they are to stop."""
        while tier and self._wants_more():
            victim = _next_of(self._first_to_give(tier), self.left, self._overload.span)
            is_outranking = any(
                each.pod.priority < victim.pod.priority for each in self._last_replicas
            )
            if is_outranking and not isinstance(self._vetted(victim, tier), Protection):
                self._take_last_replicas(below=victim.pod.priority)
            elif not self._take_its_whole_job(victim, tier):
                tier.remove(victim)
                self._take_if_allowed(victim, tier)

    def let_off_the_needless(self) -> None:
        controllers = [each.pod.controller for each in self.chosen]
        for victim in reversed(self.chosen[:-1]):
            has_company = victim.suspends and controllers.count(victim.pod.controller) > 1
            is_bound_to_go = has_company or victim.pod.uid in self._goal.in_its_way
            if not is_bound_to_go and self.left + victim.expected_reduction <= 0:
                self.chosen.remove(victim)
                self.left += victim.expected_reduction

    def spared(self) -> Spared:
        """Those that draw the most come first, since an event names only a few."""
        by_reason: dict[Reason, list[str]] = defaultdict(list)
        entries = self._spared.values()
        for victim, why in sorted(entries, key=lambda it: (-it[0].likely_reduction, it[0].pod.key)):
            by_reason[why].append(victim.pod.key)
        return dict(by_reason)

    def _wants_more(self) -> bool:
        return (self.left > 0 or not self.chosen) and len(self.chosen) < _MOST_VICTIMS

    def _first_to_give(self, tier: list[Victim]) -> list[Victim]:
        if self._held is not None:
            richest = max({each.pod.namespace for each in tier}, key=self._holding_of)
            tier = [each for each in tier if each.pod.namespace == richest]
        if not (self.chosen and self.chosen[-1].pod.is_a_jobs):
            return tier
        last_job = self.chosen[-1].pod.controller
        return [each for each in tier if each.pod.controller == last_job] or tier

    def _holding_of(self, namespace: str) -> tuple[float, str]:
        chosen = (each for each in self.chosen if each.pod.namespace == namespace)
        held = (self._held or {}).get(namespace, 0.0) - sum(it.likely_reduction for it in chosen)
        weight = self._step.snapshot.budgets.layout.weight_of(namespace, self._overload.row)
        return held / weight, namespace

    def _others_going(self) -> list[Pod]:
        return [each.pod for each in one_by_one([*self._going, *self.chosen])]

    def _take_last_replicas(self, *, below: int) -> None:
        lower = [each for each in self._last_replicas if each.pod.priority < below]
        self._last_replicas = [each for each in self._last_replicas if each.pod.priority >= below]
        for _, group in itertools.groupby(lower, key=_tier_of):
            tier = list(group)
            while tier and self._wants_more():
                victim = _next_of(tier, self.left, self._overload.span)
                tier.remove(victim)
                self._take_if_allowed(victim, tier, spares_last_replicas=False)

    def _take_its_whole_job(self, victim: Victim, tier: list[Victim]) -> bool:
        """If it may be suspended, and every one of its pods is here and is needed."""
        # For a node's limit each pod needs a destination, and so goes on its own.
        if not (victim.pod.is_a_jobs and self._overload.key.is_site) or victim.members:
            return False
        own = [each for each in tier if each.pod.controller == victim.pod.controller]
        amounts = [each.expected_reduction for each in own]
        is_each_needed = self._overload.has_impact and sum(amounts) - min(amounts) < self.left
        if not (len(own) == 1 or is_each_needed) or any(map(self._is_second_on_its_node, own)):
            return False
        pods = [each.pod for each in own]
        job = self._step.job_to_suspend(pods)
        if job is None or protection_of_all(pods, self._others_going(), self._step):
            return False
        tier[:] = [each for each in tier if each.pod.controller != job.uid]
        for each in own:
            self._take(each._replace(suspends=job))
        return True

    def _take_if_allowed(
        self, victim: Victim, rest_of_tier: list[Victim], *, spares_last_replicas: bool = True
    ) -> None:
        if self._is_second_on_its_node(victim):
            return
        vetted = self._vetted(victim, rest_of_tier, spares_last_replicas=spares_last_replicas)
        if not isinstance(vetted, Protection):
            self._take(vetted)
            return
        self._spare(victim, vetted)
        if vetted is Protection.LAST_REPLICA:
            self._last_replicas.append(victim)

    def _is_second_on_its_node(self, victim: Victim) -> bool:
        """With no impact known, one pod a node goes, and then the reading is waited for."""
        if self._overload.has_impact or victim.pod.uid in self._goal.in_its_way:
            return False
        return any(each.column == victim.column for each in self.chosen)

    def _take(self, victim: Victim) -> None:
        self._moves.enter_context(supposing_moved(victim, self._step))
        self._spared.pop(victim.pod.uid, None)
        self.chosen.append(victim)
        self.left -= victim.expected_reduction

    def _spare(self, victim: Victim, why: Reason) -> None:
        self._spared[victim.pod.uid] = (victim, why)

    def _guess(self, pods: int) -> float:
        """With no impact known, one pod may do for a node. At a site each draws an equal share."""
        if self._overload.key.is_site:
            return max(self._overload.value / pods, 0)
        return max(self._goal.amount, 0)

    def _vetted(
        self, victim: Victim, rest_of_tier: list[Victim], *, spares_last_replicas: bool = True
    ) -> Victim | Protection:
        """The victim with its destination, or what protects it beside those already chosen."""
        if victim.idle_reduction is not None:
            # Nearly idle pods go only if those of one priority would do together.
            together = victim.idle_reduction + sum(
                each.idle_reduction or 0 for each in rest_of_tier
            )
            wanted = self.left if self.left > 0 else self._overload.excess
            if together < wanted:
                return Protection.NEARLY_IDLE
        if victim.members:
            pods = [each.pod for each in victim.members]
            protection = protection_of_all(pods, self._others_going(), self._step)
        else:
            protection = protection_beside(victim.pod, self._others_going(), self._step)
        if protection and (spares_last_replicas or protection is not Protection.LAST_REPLICA):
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
    return pod.is_admitted_here and not pod.evictability.protection, importance(pod)


def _held_by_namespace(
    overload: Overload, step: Step, going: Sequence[Victim]
) -> dict[str, float] | None:
    """None unless it is of a budget that has shares."""
    layout = step.snapshot.budgets.layout
    if not (overload.key.is_site and layout.shares[overload.row]):
        return None
    there = layout.site_of[overload.row] == overload.at[0]
    held = step.snapshot.placed.drawn_by_namespace(overload.demand_row, there)
    for victim in going:
        pod = step.cluster.placed(victim.pod.key, victim.pod.uid)
        if pod and not pod.is_terminating and there[victim.column]:
            held[pod.namespace] = held.get(pod.namespace, 0.0) - victim.likely_reduction
    return held


def _tier_of(victim: Victim) -> tuple[int, bool]:
    return victim.pod.priority, victim.pod.evictability.grace_seconds > SLOW_SECONDS


def _as_victim(bound: Bound, charged: float, goal: Goal, step: Step) -> Victim:
    """`charged` is what it draws by its request."""
    overload = goal.overload
    pod, column = bound
    used = step.millicores_used(pod, column)
    likely = step.draw(overload, pod, column, used) if overload.has_impact else charged
    victim = Victim(
        pod=pod,
        column=column,
        # Room for a pod is made only if all of it can be, so there hope would cost pods.
        expected_reduction=likely if goal.for_pod else max(likely, _LEAST_COUNTED * charged),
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
