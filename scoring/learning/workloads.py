"""What a family's pods really use, from how far a node's use rises when they start."""

import statistics
from collections import defaultdict, deque
from collections.abc import Sequence

import numpy as np

from scoring.learning.signals import Series
from scoring.model.arrays import Floats
from scoring.model.pod_info import PodInfo, Uses, counted_requests

_MOST_FAMILIES = 1000
_STARTS_KEPT = 7
_FEWEST_STARTS = 3
# Use this far above the request is more than an error of measurement.
_NOTABLE = 1.25


class Workloads:
    def __init__(
        self, resources: Sequence[str], settle_steps: int, step: float, memory: float
    ) -> None:
        """A family is forgotten once none of its pods has started for `memory` seconds."""
        self._resources, self._step, self._memory = resources, step, memory
        self.span = (settle_steps + 1) * step
        self._past = Series(settle_steps + 2)
        self._seen: dict[str, deque[Floats]] = {}
        self._last_start: dict[str, float] = {}
        self.uses: Uses = {}
        """Only where that is more than they request."""

    def observe(
        self,
        now: float,
        nodes: Sequence[str],
        used: Floats,
        pods: Floats,
        started: Sequence[tuple[float, int, PodInfo]],
    ) -> None:
        """`pods` counts those that run on each node. `started` has those of the last `span`."""
        self._past.push(nodes, np.vstack([used, pods]))
        by_node = defaultdict(list)
        for at, node, pod in started:
            by_node[node].append((at, pod))
            if pod.workload in self._seen:
                self._last_start[pod.workload] = now
        if len(self._past.past) == self._past.past.maxlen:
            rises = self._past.past[-1] - self._past.past[0]
            for node, starts in by_node.items():
                # A pod that has ended meanwhile would hide what the new ones use.
                if rises[-1, node] == len(starts):
                    self._share_out(rises[:-1, node], starts, now)
        latest_first = sorted(self._last_start, key=self._last_start.__getitem__, reverse=True)
        for at, name in enumerate(latest_first):
            if at >= _MOST_FAMILIES or now - self._last_start[name] > self._memory:
                del self._seen[name], self._last_start[name]
                self._set_use(name, {})

    def _share_out(self, rise: Floats, starts: list[tuple[float, PodInfo]], now: float) -> None:
        """What the pods' charges do not account for is split evenly among them."""
        charges = [self._charge(pod, self.uses) for _, pod in starts]
        excess = (rise - np.sum(charges, axis=0)) / len(starts)
        settled = {
            pod.workload: (pod, charge)
            for (at, pod), charge in zip(starts, charges, strict=True)
            if pod.workload and at <= now - self.span + self._step
        }
        for workload, (pod, charge) in settled.items():
            seen = self._seen.setdefault(workload, deque(maxlen=_STARTS_KEPT))
            seen.append(np.nan_to_num(charge + excess))
            self._last_start[workload] = now
            typical = [statistics.median(each) for each in zip(*seen, strict=True)]
            asked = self._charge(pod, {})
            more = {
                name: round(typical[at])
                for at, name in enumerate(self._resources)
                if len(seen) >= _FEWEST_STARTS and typical[at] > _NOTABLE * asked[at] > 0
            }
            self._set_use(workload, more)

    def _set_use(self, workload: str, more: dict[str, int]) -> None:
        """It is replaced, never changed, since other threads read it."""
        if more or workload in self.uses:
            self.uses = {
                name: each for name, each in (self.uses | {workload: more}).items() if each
            }

    def _charge(self, pod: PodInfo, uses: Uses) -> Floats:
        counted = counted_requests(pod.requests, uses.get(pod.workload))
        return np.array([counted.get(name, 0) for name in self._resources], float)
