"""Keeping a released pod's charge where the pod can still go, as nodes come and go.

Its record names the nodes that it was charged on. While those stand, so does the charge. Otherwise
it moves to nodes that the pod's narrowing allows. With none, the pod is *stranded*. It would start
unasked on any that came back. So at a site where it has none left, it keeps the share that its
record names. All this follows from the pod and the nodes, so a new leader agrees.
"""

import numpy as np

from kube.gate import Released
from scheduler.cache.cluster import Cluster
from scheduler.cache.pods import Pod
from scheduler.placement.filtering import usable_nodes
from scheduler.placement.gating import other_sites
from scheduler.placement.rules import node_affinity
from scheduler.placement.rules.unsupported import is_sure_of
from scheduler.queue.lifecycle import PAST_THE_GATE, Lifecycle
from scheduler.queue.queued_pod import QueuedPod, State
from scoring.model.publication import Publication, SiteKey


def move_charges(pods: Lifecycle, publication: Publication) -> None:
    """Of the released pods that are new, or whose nodes may have changed."""
    for queued in sorted(pods.releases_to_check, key=lambda each: each.order):
        released = queued.pod.released
        if released and queued.state in PAST_THE_GATE:
            _charge(pods, queued, released, publication)
    pods.releases_to_check.clear()


def _charge(
    pods: Lifecycle, queued: QueuedPod, released: Released, publication: Publication
) -> None:
    nodes = _nodes_to_charge(queued.pod, released, pods.cluster, publication)
    if shares := _shares_elsewhere(released, nodes, publication):
        pods.ledger.kept_shares[queued.pod.key] = shares
    else:
        pods.ledger.kept_shares.pop(queued.pod.key, None)

    if not nodes:
        pods.enter(queued, State.STRANDED)
    elif nodes != (queued.node, *queued.also_at):
        pods.enter(queued, State.RELEASED, nodes[0], also_at=nodes[1:])


def _shares_elsewhere(
    released: Released, nodes: tuple[str, ...], publication: Publication
) -> dict[SiteKey, float]:
    """Those at the sites that none of these nodes is at."""
    layout = publication.budgets
    columns = [publication.criteria.columns.get(node) for node in nodes]
    known = [each for each in columns if each is not None]
    charged = set(layout.site_of[:, known].ravel().tolist())
    return {
        (each.budget, each.site): each.amount
        for each in released.shares
        if layout.site_numbers.get((each.budget, each.site)) not in charged
    }


def _nodes_to_charge(
    pod: Pod, released: Released, cluster: Cluster, publication: Publication
) -> tuple[str, ...]:
    criteria = publication.criteria
    # A cordon or a taint can lift at any moment, so neither frees the pod's share.
    allowed = node_affinity.matching_nodes(pod, cluster)
    recorded = (released.node, *released.also_at)
    if all(node in criteria.columns and allowed[cluster.nodes.slot_of(node)] for node in recorded):
        return recorded
    if not allowed.any():
        return ()

    slots = cluster.slots_of(criteria)
    usable = usable_nodes(pod, cluster)[slots]
    candidates = usable if usable.any() else allowed[slots]
    if not candidates.any():
        return recorded  # No pod is admitted to those nodes until the scorer has seen them.

    # It may be allowed nodes outside a budget too, and those would not hold its share of that.
    budgets_over = publication.budgets.coverage().sum(axis=0)
    column = int(np.where(candidates, budgets_over, -1).argmax())
    is_narrowed = is_sure_of(pod, cluster) and not released.also_at
    also_at = () if is_narrowed else other_sites(column, candidates, publication)
    return (criteria.nodes[column], *also_at)
