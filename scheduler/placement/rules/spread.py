"""Topology spread: DoNotSchedule bounds the skew, and ScheduleAnyway prefers emptier domains."""

import math
from collections.abc import Sequence

import numpy as np

from kube.objects import HOSTNAME_LABEL, ZONE_LABEL
from kube.selectors import Requirements, selects
from scheduler.cache.cluster import Change, Cluster
from scheduler.cache.constraints import Spread
from scheduler.cache.pods import Pod
from scheduler.placement.rules import node_affinity, taints
from scheduler.placement.rules.interface import BEST_SCORE, Refusals, Rule
from scoring.model.arrays import Floats, Ints, Mask

_REASON = "node(s) didn't match pod topology spread constraints"
_REPLICATING = ("ReplicaSet", "StatefulSet", "ReplicationController")


def refusals(pod: Pod, cluster: Cluster) -> Refusals:
    constraints = [each for each in pod.needs.spread if each.is_hard]
    if not constraints:
        return
    labelled = _with_every_key(constraints, cluster)
    yield f"{_REASON} (missing required label)", ~labelled
    for constraint in constraints:
        domains = cluster.nodes.domains(constraint.topology_key)
        counted = _counted_nodes(constraint, labelled, pod, cluster)
        totals = domains.totals(np.where(counted, _matching_pods(constraint, pod, cluster), 0))
        has_enough = np.count_nonzero(np.bincount(domains.codes[counted])) >= constraint.min_domains
        fewest = totals[counted].min() if has_enough else 0
        itself = 1 if selects(constraint.selector, pod.labels) else 0
        yield _REASON, labelled & (totals + itself - fewest > constraint.max_skew)


def preference(pod: Pod, cluster: Cluster, candidates: Mask) -> Floats | None:
    if not pod.needs.spread:
        return _default_preference(pod, cluster, candidates)
    constraints = [each for each in pod.needs.spread if not each.is_hard]
    if not constraints:
        return None
    labelled = _with_every_key(constraints, cluster)
    scored = candidates & labelled
    if not scored.any():
        return None
    crowding = np.zeros(cluster.nodes.size)
    for constraint in constraints:
        counts = _matching_pods(constraint, pod, cluster)
        if constraint.topology_key == HOSTNAME_LABEL:
            domain_count = np.count_nonzero(scored)
        else:
            domains = cluster.nodes.domains(constraint.topology_key)
            counted = _counted_nodes(constraint, labelled, pod, cluster)
            counts = domains.totals(np.where(counted, counts, 0))
            domain_count = np.count_nonzero(np.bincount(domains.codes[scored]))
        crowding += counts * _weight_among(domain_count) + constraint.max_skew - 1
    return _scores(np.floor(crowding + 0.5), scored)


def _default_preference(pod: Pod, cluster: Cluster, candidates: Mask) -> Floats | None:
    """kube-scheduler's, but with no skew tolerated: its own would not outweigh the ranking."""
    counts = _fellows(pod, cluster)
    if counts is None or not counts.any():
        return None
    crowding = counts.astype(float) * _weight_among(np.count_nonzero(candidates))
    zones = cluster.nodes.domains(ZONE_LABEL)
    zoned = candidates & (zones.codes > 0)
    if zoned.any():
        totals = zones.totals(counts)
        weight = _weight_among(np.count_nonzero(np.bincount(zones.codes[zoned])))
        # What every zone has would only dilute the differences between nodes.
        crowding += np.where(zoned, totals - totals[zoned].min(), 0) * weight
    return _scores(crowding, candidates)


def _fellows(pod: Pod, cluster: Cluster) -> Ints | None:
    """By slot: the pod's fellow replicas, or else the pods behind all of its Services."""
    if pod.owner and pod.owner.kind in _REPLICATING:
        return cluster.nodes.counts_of([cluster.pod_index.siblings.slots(pod.owner.uid)])
    services = cluster.service_selectors.get(pod.namespace, {}).values()
    own = [each for each in services if selects(each, pod.labels)]
    return _selected(tuple(r for each in own for r in each), pod, cluster) if own else None


def _weight_among(domains: int | np.intp) -> float:
    """kube-scheduler's: the more domains there are, the more a pod in one of them weighs."""
    return math.log(domains + 2)


def _scores(crowding: Floats, scored: Mask) -> Floats:
    lowest = crowding[scored].min()
    highest = crowding[scored].max()
    if not highest:
        return np.where(scored, BEST_SCORE, 0.0)
    return np.where(scored, BEST_SCORE * (highest + lowest - crowding) // highest, 0.0)


def _with_every_key(constraints: Sequence[Spread], cluster: Cluster) -> Mask:
    labelled = cluster.nodes.present
    for constraint in constraints:
        labelled = labelled & (cluster.nodes.domains(constraint.topology_key).codes > 0)
    return labelled


def _counted_nodes(constraint: Spread, labelled: Mask, pod: Pod, cluster: Cluster) -> Mask:
    excluded = [
        *(node_affinity.refusals(pod, cluster) if constraint.honours_affinity else ()),
        *(taints.refusals(pod, cluster) if constraint.honours_taints else ()),
    ]
    for _, nodes in excluded:
        labelled = labelled & ~nodes
    return labelled


def _matching_pods(constraint: Spread, pod: Pod, cluster: Cluster) -> Ints:
    selector = constraint.selector
    counts = _selected(selector or None, pod, cluster)
    # kube-scheduler counts no terminating pod, and none for an empty selector. Yet it adds or
    # subtracts one for each such pod that it supposes nominated or preempted.
    for other, slot, change in cluster.supposed:
        is_uncounted = other.is_terminating or not selector
        if is_uncounted and other.namespace == pod.namespace and selects(selector, other.labels):
            counts[slot] += change
    return counts


def _selected(selector: Requirements | None, pod: Pod, cluster: Cluster) -> Ints:
    return cluster.nodes.counts_of(
        by_slot
        for pods, by_slot in cluster.pod_index.selected_by(selector)
        if pods.namespace == pod.namespace and not pods.is_terminating
    )


_WAKES_ON = [Change.POD_LEFT, Change.POD_ADDED]
RULE = Rule(
    "PodTopologySpread",
    refusals,
    wakes_on=_WAKES_ON,
    eviction_helps=True,
    preference=preference,
    weight=2,
)
