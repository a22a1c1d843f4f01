"""The pods that wait: ready to be tried, backing off, or parked until something changes."""

import heapq
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from scheduler.cache.pods import Condition, PendingPod
from scheduler.placing import Wake

_FIRST_BACKOFF = 0.5
_LONGEST_BACKOFF = 5.0


@dataclass(eq=False)
class Entry:
    pod: PendingPod
    arrival: int
    condition: Condition | None = None
    """What the pod's status should say."""
    backoff: float = 0.0
    not_before: float = 0.0
    ticket: int = 0
    """Heap items with another ticket are stale, and are skipped."""


class Queue:
    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}
        """By key. An entry stays here while its pod is being bound."""
        self._tickets = itertools.count(1)
        self._ready: list[tuple[int, str, int, int, Entry]] = []
        self._backing_off: list[tuple[float, int, Entry]] = []
        self._parked: dict[Wake, dict[Entry, None]] = {kind: {} for kind in Wake}

    @property
    def has_ready(self) -> bool:
        return bool(self._ready)

    @property
    def next_due(self) -> float | None:
        return self._backing_off[0][0] if self._backing_off else None

    def add(self, pod: PendingPod) -> None:
        entry = self.entries[pod.key] = Entry(pod, next(self._tickets))
        self.make_ready(entry)

    def remove(self, key: str) -> None:
        self._detach(self.entries.pop(key))

    def make_ready(self, entry: Entry) -> None:
        self._detach(entry)
        pod = entry.pod
        item = (-pod.footprint.priority, pod.created, entry.arrival, entry.ticket, entry)
        heapq.heappush(self._ready, item)

    def pop(self) -> Entry | None:
        """The ready pod of the highest priority; of those, the oldest."""
        while self._ready:
            *_, ticket, entry = heapq.heappop(self._ready)
            if ticket == entry.ticket:
                return entry
        return None

    def park(self, entry: Entry, wakes_on: Wake, now: float) -> None:
        self._detach(entry)
        if wakes_on != Wake.HOLD_LIFTED:
            entry.backoff = min(max(entry.backoff * 2, _FIRST_BACKOFF), _LONGEST_BACKOFF)
            entry.not_before = now + entry.backoff
        for kind in wakes_on:
            self._parked[kind][entry] = None

    def retry_later(self, entry: Entry, now: float) -> None:
        self.park(entry, Wake(0), now)
        self._back_off(entry)

    def parked_for(self, kind: Wake) -> Iterator[Entry]:
        return iter(list(self._parked[kind]))

    def is_awaited(self, kind: Wake) -> bool:
        return bool(self._parked[kind])

    def wake(self, kind: Wake) -> None:
        for entry in self.parked_for(kind):
            self._back_off(entry)

    def promote_due(self, now: float) -> None:
        while self._backing_off and self._backing_off[0][0] <= now:
            _, ticket, entry = heapq.heappop(self._backing_off)
            if ticket == entry.ticket:
                self.make_ready(entry)

    def _back_off(self, entry: Entry) -> None:
        self._detach(entry)
        heapq.heappush(self._backing_off, (entry.not_before, entry.ticket, entry))

    def _detach(self, entry: Entry) -> None:
        entry.ticket = next(self._tickets)
        for parked in self._parked.values():
            parked.pop(entry, None)
