"""Pod affinity and anti-affinity: the pod's own terms, and other pods' terms that select it."""

from collections.abc import Sequence

import numpy as np

from kube.selectors import selects
from scheduler.cache.cluster import Change, Cluster
from scheduler.cache.constraints import PodTerm
from scheduler.cache.pod_index import terms_selecting
from scheduler.cache.pods import Pod
from scheduler.placement.rules.interface import BEST_SCORE, Refusals, Rule
from scoring.model.arrays import Floats, Ints, Mask


def refusals(pod: Pod, cluster: Cluster) -> Refusals:
    table = cluster.nodes
    if pod.affinity:
        yield "node(s) didn't match pod affinity rules", ~_satisfies_affinity(pod, cluster)
    for term in pod.anti_affinity:
        near = table.domains(term.topology_key).totals(_matching_all([term], cluster))
        yield "node(s) didn't match pod anti-affinity rules", near > 0
    for term, _, owners in terms_selecting(cluster.pod_index.anti_affinity, pod.labels):
        if cluster.covers_namespace(term, pod.namespace):
            near = table.domains(term.topology_key).totals(table.counts_of([owners]))
            if near.any():
                yield "node(s) didn't satisfy existing pods anti-affinity rules", near > 0


def preference(pod: Pod, cluster: Cluster, candidates: Mask) -> Floats | None:
    table = cluster.nodes
    pulls = [(term, weight, _matching_all([term], cluster)) for term, weight in pod.preferences]
    pulls += [
        (term, weight, table.counts_of([owners]))
        for term, weight, owners in terms_selecting(cluster.pod_index.preferences, pod.labels)
        if cluster.covers_namespace(term, pod.namespace)
    ]
    if not pulls:
        return None
    sums = np.zeros(table.size)
    for term, weight, counts in pulls:
        sums += weight * table.domains(term.topology_key).totals(counts)
    lowest: float = sums[candidates].min()
    spread: float = sums[candidates].max() - lowest
    return BEST_SCORE * (sums - lowest) // spread if spread else None


def _satisfies_affinity(pod: Pod, cluster: Cluster) -> Mask:
    table = cluster.nodes
    counts = _matching_all(pod.affinity, cluster)
    domains = [table.domains(term.topology_key) for term in pod.affinity]
    near = np.array([each.totals(counts) for each in domains]) > 0
    selects_itself = all(
        selects(term.selector, pod.labels) and cluster.covers_namespace(term, pod.namespace)
        for term in pod.affinity
    )
    if selects_itself and not near.any():
        # The first of a group that keeps together needs only the topology labels.
        near = np.array([each.codes for each in domains]) > 0
    result: Mask = np.logical_and.reduce(near)
    return result


def _matching_all(terms: Sequence[PodTerm], cluster: Cluster) -> Ints:
    """By slot, the pods that every one of the terms selects."""
    selectors = [term.selector for term in terms]
    combined = None if None in selectors else tuple(r for each in selectors for r in each or ())
    return cluster.nodes.counts_of(
        by_slot
        for pods, by_slot in cluster.pod_index.selected_by(combined)
        if all(cluster.covers_namespace(term, pods.namespace) for term in terms)
    )


_WAKES_ON = [Change.POD_LEFT, Change.POD_ADDED, Change.NAMESPACE]
RULE = Rule(
    "InterPodAffinity",
    refusals,
    wakes_on=_WAKES_ON,
    eviction_helps=True,
    preference=preference,
    weight=2,
)
