"""The cluster as the rules see it. Plain state, changed from one thread."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from kube.selectors import selects
from scheduler.cache.nodes import Node, NodeTable
from scheduler.cache.occupants import Occupants
from scheduler.cache.pods import Footprint, Pod, PodTerm
from scheduler.cache.storage import Storage
from scoring.model.arrays import Ints


class Cluster:
    def __init__(self) -> None:
        self.nodes = NodeTable()
        self.occupants = Occupants()
        self.storage = Storage()
        self.namespace_labels: dict[str, Mapping[str, str]] = {}
        self.nominated: dict[str, Pod] = {}
        """Other schedulers' pods that have had room made for them."""
        self.supposed: list[tuple[Footprint, int]] = []
        """The nominated pods that are counted as occupants just now, each with its slot."""
        self._placed: dict[str, tuple[Footprint, int]] = {}
        self._free: dict[str, Ints] = {}

    def set_node(self, name: str, node: Node | None) -> bool:
        """Returns whether anything that the rules read has changed."""
        if self.nodes.nodes.get(self.nodes.slots.get(name, 0)) == node:
            return False
        slot = self._slot_for(name)
        self.nodes.set(slot, node)
        self._refresh(slot)
        return True

    def set_pod(self, key: str, pod: Pod | None) -> None:
        """Record a pod as the API server has it."""
        self.nominated.pop(key, None)
        if pod and pod.node:
            self.place(key, pod.footprint, pod.node)
            return
        self.remove(key)
        if pod and pod.nominated_node:
            self.nominated[key] = pod

    def place(self, key: str, pod: Footprint, node: str) -> None:
        """Hold room for a pod, whether it is bound or only assumed."""
        if self._placed.get(key) == (pod, self.nodes.slots.get(node)):
            return
        self.remove(key)
        slot = self._slot_for(node)
        self._placed[key] = (pod, slot)
        self.occupants.count(pod, slot, 1)
        self._refresh(slot)

    def placement(self, key: str) -> tuple[Footprint, int] | None:
        return self._placed.get(key)

    def remove(self, key: str) -> None:
        if key in self._placed:
            pod, slot = self._placed.pop(key)
            self.occupants.count(pod, slot, -1)
            self._refresh(slot)

    @contextlib.contextmanager
    def supposing(self, pods: Iterable[Footprint], node: str) -> Iterator[None]:
        keys = {f"supposed {number}": pod for number, pod in enumerate(pods)}
        for key, pod in keys.items():
            self.place(key, pod, node)
        self.supposed = [self._placed[key] for key in keys]
        try:
            yield
        finally:
            self.supposed = []
            for key in keys:
                self.remove(key)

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
        return slot

    def _refresh(self, slot: int) -> None:
        for resource, column in self._free.items():
            column[slot] = self._free_at(slot, resource)
        if slot not in self.nodes.nodes and slot not in self.occupants.used:
            self.nodes.release(slot)

    def _free_at(self, slot: int, resource: str) -> int:
        node, used = self.nodes.nodes.get(slot), self.occupants.used.get(slot)
        offered = node.allocatable.get(resource, 0) if node else 0
        return max(offered - (used[resource] if used else 0), 0)
