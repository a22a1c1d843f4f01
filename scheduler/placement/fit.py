"""Putting a pod to some rules in turn. As in kube-scheduler, a node's first refusal is its last."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from scheduler.cache.cluster import Change, Cluster
from scheduler.cache.pods import Pod
from scheduler.placement.rules.interface import Rule
from scoring.model.arrays import Mask


class RuleRefusal(NamedTuple):
    rule: Rule
    reason: str
    nodes: Mask


class Fit(NamedTuple):
    """Its masks are by slot."""

    feasible: Mask
    refusals: list[RuleRefusal]
    concerned: list[Rule]
    """The rules that had anything to say of the pod."""

    @property
    def wakes_on(self) -> frozenset[Change]:
        return frozenset({Change.NODE}.union(*(each.rule.wakes_on for each in self.refusals)))


def apply_rules(rules: Iterable[Rule], pod: Pod, cluster: Cluster, feasible: Mask) -> Fit:
    refusals: list[RuleRefusal] = []
    concerned = []
    for rule in rules:
        by_reason: dict[str, Mask] = {}
        for reason, nodes in rule.refusals(pod, cluster):
            by_reason[reason] = by_reason[reason] | nodes if reason in by_reason else nodes
        if not by_reason:
            continue
        concerned.append(rule)
        # One rule may give a node several reasons, such as both CPU and memory.
        reached = feasible
        for reason, nodes in by_reason.items():
            refused = nodes & reached
            if np.count_nonzero(refused):
                refusals.append(RuleRefusal(rule=rule, reason=reason, nodes=refused))
                feasible = feasible & ~refused
        if not np.count_nonzero(feasible):
            break
    return Fit(feasible=feasible, refusals=refusals, concerned=concerned)
