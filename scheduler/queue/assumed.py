"""What an assumed pod holds in each state, and when its wait for volumes is over."""

import math
from dataclasses import replace

from scheduler.cache.cluster import Change, Cluster
from scheduler.cache.storage import LateBinding
from scheduler.queue.queued_pod import Entry, State
from scoring.model.ledger import Ledger
from scoring.model.pod_info import Resident

# As long as kube-scheduler waits for a provisioner.
VOLUME_WAIT_SECONDS = 600.0


def hold(entry: Entry, cluster: Cluster, ledger: Ledger, now: float) -> None:
    """Make the cache and the ledger agree with the entry."""
    pod, nominated, load = entry.pod, entry.nominated, None
    if pod.nominated_node != nominated:
        pod = replace(pod, nominated_node=nominated)
    cluster.set_pod(pod.key, pod, None if nominated else entry.node)
    if entry.node and not nominated and entry.state is not State.KEEPING_ROOM:
        load = Resident(
            pod.uid,
            entry.node,
            pod.footprint.requests,
            scheduler="",
            bound_at=math.inf,
            priority=pod.footprint.priority,
            created=pod.created,
            family=pod.family,
        )
    ledger.set(pod.key, load, now)
    set_plan(entry, cluster)


def set_plan(entry: Entry, cluster: Cluster) -> None:
    if cluster.storage.plans.pop(entry.pod.key, ()) != entry.plan:
        cluster.changes.add(Change.STORAGE)
    if entry.plan:
        cluster.storage.plans[entry.pod.key] = entry.plan


def has_volumes(entry: Entry, cluster: Cluster) -> bool:
    claims = (cluster.storage.claims.get(binding.claim.key) for binding in entry.plan)
    return all(claim and claim.is_bound for claim in claims)


def volume_failure(entry: Entry, cluster: Cluster, now: float) -> str | None:
    if now - entry.since > VOLUME_WAIT_SECONDS:
        return "timed out waiting for its volumes to bind"
    if any(_has_fallen_through(binding, cluster) for binding in entry.plan):
        return "the binding of its volumes was reset"
    return None


def _has_fallen_through(binding: LateBinding, cluster: Cluster) -> bool:
    storage, table = cluster.storage, cluster.nodes
    claim = storage.claims.get(binding.claim.key)
    if claim is None or claim.uid != binding.claim.uid:
        return True
    if table.slots.get(binding.node) not in table.nodes:
        return True
    # Until a newer version arrives, the watch has not yet shown this scheduler's own write.
    if binding.volume is None:
        is_newer = claim.version != binding.claim.version
        return is_newer and not claim.is_bound and claim.selected_node != binding.node
    volume = storage.volumes.get(binding.volume.name)
    if volume is None:
        return True
    return volume.version != binding.volume.version and not volume.is_claimed_by(claim)
