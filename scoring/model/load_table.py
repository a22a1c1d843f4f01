"""The ledger's storage: a row for each load, in numpy columns, so that sums take microseconds."""

from collections.abc import Mapping

import numpy as np

from scoring.model.arrays import Floats, Ints, Mask
from scoring.model.pod_info import PodInfo

NO_NODE = -1
_FIRST_ROWS = 64


class LoadTable:
    def __init__(self) -> None:
        self.pods: list[PodInfo | None] = []
        """None for a spare row."""
        self.column: Ints = np.zeros(0, dtype=np.int64)
        """Of its node. NO_NODE for a spare row, or for a node that is not known."""
        self.start: Floats = np.zeros(0)
        """When it started, or the latest that it is expected to."""
        self.is_running: Mask = np.zeros(0, dtype=bool)
        self.is_stalled: Mask = np.zeros(0, dtype=bool)
        self.is_terminating: Mask = np.zeros(0, dtype=bool)
        self.priority: Ints = np.zeros(0, dtype=np.int64)
        self.created: Floats = np.zeros(0)
        self.bound_at: Floats = np.zeros(0)
        """These two are by the API server's clock."""
        self.amounts: dict[str, Floats] = {}
        """By resource. One gets its column when it is first asked for."""
        self._spare_rows: list[int] = []

    def take_row(self, pod: PodInfo) -> int:
        if not self._spare_rows:
            self._grow()
        row = self._spare_rows.pop()
        self.pods[row] = pod
        self.is_terminating[row] = pod.is_terminating
        self.priority[row] = pod.priority
        self.created[row] = pod.created
        self.bound_at[row] = pod.bound_at
        return row

    def free_row(self, row: int) -> None:
        self.pods[row] = None
        self.column[row] = NO_NODE
        self._spare_rows.append(row)

    def set_amounts(self, row: int, amounts: Mapping[str, int]) -> None:
        for resource, values in self.amounts.items():
            values[row] = amounts.get(resource, 0)

    def _grow(self) -> None:
        size = len(self.pods)
        more = size // 2 + _FIRST_ROWS
        padding = (0, more)
        self._spare_rows = list(reversed(range(size, size + more)))
        self.pods += [None] * more
        self.column = np.pad(self.column, padding, constant_values=NO_NODE)
        self.start = np.pad(self.start, padding)
        self.is_running = np.pad(self.is_running, padding)
        self.is_stalled = np.pad(self.is_stalled, padding)
        self.is_terminating = np.pad(self.is_terminating, padding)
        self.priority = np.pad(self.priority, padding)
        self.created = np.pad(self.created, padding)
        self.bound_at = np.pad(self.bound_at, padding)
        self.amounts = {name: np.pad(values, padding) for name, values in self.amounts.items()}
