"""The queue: pods by priority, then age.

Pods that no rule or account can tell apart have one *signature*, and share one answer. So a backlog
costs as much as its number of signatures, and not of pods. A gang is one group, alike or not.
"""

import bisect
import itertools
import math
from collections.abc import Hashable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from operator import attrgetter

from scheduler.cache.cluster import Change
from scheduler.cache.pods import Pod
from scheduler.queue.queued_pod import QueuedPod
from scheduler.queue.waits import PAUSED, Cause, Wait
from scoring.model.impact import Habits
from scoring.model.publication import SiteKey

_ORDER = attrgetter("order")


@dataclass(eq=False)
class SignatureGroup:
    signature: Hashable
    members: list[QueuedPod] = field(default_factory=list)
    """In order."""
    wait: Wait | None = None
    is_woken: bool = False
    """Something has changed that could give it another answer."""
    stale_at: float = math.inf
    """From then its words may be out of date, though it could not be placed."""
    has_untold: bool = False
    """Some members may not have been given `wait` yet."""
    could_fit_until: dict[SiteKey, float] = field(default_factory=dict)
    """For how long it counts as able to fit at a site, once the pods behind it end."""

    @property
    def first(self) -> QueuedPod:
        return self.members[0]

    def set_wait(self, wait: Wait, now: float) -> None:
        self.wait = wait
        self.is_woken = False
        self.has_untold = True
        cause = wait.reason.cause
        may_go_stale = cause is Cause.GANG or (wait.on_snapshot and cause is not Cause.COOLDOWN)
        self.stale_at = now + wait.good_for if may_go_stale else math.inf


class Queue:
    def __init__(self, templates_on_nodes: Mapping[str, int]) -> None:
        """`templates_on_nodes` is kept up to date by the caller. Their pods have *siblings*."""
        self.has_newcomers = False
        self._templates_on_nodes = templates_on_nodes
        self._like_any_other: dict[QueuedPod, str] = {}
        """The pods that are grouped with those of other templates, each with its own."""
        self._groups: dict[Hashable, SignatureGroup] = {}
        self._group_of: dict[QueuedPod, SignatureGroup] = {}
        self._firsts: list[QueuedPod] = []
        """Each group's first member, in order."""
        self._habits = Habits()
        self._selected_keys: set[str] = set()
        """The labels that can change an answer. Others, like a Job's index, part no group."""

    def __iter__(self) -> Iterator[SignatureGroup]:
        """In order. A group whose first pod is placed comes again in its next one's turn."""
        position = 0
        while position < len(self._firsts):
            first = self._firsts[position]
            yield self._group_of[first]
            position = bisect.bisect_right(self._firsts, first.order, key=_ORDER)

    def groups(self) -> list[SignatureGroup]:
        return list(self._groups.values())

    def by_priority(self) -> Iterator[list[SignatureGroup]]:
        """The groups as they are now, in order."""
        groups = [self._group_of[first] for first in self._firsts]
        tiers = itertools.groupby(groups, key=lambda group: group.first.pod.priority)
        return iter([list(tier) for _, tier in tiers])

    def add(self, queued: QueuedPod) -> None:
        pod = queued.pod
        signature: Hashable
        if queued.node:  # A pod that holds room on a node has an answer of its own.
            signature = queued
        elif pod.gang:
            signature = pod.gang.key
        elif self._is_charged_by_its_template(pod):
            signature = (pod.template, self._signature_of(pod))
        else:
            signature = self._signature_of(pod)
            self._like_any_other[queued] = pod.template

        if signature not in self._groups:
            self._groups[signature] = SignatureGroup(signature)
        group = self._groups[signature]
        self._group_of[queued] = group
        self._unlist(group)
        bisect.insort(group.members, queued, key=_ORDER)
        self._list(group)
        group.has_untold = True
        group.is_woken |= queued.pod.gang is not None
        self.has_newcomers = True

    def discard(self, queued: QueuedPod) -> None:
        if group := self._group_of.pop(queued, None):
            self._like_any_other.pop(queued, None)
            self._unlist(group)
            del group.members[bisect.bisect_left(group.members, queued.order, key=_ORDER)]
            self._list(group)
            group.is_woken |= queued.pod.gang is not None

    def wake(self, changes: Set[Change]) -> bool:
        """Returns whether any group is due another try."""
        for group in self._groups.values():
            if wait := group.wait:
                group.is_woken |= not changes.isdisjoint(wait.wakes_on)
                # It may have lost its last node, and then it is not merely paused.
                if wait.condition.reason == PAUSED and wait.reason.cause is not Cause.COOLDOWN:
                    group.stale_at = -math.inf
        return any(group.is_woken or not group.wait for group in self._groups.values())

    def note_keys(self, keys: set[str]) -> None:
        """A rule or a budget tells pods apart by these labels."""
        if not keys <= self._selected_keys:
            self._selected_keys |= keys
            self._regroup()

    def note_habits(self, habits: Habits) -> None:
        """Pods that have one are charged otherwise than their requests would be."""
        old = self._habits
        self._habits = habits
        if habits.version == old.version:
            return
        workloads = habits.uses.keys() ^ old.uses.keys()
        templates = habits.positions.keys() ^ old.positions.keys()
        revisions = set(habits.revisions) ^ set(old.revisions)
        if not (workloads or templates or revisions):
            return
        if any(
            pod.workload in workloads or pod.template in templates or pod.revision in revisions
            for pod in (queued.pod for queued in self._group_of)
        ):
            self._regroup()

    def regroup_siblings(self) -> bool:
        """A pod is charged otherwise once a sibling is on a node. Returns whether any has moved."""
        on_nodes = self._templates_on_nodes
        if on_nodes.keys().isdisjoint(self._like_any_other.values()):
            return False
        for queued, template in list(self._like_any_other.items()):
            if template in on_nodes:
                self._group_of[queued].is_woken = True  # Its answer may have been this pod's.
                self.discard(queued)
                self.add(queued)
        return True

    def _regroup(self) -> None:
        everyone = list(self._group_of)
        self._groups = {}
        self._group_of = {}
        self._firsts = []
        self._like_any_other = {}
        for queued in everyone:
            self.add(queued)

    def _is_charged_by_its_template(self, pod: Pod) -> bool:
        template = pod.template
        has_habit = pod.workload in self._habits.uses or template in self._habits.positions
        return has_habit or template in self._templates_on_nodes

    def _signature_of(self, pod: Pod) -> Hashable:
        """Beside its template: all that a hard rule reads of it, and that its charge depends on."""
        labels = frozenset(item for item in pod.labels.items() if item[0] in self._selected_keys)
        return (
            pod.revision if pod.revision in self._habits.revisions else "",
            pod.charge_terms,
            labels,
            frozenset(pod.requests.items()),
            pod.namespace,
            pod.priority,
            pod.ports,
            pod.volumes,
            pod.affinity,
            pod.anti_affinity,
            pod.preferences,
            pod.needs,
        )

    def _unlist(self, group: SignatureGroup) -> None:
        if group.members:
            del self._firsts[bisect.bisect_left(self._firsts, group.first.order, key=_ORDER)]

    def _list(self, group: SignatureGroup) -> None:
        if group.members:
            bisect.insort(self._firsts, group.first, key=_ORDER)
        else:
            del self._groups[group.signature]
