"""The nodes as the scorer knows them, by each name that a series may use."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np

from kube.annotations import GROUP_LABEL
from kube.objects import HOSTNAME_LABEL, Json, condition, dig
from kube.resources import Resources, allocatable, capacity
from scoring.model.arrays import Floats
from scoring.model.series import Series

_NO_NODE = -1
_OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"


class Node(NamedTuple):
    name: str
    labels: Mapping[str, str]
    aliases: tuple[str, ...]
    """Its hostname and its addresses, by which a series may name it too."""
    allocatable: Resources
    capacity: Resources
    is_ready: bool = True
    is_out_of_service: bool = False
    is_cordoned: bool = False
    barring_taints: tuple[str, ...] = ()
    """Their keys."""

    @classmethod
    def parse(cls, node: Json) -> "Node":
        labels = node["metadata"].get("labels") or {}
        addresses = [entry.get("address") for entry in dig(node, "status", "addresses") or ()]
        aliases = {alias.lower() for alias in (labels.get(HOSTNAME_LABEL), *addresses) if alias}
        taints = dig(node, "spec", "taints") or ()
        return cls(
            name=node["metadata"]["name"],
            labels={key: sys.intern(text) for key, text in labels.items()},
            aliases=tuple(sorted(aliases)),
            allocatable=allocatable(node),
            capacity=capacity(node),
            is_ready=dig(condition(node, "Ready"), "status") == "True",
            is_out_of_service=any(each["key"] == _OUT_OF_SERVICE for each in taints),
            is_cordoned=bool(dig(node, "spec", "unschedulable")),
            barring_taints=tuple(
                each["key"] for each in taints if each["effect"] != "PreferNoSchedule"
            ),
        )

    @property
    def why_closed(self) -> str | None:
        """To a pod that tolerates nothing."""
        if self.is_cordoned:
            return "cordoned"
        if not self.is_ready:
            return "not ready"
        return f"tainted with {', '.join(self.barring_taints)}" if self.barring_taints else None

    @property
    def group(self) -> str | None:
        return self.labels.get(GROUP_LABEL)


class Samples(NamedTuple):
    """One query's values by node. NaN where a node has no series that is finite."""

    lowest: Floats
    highest: Floats
    strays: list[Series]
    """The series that name no node."""


class Fleet:
    def __init__(self, nodes: Iterable[Node]) -> None:
        self.nodes = sorted(nodes, key=lambda node: node.name)
        self.index = {node.name: column for column, node in enumerate(self.nodes)}
        self._by_alias: dict[str, int] = {}
        for column, node in enumerate(self.nodes):
            for alias in node.aliases:
                # Edge nodes behind one NAT share an address, which then names none of them.
                self._by_alias[alias] = _NO_NODE if alias in self._by_alias else column
        self._by_alias.update(self.index)

    def node_named(self, name: str) -> Node | None:
        column = self._by_alias.get(name, _NO_NODE)
        return None if column == _NO_NODE else self.nodes[column]

    def allocatable(self, resource: str) -> Floats:
        return np.array([node.allocatable.get(resource, 0) for node in self.nodes], dtype=float)

    def capacity(self, resource: str) -> Floats:
        return np.array([node.capacity.get(resource, 0) for node in self.nodes], dtype=float)

    def match(self, result: Sequence[Series], names: Sequence[str]) -> Samples:
        """`names` are those that the series give their nodes."""
        columns = np.fromiter(map(self._by_alias.get, names, repeat(_NO_NODE)), np.int64)
        values = np.array([each.value for each in result], dtype=np.float64)
        values[~np.isfinite(values)] = np.nan
        is_matched = columns != _NO_NODE

        lowest = np.full(len(self.nodes), np.nan)
        highest = lowest.copy()
        np.fmin.at(lowest, columns[is_matched], values[is_matched])
        np.fmax.at(highest, columns[is_matched], values[is_matched])
        strays = [result[at] for at in np.flatnonzero(~is_matched).tolist()]
        return Samples(lowest=lowest, highest=highest, strays=strays)
