"""Finding the nodes that the rules allow a pod."""

import bisect
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from scheduler.cache.cluster import Change, Cluster
from scheduler.cache.pods import PendingPod, Pod
from scheduler.placement.rules import pod_affinity, resources
from scheduler.placement.rules.interface import Rule
from scheduler.placement.rules.registry import OTHER_RULES, RULES, RULES_OF_NODES
from scoring.model.arrays import Mask

NOMINATED = Rule("NominatedPods", wakes_on=tuple(Change), eviction_helps=True)


class Refusal(NamedTuple):
    rule: Rule
    reason: str
    nodes: Mask


class Fit(NamedTuple):
    feasible: Mask
    refusals: list[Refusal]
    concerned: list[Rule]
    """The rules that had anything to say of the pod."""

    @property
    def wakes_on(self) -> frozenset[Change]:
        return frozenset({Change.NODE}.union(*(each.rule.wakes_on for each in self.refusals)))


def find_feasible(pod: PendingPod, cluster: Cluster) -> Fit:
    fit, table = _by_every_rule(pod, cluster), cluster.nodes
    slots = (table.slots.get(node, 0) for node in cluster.nominated_on)
    held = [
        s for s in slots if fit.feasible[s] and not Trial(pod, cluster, s, fit.concerned).fits()
    ]
    if not held:
        return fit
    refusal = Refusal(NOMINATED, "node(s) had room held for a nominated pod", table.mask_of(held))
    return Fit(fit.feasible & ~refusal.nodes, [*fit.refusals, refusal], fit.concerned)


def _by_every_rule(pod: PendingPod, cluster: Cluster) -> Fit:
    table = cluster.nodes
    if pod.footprint.volumes:
        return apply_rules(RULES, pod, cluster, table.present)
    ask = partial(apply_rules, RULES_OF_NODES, pod, cluster, table.present)
    first = table.cached(("node rules", pod.needs), ask)
    if not first.feasible.any():
        return first
    then = apply_rules(OTHER_RULES, pod, cluster, first.feasible)
    return Fit(then.feasible, first.refusals + then.refusals, first.concerned + then.concerned)


def apply_rules(rules: Iterable[Rule], pod: PendingPod, cluster: Cluster, feasible: Mask) -> Fit:
    refusals: list[Refusal] = []
    concerned = []
    for rule in rules:
        by_reason: dict[str, Mask] = {}
        for reason, nodes in rule.refusals(pod, cluster):
            by_reason[reason] = by_reason[reason] | nodes if reason in by_reason else nodes
        if not by_reason:
            continue
        concerned.append(rule)
        reached = feasible
        for reason, nodes in by_reason.items():
            if np.count_nonzero(refused := nodes & reached):
                refusals.append(Refusal(rule, reason, refused))
                feasible = feasible & ~refused
        if not np.count_nonzero(feasible):
            break
    return Fit(feasible, refusals, concerned)


class Trial:
    """A pod on one node, beside the pods nominated there that are at least as important.

    As in kube-scheduler, a rule that did not concern the pod at first is not asked again. Our own
    nominees' anti-affinity is, or they would preempt each victim's replacement in turn.
    """

    def __init__(self, pod: PendingPod, cluster: Cluster, slot: int, concerned: list[Rule]) -> None:
        self._pod, self._cluster, self._slot = pod, cluster, slot
        self._node = cluster.nodes.names[slot]
        self._guests = [
            other
            for other in cluster.nominated_on.get(self._node, {}).values()
            if other.uid != pod.uid and other.footprint.priority >= pod.footprint.priority
        ]
        self._shortfall = resources.shortfall(pod, cluster, slot, self._guests)
        self._rules = [r for r in concerned if r.eviction_helps and r is not resources.RULE]
        if any(isinstance(g, PendingPod) and g.footprint.anti_affinity for g in self._guests):
            self._rules = list(dict.fromkeys([*self._rules, pod_affinity.RULE]))

    def fits(self) -> bool:
        return not self._shortfall and self._passes_rules(())

    def victims_among(self, pods: Sequence[Pod], leaving: Sequence[Pod]) -> list[Pod] | None:
        """Take all off, and put each back in turn if the pod still fits. None if it never does."""
        everyone, barred = [*leaving, *pods], set[int]()
        spare = {
            name: sum(resources.taken_by(each, name) for each in everyone) - lacking
            for name, lacking in self._shortfall.items()
        }
        if min(spare.values(), default=0) < 0 or not self._passes_rules(everyone):
            return None
        # Rules are slow to ask, and a pod put back never lifts a refusal. So they judge the end
        # result, and only if they refuse it is the first pod at fault looked for.
        while True:
            victims = _beyond(spare, pods, barred)

            def is_refused(last: int, victims: set[int] = victims) -> bool:
                gone = (each for at, each in enumerate(pods) if at > last or at in victims)
                return not self._passes_rules([*leaving, *gone])

            if not (self._rules and is_refused(len(pods))):
                return [pods[at] for at in sorted(victims)]
            barred.add(bisect.bisect_left(range(len(pods)), True, key=is_refused))

    def _passes_rules(self, without: Sequence[Pod]) -> bool:
        # The guests may never come, so the pod must not rely on them.
        cases = [self._guests, []] if self._guests else [[]]
        return not self._rules or all(self._passes(guests, without) for guests in cases)

    def _passes(self, guests: Sequence[Pod], without: Sequence[Pod]) -> bool:
        node = self._cluster.nodes.mask_of([self._slot])
        with self._cluster.supposing(self._node, added=guests, removed=without):
            return not apply_rules(self._rules, self._pod, self._cluster, node).refusals


def _beyond(spare: dict[str, int], pods: Sequence[Pod], barred: set[int]) -> set[int]:
    """The places of the pods that are barred, or that find too little to spare in their turn."""
    left_out = set(barred)
    for at, each in enumerate(pods):
        left = {name: amount - resources.taken_by(each, name) for name, amount in spare.items()}
        if at in barred or min(left.values(), default=0) < 0:
            left_out.add(at)
        else:
            spare = left
    return left_out
