"""What an assumed pod holds in each state, and when its wait for volumes is over."""

import contextlib
from collections.abc import Sequence

from msgspec.structs import replace

from scheduler.cache.cluster import Change, Cluster
from scheduler.cache.pods import Pod
from scheduler.cache.storage import LateBinding
from scheduler.queue.queued_pod import QueuedPod, State
from scoring.model.ledger import Ledger

# As long as kube-scheduler waits for a provisioner.
VOLUME_WAIT_SECONDS = 600.0


def hold(queued: QueuedPod, cluster: Cluster, ledger: Ledger, now: float) -> None:
    """Make the cache and the ledger agree with the pod's state."""
    pod = queued.pod
    nominated = queued.nominated
    assumed_on = None if nominated else queued.node
    if pod.nominated_node != nominated:
        pod = replace(pod, nominated_node=nominated)
    cluster.set_pod(pod.key, pod, assumed_on)
    if assumed_on and queued.state is not State.KEEPING_ROOM:
        ledger.assume(pod, assumed_on, now)
    else:
        ledger.set(pod.key, None, now)
    set_plan(queued, cluster)


def charge_elsewhere(queued: QueuedPod, nodes: Sequence[str], ledger: Ledger, now: float) -> None:
    """At these nodes too, in place of the last ones."""
    key = queued.pod.key
    for node in queued.also_at:
        ledger.set(f"{key} at {node}", None, now)
    queued.also_at = nodes
    for node in nodes:
        ledger.assume(replace(queued.pod, key=f"{key} at {node}"), node, now)


def with_its_devices(pod: Pod, cluster: Cluster) -> Pod:
    """A gated pod, with what its claims are charged as among its requests."""
    if not (pod.at_the_gate and pod.needs.claims):
        return pod
    claimed = cluster.devices.claimed_by(pod.needs.claims)
    requests = dict(pod.at_the_gate.requests)
    for name, count in claimed.requests.items() if claimed else ():
        requests[name] = requests.get(name, 0) + count
    return replace(pod, requests=requests)


def set_plan(queued: QueuedPod, cluster: Cluster) -> None:
    if cluster.storage.plans.pop(queued.pod.key, ()) != queued.plan:
        cluster.changes.add(Change.STORAGE)
    if queued.plan:
        cluster.storage.plans[queued.pod.key] = queued.plan


def without_own_room(
    queued: QueuedPod, cluster: Cluster
) -> contextlib.AbstractContextManager[None]:
    """The room that a pod keeps while it is placed afresh must not be in its own way."""
    if queued.state is State.KEEPING_ROOM:
        return cluster.supposing(queued.node, removed=[queued.pod])
    return contextlib.nullcontext()


def has_volumes(queued: QueuedPod, cluster: Cluster) -> bool:
    claims = (cluster.storage.claims.get(binding.claim.key) for binding in queued.plan)
    return all(claim and claim.is_bound for claim in claims)


def volume_failure(queued: QueuedPod, cluster: Cluster, now: float) -> str | None:
    if now - queued.since > VOLUME_WAIT_SECONDS:
        return "timed out waiting for its volumes to bind"
    if any(_has_fallen_through(binding, cluster) for binding in queued.plan):
        return "the binding of its volumes was reset"
    return None


def _has_fallen_through(binding: LateBinding, cluster: Cluster) -> bool:
    claim = cluster.storage.claims.get(binding.claim.key)
    if claim is None or claim.uid != binding.claim.uid:
        return True
    if cluster.nodes.slot_of(binding.node) not in cluster.nodes.nodes:
        return True
    # Until a newer version arrives, the watch has not yet shown this scheduler's own write.
    if binding.volume is None:
        is_newer = claim.version != binding.claim.version
        return is_newer and not claim.is_bound and claim.selected_node != binding.node
    volume = cluster.storage.volumes.get(binding.volume.name)
    if volume is None:
        return True
    return volume.version != binding.volume.version and not volume.is_claimed_by(claim)
