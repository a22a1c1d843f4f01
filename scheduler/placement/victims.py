"""Which pods a preemption would cost on each node, by kube-scheduler's rules.

Berth adds one rule: a gang goes whole. So it ranks as its most important member, and among equals
a pod in no gang goes first.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.cache.pods import Pod
from scheduler.placement.disruption_budgets import protected_among
from scheduler.placement.fit import apply_rules
from scheduler.placement.gang_victims import GangVictims
from scheduler.placement.rules.interface import Rule
from scheduler.placement.rules.registry import RULES, RULES_BEYOND_EVICTION
from scheduler.placement.trial import Trial
from scoring.model.arrays import Floats, Mask

# Added to a victim's priority, so that even a negative one adds to the sum.
_PRIORITY_OFFSET = 2**31
# Less than one step of priority, so it only orders nodes that would otherwise tie.
_VISITED_PENALTY = 0.5


class Cost(NamedTuple):
    """The least wins."""

    violations: int
    """Of PodDisruptionBudgets."""
    is_new_node: bool
    """A pod that was interrupted goes on where it has already cost victims."""
    top_priority: float
    takes_a_gang: bool
    priority_sum: int
    victims: int
    seniority: float
    """Of the oldest victim of the top priority: its start, negated."""


class Candidate(NamedTuple):
    cost: Cost
    slot: int
    victims: list[Pod]
    """In the order to delete them. A gang's members on other nodes are among them."""
    leaving: list[Pod]
    """The victims of earlier preemptions, whose room comes for nothing."""


class Importance(NamedTuple):
    """The least is the most important: the highest priority, then the oldest."""

    negated_priority: float
    started: float


_NOBODY = Importance(negated_priority=math.inf, started=0.0)


def importance(pod: Pod) -> Importance:
    return Importance(-pod.priority, math.inf if pod.started is None else pod.started)


def rules_at_stake(pod: Pod, cluster: Cluster) -> list[Rule]:
    return [rule for rule in RULES if rule.eviction_helps and any(rule.refusals(pod, cluster))]


def candidates(pod: Pod, cluster: Cluster, among: Mask) -> Iterator[Candidate]:
    """The pod's nominated node first, and then those with the least important pods."""
    table = cluster.nodes
    lowest = _lowest_priorities(cluster, below=pod.priority)
    among = among & table.present & np.isfinite(lowest)
    slots = np.flatnonzero(apply_rules(RULES_BEYOND_EVICTION, pod, cluster, among).feasible)
    if not len(slots):
        return
    concerned = rules_at_stake(pod, cluster)
    gangs = GangVictims(pod, cluster)
    # Among equals, nodes that other preemptors have been to are the least likely to do.
    for node in cluster.nominated_on:
        lowest[table.slot_of(node)] += _VISITED_PENALTY
    lowest[table.slot_of(pod.nominated_node)] = -np.inf
    for slot in slots[np.argsort(lowest[slots], kind="stable")].tolist():
        if found := _on_node(pod, cluster, slot, Trial(pod, cluster, slot, concerned), gangs):
            yield found


def _lowest_priorities(cluster: Cluster, *, below: int) -> Floats:
    """By slot; infinite where no pod is below that priority."""
    lowest = np.full(cluster.nodes.size, np.inf)
    by_priority = cluster.pod_index.priorities.by_key
    for priority in sorted((each for each in by_priority if each < below), reverse=True):
        lowest[list(by_priority[priority])] = priority
    return lowest


def _on_node(
    pod: Pod, cluster: Cluster, slot: int, trial: Trial, gangs: GangVictims
) -> Candidate | None:
    here = cluster.pods_on[slot]
    lower = [each for each in here.values() if gangs.priority_of(each) < pod.priority]
    leaving = [each for each in lower if each.is_preempted]
    undecided = sorted((each for each in lower if not each.is_preempted), key=importance)
    # Pods are put back in this order, so those that a disruption budget protects come first.
    protected = protected_among(undecided, cluster)
    undecided.sort(key=lambda each: (-gangs.priority_of(each), gangs.gang_of(each) is None))
    undecided.sort(key=lambda each: each.uid not in protected)
    victims = _in_whole_gangs(trial, undecided, leaving, gangs)
    if victims is None or not (victims or leaving):
        return None

    victims.sort(key=importance)
    top = importance(victims[0]) if victims else _NOBODY
    takes_a_gang = any(map(gangs.gang_of, victims))
    if takes_a_gang:
        protected |= protected_among(victims, cluster)
        # A leader that takes over half-way then still needs the room, and finishes the gang.
        victims.sort(key=lambda each: each.key in here)
    cost = Cost(
        violations=len([each for each in victims if each.uid in protected]),
        is_new_node=cluster.nodes.names[slot] != pod.nominated_node,
        top_priority=-top.negated_priority,
        takes_a_gang=takes_a_gang,
        priority_sum=sum(each.priority + _PRIORITY_OFFSET for each in victims),
        victims=len(victims),
        seniority=-top.started,
    )
    return Candidate(cost=cost, slot=slot, victims=victims, leaving=leaving)


def _in_whole_gangs(
    trial: Trial, undecided: list[Pod], leaving: list[Pod], gangs: GangVictims
) -> list[Pod] | None:
    """Each gang that must go may free more than was asked, so the rest are then chosen afresh."""
    members: list[Pod] = []
    while True:
        victims = trial.victims_among(undecided, leaving)
        if victims is None:
            return None
        gang = next(filter(None, map(gangs.gang_of, reversed(victims))), None)
        if gang is None:
            return [*members, *victims]
        members += gang.members
        leaving = [*leaving, *(each for each in undecided if gangs.gang_of(each) is gang)]
        undecided = [each for each in undecided if gangs.gang_of(each) is not gang]
