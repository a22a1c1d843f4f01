"""Nodes in numbered slots, so that a rule can judge all of them in a few array operations."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from kube.objects import Json, dig
from kube.resources import Resources, allocatable
from kube.selectors import NodeTerm, Requirement
from kube.taints import Taint
from scoring.model.arrays import Ints, Mask

T = TypeVar("T")

# Never used, so that every mask is false there.
NO_SLOT = 0
# Arrays grow by this share, or by so many slots if that is more.
_GROWTH = 1 / 8
_FEWEST_NEW_SLOTS = 16
_MOST_CACHED = 2048
# No label can have this value, so it stands for every value that a requirement does not list.
_UNLISTED = "?"


class Node(NamedTuple):
    labels: Mapping[str, str]
    taints: tuple[Taint, ...]
    is_cordoned: bool
    allocatable: Resources
    features: frozenset[str]

    @classmethod
    def parse(cls, node: Json) -> "Node":
        return cls(
            labels=node["metadata"].get("labels") or {},
            taints=tuple(map(Taint.parse, dig(node, "spec", "taints") or ())),
            is_cordoned=bool(dig(node, "spec", "unschedulable")),
            allocatable=allocatable(node),
            features=frozenset(dig(node, "status", "declaredFeatures") or ()),
        )


class Domains(NamedTuple):
    """The values of one label. A node's code is 0 if it lacks the label."""

    codes: Ints
    code_of: dict[str, int]

    def totals(self, counts: Ints) -> Ints:
        """For each node, the sum of `counts` over its domain; 0 where it lacks the label."""
        sums = np.bincount(self.codes, counts, len(self.code_of) + 1).astype(np.int64)
        sums[0] = 0
        return sums[self.codes]


class NodeTable:
    """A slot belongs to a name. It has no node while pods name one that does not exist."""

    def __init__(self) -> None:
        self.slots: dict[str, int] = {}
        self.names: list[str] = []
        self.nodes: dict[int, Node] = {}
        self.size = 0
        """The length of every array by slot."""
        self._free_slots: list[int] = []
        self._cache: dict[Hashable, Any] = {}
        self._grow()

    def slot_of(self, name: str | None) -> int:
        """NO_SLOT for a name that has none, and for no name."""
        return self.slots.get(name or "", NO_SLOT)

    def slot_for(self, name: str) -> int:
        if name not in self.slots:
            if not self._free_slots:
                self._grow()
            self.slots[name] = self._free_slots.pop()
            self.names[self.slots[name]] = name
        return self.slots[name]

    def release(self, slot: int) -> None:
        del self.slots[self.names[slot]]
        self._free_slots.append(slot)

    def set(self, slot: int, node: Node | None) -> None:
        if node is None:
            del self.nodes[slot]
        else:
            self.nodes[slot] = node
        self._cache.clear()

    def cached(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Keep what depends only on the nodes until one changes. Callers must not alter it."""
        if key not in self._cache:
            if len(self._cache) >= _MOST_CACHED:
                self._cache.clear()
            self._cache[key] = compute()
        value: T = self._cache[key]
        return value

    @property
    def present(self) -> Mask:
        return self.cached("present", lambda: self.mask_of(self.nodes))

    def mask_of(self, slots: Iterable[int]) -> Mask:
        mask = np.zeros(self.size, dtype=bool)
        mask[list(slots)] = True
        return mask

    def counts_of(self, by_slot: Iterable[Mapping[int, int]]) -> Ints:
        slots: list[int] = []
        counts: list[int] = []
        for each in by_slot:
            slots += each
            counts += each.values()
        return np.bincount(np.array(slots, dtype=np.int64), counts, self.size).astype(np.int64)

    def domains(self, key: str) -> Domains:
        def compute() -> Domains:
            domains = Domains(np.zeros(self.size, dtype=np.int64), {})
            for slot, node in self.nodes.items():
                if key in node.labels:
                    code = domains.code_of.setdefault(node.labels[key], len(domains.code_of) + 1)
                    domains.codes[slot] = code
            return domains

        return self.cached(("domains", key), compute)

    def meeting(self, requirements: Iterable[Requirement]) -> Mask:
        mask = self.present.copy()
        for requirement in requirements:
            codes, code_of = self.domains(requirement.key)
            by_code = np.full(len(code_of) + 1, requirement.accepts(_UNLISTED))
            by_code[0] = requirement.accepts(None)
            for value in code_of if requirement.operator in ("Gt", "Lt") else requirement.values:
                if value in code_of:
                    by_code[code_of[value]] = requirement.accepts(value)
            mask &= by_code[codes]
        return mask

    def matching_any(self, terms: Iterable[NodeTerm] | None) -> Mask:
        if terms is None:
            return self.present
        matches = self.mask_of(())
        for term in terms:
            if not term.is_empty:
                mask = self.meeting(term.labels)
                for field in term.fields:
                    named = self.mask_of(map(self.slot_of, field.values))
                    mask &= named if field.operator == "In" else ~named
                matches |= mask
        return matches

    def _grow(self) -> None:
        first_new = max(self.size, NO_SLOT + 1)
        self.size += max(_FEWEST_NEW_SLOTS, int(_GROWTH * self.size))
        self.names += [""] * (self.size - len(self.names))
        self._free_slots = list(reversed(range(first_new, self.size)))
        self._cache.clear()
