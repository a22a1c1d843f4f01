"""The ledger's storage: a line for each load, in numpy columns, so that sums take microseconds."""

from collections.abc import Mapping

import numpy as np

from scoring.model.arrays import Floats, Ints, Mask
from scoring.model.pod_info import PodInfo

NO_NODE = -1
# For so long after its bind, a pod that has not started is expected to at any moment.
LONGEST_START_SECONDS = 600.0
_FIRST_LINES = 64


class LoadTable:
    def __init__(self) -> None:
        self.pods: list[PodInfo | None] = []
        """None for a spare line, or for a load that has ended."""
        self.column: Ints = np.zeros(0, dtype=np.int64)
        """Of its node. NO_NODE for a spare line, or for a node that is not known."""
        self.kind: Ints = np.zeros(0, dtype=np.int64)
        """Its number among the `LoadKinds`."""
        self.start: Floats = np.zeros(0)
        """When it started, or the latest that it is expected to."""
        self.ended: Floats = np.zeros(0)
        """Infinite while it lasts."""
        self.is_main: Mask = np.zeros(0, dtype=bool)
        """Each pod has one main load."""
        self.is_running: Mask = np.zeros(0, dtype=bool)
        self.is_stalled: Mask = np.zeros(0, dtype=bool)
        self.came_past_the_foot: Mask = np.zeros(0, dtype=bool)
        """Whether its node was past the foot of its power curve, when the pod was placed."""
        self.has_finished: Mask = np.zeros(0, dtype=bool)
        self.is_terminating: Mask = np.zeros(0, dtype=bool)
        self.pace: Floats = np.zeros(0)
        self.raised_by: Floats = np.zeros(0)
        self.raised_at: Floats = np.zeros(0)
        self.raise_is_inherited: Mask = np.zeros(0, dtype=bool)
        """These three are a `Raised`."""
        self.is_throttled: Mask = np.zeros(0, dtype=bool)
        self.priority: Ints = np.zeros(0, dtype=np.int64)
        self.created: Floats = np.zeros(0)
        self.bound_at: Floats = np.zeros(0)
        """These two are by the API server's clock."""
        self.amounts: dict[str, Floats] = {}
        """By resource. One gets its column when it is first asked for."""
        self.main_lines: dict[str, int] = {}
        """By pod's key."""
        self._spare_lines: list[int] = []

    def by_line(self, by_pod: Mapping[str, float]) -> Floats:
        """For a few pods' amounts. Each is put down to the pod's main load."""
        amounts = np.zeros(len(self.pods))
        for key in by_pod.keys() & self.main_lines.keys():
            amounts[self.main_lines[key]] = by_pod[key]
        return amounts

    def take_line(self, pod: PodInfo) -> int:
        if not self._spare_lines:
            self._grow()
        line = self._spare_lines.pop()
        self.pods[line] = pod
        self.ended[line] = np.inf
        self.is_terminating[line] = pod.is_terminating
        self.pace[line] = pod.pace
        self.is_throttled[line] = pod.throttle is not None
        self.priority[line] = pod.priority
        self.created[line] = pod.created
        self.bound_at[line] = pod.bound_at
        return line

    def end_line(self, line: int, now: float) -> None:
        """The load requests nothing more, but past readings still hold it."""
        self.pods[line] = None
        self.ended[line] = now
        self.set_amounts(line, {})

    def free_line(self, line: int) -> None:
        self.pods[line] = None
        self.column[line] = NO_NODE
        self._spare_lines.append(line)

    def set_amounts(self, line: int, amounts: Mapping[str, int]) -> None:
        for resource, values in self.amounts.items():
            values[line] = amounts.get(resource, 0)

    def _grow(self) -> None:
        size = len(self.pods)
        more = size // 2 + _FIRST_LINES
        padding = (0, more)
        self._spare_lines = list(reversed(range(size, size + more)))
        self.pods += [None] * more
        self.column = np.pad(self.column, padding, constant_values=NO_NODE)
        self.kind = np.pad(self.kind, padding)
        self.start = np.pad(self.start, padding)
        self.ended = np.pad(self.ended, padding)
        self.is_main = np.pad(self.is_main, padding)
        self.is_running = np.pad(self.is_running, padding)
        self.is_stalled = np.pad(self.is_stalled, padding)
        self.came_past_the_foot = np.pad(self.came_past_the_foot, padding)
        self.has_finished = np.pad(self.has_finished, padding)
        self.is_terminating = np.pad(self.is_terminating, padding)
        self.pace = np.pad(self.pace, padding)
        self.raised_by = np.pad(self.raised_by, padding)
        self.raised_at = np.pad(self.raised_at, padding)
        self.raise_is_inherited = np.pad(self.raise_is_inherited, padding)
        self.is_throttled = np.pad(self.is_throttled, padding)
        self.priority = np.pad(self.priority, padding)
        self.created = np.pad(self.created, padding)
        self.bound_at = np.pad(self.bound_at, padding)
        self.amounts = {name: np.pad(values, padding) for name, values in self.amounts.items()}
