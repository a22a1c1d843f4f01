"""The cluster as the rules see it. Plain state, changed from one thread."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto

import numpy as np

from kube.selectors import selects
from scheduler.cache.nodes import Node, NodeTable
from scheduler.cache.occupants import Occupants
from scheduler.cache.pods import Pod, PodTerm
from scheduler.cache.storage import Storage
from scoring.model.arrays import Ints


class Change(Enum):
    """A pod that changes on its node counts as one that left and one that was added."""

    NODE = auto()
    NAMESPACE = auto()
    STORAGE = auto()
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
        self.nominated: dict[str, Pod] = {}
        """Pending pods that have had room made for them."""
        self.supposed: list[tuple[Pod, int]] = []
        """The nominated pods that are counted as occupants just now, each with its slot."""
        self.changes: set[Change] = set()
        """What has happened since whoever reads this last cleared it."""
        self._slot_of: dict[str, int] = {}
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
        if self.nominated.pop(key, None):
            self.changes.add(Change.POD_LEFT)
        node = pod and (pod.node or assumed_on)
        if slot := self._slot_of.get(key):
            old = self.pods_on[slot][key]
            if pod and (node, pod.footprint) == (self.nodes.names[slot], old.footprint):
                self.pods_on[slot][key] = pod
                return
            self._count(old, slot, -1)
            self._release_if_unused(slot)
            self.changes.add(Change.POD_LEFT)
        if pod and node:
            self._count(pod, self._slot_for(node), 1)
            self.changes.add(Change.POD_ADDED)
        elif pod and pod.nominated_node:
            self.nominated[key] = pod
            self.changes.add(Change.POD_ADDED)

    @contextlib.contextmanager
    def supposing(
        self, node: str | None, *, added: Sequence[Pod] = (), removed: Sequence[Pod] = ()
    ) -> Iterator[None]:
        """A node as it would be with other pods. This is no change."""
        slot = self.nodes.slots.get(node or "", 0)
        steps = [*((pod, -1) for pod in removed), *((pod, 1) for pod in added)]
        for pod, change in steps:
            self._count(pod, slot, change)
        before, self.supposed = self.supposed, [(pod, slot) for pod in added]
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
