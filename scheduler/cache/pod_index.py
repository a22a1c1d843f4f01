"""The pods that hold room on nodes, indexed so that no rule has to walk through them all."""

import math
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from typing import Generic, NamedTuple, TypeVar

from kube.selectors import Requirements, selects
from scheduler.cache.constraints import HostPort, PodTerm
from scheduler.cache.pod_volumes import PodVolume
from scheduler.cache.pods import Pod

K = TypeVar("K", bound=Hashable)
Label = tuple[str, str]
BySlot = dict[int, int]

# kube-scheduler's hardPodAffinityWeight: a required affinity also pulls, slightly, in reverse.
_REQUIRED_AFFINITY_WEIGHT = 1


class Tally(Generic[K]):
    """Counts by key and slot, with no entry left at zero. A key can be filed under tags."""

    def __init__(self) -> None:
        self.by_key: dict[K, BySlot] = {}
        self._by_tag: dict[Hashable, set[K]] = {}

    def count(self, key: K, slot: int, change: int, tags: tuple[Hashable, ...] = ()) -> None:
        if key not in self.by_key:
            self.by_key[key] = {}
            for tag in tags:
                self._by_tag.setdefault(tag, set()).add(key)
        by_slot = self.by_key[key]
        by_slot[slot] = by_slot.get(slot, 0) + change
        if not by_slot[slot]:
            del by_slot[slot]
        if not by_slot:
            del self.by_key[key]
            for tag in tags:
                self._by_tag[tag].remove(key)
                if not self._by_tag[tag]:
                    del self._by_tag[tag]

    def slots(self, key: K) -> BySlot:
        return self.by_key.get(key, {})

    def tagged(self, tag: Hashable) -> set[K]:
        return self._by_tag.get(tag, set())


class Lookalikes(NamedTuple):
    """Pods that no selector can tell apart."""

    namespace: str
    labels: tuple[Label, ...]
    is_terminating: bool


class PodIndex:
    def __init__(self) -> None:
        self.used: dict[int, Counter[str]] = {}
        """Requests by slot, with the number of pods under `pods`."""
        self.volumes: dict[int, Counter[PodVolume]] = {}
        self.priorities: Tally[int] = Tally()
        self.siblings: Tally[str] = Tally()
        self.gangs: Tally[str] = Tally()
        """By their controller's UID, and by their gang's key, without those that terminate."""
        self.ports: Tally[HostPort] = Tally()
        """Tagged by protocol and port."""
        self.claims: Tally[str] = Tally()
        self.disks: Tally[tuple[tuple[str, ...], bool]] = Tally()
        """By disk, and whether it is mounted read-only."""
        self.anti_affinity: Tally[tuple[PodTerm, int]] = Tally()
        self.preferences: Tally[tuple[PodTerm, int]] = Tally()
        self._lookalikes: Tally[Lookalikes] = Tally()

    @property
    def lowest_priority(self) -> float:
        return min(self.priorities.by_key, default=math.inf)

    def count(self, pod: Pod, slot: int, change: int) -> None:
        """Add a pod (1) or remove it (-1)."""
        _adjust(self.used, slot, {**pod.requests, "pods": 1}, change)
        self.priorities.count(pod.priority, slot, change)
        if pod.owner and not pod.is_terminating:
            self.siblings.count(pod.owner.uid, slot, change)
        if pod.gang and not pod.is_terminating:
            self.gangs.count(pod.gang.key, slot, change)
        labels = tuple(sorted(pod.labels.items()))
        lookalikes = Lookalikes(
            namespace=pod.namespace, labels=labels, is_terminating=pod.is_terminating
        )
        self._lookalikes.count(lookalikes, slot, change, labels)
        for port in pod.ports:
            self.ports.count(port, slot, change, ((port.protocol, port.port),))
        for volume in pod.volumes:
            _adjust(self.volumes, slot, {volume: 1}, change)
            if volume.claim and not volume.is_ephemeral:
                self.claims.count(volume.claim, slot, change)
            for disk in volume.disks:
                self.disks.count((disk, volume.is_read_only), slot, change)
        for term in pod.anti_affinity:
            self.anti_affinity.count((term, 1), slot, change, _anchors(term.selector))
        pulls = ((term, _REQUIRED_AFFINITY_WEIGHT) for term in pod.affinity)
        for term, weight in (*pod.preferences, *pulls):
            self.preferences.count((term, weight), slot, change, _anchors(term.selector))

    def selected_by(self, selector: Requirements | None) -> Iterator[tuple[Lookalikes, BySlot]]:
        if selector is None:
            return
        tally = self._lookalikes
        # Start from the `In` requirement that the fewest pods meet.
        options = [
            [tally.tagged((each.key, value)) for value in each.values]
            for each in selector
            if each.operator == "In"
        ]
        for groups in min(options, key=lambda sets: sum(map(len, sets)), default=[tally.by_key]):
            for group in groups:
                if selects(selector, dict(group.labels)):
                    yield group, tally.by_key[group]


def terms_selecting(
    tally: Tally[tuple[PodTerm, int]], labels: Mapping[str, str]
) -> Iterator[tuple[PodTerm, int, BySlot]]:
    """Placed pods' terms whose selectors match these labels, each with its weight and owners."""
    for tag in (None, *labels.items()):
        for term, weight in tally.tagged(tag):
            if selects(term.selector, labels):
                yield term, weight, tally.by_key[term, weight]


def _anchors(selector: Requirements | None) -> tuple[Label | None, ...]:
    """Labels of which a selected pod must have one; (None,) if there are none such."""
    for requirement in selector or ():
        if requirement.operator == "In":
            return tuple((requirement.key, value) for value in requirement.values)
    return (None,)


def _adjust(totals: dict[int, Counter[K]], slot: int, amounts: Mapping[K, int], sign: int) -> None:
    if slot not in totals:
        totals[slot] = Counter()
    total = totals[slot]
    for key, amount in amounts.items():
        total[key] += sign * amount
        if not total[key]:
            del total[key]
    if not total:
        del totals[slot]
