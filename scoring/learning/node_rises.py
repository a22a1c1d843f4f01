"""What a workload's pods really use, from how far a node's use rises when they start.

It is a before-and-after comparison, and the median of the last few. It assumes that nothing else on
the node changed meanwhile, and leaves out a node where a pod ended, or started just before.
"""

import statistics
from collections import defaultdict, deque
from collections.abc import Sequence

import numpy as np

from scoring.learning.signals import Recent
from scoring.model.arrays import Floats
from scoring.model.draw import use_of
from scoring.model.impact import Uses
from scoring.model.pod_info import PodInfo
from scoring.model.running import Running, Start

_MOST_WORKLOADS = 1000
_STARTS_KEPT = 7
_FEWEST_STARTS = 3
# Use this many times the request is more than an error of measurement.
_NOTABLE = 1.25


class NodeRises:
    def __init__(
        self, resources: Sequence[str], *, settle_steps: int, step: float, forget_after: float
    ) -> None:
        """A workload is forgotten once none of its pods has started for `forget_after` seconds."""
        self._resources = resources
        self._step = step
        self._forget_after = forget_after
        self._settles = (settle_steps - 1) * step
        self._span = (settle_steps + 1) * step
        """Seconds from the reading before a start to the one after it."""
        self._used = Recent(settle_steps + 2)
        self._pod_counts = Recent(settle_steps + 2)
        self._seen: dict[str, deque[Floats]] = {}
        self._last_start: dict[str, float] = {}
        self.uses: Uses = {}
        """Only where that is more than they request."""

    def observe(self, now: float, nodes: Sequence[str], used: Floats, running: Running) -> None:
        """`used` is by resource and node."""
        self._used.push(nodes, used)
        self._pod_counts.push(nodes, running.pods)
        began = now - self._span
        by_node = defaultdict(list)
        for start in (each for each in running.starts if each.at > began):
            by_node[start.column].append(start)
            if start.pod.workload in self._seen:
                self._last_start[start.pod.workload] = now
        if self._used.is_full:
            rises = used - self._used.past[0]
            more_pods = running.pods - self._pod_counts.past[0]
            # The reading before had yet to show these in full, so they would pass for the new ones.
            still_rising = {
                it.column for it in running.starts if 0 <= began - it.at < self._settles
            }
            for column, starts in by_node.items():
                # A pod that has ended meanwhile would hide what the new ones use.
                if more_pods[column] == len(starts) and column not in still_rising:
                    self._share_out(rises[:, column], starts, now)
        self._forget(now)

    def _share_out(self, rise: Floats, starts: list[Start], now: float) -> None:
        """What the pods' charges do not account for is split evenly among them."""
        charged = np.sum([self._use(start.pod, self.uses) for start in starts], axis=0)
        excess = (rise - charged) / len(starts)
        # Each start is judged once, in the last step for which it is within the span.
        settled_by = now - self._span + self._step
        settled = {
            start.pod.workload: start.pod
            for start in starts
            if start.pod.workload and start.at <= settled_by
        }
        for pod in settled.values():
            self._note(pod, self._use(pod, self.uses) + excess, now)

    def _note(self, pod: PodInfo, use: Floats, now: float) -> None:
        seen = self._seen.setdefault(pod.workload, deque(maxlen=_STARTS_KEPT))
        seen.append(np.nan_to_num(use))
        self._last_start[pod.workload] = now
        if len(seen) < _FEWEST_STARTS:
            return
        typical = [statistics.median(each) for each in zip(*seen, strict=True)]
        requested = self._use(pod, {})
        more = {
            name: round(typical[at])
            for at, name in enumerate(self._resources)
            if typical[at] > _NOTABLE * requested[at] > 0
        }
        self._set_use(pod.workload, more)

    def _forget(self, now: float) -> None:
        latest_first = sorted(self._last_start, key=self._last_start.__getitem__, reverse=True)
        for rank, name in enumerate(latest_first):
            if rank >= _MOST_WORKLOADS or now - self._last_start[name] > self._forget_after:
                del self._seen[name]
                del self._last_start[name]
                self._set_use(name, {})

    def _set_use(self, workload: str, more: dict[str, int]) -> None:
        """`uses` is replaced, never changed, since other threads read it."""
        if more:
            self.uses = self.uses | {workload: more}
        elif workload in self.uses:
            self.uses = {name: each for name, each in self.uses.items() if name != workload}

    def _use(self, pod: PodInfo, uses: Uses) -> Floats:
        amounts = use_of(pod, uses)
        return np.array([amounts.get(name, 0) for name in self._resources], float)
