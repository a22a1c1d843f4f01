"""The cluster as the rules see it. Plain state, changed from one thread."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

from kube.gangs import COSCHEDULING, VOLCANO, Gang
from kube.selectors import Requirements, selects
from scheduler.cache.constraints import PodTerm
from scheduler.cache.devices import Devices
from scheduler.cache.jobs import Job
from scheduler.cache.nodes import Node, NodeTable
from scheduler.cache.pod_index import PodIndex
from scheduler.cache.pods import Pod
from scheduler.cache.storage import Storage
from scheduler.cache.workloads import DisruptionBudget
from scoring.model.arrays import Ints
from scoring.model.publication import Criteria

_ADDED = 1
_REMOVED = -1


class Supposition(NamedTuple):
    pod: Pod
    slot: int
    change: int
    """1 for a pod that is supposed added, and -1 for one that is supposed removed."""


class Change(IntEnum):
    """A pod that changes on its node counts as one that left and one that was added."""

    NODE = auto()
    NAMESPACE = auto()
    STORAGE = auto()
    DEVICES = auto()
    POD_GROUP = auto()
    """A gang's size has changed, or how many of its pods no longer wait for Berth."""
    POD_LEFT = auto()
    POD_ADDED = auto()


class Cluster:
    def __init__(self) -> None:
        self.nodes = NodeTable()
        self.pods_on: dict[int, dict[str, Pod]] = {}
        """Bound and assumed pods, by slot and key."""
        self.pod_index = PodIndex()
        self.storage = Storage()
        self.namespace_labels: dict[str, Mapping[str, str]] = {}
        self.disruption_budgets: dict[str, dict[str, DisruptionBudget]] = {}
        self.service_selectors: dict[str, dict[str, Requirements]] = {}
        """These two are by namespace and name."""
        self.jobs: dict[str, Job] = {}
        self.suspended_jobs: dict[str, Job] = {}
        """Those that Berth has suspended. These two are by key."""
        self.devices = Devices()
        self.pod_group_sizes: dict[str, dict[str, int]] = {COSCHEDULING: {}, VOLCANO: {}}
        """By API group, and key."""
        self.shunned: dict[str, dict[str, float]] = {}
        """By controller: the nodes that its pods avoid, and until when."""
        self.nominated_on: dict[str, dict[str, Pod]] = {}
        """Pending pods that have had room made for them, by node and key."""
        self.supposed: list[Supposition] = []
        self.changes: set[Change] = set()
        """What has happened since whoever reads this last cleared it."""
        self._slot_of: dict[str, int] = {}
        self._nominations: dict[str, str] = {}
        self._gang_of_unheld: dict[str, str] = {}
        self._unheld_by_gang = Counter[str]()
        self._jobs_by_gang: dict[str, dict[str, Job]] = {}
        self._free: dict[str, Ints] = {}

    def set_node(self, name: str, node: Node | None) -> None:
        if self.nodes.nodes.get(self.nodes.slot_of(name)) != node:
            slot = self._slot_for(name)
            self.nodes.set(slot, node)
            self._update_free(slot)
            self._release_if_unused(slot)
            self.changes.add(Change.NODE)

    def set_pod(self, key: str, pod: Pod | None, assumed_on: str | None = None) -> None:
        """Record a pod as the API server has it, or as it will once it is bound."""
        node = (pod.node or assumed_on) if pod else None
        self._set_nomination(key, None if node else pod, placed_on=node)
        self._set_unheld(key, None if node else pod)
        if slot := self._slot_of.get(key):
            old = self.pods_on[slot][key]
            stays = pod is not None and node == self.nodes.names[slot]
            has_same_kin = pod is not None and (pod.owner, pod.gang) == (old.owner, old.gang)
            if pod and stays and has_same_kin and pod.footprint == old.footprint:
                self.pods_on[slot][key] = pod
                return
            self._count(old, slot, _REMOVED)
            self._release_if_unused(slot)
            self.changes.add(Change.POD_LEFT)
        if pod and node:
            self._count(pod, self._slot_for(node), _ADDED)
            self.changes.add(Change.POD_ADDED)
            if pod.gang:
                self.changes.add(Change.POD_GROUP)

    def set_job(self, key: str, job: Job | None) -> None:
        old = self.jobs.pop(key, None)
        self.suspended_jobs.pop(key, None)
        if job:
            self.jobs[key] = job
        if job and job.is_suspended:
            self.suspended_jobs[key] = job
        self._set_gang_job(key, old, job)

    def jobs_naming(self, gang: Gang) -> Iterable[Job]:
        """In their templates."""
        return self._jobs_by_gang.get(gang.key, {}).values()

    def job_of(self, pod: Pod) -> Job | None:
        if not (pod.owner and pod.is_a_jobs):
            return None
        return self.jobs.get(f"{pod.namespace}/{pod.owner.name}")

    def pods_of(self, controller: str) -> list[Pod]:
        """Those on nodes that are not terminating."""
        slots = self.pod_index.siblings.slots(controller)
        pods = (pod for slot in slots for pod in self.pods_on[slot].values())
        return [pod for pod in pods if pod.controller == controller and not pod.is_terminating]

    def size_of(self, gang: Gang) -> int | None:
        """None while its PodGroup cannot be found."""
        if gang.pod_group_api is None:
            return gang.size
        return self.pod_group_sizes[gang.pod_group_api].get(gang.key)

    def members_of(self, gang: Gang) -> list[tuple[Pod, int]]:
        """Those that hold room and are not terminating, each with its slot."""
        return [
            (pod, slot)
            for slot in self.pod_index.gangs.slots(gang.key)
            for pod in self.pods_on[slot].values()
            if pod.gang and pod.gang.key == gang.key and not pod.is_terminating
        ]

    def unheld_in(self, gang: Gang) -> int:
        """How many of its pods wait only for another scheduler, and are charged nowhere."""
        return self._unheld_by_gang[gang.key]

    def placed(self, key: str, uid: str | None = None) -> Pod | None:
        """The pod that holds room under this key, if it has that UID."""
        if key not in self._slot_of:
            return None
        pod = self.pods_on[self._slot_of[key]][key]
        return pod if uid in (None, pod.uid) else None

    def slots_of(self, criteria: Criteria) -> Ints:
        """For each of the scorer's columns, its node's slot here."""
        slots = map(self.nodes.slot_of, criteria.nodes)
        return self.nodes.cached(("slots", criteria.version), lambda: np.fromiter(slots, np.int64))

    def shun(self, controller: str, nodes: Iterable[str], *, until: float) -> None:
        self.shunned.setdefault(controller, {}).update(dict.fromkeys(nodes, until))

    def end_shunning(self, now: float) -> None:
        """Where its time is up."""
        for controller, nodes in list(self.shunned.items()):
            self.shunned[controller] = {node: until for node, until in nodes.items() if until > now}
            if not self.shunned[controller]:
                del self.shunned[controller]

    @contextlib.contextmanager
    def supposing(
        self, node: str | None, *, added: Sequence[Pod] = (), removed: Sequence[Pod] = ()
    ) -> Iterator[None]:
        """A node as it would be with other pods. This is no change."""
        slot = self.nodes.slot_of(node)
        steps = [Supposition(pod, slot, _REMOVED) for pod in removed]
        steps += [Supposition(pod, slot, _ADDED) for pod in added]
        for step in steps:
            self._count(*step)
        before = self.supposed
        self.supposed = steps
        try:
            yield
        finally:
            self.supposed = before
            for step in reversed(steps):
                self._count(step.pod, slot, -step.change)

    def free(self, resource: str) -> Ints:
        """Allocatable less occupied, by slot. A resource that a node does not offer is zero."""
        if resource not in self._free:
            free = np.zeros(self.nodes.size, dtype=np.int64)
            for slot in self.nodes.nodes:
                free[slot] = self._free_at(slot, resource)
            self._free[resource] = free
        return self._free[resource]

    def covers_namespace(self, term: PodTerm, namespace: str) -> bool:
        labels = self.namespace_labels.get(namespace, {})
        return namespace in term.namespaces or selects(term.namespace_selector, labels)

    def _set_nomination(self, key: str, pending: Pod | None, *, placed_on: str | None) -> None:
        old_node = self._nominations.pop(key, None)
        old = self.nominated_on[old_node].pop(key) if old_node else None
        if old_node and not self.nominated_on[old_node]:
            del self.nominated_on[old_node]

        node = pending.nominated_node if pending else None
        if pending and node:
            self.nominated_on.setdefault(node, {})[key] = pending
            self._nominations[key] = node

        has_grown_or_shrunk = bool(old and pending and old.footprint != pending.footprint)
        if node != old_node or has_grown_or_shrunk:
            # A nominee that takes the room that it held frees none.
            frees_room = old_node not in (None, placed_on)
            self.changes.add(Change.POD_LEFT if frees_room else Change.POD_ADDED)

    def _set_gang_job(self, key: str, old: Job | None, job: Job | None) -> None:
        if old and old.gang_key:
            del self._jobs_by_gang[old.gang_key][key]
            if not self._jobs_by_gang[old.gang_key]:
                del self._jobs_by_gang[old.gang_key]
        if job is None:
            return
        if job.gang_key:
            self._jobs_by_gang.setdefault(job.gang_key, {})[key] = job
        is_news = old is None or old.pods_wanted != job.pods_wanted
        if is_news and job.pods_wanted < job.parallelism:
            self.changes.add(Change.POD_GROUP)

    def _set_unheld(self, key: str, pending: Pod | None) -> None:
        if old_gang := self._gang_of_unheld.pop(key, None):
            self._unheld_by_gang[old_gang] -= 1
            if not self._unheld_by_gang[old_gang]:
                del self._unheld_by_gang[old_gang]
        if pending and pending.gang and not pending.is_admitted_here:
            self._gang_of_unheld[key] = pending.gang.key
            self._unheld_by_gang[pending.gang.key] += 1
            if pending.gang.key != old_gang:
                self.changes.add(Change.POD_GROUP)

    def _slot_for(self, name: str) -> int:
        size = self.nodes.size
        slot = self.nodes.slot_for(name)
        if self.nodes.size != size:
            self._free.clear()
        self.pods_on.setdefault(slot, {})
        return slot

    def _count(self, pod: Pod, slot: int, change: int) -> None:
        if change == _ADDED:
            self.pods_on[slot][pod.key] = pod
            self._slot_of[pod.key] = slot
        else:
            del self.pods_on[slot][pod.key]
            del self._slot_of[pod.key]
        self.pod_index.count(pod, slot, change)
        self._update_free(slot)

    def _update_free(self, slot: int) -> None:
        for resource, column in self._free.items():
            column[slot] = self._free_at(slot, resource)

    def _release_if_unused(self, slot: int) -> None:
        if slot not in self.nodes.nodes and not self.pods_on[slot]:
            self.nodes.release(slot)

    def _free_at(self, slot: int, resource: str) -> int:
        node = self.nodes.nodes.get(slot)
        used = self.pod_index.used.get(slot)
        offered = node.allocatable.get(resource, 0) if node else 0
        return max(offered - (used[resource] if used else 0), 0)
