"""The queue: pods by priority, then age. Those with the same needs share a cohort's answer."""

import bisect
import math
from collections.abc import Hashable, Iterator, Set
from dataclasses import dataclass, field
from operator import attrgetter

from scheduler.cache.cluster import Change
from scheduler.cache.pods import PendingPod
from scheduler.queue.queued_pod import QueuedPod
from scheduler.queue.waits import PAUSED, Cause, Wait

_ORDER = attrgetter("order")


@dataclass(eq=False)
class SignatureGroup:
    key: Hashable
    entries: list[QueuedPod] = field(default_factory=list)
    wait: Wait | None = None
    is_due: bool = True
    stale_at: float = math.inf
    """From then its words may be out of date, though it could not be placed."""
    has_newcomers: bool = False
    could_fit_until: dict[tuple[str, str], float] = field(default_factory=dict)
    """By budget and site."""


class Queue:
    def __init__(self) -> None:
        self.signature_groups: dict[Hashable, SignatureGroup] = {}
        self.has_newcomers = self.was_regrouped = False
        self._group_of: dict[QueuedPod, SignatureGroup] = {}
        self._firsts: list[QueuedPod] = []
        self._workloads: set[str] = set()
        self._selected_keys: set[str] = set()
        """The labels that can change an answer. Others, like a Job's index, part no cohort."""

    def __iter__(self) -> Iterator[SignatureGroup]:
        """In order. A cohort whose first pod is placed comes again in its next one's turn."""
        at = 0
        while at < len(self._firsts):
            yield self._group_of[first := self._firsts[at]]
            at = bisect.bisect_right(self._firsts, first.order, key=_ORDER)

    def add(self, queued: QueuedPod) -> None:
        key = queued if queued.node else self._key_of(queued.pod)
        signature_group = self._group_of[queued] = self.signature_groups.setdefault(
            key, SignatureGroup(key)
        )
        self._unlist(signature_group)
        bisect.insort(signature_group.entries, queued, key=_ORDER)
        self._list(signature_group)
        self.has_newcomers = signature_group.has_newcomers = True

    def discard(self, queued: QueuedPod) -> None:
        if signature_group := self._group_of.pop(queued, None):
            self._unlist(signature_group)
            del signature_group.entries[
                bisect.bisect_left(signature_group.entries, queued.order, key=_ORDER)
            ]
            self._list(signature_group)

    def wake(self, changes: set[Change]) -> bool:
        """Returns whether any cohort is due another try."""
        for signature_group in self.signature_groups.values():
            if wait := signature_group.wait:
                signature_group.is_due |= not changes.isdisjoint(wait.wakes_on)
                # It may have lost its last node, and then it is not merely paused.
                if wait.condition.reason == PAUSED and wait.reason.cause is not Cause.COOLDOWN:
                    signature_group.stale_at = -math.inf
        return any(signature_group.is_due for signature_group in self.signature_groups.values())

    def note_keys(self, keys: set[str]) -> None:
        """A rule or a budget tells pods apart by these labels."""
        if not keys <= self._selected_keys:
            self._selected_keys |= keys
            self._regroup()

    def note_workloads(self, workloads: Set[str]) -> None:
        """Their pods are charged for more than they request."""
        if workloads != self._workloads:
            self._workloads = set(workloads)
            self._regroup()

    def _regroup(self) -> None:
        entries, self.was_regrouped = list(self._group_of), True
        self.signature_groups, self._group_of, self._firsts = {}, {}, []
        for queued in entries:
            self.add(queued)

    def _key_of(self, pod: PendingPod) -> Hashable:
        own = pod.footprint
        labels = frozenset(label for label in own.labels.items() if label[0] in self._selected_keys)
        rest = (value for value in own if not isinstance(value, dict))
        workload = pod.workload in self._workloads and pod.workload
        return labels, workload, frozenset(own.requests.items()), *rest, pod.needs

    def _unlist(self, signature_group: SignatureGroup) -> None:
        if signature_group.entries:
            del self._firsts[
                bisect.bisect_left(self._firsts, signature_group.entries[0].order, key=_ORDER)
            ]

    def _list(self, signature_group: SignatureGroup) -> None:
        if signature_group.entries:
            bisect.insort(self._firsts, signature_group.entries[0], key=_ORDER)
        else:
            del self.signature_groups[signature_group.key]
