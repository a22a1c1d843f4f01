"""Which parts of a sum come and go with a pod.

A `pod` label names either what is measured, or only the exporter's own pod. A meter goes on drawing
when its exporter is replaced, so the two must be told apart.
"""

from collections import defaultdict
from collections.abc import Sequence

from scoring.model.series import host_of, names_the_measured_pod, pod_named_by
from scoring.readings.meters import Scene
from scoring.readings.parts import Part


class MeasuredPods:
    def __init__(self) -> None:
        self.is_by_pod = False
        """Whether some exporter has had series of several pods at once."""

    def find_among(self, parts: Sequence[Part], scene: Scene) -> None:
        """Set `follows` on each part that measures a pod."""
        labelled = ((part, pod_named_by(part.labels)) for part in parts if not part.follows)
        named = [(part, name) for part, name in labelled if name]
        probers = _probers_among(named, scene)

        unsure = []
        pods_of_exporters = defaultdict(set)
        for part, name in named:
            pod = scene.pods.pod(name)
            if names_the_measured_pod(part.labels):
                part.follows = name
            elif pod and pod.is_daemon:
                continue
            elif pod and name not in probers and _is_about_itself(part, pod.node):
                part.follows = name
            else:
                unsure.append((part, name))
            exporter = (part.meter.node, *map(part.labels.get, ("instance", "job")))
            pods_of_exporters[exporter].add(name)

        self.is_by_pod |= any(len(pods) > 1 for pods in pods_of_exporters.values())
        if self.is_by_pod:
            for part, name in unsure:
                part.follows = name


def _probers_among(named: Sequence[tuple[Part, str]], scene: Scene) -> set[str]:
    """The pods that read meters elsewhere, as an SNMP or a Redfish exporter does.

    There `instance` names the meter. A pod that is scraped for itself has one host, with a port.
    """
    probers = set()
    hosts = defaultdict(set)
    for part, name in named:
        instance = part.labels.get("instance", "")
        host = host_of(instance)
        own_name = name.partition("/")[2]
        # A kubelet's port may go by its name, as in `node-1:cadvisor`.
        is_a_node = any(map(scene.fleet.node_named, (host, host.partition(":")[0])))
        if not instance or own_name in instance or is_a_node:
            continue
        hosts[name].add(host)
        has_no_port = host == instance.lower()
        if has_no_port or len(hosts[name]) > 1:
            probers.add(name)
    return probers


def _is_about_itself(part: Part, node_of_its_pod: str | None) -> bool:
    """A pod is measured on its own node, or reports its own draw. A meter elsewhere has a name."""
    if part.meter.node:
        return part.meter.node == node_of_its_pod
    return not part.meter.labels
