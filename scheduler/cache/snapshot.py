"""The cluster read once, for asking the rules about a pod from outside the scheduler."""

from kube.client import Client
from kube.watch import NOT_ENDED, key_of
from scheduler.cache.cluster import Cluster
from scheduler.cache.pods import parse_pod
from scheduler.cache.sources import PODS, SOURCES


def read_cluster(client: Client, scheduler_name: str) -> Cluster:
    cluster = Cluster()
    for source in SOURCES:
        for obj in client.items(source.path):
            source.store(cluster, key_of(obj), source.parse(obj))
    for obj in client.items(PODS, NOT_ENDED):
        cluster.set_pod(key_of(obj), parse_pod(obj, scheduler_name))
    return cluster
