"""Releasing a gated pod: where it is charged, and whether it is narrowed to there.

Narrowing is permanent. So a pod is narrowed only around a node that Berth is sure could take it.
Where Berth cannot be sure, the pod stays as it is, and is charged at every site that it could use.
"""

import numpy as np

from kube.gate import Released
from scheduler.accounting.accounts import Accounts
from scheduler.cache.cluster import Cluster
from scheduler.cache.pods import Pod
from scheduler.commands import Release
from scheduler.placement.choosing import Choice
from scheduler.placement.filtering import usable_nodes
from scheduler.placement.narrowing import narrowing_of, rows_holding
from scheduler.placement.rules.unsupported import is_sure_of
from scheduler.queue.queued_pod import QueuedPod
from scoring.model.arrays import Mask, any_row
from scoring.model.publication import Publication


def is_of_no_concern(queued: QueuedPod, cluster: Cluster, accounts: Accounts) -> bool:
    """Whether no node that it could use has a limit, or a budget that holds it."""
    snapshot = accounts.snapshot
    slots = cluster.slots_of(snapshot.criteria)
    usable = usable_nodes(queued.pod, cluster)
    if (usable & ~cluster.nodes.mask_of(slots)).any():
        return False  # The scorer has yet to see a node.
    layout = snapshot.budgets.layout
    is_covered = any_row(snapshot.criteria.applies & snapshot.criteria.is_limit)
    for row in rows_holding(accounts.turn_to(queued)):
        is_covered = is_covered | layout.covers(row)
    return not (is_covered & usable[slots]).any()


def release_of(choice: Choice, cluster: Cluster) -> Release:
    pod = choice.queued.pod
    admission = choice.admission
    snapshot = choice.snapshot
    cost = admission.projection.cost
    if not is_sure_of(pod, cluster):
        also_at = other_sites(choice.column, admission.candidates, snapshot.publication)
        released = Released(node=choice.node, also_at=also_at, devices=_devices_of(pod))
        return Release(pod=pod, released=released, narrowing={}, decision=choice.decision)
    narrowing = narrowing_of(pod, choice.column, cost, cluster, snapshot, choice.totals)
    released = Released(node=choice.node, devices=_devices_of(pod))
    return Release(pod=pod, released=released, narrowing=narrowing, decision=choice.decision)


def release_to_preempt(
    queued: QueuedPod, node: str, cluster: Cluster, accounts: Accounts
) -> Release:
    """Its own scheduler chooses the victims."""
    snapshot = accounts.snapshot
    column = snapshot.criteria.columns[node]
    totals = np.full(len(snapshot.criteria.nodes), -np.inf)
    narrowing = narrowing_of(
        queued.pod, column, accounts.turn_to(queued), cluster, snapshot, totals
    )
    released = Released(node=node, devices=_devices_of(queued.pod))
    return Release(pod=queued.pod, released=released, narrowing=narrowing, decision=None)


def _devices_of(pod: Pod) -> dict[str, int]:
    """Its record has the whole count of a resource that it both requests and claims."""
    return {name: pod.requests[name] for name in pod.claimed}


def other_sites(column: int, candidates: Mask, publication: Publication) -> tuple[str, ...]:
    """Few nodes, which between them are at every other site among the candidates."""
    layout = publication.budgets
    is_charged = np.zeros(layout.no_site + 1, dtype=bool)
    is_charged[[*layout.site_of[:, column], layout.no_site]] = True
    nodes: list[str] = []
    while True:
        left = candidates & any_row(~is_charged[layout.site_of])
        if not left.any():
            return tuple(nodes)
        other = int(left.argmax())
        is_charged[layout.site_of[:, other]] = True
        nodes.append(publication.criteria.nodes[other])
