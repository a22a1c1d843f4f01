"""Topology spread: DoNotSchedule bounds the skew, and ScheduleAnyway prefers emptier domains."""

import math
from collections.abc import Sequence

import numpy as np

from kube.objects import HOSTNAME_LABEL, ZONE_LABEL
from kube.selectors import Requirements, selects
from scheduler.cache.cluster import Change, Cluster
from scheduler.cache.pods import PendingPod, Spread
from scheduler.placement.rules import node_affinity, taints
from scheduler.placement.rules.interface import Refusals, Rule
from scoring.model.arrays import Floats, Ints, Mask

_REASON = "node(s) didn't match pod topology spread constraints"
_REPLICATING = ("ReplicaSet", "StatefulSet", "ReplicationController")


def refusals(pod: PendingPod, cluster: Cluster) -> Refusals:
    constraints = [each for each in pod.needs.spread if each.is_hard]
    if not constraints:
        return
    labelled = _with_every_key(constraints, cluster)
    yield f"{_REASON} (missing required label)", ~labelled
    for constraint in constraints:
        domains = cluster.nodes.domains(constraint.topology_key)
        counted = _counted_nodes(constraint, labelled, pod, cluster)
        totals = domains.totals(_matching_pods(constraint, pod, cluster) * counted)
        has_enough = np.count_nonzero(np.bincount(domains.codes[counted])) >= constraint.min_domains
        fewest = totals[counted].min() if has_enough else 0
        itself = selects(constraint.selector, pod.footprint.labels)
        yield _REASON, labelled & (totals + itself - fewest > constraint.max_skew)


def preference(pod: PendingPod, cluster: Cluster, candidates: Mask) -> Floats | None:
    if not pod.needs.spread:
        return _default_preference(pod, cluster, candidates)
    constraints = [each for each in pod.needs.spread if not each.is_hard]
    if not constraints:
        return None
    labelled = _with_every_key(constraints, cluster)
    if not (scored := candidates & labelled).any():
        return None
    crowding = np.zeros(cluster.nodes.size)
    for constraint in constraints:
        counts = _matching_pods(constraint, pod, cluster)
        if constraint.topology_key == HOSTNAME_LABEL:
            domain_count = np.count_nonzero(scored)
        else:
            domains = cluster.nodes.domains(constraint.topology_key)
            counts = domains.totals(counts * _counted_nodes(constraint, labelled, pod, cluster))
            domain_count = np.count_nonzero(np.bincount(domains.codes[scored]))
        crowding += counts * math.log(domain_count + 2) + constraint.max_skew - 1
    return _scores(np.floor(crowding + 0.5), scored)


def _default_preference(pod: PendingPod, cluster: Cluster, candidates: Mask) -> Floats | None:
    """kube-scheduler's, but with no skew tolerated: its own would not outweigh the ranking."""
    if (counts := _fellows(pod, cluster)) is None or not counts.any():
        return None
    crowding = counts.astype(float) * math.log(np.count_nonzero(candidates) + 2)
    zones = cluster.nodes.domains(ZONE_LABEL)
    if (zoned := candidates & (zones.codes > 0)).any():
        totals = zones.totals(counts)
        weight = math.log(np.count_nonzero(np.bincount(zones.codes[zoned])) + 2)
        # What every zone has would only dilute the differences between nodes.
        crowding += np.where(zoned, totals - totals[zoned].min(), 0) * weight
    return _scores(crowding, candidates)


def _fellows(pod: PendingPod, cluster: Cluster) -> Ints | None:
    """By slot: the pod's fellow replicas, or else the pods behind all of its Services."""
    if pod.owner and pod.owner.kind in _REPLICATING:
        return cluster.nodes.counts_of([cluster.occupants.siblings.slots(pod.owner.uid)])
    services = cluster.service_selectors.get(pod.footprint.namespace, {}).values()
    own = [each for each in services if selects(each, pod.footprint.labels)]
    return _selected(tuple(r for each in own for r in each), pod, cluster) if own else None


def _scores(crowding: Floats, scored: Mask) -> Floats:
    lowest, highest = crowding[scored].min(), crowding[scored].max()
    return np.where(scored, 100 * (highest + lowest - crowding) // highest if highest else 100.0, 0)


def _with_every_key(constraints: Sequence[Spread], cluster: Cluster) -> Mask:
    labelled = cluster.nodes.present
    for constraint in constraints:
        labelled = labelled & (cluster.nodes.domains(constraint.topology_key).codes > 0)
    return labelled


def _counted_nodes(constraint: Spread, labelled: Mask, pod: PendingPod, cluster: Cluster) -> Mask:
    excluded = [
        *(node_affinity.refusals(pod, cluster) if constraint.honours_affinity else ()),
        *(taints.refusals(pod, cluster) if constraint.honours_taints else ()),
    ]
    for _, nodes in excluded:
        labelled = labelled & ~nodes
    return labelled


def _matching_pods(constraint: Spread, pod: PendingPod, cluster: Cluster) -> Ints:
    selector, namespace = constraint.selector, pod.footprint.namespace
    counts = _selected(selector or None, pod, cluster)
    # kube-scheduler counts no terminating pod, and none for an empty selector. Yet it adds or
    # subtracts one for each such pod that it supposes nominated or preempted.
    for other, slot, change in cluster.supposed:
        own = other.footprint
        if own.namespace == namespace and (own.is_terminating or not selector):
            counts[slot] += change * selects(selector, own.labels)
    return counts


def _selected(selector: Requirements | None, pod: PendingPod, cluster: Cluster) -> Ints:
    return cluster.nodes.counts_of(
        by_slot
        for pods, by_slot in cluster.occupants.selected_by(selector)
        if pods.namespace == pod.footprint.namespace and not pods.is_terminating
    )


_WAKES_ON = [Change.POD_LEFT, Change.POD_ADDED]
RULE = Rule(
    "PodTopologySpread", refusals, _WAKES_ON, eviction_helps=True, preference=preference, weight=2
)
