"""The ledger of pods on nodes, which knows how far each is still in flight.

A reading shows a pod's load only some time after the pod starts. Until then the ledger stands in
for it: a load counts in full for half a window, and fades in a straight line over the other half.

It holds demand and times only, so neither impact nor the set of nodes is built into it. Its
results are demand by resource and node, and its times are by its owner's clock.
"""

import contextlib
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from scoring.model.arrays import Floats, Ints, Mask, ratio
from scoring.model.draw import loads_of
from scoring.model.load_table import NO_NODE, LoadTable
from scoring.model.pod_info import Load, PodInfo
from scoring.model.publication import Uses

# How long a pod that has not started, as in a slow image pull, counts in full.
LONGEST_START_SECONDS = 600.0
# Kubernetes cuts its timestamps down to the second.
_TIMESTAMP_SECONDS = 1.0


class Start(NamedTuple):
    at: float
    column: int
    pod: PodInfo


class Running(NamedTuple):
    pods: Floats
    """How many run on each node."""
    requests: Floats
    started: list[Start]
    """Those that started lately."""


class _Entry(NamedTuple):
    pod: PodInfo
    node: str
    rows: list[int]
    """One for each of its loads."""
    starts: dict[float | None, float]
    """When each load is taken to start, by the `running_since` that its kubelet gave."""


class Ledger:
    def __init__(self, scheduler_name: str) -> None:
        """The cooldown runs from the binds of this scheduler."""
        self._scheduler_name = scheduler_name
        self._last_bind = -math.inf
        self._entries: dict[str, _Entry] = {}
        self._table = LoadTable()
        self._nodes: Sequence[str] = ()
        self._column_of: dict[str, int] = {}
        self._uses: Uses = {}

    def set(self, key: str, pod: PodInfo | None, now: float, clock_offset: float = 0.0) -> None:
        """Record a pod as the API server has it, whose clock is `clock_offset` ahead of `now`."""
        old = self._remove(key, pod)
        if pod is None or pod.node is None:
            return
        bound_at = min(pod.bound_at - clock_offset, now)
        is_new_bind = old is None or old.pod.node is None
        if is_new_bind and pod.scheduler == self._scheduler_name:
            self._last_bind = max(self._last_bind, min(bound_at + _TIMESTAMP_SECONDS, now))
        self._add(key, pod, pod.node, old, _Times(now, bound_at, clock_offset))

    def assume(self, pod: PodInfo, node: str, now: float) -> None:
        """Record a pending pod from the moment that its node is chosen."""
        old = self._remove(pod.key, pod)
        self._add(pod.key, pod, node, old, _Times(now, bound_at=now, clock_offset=0.0))

    def has(self, pod: PodInfo) -> bool:
        entry = self._entries.get(pod.key)
        return entry is not None and entry.pod.uid == pod.uid

    def bound_since(self, time: float) -> list[PodInfo]:
        """`time` is by the API server's clock."""
        rows = np.flatnonzero((self._table.bound_at >= time) & (self._table.column != NO_NODE))
        pods = {pod.key: pod for pod in filter(None, (self._table.pods[row] for row in rows))}
        return list(pods.values())

    def set_nodes(self, nodes: Sequence[str]) -> None:
        """Every result has a column for each of these."""
        if nodes is self._nodes:
            return
        self._nodes = nodes
        self._column_of = {name: column for column, name in enumerate(nodes)}
        columns = [NO_NODE] * len(self._table.pods)
        for entry in self._entries.values():
            for row in entry.rows:
                columns[row] = self._column_of.get(entry.node, NO_NODE)
        self._table.column = np.array(columns, dtype=np.int64)

    def set_uses(self, uses: Uses) -> None:
        old = self._uses
        self._uses = uses
        if uses != old:
            changed = {name for name in {*old, *uses} if old.get(name) != uses.get(name)}
            self._refill(each for each in self._entries.values() if each.pod.workload in changed)

    @contextlib.contextmanager
    def without(self, pods: Iterable[PodInfo]) -> Iterator[None]:
        rows = [row for pod in pods if self.has(pod) for row in self._entries[pod.key].rows]
        columns = self._table.column[rows]
        self._table.column[rows] = NO_NODE
        try:
            yield
        finally:
            self._table.column[rows] = columns

    def cooldown_left(self, cooldown: float, now: float) -> float:
        return max(cooldown - (now - self._last_bind), 0.0)

    def requested(self, resources: Sequence[str]) -> Floats:
        """The demand of all pods."""
        return self._by_node(resources, slice(None))

    def running(self, resources: Sequence[str], since: float) -> Running:
        table = self._table
        is_running = table.is_running & (table.column != NO_NODE)
        [pods] = self._by_node(["pods"], is_running)
        is_main_load = self._amounts_of("pods") > 0
        is_recent = self._is_live() & (table.start > since)
        started = []
        for row in np.flatnonzero(is_running & is_main_load & is_recent).tolist():
            if pod := table.pods[row]:
                started.append(Start(at=table.start[row], column=table.column[row], pod=pod))
        return Running(pods=pods, requests=self._by_node(resources, is_running), started=started)

    def behind(self, resources: Sequence[str], pod: PodInfo) -> Floats:
        """The demand of the pods that come after this one, by priority and then age."""
        table = self._table
        is_younger_equal = (table.priority == pod.priority) & (table.created >= pod.created)
        is_behind = (table.priority < pod.priority) | is_younger_equal
        # Ending a stalled load would free nothing.
        return self._by_node(resources, is_behind & ~table.is_stalled)

    def in_flight(
        self, resources: Sequence[str], window: Floats | float, now: Floats | float
    ) -> Floats:
        """The window and the time may differ from node to node."""
        table = self._table
        windows = np.broadcast_to(window, len(self._nodes))
        nows = np.broadcast_to(now, len(self._nodes))
        earliest = (nows - windows).min(initial=math.inf)
        rows = np.flatnonzero((table.start > earliest) & self._is_live())

        columns = table.column[rows]
        half_window = windows[columns] / 2
        age = nows[columns] - table.start[rows]
        # A load that never started has been counted in full for long enough already.
        fading_for = np.where(table.is_running[rows], age - half_window, age)
        faded = ratio(fading_for, half_window, otherwise=1.0)
        return self._by_node(resources, rows, np.clip(1 - faded, 0.0, 1.0))

    def _is_live(self) -> Mask:
        """By row: whether it is on a known node, and runs or is about to."""
        table = self._table
        is_live: Mask = (table.column != NO_NODE) & ~(table.is_stalled | table.is_terminating)
        return is_live

    def _remove(self, key: str, successor: PodInfo | None) -> _Entry | None:
        """Returns the old entry, if it is of the same pod as `successor`."""
        old = self._entries.pop(key, None)
        if old is None:
            return None
        for row in old.rows:
            self._table.free_row(row)
        return old if successor and successor.uid == old.pod.uid else None

    def _add(self, key: str, pod: PodInfo, node: str, old: _Entry | None, times: "_Times") -> None:
        table = self._table
        entry = _Entry(pod=pod, node=node, rows=[], starts={})
        for load in loads_of(pod, self._uses):
            if old and load.running_since in old.starts:
                start = old.starts[load.running_since]
            else:
                start = times.start_of(load, is_seen_live=old is not None)
            row = table.take_row(pod)
            table.column[row] = self._column_of.get(node, NO_NODE)
            table.start[row] = start
            table.is_running[row] = load.running_since is not None
            table.is_stalled[row] = load.is_stalled
            table.set_amounts(row, load.requests)
            entry.rows.append(row)
            entry.starts[load.running_since] = start
        self._entries[key] = entry

    def _by_node(
        self, resources: Sequence[str], rows: Ints | Mask | slice, shares: Floats | float = 1.0
    ) -> Floats:
        # bincount takes no negative number, so the first bin gathers the rows without a node.
        bins = self._table.column[rows] - NO_NODE
        size = len(self._nodes) + 1
        sums = [
            np.bincount(bins, self._amounts_of(each)[rows] * shares, size) for each in resources
        ]
        return np.array(sums, dtype=float)[:, 1:]

    def _amounts_of(self, resource: str) -> Floats:
        if resource not in self._table.amounts:
            self._table.amounts[resource] = np.zeros(len(self._table.pods))
            self._refill(self._entries.values())
        return self._table.amounts[resource]

    def _refill(self, entries: Iterable[_Entry]) -> None:
        for entry in entries:
            for row, load in zip(entry.rows, loads_of(entry.pod, self._uses), strict=True):
                self._table.set_amounts(row, load.requests)


class _Times(NamedTuple):
    now: float
    bound_at: float
    clock_offset: float

    def start_of(self, load: Load, *, is_seen_live: bool) -> float:
        """A kubelet's clock may be far off, so a start lies between the bind and now."""
        if load.running_since is None:
            return self.bound_at + LONGEST_START_SECONDS
        start = min(max(load.running_since - self.clock_offset, self.bound_at), self.now)
        # A start that is seen to happen is now, though the node's clock be minutes behind.
        if is_seen_live and self.now - start < LONGEST_START_SECONDS:
            return self.now
        return start
