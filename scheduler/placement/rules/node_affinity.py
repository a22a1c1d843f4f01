"""The node selector and required node affinity must both match. Preferred terms add up."""

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.cache.pods import Pod
from scheduler.placement.rules.interface import BEST_SCORE, Reads, Refusals, Rule
from scoring.model.arrays import Floats, Mask


def refusals(pod: Pod, cluster: Cluster) -> Refusals:
    if pod.needs.node_selector or pod.needs.node_terms is not None:
        yield "node(s) didn't match Pod's node affinity/selector", ~matching_nodes(pod, cluster)


def matching_nodes(pod: Pod, cluster: Cluster) -> Mask:
    table = cluster.nodes
    selector = pod.needs.node_selector
    terms = pod.needs.node_terms
    return table.cached(
        ("node affinity", selector, terms),
        lambda: table.meeting(selector) & table.matching_any(terms),
    )


def preference(pod: Pod, cluster: Cluster, candidates: Mask) -> Floats | None:
    if not pod.needs.preferred_nodes:
        return None
    table = cluster.nodes
    sums = np.zeros(table.size)
    for term, weight in pod.needs.preferred_nodes:
        sums += weight * table.matching_any([term])
    highest: float = sums[candidates].max()
    return BEST_SCORE * sums // highest if highest else None


RULE = Rule("NodeAffinity", refusals, preference=preference, weight=2, reads=Reads.NODES_AND_NEEDS)
