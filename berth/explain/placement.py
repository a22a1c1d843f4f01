"""Each node's refusal or score for a pod, by the scheduler's own rules and the scorer's ranking."""

from collections import defaultdict

import numpy as np

from berth.scorer_access import Ask
from kube.annotations import unknown_weights
from kube.objects import Json
from scheduler.cache.cluster import Cluster
from scheduler.cache.pods import Pod, parse_pending
from scheduler.placement.choosing import preferences
from scheduler.placement.filtering import find_feasible
from scheduler.placement.rules import taints
from scheduler.queue.assumed import with_its_devices

_OF_THE_WHOLE_FLEET = ("blocked", "rankedBy", "clusterMetrics", "units")


def explain_ranking(pod: Json, ask: Ask) -> Json:
    """By budgets, limits and metrics alone."""
    ranking = ask("/v1/rank", {"pod": pod})
    return {
        **{key: ranking[key] for key in (*_OF_THE_WHOLE_FLEET, "rejected")},
        "nodes": [each | {"preferences": 0.0, "total": each["score"]} for each in ranking["nodes"]],
    }


def explain_placement(pod: Json, cluster: Cluster, ask: Ask, notes: list[str]) -> Json:
    pending = with_its_devices(parse_pending(pod), cluster)
    table = cluster.nodes
    # A bound pod is judged as if it were being placed now, and so must not be in its own way.
    if pod["spec"].get("nodeName"):
        cluster.set_pod(pending.key, None)
    feasible, refusals, _ = find_feasible(pending, cluster)
    names = [table.names[slot] for slot in np.flatnonzero(feasible)]
    ranking = ask("/v1/rank", {"pod": _as_charged(pod, pending), "nodeNames": names})

    listed = (*ranking["nodes"], *ranking["rejected"])
    metrics = {name for node in listed for name in node.get("metrics", ())}
    if metrics:
        notes += unknown_weights(pending.weights, sorted(metrics))
    scored = table.mask_of(table.slots[node["name"]] for node in ranking["nodes"])
    weights = ranking["preferenceWeights"]
    bonus = preferences(pending, cluster, scored, weights) if ranking["nodes"] else None
    for node in ranking["nodes"]:
        node["preferences"] = 0.0 if bonus is None else float(bonus[table.slots[node["name"]]])
        node["total"] = node["score"] + node["preferences"]
    reasons = defaultdict(list)
    for refusal in refusals:
        for slot in np.flatnonzero(refusal.nodes):
            reason = refusal.reason.removeprefix("node(s) ")
            if refusal.rule is taints.RULE:
                barring = taints.barring(table.nodes[int(slot)].taints, pending.needs.tolerations)
                reason += f": {', '.join(f'{each.key}={each.value}' for each in barring)}"
            reasons[table.names[slot]].append(reason)
    refused = [{"name": name, "reason": "; ".join(why)} for name, why in reasons.items()]
    return {
        **{key: ranking[key] for key in _OF_THE_WHOLE_FLEET},
        "nodes": sorted(ranking["nodes"], key=lambda node: -node["total"]),
        "rejected": [*ranking["rejected"], *sorted(refused, key=lambda node: node["name"])],
    }


def _as_charged(pod: Json, pending: Pod) -> Json:
    """The scorer sees no ResourceClaims, so a gated pod's devices go to it as overhead."""
    if not pending.claimed:
        return pod
    overhead = {**(pod["spec"].get("overhead") or {}), **pending.claimed}
    return pod | {"spec": pod["spec"] | {"overhead": overhead}}
