"""The ledger of pods on nodes, which knows how far each is still in flight.

It holds requests and times only, so neither impact nor the set of nodes is built into it.
"""

import contextlib
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scoring.model.arrays import Floats, Ints, Mask, ratio
from scoring.model.pod_info import Load, PodInfo, Uses

# How long a pod that has not started, as in a slow image pull, counts in full.
LONGEST_START = 600.0


class Running(NamedTuple):
    pods: Floats
    requests: Floats
    """These two are by node."""
    started: list[tuple[float, int, PodInfo]]
    """Those that started lately, each with its time and its node's place."""


class Ledger:
    """Each load is a row of numpy columns, so that summing thousands costs microseconds."""

    def __init__(self, scheduler_name: str) -> None:
        self._scheduler_name = scheduler_name
        self._last_bind = -math.inf
        self._pods: dict[str, tuple[PodInfo, dict[int, float]]] = {}
        """Each with its rows, and when each of those started."""
        self._spare_rows: list[int] = []
        self._nodes: Sequence[str] = ()
        self._column_of: dict[str, int] = {}
        self._owners: list[PodInfo | None] = []
        self._uses: Uses = {}
        self._columns: Ints = np.zeros(0, dtype=np.int64)
        """A row's node, counted from 1. 0 is for a spare row, or a node that is not known."""
        self._facts: Floats = np.zeros((4, 0))
        """When a row starts to fade, whether it runs, and its pod's priority and creation."""
        self._amounts: dict[str, Floats] = {}

    def set(self, key: str, pod: PodInfo | None, now: float, clock_offset: float = 0.0) -> None:
        """`clock_offset` is how far the API server's clock is ahead of `now`."""
        old, old_rows = self._pods.get(key, (None, {}))
        if pod == old:
            return
        self._pods.pop(key, None)
        for row in old_rows:
            self._columns[row], self._owners[row] = 0, None
            self._spare_rows.append(row)
        if pod is None:
            return
        old = old if old and old.uid == pod.uid else None
        bound_at = min(pod.bound_at - clock_offset, now)
        if pod.scheduler == self._scheduler_name and not (old and old.scheduler):
            # Kubernetes cuts its timestamps down to the second.
            self._last_bind = max(self._last_bind, min(bound_at + 1, now))
        stamps = (load.running_since for load in old.loads()) if old else ()
        starts, rows = dict(zip(stamps, old_rows.values(), strict=False)), {}
        for load in pod.loads(self._uses):
            if (stamp := load.running_since) is None:
                start = bound_at + LONGEST_START
            else:
                start = min(max(stamp - clock_offset, bound_at), now)
                # A start that is seen to happen is now, though the node's clock be minutes behind.
                start = now if old and now - start < LONGEST_START else start
            rows[row := self._spare_row()] = start = starts.get(stamp, start)
            fades_from = -math.inf if load.is_stalled or pod.is_terminating else start
            # Ending a stalled load would free nothing, so it is below no pod.
            priority = math.inf if load.is_stalled else pod.priority
            self._facts[:, row] = (fades_from, stamp is not None, priority, pod.created)
            self._columns[row], self._owners[row] = self._column_of.get(pod.node, 0), pod
            self._set_amounts(self._amounts, row, load)
        self._pods[key] = (pod, rows)

    def set_nodes(self, nodes: Sequence[str]) -> None:
        """Every result has a column for each of these."""
        if nodes is not self._nodes:
            self._nodes, self._column_of = nodes, {name: at for at, name in enumerate(nodes, 1)}
            columns = (self._column_of.get(pod.node, 0) if pod else 0 for pod in self._owners)
            self._columns = np.fromiter(columns, np.int64)

    def set_uses(self, uses: Uses) -> None:
        old, self._uses = self._uses, uses
        if uses != old:
            changed = {name for name in {*old, *uses} if old.get(name) != uses.get(name)}
            self._fill(
                self._amounts, (each for each in self._pods.values() if each[0].workload in changed)
            )

    @contextlib.contextmanager
    def without(self, uids: Mapping[str, str | None]) -> Iterator[None]:
        """Leave out the pods with these keys and UIDs."""
        found = ((self._pods[key], uid) for key, uid in uids.items() if key in self._pods)
        rows = [row for (pod, own), uid in found if pod.uid == uid for row in own]
        columns, self._columns[rows] = self._columns[rows], 0
        try:
            yield
        finally:
            self._columns[rows] = columns

    def cooldown_left(self, cooldown: float, now: float) -> float:
        """It runs from when a pod of this ledger's scheduler was last seen bound."""
        return max(cooldown - (now - self._last_bind), 0.0)

    def requested(self, resources: Sequence[str]) -> Floats:
        """The demand of all pods, by node."""
        return self._by_node(resources, slice(None))

    def running(self, resources: Sequence[str], since: float) -> Running:
        starts, is_running = self._facts[0], (self._facts[1] > 0) & (self._columns > 0)
        sums = self._by_node(["pods", *resources], is_running)
        rows = np.flatnonzero(is_running & (starts > since) & (self._of("pods") > 0)).tolist()
        started = [
            (starts[row], self._columns[row] - 1, pod) for row in rows if (pod := self._owners[row])
        ]
        return Running(sums[0], sums[1:], started)

    def below(self, resources: Sequence[str], priority: int, created: float) -> Floats:
        """The demand of the pods that come after this one by priority, then age."""
        _, _, priorities, births = self._facts
        is_below = (priorities < priority) | ((priorities == priority) & (births >= created))
        return self._by_node(resources, is_below)

    def in_flight(
        self, resources: Sequence[str], window: Floats | float, now: Floats | float
    ) -> Floats:
        """Demand by node. A load counts in full for half the window, then fades by its end.

        The window and the time may differ from node to node.
        """
        windows, nows = (np.broadcast_to(each, len(self._nodes)) for each in (window, now))
        is_recent = self._facts[0] > (nows - windows).min(initial=math.inf)
        rows = np.flatnonzero(is_recent & (self._columns > 0))
        (starts, is_running), nodes = self._facts[:2, rows], self._columns[rows] - 1
        half = windows[nodes] / 2
        faded = ratio(nows[nodes] - starts - half * is_running, half, otherwise=1.0)
        return self._by_node(resources, rows, np.clip(1 - faded, 0.0, 1.0))

    def _by_node(
        self, resources: Sequence[str], rows: Ints | Mask | slice, shares: Floats | float = 1.0
    ) -> Floats:
        columns, size = self._columns[rows], len(self._nodes) + 1
        sums = [np.bincount(columns, self._of(name)[rows] * shares, size) for name in resources]
        return np.array(sums, dtype=float)[:, 1:]

    def _of(self, resource: str) -> Floats:
        """A resource gets its column when it is first asked for."""
        if resource not in self._amounts:
            self._amounts[resource] = np.zeros(len(self._columns))
            self._fill([resource], self._pods.values())
        return self._amounts[resource]

    def _fill(
        self, resources: Iterable[str], pods: Iterable[tuple[PodInfo, Iterable[int]]]
    ) -> None:
        for pod, rows in pods:
            for row, load in zip(rows, pod.loads(self._uses), strict=True):
                self._set_amounts(resources, row, load)

    def _set_amounts(self, resources: Iterable[str], row: int, load: Load) -> None:
        for name in resources:
            self._amounts[name][row] = load.requests.get(name, 0)

    def _spare_row(self) -> int:
        if not self._spare_rows:
            size = len(self._columns)
            more = (0, size // 2 + 64)
            self._spare_rows = list(reversed(range(size, size + more[1])))
            self._columns, self._facts = (
                np.pad(self._columns, more),
                np.pad(self._facts, ((0, 0), more)),
            )
            self._owners += [None] * more[1]
            self._amounts = {name: np.pad(each, more) for name, each in self._amounts.items()}
        return self._spare_rows.pop()
