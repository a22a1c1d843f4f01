"""Room held for pods from the moment of choice until the cluster shows the outcome."""

from collections.abc import Iterable
from dataclasses import dataclass

from kube.resources import Resources
from scheduler.cache.cluster import Cluster
from scheduler.cache.storage import LateBinding
from scheduler.queue import Entry

# As long as kube-scheduler waits for a provisioner.
VOLUME_WAIT_SECONDS = 600.0


@dataclass(eq=False)
class Reservation:
    entry: Entry
    node: str
    plan: list[LateBinding]
    """Not empty while the pod waits for its volumes. It is then placed afresh."""
    since: float
    is_plan_written: bool = False


class Reservations:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.by_key: dict[str, Reservation] = {}
        self._claims: dict[str, tuple[str, str, Resources, bool]] = {}
        """By key. A claim outlives its reservation until the scorer too has seen the bind."""
        self.have_claims_changed = False

    @property
    def claims(self) -> list[tuple[str, str, Resources, bool]]:
        return list(self._claims.values())

    def hold(self, reservation: Reservation) -> None:
        pod, node = reservation.entry.pod, reservation.node
        self.by_key[pod.key] = reservation
        self._cluster.place(pod.key, pod.footprint, node)
        if reservation.plan:
            self._cluster.storage.plans[pod.key] = reservation.plan
        self._claims[pod.key] = (pod.uid, node, pod.footprint.requests, not reservation.plan)
        self.have_claims_changed = True

    def confirm(self, key: str) -> None:
        """The pod is bound, so the cluster itself now holds its room."""
        self.by_key.pop(key, None)
        self._cluster.storage.plans.pop(key, None)

    def release(self, key: str) -> None:
        if key in self.by_key:
            self._cluster.remove(key)
        self.confirm(key)
        self._withdraw_claim(key)

    def keep_only_room(self, key: str) -> None:
        """For a pod whose volumes are bound, and which is to be judged like any other."""
        self._cluster.storage.plans.pop(key, None)
        self._withdraw_claim(key)

    def release_if_replaced(self, key: str, uid: str | None) -> None:
        held_for = self.by_key[key].entry.pod.uid if key in self.by_key else uid
        if held_for != uid or (key in self._claims and self._claims[key][0] != uid):
            self.release(key)

    def settle(self, uids: Iterable[str]) -> None:
        settled = set(uids)
        self._claims = {
            key: claim
            for key, claim in self._claims.items()
            if claim[0] not in settled or key in self.by_key
        }
        self.have_claims_changed = False

    def done_waiting(self, now: float) -> list[tuple[Reservation, str | None]]:
        """The waits for volumes that are over, each with its failure, if it failed."""
        done: list[tuple[Reservation, str | None]] = []
        storage = self._cluster.storage
        for reservation in (self.by_key[key] for key in storage.plans):
            if not reservation.is_plan_written:
                continue
            claims = [storage.claims.get(binding.claim.key) for binding in reservation.plan]
            if all(claim and claim.is_bound for claim in claims):
                done.append((reservation, None))
            elif now - reservation.since > VOLUME_WAIT_SECONDS:
                done.append((reservation, "timed out waiting for its volumes to bind"))
            elif any(map(self._has_fallen_through, reservation.plan)):
                done.append((reservation, "the binding of its volumes was reset"))
        return done

    def _withdraw_claim(self, key: str) -> None:
        if self._claims.pop(key, None):
            self.have_claims_changed = True

    def _has_fallen_through(self, binding: LateBinding) -> bool:
        storage, table = self._cluster.storage, self._cluster.nodes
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
