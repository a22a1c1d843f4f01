"""Finding the nodes that the rules allow a pod."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from scheduler.cache.cluster import Change, Cluster
from scheduler.cache.pods import PendingPod, Pod
from scheduler.rules import resources
from scheduler.rules.interface import Rule
from scheduler.rules.registry import RULES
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


def find_feasible(pod: PendingPod, cluster: Cluster) -> Fit:
    fit, table = apply_rules(RULES, pod, cluster, cluster.nodes.present), cluster.nodes
    slots = (table.slots.get(node, 0) for node in cluster.nominated_on)
    held = [
        s for s in slots if fit.feasible[s] and not Trial(pod, cluster, s, fit.concerned).fits()
    ]
    if not held:
        return fit
    refusal = Refusal(NOMINATED, "node(s) had room held for a nominated pod", table.mask_of(held))
    return Fit(fit.feasible & ~refusal.nodes, [*fit.refusals, refusal], fit.concerned)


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

    As in kube-scheduler, a rule that did not concern the pod at first is not asked again.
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

    def fits(self) -> bool:
        return not self._shortfall and self._passes_rules(())

    def victims_among(self, pods: Sequence[Pod], leaving: Sequence[Pod]) -> list[Pod] | None:
        """Take all off, and put each back in turn if the pod still fits. None if it never does."""
        everyone, victims = [*leaving, *pods], list[Pod]()
        spare = {
            name: sum(resources.taken_by(each, name) for each in everyone) - lacking
            for name, lacking in self._shortfall.items()
        }
        if min(spare.values(), default=0) < 0 or not self._passes_rules(everyone):
            return None
        for at, each in enumerate(pods):
            left = {name: amount - resources.taken_by(each, name) for name, amount in spare.items()}
            has_room = min(left.values(), default=0) >= 0
            if has_room and (
                not self._rules or self._passes_rules([*leaving, *victims, *pods[at + 1 :]])
            ):
                spare = left
            else:
                victims.append(each)
        return victims

    def _passes_rules(self, without: Sequence[Pod]) -> bool:
        # The guests may never come, so the pod must not rely on them.
        cases = [self._guests, []] if self._guests else [[]]
        return not self._rules or all(self._passes(guests, without) for guests in cases)

    def _passes(self, guests: Sequence[Pod], without: Sequence[Pod]) -> bool:
        node = self._cluster.nodes.mask_of([self._slot])
        with self._cluster.supposing(self._node, added=guests, removed=without):
            return not apply_rules(self._rules, self._pod, self._cluster, node).refusals
