"""The queue: pods by priority, then age. Those with the same needs share a cohort's answer."""

import bisect
import math
from collections.abc import Hashable, Iterator, Set
from dataclasses import dataclass, field
from operator import attrgetter

from scheduler.cache.cluster import Change
from scheduler.cache.pods import PendingPod
from scheduler.queue.queued_pod import Entry
from scheduler.queue.waits import PAUSED, Cause, Wait

_ORDER = attrgetter("order")


@dataclass(eq=False)
class Cohort:
    key: Hashable
    entries: list[Entry] = field(default_factory=list)
    wait: Wait | None = None
    is_due: bool = True
    stale_at: float = math.inf
    """From then its words may be out of date, though it could not be placed."""
    has_newcomers: bool = False
    could_fit_until: dict[tuple[str, str], float] = field(default_factory=dict)
    """By budget and site."""


class Queue:
    def __init__(self) -> None:
        self.cohorts: dict[Hashable, Cohort] = {}
        self.has_newcomers = self.was_regrouped = False
        self._cohort_of: dict[Entry, Cohort] = {}
        self._firsts: list[Entry] = []
        self._families: set[str] = set()
        self._selected_keys: set[str] = set()
        """The labels that can change an answer. Others, like a Job's index, part no cohort."""

    def __iter__(self) -> Iterator[Cohort]:
        """In order. A cohort whose first pod is placed comes again in its next one's turn."""
        at = 0
        while at < len(self._firsts):
            yield self._cohort_of[first := self._firsts[at]]
            at = bisect.bisect_right(self._firsts, first.order, key=_ORDER)

    def add(self, entry: Entry) -> None:
        key = entry if entry.node else self._key_of(entry.pod)
        cohort = self._cohort_of[entry] = self.cohorts.setdefault(key, Cohort(key))
        self._unlist(cohort)
        bisect.insort(cohort.entries, entry, key=_ORDER)
        self._list(cohort)
        self.has_newcomers = cohort.has_newcomers = True

    def discard(self, entry: Entry) -> None:
        if cohort := self._cohort_of.pop(entry, None):
            self._unlist(cohort)
            del cohort.entries[bisect.bisect_left(cohort.entries, entry.order, key=_ORDER)]
            self._list(cohort)

    def wake(self, changes: set[Change]) -> bool:
        """Returns whether any cohort is due another try."""
        for cohort in self.cohorts.values():
            if wait := cohort.wait:
                cohort.is_due |= not changes.isdisjoint(wait.wakes_on)
                # It may have lost its last node, and then it is not merely paused.
                if wait.condition.reason == PAUSED and wait.reason.cause is not Cause.COOLDOWN:
                    cohort.stale_at = -math.inf
        return any(cohort.is_due for cohort in self.cohorts.values())

    def note_keys(self, keys: set[str]) -> None:
        """A rule or a budget tells pods apart by these labels."""
        if not keys <= self._selected_keys:
            self._selected_keys |= keys
            self._regroup()

    def note_families(self, families: Set[str]) -> None:
        """Their pods are charged for more than they request."""
        if families != self._families:
            self._families = set(families)
            self._regroup()

    def _regroup(self) -> None:
        entries, self.was_regrouped = list(self._cohort_of), True
        self.cohorts, self._cohort_of, self._firsts = {}, {}, []
        for entry in entries:
            self.add(entry)

    def _key_of(self, pod: PendingPod) -> Hashable:
        own = pod.footprint
        labels = frozenset(label for label in own.labels.items() if label[0] in self._selected_keys)
        rest = (value for value in own if not isinstance(value, dict))
        family = pod.family in self._families and pod.family
        return labels, family, frozenset(own.requests.items()), *rest, pod.needs

    def _unlist(self, cohort: Cohort) -> None:
        if cohort.entries:
            del self._firsts[bisect.bisect_left(self._firsts, cohort.entries[0].order, key=_ORDER)]

    def _list(self, cohort: Cohort) -> None:
        if cohort.entries:
            bisect.insort(self._firsts, cohort.entries[0], key=_ORDER)
        else:
            del self.cohorts[cohort.key]
