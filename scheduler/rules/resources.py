"""A pod's requests must fit in what is left of a node."""

from scheduler.cache.cluster import Change, Cluster
from scheduler.cache.pods import PendingPod
from scheduler.rules.interface import Refusals, Rule


def refusals(pod: PendingPod, cluster: Cluster) -> Refusals:
    yield "Too many pods", cluster.free("pods") < 1
    for name, amount in pod.footprint.requests.items():
        yield f"Insufficient {name}", cluster.free(name) < amount


RULE = Rule("NodeResourcesFit", refusals, wakes_on=[Change.POD_LEFT], eviction_helps=True)
