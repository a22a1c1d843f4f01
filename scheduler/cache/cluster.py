"""The cluster as the rules see it. Plain state, changed from one thread."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum, auto

import numpy as np

from kube.selectors import Requirements, selects
from scheduler.cache.nodes import Node, NodeTable
from scheduler.cache.occupants import Occupants
from scheduler.cache.pods import Pod, PodTerm
from scheduler.cache.storage import Storage
from scheduler.cache.workloads import DisruptionBudget
from scoring.model.arrays import Ints


class Change(IntEnum):
    """A pod that changes on its node counts as one that left and one that was added."""

    NODE = auto()
    NAMESPACE = auto()
    STORAGE = auto()
    DEVICE_CLASS = auto()
    POD_LEFT = auto()
    POD_ADDED = auto()


class Cluster:
    def __init__(self) -> None:
        self.nodes = NodeTable()
        self.pods_on: dict[int, dict[str, Pod]] = {}
        """Bound and assumed pods, by slot and key."""
        self.occupants = Occupants()
        self.storage = Storage()
        self.namespace_labels: dict[str, Mapping[str, str]] = {}
        self.disruption_budgets: dict[str, dict[str, DisruptionBudget]] = {}
        self.service_selectors: dict[str, dict[str, Requirements]] = {}
        self.job_failures_left: dict[str, dict[str, float]] = {}
        """These three are by namespace and name."""
        self.device_classes: dict[str, str] = {}
        """The extended resource that each supplies."""
        self.shunned: dict[str, dict[str, float]] = {}
        """By workload: the nodes whose kubelets have rejected its pods, and until when."""
        self.nominated_on: dict[str, dict[str, Pod]] = {}
        """Pending pods that have had room made for them, by node and key."""
        self.supposed: list[tuple[Pod, int, int]] = []
        """The pods that are supposed added (1) or removed (-1) just now, each with its slot."""
        self.changes: set[Change] = set()
        """What has happened since whoever reads this last cleared it."""
        self._slot_of: dict[str, int] = {}
        self._nominations: dict[str, str] = {}
        self._free: dict[str, Ints] = {}

    def set_node(self, name: str, node: Node | None) -> None:
        if self.nodes.nodes.get(self.nodes.slots.get(name, 0)) != node:
            slot = self._slot_for(name)
            self.nodes.set(slot, node)
            self._update_free(slot)
            self._release_if_unused(slot)
            self.changes.add(Change.NODE)

    def set_pod(self, key: str, pod: Pod | None, assumed_on: str | None = None) -> None:
        """Record a pod as the API server has it, or as it will once it is bound."""
        node = (pod.node or assumed_on) if pod else None
        self._set_nomination(key, None if node else pod, node)
        if slot := self._slot_of.get(key):
            old = self.pods_on[slot][key]
            if (
                pod
                and node == self.nodes.names[slot]
                and (pod.footprint, pod.owner) == (old.footprint, old.owner)
            ):
                self.pods_on[slot][key] = pod
                return
            self._count(old, slot, -1)
            self._release_if_unused(slot)
            self.changes.add(Change.POD_LEFT)
        if pod and node:
            self._count(pod, self._slot_for(node), 1)
            self.changes.add(Change.POD_ADDED)

    def placed(self, key: str, uid: str | None = None) -> Pod | None:
        """The pod that holds room under this key, if it has that UID."""
        pod = self.pods_on[slot][key] if (slot := self._slot_of.get(key)) else None
        return pod if pod and uid in (None, pod.uid) else None

    def _set_nomination(self, key: str, pod: Pod | None, placed_on: str | None) -> None:
        old_node, node = self._nominations.pop(key, None), pod and pod.nominated_node
        old = self.nominated_on[old_node].pop(key) if old_node else None
        if old_node and not self.nominated_on[old_node]:
            del self.nominated_on[old_node]
        if pod and node:
            self.nominated_on.setdefault(node, {})[key], self._nominations[key] = pod, node
        if (old_node, old and old.footprint) != (node, node and pod and pod.footprint):
            self.changes.add(Change.POD_ADDED if old_node in (None, placed_on) else Change.POD_LEFT)

    @contextlib.contextmanager
    def supposing(
        self, node: str | None, *, added: Sequence[Pod] = (), removed: Sequence[Pod] = ()
    ) -> Iterator[None]:
        """A node as it would be with other pods. This is no change."""
        slot = self.nodes.slots.get(node or "", 0)
        steps = [*((pod, -1) for pod in removed), *((pod, 1) for pod in added)]
        for pod, change in steps:
            self._count(pod, slot, change)
        before, self.supposed = self.supposed, [(pod, slot, change) for pod, change in steps]
        try:
            yield
        finally:
            self.supposed = before
            for pod, change in reversed(steps):
                self._count(pod, slot, -change)

    def free(self, resource: str) -> Ints:
        """Allocatable less occupied, by slot. A resource that a node does not offer is zero."""
        if resource not in self._free:
            column = self._free[resource] = np.zeros(self.nodes.size, dtype=np.int64)
            for slot in self.nodes.nodes:
                column[slot] = self._free_at(slot, resource)
        return self._free[resource]

    def covers_namespace(self, term: PodTerm, namespace: str) -> bool:
        labels = self.namespace_labels.get(namespace, {})
        return namespace in term.namespaces or selects(term.namespace_selector, labels)

    def _slot_for(self, name: str) -> int:
        size = self.nodes.size
        slot = self.nodes.slot_for(name)
        if self.nodes.size != size:
            self._free.clear()
        self.pods_on.setdefault(slot, {})
        return slot

    def _count(self, pod: Pod, slot: int, change: int) -> None:
        if change > 0:
            self.pods_on[slot][pod.key], self._slot_of[pod.key] = pod, slot
        else:
            del self.pods_on[slot][pod.key], self._slot_of[pod.key]
        self.occupants.count(pod.footprint, slot, change)
        if pod.owner and not pod.footprint.is_terminating:
            self.occupants.siblings.count(pod.owner.uid, slot, change)
        self._update_free(slot)

    def _update_free(self, slot: int) -> None:
        for resource, column in self._free.items():
            column[slot] = self._free_at(slot, resource)

    def _release_if_unused(self, slot: int) -> None:
        if slot not in self.nodes.nodes and not self.pods_on[slot]:
            self.nodes.release(slot)

    def _free_at(self, slot: int, resource: str) -> int:
        node, used = self.nodes.nodes.get(slot), self.occupants.used.get(slot)
        offered = node.allocatable.get(resource, 0) if node else 0
        return max(offered - (used[resource] if used else 0), 0)
