"""A CSI driver may ask that its volumes' pods keep off the nodes where it is not installed."""

from scheduler.cache.cluster import Change, Cluster
from scheduler.cache.pods import Pod
from scheduler.placement.rules.attach_limits import attachables
from scheduler.placement.rules.interface import Reads, Refusals, Rule


def refusals(pod: Pod, cluster: Cluster) -> Refusals:
    storage = cluster.storage
    table = cluster.nodes
    for name in {each.driver for each in attachables(pod.volumes, storage)}:
        if name in storage.drivers and storage.drivers[name].must_be_installed:
            hosts = (node for node, drivers in storage.attach_limits.items() if name in drivers)
            installed = table.mask_of(table.slot_of(node) for node in hosts)
            yield f"{name} CSI driver is not installed on the node", ~installed


RULE = Rule("CSIDriverInstalled", refusals, wakes_on=[Change.STORAGE], reads=Reads.VOLUMES)
