"""Releasing a gated pod: where it is charged, and how it is kept there.

Narrowing is permanent. So a pod is narrowed only around a node that Berth is sure could take it.
Where Berth cannot be sure, the pod stays as it is, and is charged at every site that it could use.
"""

from collections.abc import Iterable

import numpy as np

from kube.gate import Released
from kube.objects import Json
from kube.selectors import PREFERRED, REQUIRED, NodeTerm, Requirement
from scheduler.accounting.accounts import Accounts
from scheduler.cache.cluster import Cluster
from scheduler.cache.pods import Pod
from scheduler.commands import Release
from scheduler.placement.choosing import Choice
from scheduler.placement.filtering import usable_nodes
from scheduler.placement.rules.unsupported import is_sure_of
from scheduler.queue.queued_pod import QueuedPod
from scoring.model.arrays import Floats, Mask, any_row
from scoring.model.draw import PodCost
from scoring.model.publication import Publication
from scoring.model.snapshot import Snapshot

# For the best node, the next and so on.
_PREFERENCE_WEIGHTS = (100, 20, 10)
# This bounds the size of a pod.
_MOST_NODES_BARRED = 200


def is_of_no_concern(queued: QueuedPod, cluster: Cluster, accounts: Accounts) -> bool:
    """Whether no node that it could use has a limit, or a budget that holds it."""
    snapshot = accounts.snapshot
    slots = cluster.slots_of(snapshot.criteria)
    usable = usable_nodes(queued.pod, cluster)
    if (usable & ~cluster.nodes.mask_of(slots)).any():
        return False  # The scorer has yet to see a node.
    layout = snapshot.budgets.layout
    is_covered = any_row(snapshot.criteria.applies & snapshot.criteria.is_limit)
    for row in _rows_holding(accounts.turn_to(queued)):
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
    narrowing = _narrowing(pod, choice.column, cost, cluster, snapshot, choice.totals)
    released = Released(node=choice.node, devices=_devices_of(pod))
    return Release(pod=pod, released=released, narrowing=narrowing, decision=choice.decision)


def release_to_preempt(
    queued: QueuedPod, node: str, cluster: Cluster, accounts: Accounts
) -> Release:
    """Its own scheduler chooses the victims."""
    snapshot = accounts.snapshot
    column = snapshot.criteria.columns[node]
    totals = np.full(len(snapshot.criteria.nodes), -np.inf)
    narrowing = _narrowing(queued.pod, column, accounts.turn_to(queued), cluster, snapshot, totals)
    released = Released(node=node, devices=_devices_of(queued.pod))
    return Release(pod=queued.pod, released=released, narrowing=narrowing, decision=None)


def _rows_holding(cost: PodCost) -> list[int]:
    return [] if cost.held_by is None else list(np.flatnonzero(cost.held_by).tolist())


def _devices_of(pod: Pod) -> dict[str, int]:
    """Its record has the whole count of a resource that it both requests and claims."""
    return {name: pod.requests[name] for name in pod.claimed}


def other_sites(column: int, candidates: Mask, publication: Publication) -> tuple[str, ...]:
    """Few nodes, which between them are at every other site among the candidates."""
    layout = publication.budgets
    no_site = len(layout.site_names)
    is_charged = np.zeros(no_site + 1, dtype=bool)
    is_charged[[*layout.site_of[:, column], no_site]] = True
    nodes: list[str] = []
    while True:
        left = candidates & any_row(~is_charged[layout.site_of])
        if not left.any():
            return tuple(nodes)
        other = int(left.argmax())
        is_charged[layout.site_of[:, other]] = True
        nodes.append(publication.criteria.nodes[other])


def _narrowing(
    pod: Pod, column: int, cost: PodCost, cluster: Cluster, snapshot: Snapshot, totals: Floats
) -> Json:
    """The fields of a spec that keep a pod to that node's sites, and off what limits refuse."""
    layout = snapshot.budgets.layout
    names = snapshot.criteria.nodes
    labels = cluster.nodes.nodes[cluster.nodes.slot_of(names[column])].labels
    sites = {}
    away: list[Requirement] = []
    within = np.ones(len(names), dtype=bool)
    for row in _rows_holding(cost):
        key = layout.topology_keys[row]
        unmet = [it for it in layout.selectors[row].nodes if not it.accepts(labels.get(it.key))]
        is_covered = layout.covers(row)
        within &= (layout.site_of[row] == layout.site_of[row, column]) | ~is_covered
        if unmet:
            away.append(unmet[0].negated())
        elif key and key in labels:
            sites[key] = labels[key]
        elif key:
            away.append(Requirement(key, "DoesNotExist", frozenset()))

    is_barred = within & ~snapshot.limits.allow(cost, within)
    if is_barred.any():
        is_barred &= usable_nodes(pod, cluster)[cluster.slots_of(snapshot.criteria)]
        is_barred[column] = False
    barred = [names[each] for each in np.flatnonzero(is_barred)[:_MOST_NODES_BARRED]]
    runners_up = _best(np.where(within, totals, -np.inf), without=column)
    preferred = [names[each] for each in (column, *runners_up)]
    affinity = _node_affinity(pod, away, barred, preferred)
    return {"affinity": {"nodeAffinity": affinity}} | ({"nodeSelector": sites} if sites else {})


def _best(totals: Floats, *, without: int) -> list[int]:
    found: list[int] = []
    totals[without] = -np.inf
    while len(found) < len(_PREFERENCE_WEIGHTS) - 1 and np.isfinite(totals.max()):
        found.append(int(totals.argmax()))
        totals[found[-1]] = -np.inf
    return found


def _node_affinity(
    pod: Pod, away: list[Requirement], barred: list[str], preferred: Iterable[str]
) -> Json:
    """Its lists replace the pod's own, and so begin with those."""
    own = pod.at_the_gate.node_affinity if pod.at_the_gate else {}
    preferences = [
        {"weight": weight, "preference": {"matchFields": [_by_name("In", node)]}}
        for weight, node in zip(_PREFERENCE_WEIGHTS, preferred, strict=False)
    ]
    affinity: Json = {PREFERRED: [*(own.get(PREFERRED) or ()), *preferences]}
    added = {
        "matchExpressions": [each.as_json() for each in away],
        "matchFields": [_by_name("NotIn", node) for node in barred],
    }
    added = {part: entries for part, entries in added.items() if entries}
    if added and REQUIRED in own:
        terms = [_with(term, added) for term in own[REQUIRED]["nodeSelectorTerms"]]
        affinity[REQUIRED] = {"nodeSelectorTerms": terms}
    elif added:
        affinity[REQUIRED] = {"nodeSelectorTerms": [added]}
    return affinity


def _with(term: Json, added: dict[str, list[Json]]) -> Json:
    if NodeTerm.parse(term).is_empty:  # It matches no node, and would then match some.
        return term
    return term | {part: [*(term.get(part) or ()), *entries] for part, entries in added.items()}


def _by_name(operator: str, node: str) -> Json:
    return {"key": "metadata.name", "operator": operator, "values": [node]}
