"""Running the hard rules, in kube-scheduler's order."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.cache.pods import PendingPod
from scheduler.rules import (
    attach_limits,
    bound_volumes,
    claims,
    cordons,
    exclusive_volumes,
    gates,
    late_binding,
    node_affinity,
    pod_affinity,
    ports,
    resources,
    spread,
    taints,
    unsupported,
)
from scheduler.rules.interface import HardRule
from scoring.model.arrays import Mask

HARD_RULES: tuple[HardRule, ...] = (
    gates,
    unsupported,
    claims,
    cordons,
    taints,
    node_affinity,
    ports,
    resources,
    exclusive_volumes,
    attach_limits,
    bound_volumes,
    late_binding,
    spread,
    pod_affinity,
)
NOMINATED = "nominated"


class Cause(NamedTuple):
    rule: str
    reason: str
    nodes: Mask


class Fit(NamedTuple):
    feasible: Mask
    causes: list[Cause]
    """A refused node appears under the first rule that refuses it."""


def find_feasible(pod: PendingPod, cluster: Cluster) -> Fit:
    (feasible, causes), concerned = _apply(HARD_RULES, pod, cluster, cluster.nodes.present)
    # Room made by another scheduler's preemption is kept for the pod that it was made for.
    guests = defaultdict(list)
    for other in cluster.nominated.values():
        if other.uid != pod.uid and other.footprint.priority >= pod.footprint.priority:
            guests[other.nominated_node or ""].append(other.footprint)
    held = []
    for node, footprints in guests.items():
        if feasible[slot := cluster.nodes.slots.get(node, 0)]:
            # As in kube-scheduler, a rule that did not concern the pod is not asked again.
            with cluster.supposing(footprints, node):
                fit, _ = _apply(concerned, pod, cluster, cluster.nodes.mask_of([slot]))
            held += [slot] if fit.causes else []
    if held:
        nodes = cluster.nodes.mask_of(held)
        causes.append(Cause(NOMINATED, "node(s) had room held for a nominated pod", nodes))
        feasible = feasible & ~nodes
    return Fit(feasible, causes)


def _apply(
    rules: Iterable[HardRule], pod: PendingPod, cluster: Cluster, feasible: Mask
) -> tuple[Fit, list[HardRule]]:
    """Also returns the rules that concern the pod: those that yielded anything."""
    causes: list[Cause] = []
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
                causes.append(Cause(rule_name(rule), reason, refused))
                feasible = feasible & ~refused
        if not np.count_nonzero(feasible):
            break
    return Fit(feasible, causes), concerned


def rule_name(rule: HardRule) -> str:
    return rule.__name__.rpartition(".")[2]
