"""The ledger of pods in flight: those placed so recently that metrics do not show them yet."""

from collections.abc import Iterable

import numpy as np

from scoring.model.arrays import Floats
from scoring.model.board import Layout
from scoring.model.residents import Resident

# How long a pod that has not started, as in a slow image pull, counts in full.
LONGEST_START = 600.0


class Ledger:
    """Pods' demands on one layout, in columns, so that summing thousands costs microseconds."""

    def __init__(self, layout: Layout, residents: Iterable[Resident], *, horizon: float) -> None:
        """A pod is forgotten `horizon` seconds after it starts."""
        self._layout = layout
        self._horizon = horizon
        self._node_index = {name: index for index, name in enumerate(layout.nodes)}
        self.requested: Floats = np.zeros((2, len(layout.nodes)))
        self._uids: list[str] = []
        self._rows: dict[str, int] = {}
        # A column for each pod: its node, its start, whether it runs, then its demand.
        self._table: Floats = np.zeros((4 + len(layout.resources), 64))
        for resident in residents:
            self.add(resident)

    def __len__(self) -> int:
        return len(self._uids)

    def add(self, pod: Resident) -> None:
        node = self._node_index.get(pod.node)
        if node is None:
            return
        demand = self._layout.demand(pod.requests)
        self.requested[:, node] += demand[1:3]
        if pod.is_stalled:
            return
        if len(self) == self._table.shape[1]:
            self._table = np.hstack([self._table, np.zeros_like(self._table)])
        is_running = pod.running_since is not None
        start = pod.bound_at + LONGEST_START if pod.running_since is None else pod.running_since
        self._table[:, len(self)] = (node, start, is_running, *demand)
        self._rows[pod.uid] = len(self)
        self._uids.append(pod.uid)

    def remove(self, pod: Resident) -> None:
        if (node := self._node_index.get(pod.node)) is not None:
            self.requested[:, node] -= self._layout.demand(pod.requests)[1:3]
            self._forget(pod.uid)

    def expire(self, now: float) -> None:
        old = np.flatnonzero(self._table[1, : len(self)] < now - self._horizon)
        for uid in [self._uids[row] for row in old]:
            self._forget(uid)

    def in_flight(self, window: float, now: float) -> Floats:
        """Demand by node. A pod counts in full for half the window, then fades by its end."""
        nodes, starts, is_running, *demands = self._table[:, : len(self)]
        half = window / 2
        shares = np.clip(1 - (now - starts - half * is_running) / half, 0.0, 1.0)
        columns, count = nodes.astype(np.int64), len(self._layout.nodes)
        return np.array([np.bincount(columns, shares * row, count) for row in demands], dtype=float)

    def _forget(self, uid: str) -> None:
        if (row := self._rows.pop(uid, None)) is None:
            return
        last = self._uids.pop()
        if last != uid:
            self._table[:, row] = self._table[:, len(self)]
            self._uids[row] = last
            self._rows[last] = row
