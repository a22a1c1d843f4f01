"""The ledger of pods on nodes: each load, when it started, and when it ended.

A *load* is a part of a pod that starts at one time: most often the whole pod, or else a container
that has restarted, or what a resize has added. Times are by the ledger's owner's clock.
"""

import contextlib
import math
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import structs

from scoring.model.arrays import Floats, Ints, Mask
from scoring.model.draw import Demand, Tariff, loads_of
from scoring.model.impact import Uses
from scoring.model.in_flight import first_window
from scoring.model.load_kinds import LoadKinds
from scoring.model.load_starts import (
    Raised,
    Times,
    growths_of,
    raised_before_it_was_seen,
    starts_of,
)
from scoring.model.load_table import LONGEST_START_SECONDS, NO_NODE, LoadTable
from scoring.model.placed import Placed, place
from scoring.model.pod_info import Load, PodInfo
from scoring.model.publication import Publication, SiteKey
from scoring.model.running import Ending, Endings, Running, Start

# Kubernetes cuts its timestamps down to the second.
_TIMESTAMP_SECONDS = 1.0

NamespaceLabels = dict[str, Mapping[str, str]]


class _Entry(NamedTuple):
    pod: PodInfo
    """With its growths among its other loads."""
    template: str
    has_siblings: bool
    """Whether it had when it was placed."""
    came_past_the_foot: bool
    node: str
    growths: tuple[Load, ...]
    raised: Raised
    lines: list[int]
    """One for each of its loads."""
    starts: dict[float | None, float]
    """When each load is taken to start, by the `running_since` that its kubelet gave."""


class _Ended(NamedTuple):
    line: int
    node: str


class Ledger:
    def __init__(self, scheduler_name: str) -> None:
        """The cooldown runs from the binds of this scheduler."""
        self.namespace_labels: NamespaceLabels = {}
        """By name, for budgets' selectors. The owner keeps them up to date."""
        self.kept_shares: dict[str, Mapping[SiteKey, float]] = {}
        """By key: what a released pod holds of the sites where it has no node to be charged on."""
        self._scheduler_name = scheduler_name
        self._last_bind = -math.inf
        self._entries: dict[str, _Entry] = {}
        self._pods_by_template = Counter[str]()
        self._table = LoadTable()
        self._kinds = LoadKinds()
        self._ended: deque[_Ended] = deque()
        self._endings = Endings()
        self._remembers_for = 0.0
        """Seconds for which an ended load matters: for as long as a past reading may hold it."""
        self._nodes: Sequence[str] = ()
        self._column_of: dict[str, int] = {}
        self._past_the_foot: frozenset[str] = frozenset()
        self._uses: Uses = {}
        self._tariff: Tariff | None = None
        self._last_throttled: dict[str, float] = {}
        """By node: when one of its pods was last seen throttled."""

    def set(self, key: str, pod: PodInfo | None, now: float, clock_offset: float = 0.0) -> None:
        """Record a pod as the API server has it, whose clock is `clock_offset` ahead of `now`."""
        old = self._remove(key, pod, now)
        if pod is None or pod.node is None:
            return
        if pod.is_terminating and old:
            self._endings.note(pod.uid, Ending.DELETED, now)
        bound_at = min(pod.bound_at - clock_offset, now)
        is_new_bind = old is None or old.pod.node is None
        if is_new_bind and pod.scheduler == self._scheduler_name:
            self._last_bind = max(self._last_bind, min(bound_at + _TIMESTAMP_SECONDS, now))
        times = Times(now=now, bound_at=bound_at, clock_offset=clock_offset)
        self._add(key, pod, pod.node, old, times)

    def set_succeeded(self, key: str, uid: str, now: float) -> None:
        """Record that a pod has ended with its work done."""
        known = self.pod(key)
        if known and known.uid == uid and not known.is_terminating:
            self._endings.note(uid, Ending.SUCCEEDED, now)
        self._remove(key, None, now)

    def assume(self, pod: PodInfo, node: str, now: float) -> None:
        """Record a pending pod from the moment that its node is chosen."""
        old = self._remove(pod.key, pod, now)
        self._add(pod.key, pod, node, old, Times(now, bound_at=now, clock_offset=0.0))

    def pods_by_template(self) -> Mapping[str, int]:
        """How many of each are on nodes, where any is. This stays up to date."""
        return self._pods_by_template

    def pod(self, key: str) -> PodInfo | None:
        entry = self._entries.get(key)
        return entry.pod if entry else None

    def has(self, pod: PodInfo) -> bool:
        entry = self._entries.get(pod.key)
        return entry is not None and entry.pod.uid == pod.uid

    def demand_of(self, pod: PodInfo, tariff: Tariff) -> Demand:
        if self.has(pod):
            return tariff.demand_of(pod, has_siblings=self._entries[pod.key].has_siblings)
        return tariff.demand_of(pod, has_siblings=pod.template in self._pods_by_template)

    def bound_since(self, time: float) -> list[PodInfo]:
        """`time` is by the API server's clock."""
        return self._pods_of(self._table.bound_at >= time)

    def has_started(self, node: str | None, after: float, before: float) -> bool:
        """Whether a load that still runs did so between those times, on that node or any."""
        table = self._table
        is_between = (table.start > after) & (table.start < before)
        pods = (table.pods[line] for line in np.flatnonzero(is_between & table.is_running))
        return any(pod and node in (None, pod.node) for pod in pods)

    def first_starts(self, after: Floats) -> Floats:
        """By node, as `after` is. A load that has lately ended counts. Infinite with none."""
        table = self._table
        lines = np.flatnonzero(table.is_running & (table.column != NO_NODE))
        lines = lines[table.start[lines] > after[table.column[lines]]]
        first = np.full(len(after), np.inf)
        np.minimum.at(first, table.column[lines], table.start[lines])
        return first

    def throttled(self) -> list[PodInfo]:
        return self._pods_of(self._table.is_throttled)

    def throttled_since(self, time: float) -> Mask:
        """By node: where a reading may show pods at less than their usual pace."""
        table = self._table
        self._last_throttled = {node: at for node, at in self._last_throttled.items() if at > time}
        lately = [self._column_of.get(node, NO_NODE) for node in self._last_throttled]
        columns = [*table.column[table.is_throttled & np.isinf(table.ended)].tolist(), *lately]
        return np.isin(np.arange(len(self._nodes)), columns)

    def follow(self, publication: Publication) -> Tariff:
        """Take on a publication's nodes and habits, and give the tariff that goes with them."""
        impact = publication.impact
        self.set_nodes(publication.criteria.nodes)
        if self._tariff is None or not self._tariff.suits(publication):
            self._tariff = Tariff(impact, publication.habits, publication.criteria.allocatable)
            self._set_uses(publication.habits.uses)
            self._past_the_foot = frozenset(impact.past_the_foot)
            longest_window = max(w.max(initial=0) for w in (impact.windows, impact.budget_windows))
            self._remembers_for = 0.0
            if impact.is_held.any():
                self._remembers_for = impact.past_seconds + longest_window
        return self._tariff

    def set_nodes(self, nodes: Sequence[str]) -> None:
        """Every result has a column for each of these."""
        if nodes is self._nodes:
            return
        self._nodes = nodes
        self._column_of = {name: column for column, name in enumerate(nodes)}
        columns = [NO_NODE] * len(self._table.pods)
        for entry in self._entries.values():
            for line in entry.lines:
                columns[line] = self._column_of.get(entry.node, NO_NODE)
        for line, node in self._ended:
            columns[line] = self._column_of.get(node, NO_NODE)
        self._table.column = np.array(columns, dtype=np.int64)

    @contextlib.contextmanager
    def without(self, pods: Iterable[PodInfo]) -> Iterator[None]:
        lines = [line for pod in pods if self.has(pod) for line in self._entries[pod.key].lines]
        columns = self._table.column[lines]
        self._table.column[lines] = NO_NODE
        try:
            yield
        finally:
            self._table.column[lines] = columns

    def start_cooldown(self, now: float) -> None:
        """For a pod that another scheduler is to bind."""
        self._last_bind = now

    def cooldown_left(self, cooldown: float, now: float) -> float:
        return max(cooldown - (now - self._last_bind), 0.0)

    def placed(self, publication: Publication, now: float) -> Placed:
        """A copy of the loads as they stand, for the accounts."""
        tariff = self.follow(publication)
        self._forget_the_ended(now)
        return place(self._table, self._kinds, tariff, publication, now)

    def requested(self, resources: Sequence[str]) -> Floats:
        """The requests of all pods, by resource and node."""
        return self._by_node(resources, slice(None))

    def arriving(self, resources: Sequence[str], window: float, now: float) -> Floats:
        """The same, of the loads that are in their first window or about to be."""
        table = self._table
        lines = np.flatnonzero((table.start > now - window) & self._is_live())
        age = now - table.start[lines]
        shares = first_window(age, np.full(len(lines), window), is_running=table.is_running[lines])
        return self._by_node(resources, lines, shares)

    def running(self, resources: Sequence[str], *, window_ago: float) -> Running:
        table = self._table
        is_late = ~table.is_running & (table.start - LONGEST_START_SECONDS < window_ago)
        is_running = table.is_running & (table.column != NO_NODE) & np.isinf(table.ended)
        lines = np.flatnonzero(is_running & table.is_main)
        main_pods = (table.pods[line] for line in lines.tolist())
        times = table.start[lines].tolist()
        columns = table.column[lines].tolist()
        starts = [
            Start(at=at, column=column, pod=pod, template=self._entries[pod.key].template)
            for pod, at, column in zip(main_pods, times, columns, strict=True)
            if pod
        ]
        [pods] = self._by_node(["pods"], is_running)
        return Running(
            pods=pods,
            requests=self._by_node(resources, is_running),
            starts=starts,
            endings=self._endings.by_uid(),
            has_stalled=bool(((table.is_stalled | is_late) & (table.column != NO_NODE)).any()),
            is_throttled=self.throttled_since(window_ago),
        )

    def _is_live(self) -> Mask:
        """By line: whether it is on a known node, and runs or is about to."""
        table = self._table
        is_live: Mask = (table.column != NO_NODE) & ~(table.is_stalled | table.is_terminating)
        return is_live

    def _pods_of(self, lines: Mask) -> list[PodInfo]:
        chosen = np.flatnonzero(lines & self._table.is_main & (self._table.column != NO_NODE))
        return list(filter(None, (self._table.pods[line] for line in chosen)))

    def _remove(self, key: str, successor: PodInfo | None, now: float) -> _Entry | None:
        """Returns the old entry, if it is of the same pod as `successor`."""
        old = self._entries.pop(key, None)
        if old is None:
            return None
        del self._table.main_lines[key]
        if old.pod.throttle:
            self._last_throttled[old.node] = now
        self._pods_by_template[old.template] -= 1
        if not self._pods_by_template[old.template]:
            del self._pods_by_template[old.template]

        is_same_pod = successor is not None and successor.uid == old.pod.uid
        going_on = set()
        if successor and is_same_pod:
            going_on = {*starts_of(successor), *(each.running_since for each in old.growths)}
        for line, running_since in zip(old.lines, starts_of(old.pod), strict=True):
            has_ended = running_since is not None and running_since not in going_on
            if has_ended and self._remembers_for:
                self._table.end_line(line, now)
                self._ended.append(_Ended(line, old.node))
            else:
                self._free(line)
        self._forget_the_ended(now)
        return old if is_same_pod else None

    def _forget_the_ended(self, now: float) -> None:
        while self._ended and now - self._table.ended[self._ended[0].line] > self._remembers_for:
            self._free(self._ended.popleft().line)
        self._endings.forget(before=now - self._remembers_for)

    def _free(self, line: int) -> None:
        self._kinds.remove(self._table.kind.item(line))
        self._table.free_line(line)

    def _add(self, key: str, pod: PodInfo, node: str, old: _Entry | None, times: Times) -> None:
        growths = growths_of(pod, old.pod, old.growths, times) if old else ()
        if growths:
            pod = structs.replace(pod, other_loads=(*pod.other_loads, *growths))
        if old:
            raised = old.raised.after(pod.pace - old.pod.pace, times.now)
        else:
            raised = raised_before_it_was_seen(pod, times)
        template = pod.template
        came_past_the_foot = node in self._past_the_foot
        if old and old.node == node:
            came_past_the_foot = old.came_past_the_foot
        entry = _Entry(
            pod=pod,
            template=template,
            has_siblings=old.has_siblings if old else template in self._pods_by_template,
            came_past_the_foot=came_past_the_foot,
            node=node,
            growths=growths,
            raised=raised,
            lines=[],
            starts={},
        )
        table = self._table
        for part, load in enumerate(loads_of(pod, self._uses)):
            if old and load.running_since in old.starts:
                start = old.starts[load.running_since]
            else:
                start = times.start_of(load, is_seen_live=old is not None)
            line = table.take_line(pod)
            table.column[line] = self._column_of.get(node, NO_NODE)
            table.kind[line] = self._kinds.add(pod, template, part, has_siblings=entry.has_siblings)
            table.start[line] = start
            table.is_main[line] = part == 0
            table.is_running[line] = load.running_since is not None
            table.is_stalled[line] = load.is_stalled
            table.came_past_the_foot[line] = entry.came_past_the_foot
            table.has_finished[line] = load.has_finished
            table.raised_by[line] = entry.raised.by
            table.raised_at[line] = entry.raised.at
            table.raise_is_inherited[line] = entry.raised.is_inherited
            table.set_amounts(line, load.requests)
            entry.lines.append(line)
            entry.starts[load.running_since] = start
        self._entries[key] = entry
        table.main_lines[key] = entry.lines[0]
        self._pods_by_template[template] += 1

    def _set_uses(self, uses: Uses) -> None:
        old = self._uses
        self._uses = uses
        if uses != old:
            changed = {name for name in {*old, *uses} if old.get(name) != uses.get(name)}
            self._refill(each for each in self._entries.values() if each.pod.workload in changed)

    def _by_node(
        self, resources: Sequence[str], lines: Ints | Mask | slice, shares: Floats | float = 1.0
    ) -> Floats:
        # bincount takes no negative number, so the first bin gathers the lines without a node.
        bins = self._table.column[lines] - NO_NODE
        size = len(self._nodes) + 1
        sums = [
            np.bincount(bins, self._amounts_of(each)[lines] * shares, size) for each in resources
        ]
        return np.array(sums, dtype=float)[:, 1:]

    def _amounts_of(self, resource: str) -> Floats:
        if resource not in self._table.amounts:
            self._table.amounts[resource] = np.zeros(len(self._table.pods))
            self._refill(self._entries.values())
        return self._table.amounts[resource]

    def _refill(self, entries: Iterable[_Entry]) -> None:
        for entry in entries:
            for line, load in zip(entry.lines, loads_of(entry.pod, self._uses), strict=True):
                self._table.set_amounts(line, load.requests)
