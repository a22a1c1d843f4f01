"""Narrowing a released pod: the node selector and affinity that keep it where it is charged.

Kubernetes lets a gated pod's constraints be added to, and never be taken back.
"""

from collections.abc import Iterable

import numpy as np

from kube.objects import Json
from kube.selectors import PREFERRED, REQUIRED, NodeTerm, Requirement
from scheduler.cache.cluster import Cluster
from scheduler.cache.pods import Pod
from scheduler.placement.filtering import usable_nodes
from scoring.model.arrays import Floats
from scoring.model.prices import PodCost
from scoring.model.snapshot import Snapshot

# For the best node, the next and so on.
_PREFERENCE_WEIGHTS = (100, 20, 10)
# This bounds the size of a pod.
_MOST_NODES_BARRED = 200


def rows_holding(cost: PodCost) -> list[int]:
    """Of the budgets that may hold the pod."""
    return [] if cost.held_by is None else list(np.flatnonzero(cost.held_by).tolist())


def narrowing_of(
    pod: Pod, column: int, cost: PodCost, cluster: Cluster, snapshot: Snapshot, totals: Floats
) -> Json:
    """The fields of a spec that keep a pod to that node's sites, and off what limits refuse."""
    layout = snapshot.budgets.layout
    names = snapshot.criteria.nodes
    labels = cluster.nodes.nodes[cluster.nodes.slot_of(names[column])].labels
    sites = {}
    away: list[Requirement] = []
    within = np.ones(len(names), dtype=bool)
    for row in rows_holding(cost):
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
