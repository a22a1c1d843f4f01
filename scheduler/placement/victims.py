"""Which pods a preemption would cost on each node, by kube-scheduler's rules."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kube.selectors import selects
from scheduler.cache.cluster import Cluster
from scheduler.cache.pods import PendingPod, Pod
from scheduler.placement.filtering import Trial, apply_rules
from scheduler.placement.rules.interface import Rule
from scheduler.placement.rules.registry import RULES
from scoring.model.arrays import Floats, Mask


class Cost(NamedTuple):
    """The least wins."""

    violations: int
    """Of PodDisruptionBudgets."""
    is_new_node: bool
    """A pod that was interrupted goes on where it has already cost victims."""
    top_priority: float
    priority_sum: int
    victims: int
    seniority: float
    """Of the oldest victim of the top priority: its start, negated."""


class Candidate(NamedTuple):
    cost: Cost
    slot: int
    victims: list[Pod]
    leaving: list[Pod]
    """The victims of earlier preemptions, whose room comes for nothing."""


def _lowest_priorities(cluster: Cluster, below: int) -> Floats:
    """By slot; infinite where no pod is below that priority."""
    lowest, by_priority = np.full(cluster.nodes.size, np.inf), cluster.occupants.priorities.by_key
    for priority in sorted((each for each in by_priority if each < below), reverse=True):
        lowest[list(by_priority[priority])] = priority
    return lowest


def rules_at_stake(pod: PendingPod, cluster: Cluster) -> list[Rule]:
    return [rule for rule in RULES if rule.eviction_helps and any(rule.refusals(pod, cluster))]


def candidates(pod: PendingPod, cluster: Cluster, among: Mask) -> Iterator[Candidate]:
    """The pod's nominated node first, and then those with the least important pods."""
    lowest = _lowest_priorities(cluster, pod.footprint.priority)
    fixed = [rule for rule in RULES if not rule.eviction_helps]
    among = among & cluster.nodes.present & np.isfinite(lowest)
    if not len(slots := np.flatnonzero(apply_rules(fixed, pod, cluster, among).feasible)):
        return
    concerned = rules_at_stake(pod, cluster)
    # Among equals, nodes that other preemptors have been to are the least likely to do.
    for node in cluster.nominated_on:
        lowest[cluster.nodes.slots.get(node, 0)] += 0.5
    lowest[cluster.nodes.slots.get(pod.nominated_node or "", 0)] = -np.inf
    for slot in slots[np.argsort(lowest[slots], kind="stable")].tolist():
        if found := _on_node(pod, cluster, slot, Trial(pod, cluster, slot, concerned)):
            yield found


def _on_node(pod: PendingPod, cluster: Cluster, slot: int, trial: Trial) -> Candidate | None:
    priority = pod.footprint.priority
    lower = [each for each in cluster.pods_on[slot].values() if each.footprint.priority < priority]
    leaving = [each for each in lower if each.is_preempted]
    undecided = sorted((each for each in lower if not each.is_preempted), key=importance)
    protected = protected_among(undecided, cluster)
    undecided.sort(key=lambda each: each.uid not in protected)
    victims = trial.victims_among(undecided, leaving)
    if victims is None or not (victims or leaving):
        return None
    victims.sort(key=importance)
    top, started = importance(victims[0]) if victims else (math.inf, 0.0)
    cost = Cost(
        violations=sum(each.uid in protected for each in victims),
        is_new_node=cluster.nodes.names[slot] != pod.nominated_node,
        top_priority=-top,
        # The offset makes every victim add to the sum, even one of negative priority.
        priority_sum=sum(each.footprint.priority + 2**31 for each in victims),
        victims=len(victims),
        seniority=-started,
    )
    return Candidate(cost, slot, victims, leaving)


def importance(pod: Pod) -> tuple[float, float]:
    """The least is the most important: the highest priority, then the oldest."""
    return -pod.footprint.priority, math.inf if pod.started is None else pod.started


def protected_among(pods: list[Pod], cluster: Cluster, *, by_eviction: bool = False) -> set[str]:
    """The pods past what their PodDisruptionBudgets allow, if all went in this order."""
    protected, taken = set(), dict[tuple[str, str], int]()
    for pod in pods:
        namespace, labels = pod.footprint.namespace, pod.footprint.labels
        for name, budget in cluster.disruption_budgets.get(namespace, {}).items():
            # For kube-scheduler, though not for the Eviction API, an empty selector takes no pod.
            is_covered = (by_eviction or (labels and budget.selector)) and selects(
                budget.selector, labels
            )
            if is_covered and pod.name not in budget.disrupted:
                taken[namespace, name] = taken.get((namespace, name), 0) + 1
                if taken[namespace, name] > budget.allowed:
                    protected.add(pod.uid)
    return protected
