"""Releasing a gated pod: where it is charged, and whether it is narrowed to there.

Narrowing is permanent. So a pod is narrowed only around a node that Berth is sure could take it.
Where Berth cannot be sure, the pod stays as it is, and is charged at every site that it could use.
"""

from collections.abc import Sequence

import numpy as np

from kube.gate import Released, Share
from scheduler.accounting.accounts import Accounts
from scheduler.cache.cluster import Cluster
from scheduler.cache.pods import Pod
from scheduler.commands import Release
from scheduler.placement.choosing import Choice
from scheduler.placement.filtering import reachable_nodes, usable_nodes
from scheduler.placement.narrowing import narrowing_of, rows_holding
from scheduler.placement.rules.unsupported import is_sure_of
from scheduler.queue.queued_pod import QueuedPod
from scoring.model.arrays import Mask, any_row
from scoring.model.publication import Publication
from scoring.model.snapshot import Snapshot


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
    snapshot = choice.snapshot
    cost = choice.admission.projection.cost
    if not is_sure_of(pod, cluster):
        reachable = reachable_nodes(pod, cluster)[cluster.slots_of(snapshot.criteria)]
        also_at = other_sites(choice.column, reachable, snapshot.publication)
        released = _record(pod, snapshot, choice.node, also_at)
        return Release(pod=pod, released=released, narrowing={}, decision=choice.decision)
    narrowing = narrowing_of(pod, choice.column, cost, cluster, snapshot, choice.totals)
    released = _record(pod, snapshot, choice.node)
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
    released = _record(queued.pod, snapshot, node)
    return Release(pod=queued.pod, released=released, narrowing=narrowing, decision=None)


def _record(pod: Pod, snapshot: Snapshot, node: str, also_at: tuple[str, ...] = ()) -> Released:
    return Released(
        node=node,
        also_at=also_at,
        # The whole count of a resource that it both requests and claims.
        devices={name: pod.requests[name] for name in pod.claimed},
        shares=_shares_of(pod, snapshot, (node, *also_at)),
    )


def _shares_of(pod: Pod, snapshot: Snapshot, nodes: Sequence[str]) -> tuple[Share, ...]:
    layout = snapshot.budgets.layout
    if not layout.names:
        return ()
    columns = [snapshot.criteria.columns[node] for node in nodes]
    charges = snapshot.budgets.prices.lasting_charge(snapshot.demand_of(pod))
    by_site = np.zeros(layout.no_site + 1)
    np.maximum.at(by_site, layout.site_of[:, columns], charges[:, columns])
    shares = []
    for site in np.flatnonzero(by_site[: layout.no_site] > 0).tolist():
        budget, name = layout.site_keys[site]
        shares.append(Share(budget=budget, site=name, amount=by_site.item(site)))
    return tuple(shares)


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
