"""Finding the nodes that Kubernetes' rules allow a pod."""

from scheduler.cache.cluster import Change, Cluster
from scheduler.cache.pods import Pod
from scheduler.placement.fit import Fit, RuleRefusal, apply_rules
from scheduler.placement.rules import devices
from scheduler.placement.rules.interface import Rule
from scheduler.placement.rules.registry import OTHER_RULES, RULES, RULES_OF_NODES
from scheduler.placement.trial import Trial
from scoring.model.arrays import Mask

NOMINATED = Rule("NominatedPods", wakes_on=tuple(Change), eviction_helps=True)


def find_feasible(pod: Pod, cluster: Cluster) -> Fit:
    """A node must take the pod both with and without the pods that are nominated to it."""
    fit = _by_every_rule(pod, cluster)
    held = [
        slot
        for slot in map(cluster.nodes.slot_of, cluster.nominated_on)
        if fit.feasible[slot] and not Trial(pod, cluster, slot, fit.concerned).fits()
    ]
    if not held:
        return fit
    nodes = cluster.nodes.mask_of(held)
    refusal = RuleRefusal(NOMINATED, "node(s) had room held for a nominated pod", nodes)
    return fit._replace(feasible=fit.feasible & ~nodes, refusals=[*fit.refusals, refusal])


def usable_nodes(pod: Pod, cluster: Cluster) -> Mask:
    """By slot: those that its selectors and tolerations allow, whatever runs on them."""
    return _by_the_rules_of_nodes(pod, cluster).feasible


def reachable_nodes(pod: Pod, cluster: Cluster) -> Mask:
    """Those of them that are large enough. Any may take the pod once others have left."""
    reachable = usable_nodes(pod, cluster)
    for name, amount in pod.requests.items():
        reachable = reachable & _offering(name, amount, cluster)
    return reachable


def _offering(resource: str, amount: int, cluster: Cluster) -> Mask:
    table = cluster.nodes
    nodes = table.nodes.items()
    large = (slot for slot, node in nodes if node.allocatable.get(resource, 0) >= amount)
    listing = table.cached(("offering", resource, amount), lambda: table.mask_of(large))
    if devices.comes_through_dra(resource, cluster):
        return listing | devices.offering_by_dra(resource, amount, cluster)
    return listing


def _by_the_rules_of_nodes(pod: Pod, cluster: Cluster) -> Fit:
    table = cluster.nodes
    return table.cached(
        ("node rules", pod.needs), lambda: apply_rules(RULES_OF_NODES, pod, cluster, table.present)
    )


def _by_every_rule(pod: Pod, cluster: Cluster) -> Fit:
    table = cluster.nodes
    if pod.volumes:
        return apply_rules(RULES, pod, cluster, table.present)
    first = _by_the_rules_of_nodes(pod, cluster)
    if not first.feasible.any():
        return first
    then = apply_rules(OTHER_RULES, pod, cluster, first.feasible)
    return Fit(
        feasible=then.feasible,
        refusals=first.refusals + then.refusals,
        concerned=first.concerned + then.concerned,
    )
