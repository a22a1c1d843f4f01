"""Finding the nodes that the rules allow a pod."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from scheduler.cache.cluster import Change, Cluster
from scheduler.cache.pods import PendingPod
from scheduler.rules.interface import Rule
from scheduler.rules.registry import RULES
from scoring.model.arrays import Mask

NOMINATED = Rule("NominatedPods", wakes_on=tuple(Change))


class Refusal(NamedTuple):
    rule: Rule
    reason: str
    nodes: Mask


class Fit(NamedTuple):
    feasible: Mask
    refusals: list[Refusal]


def find_feasible(pod: PendingPod, cluster: Cluster) -> Fit:
    (feasible, refusals), concerned = _apply(RULES, pod, cluster, cluster.nodes.present)
    # Room made by a preemption is kept for the pod that it was made for.
    guests = defaultdict(list)
    for other in cluster.nominated.values():
        if other.uid != pod.uid and other.footprint.priority >= pod.footprint.priority:
            guests[cluster.nodes.slots.get(other.nominated_node or "", 0)].append(other)
    held = []
    for slot, others in guests.items():
        if feasible[slot]:
            # As in kube-scheduler, a rule that did not concern the pod is not asked again.
            with cluster.supposing(cluster.nodes.names[slot], added=others):
                fit, _ = _apply(concerned, pod, cluster, cluster.nodes.mask_of([slot]))
            held += [slot] if fit.refusals else []
    if held:
        nodes = cluster.nodes.mask_of(held)
        refusals.append(Refusal(NOMINATED, "node(s) had room held for a nominated pod", nodes))
        feasible = feasible & ~nodes
    return Fit(feasible, refusals)


def _apply(
    rules: Iterable[Rule], pod: PendingPod, cluster: Cluster, feasible: Mask
) -> tuple[Fit, list[Rule]]:
    """Also returns the rules that concern the pod: those that yielded anything."""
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
    return Fit(feasible, refusals), concerned
