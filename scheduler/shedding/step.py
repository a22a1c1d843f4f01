"""What one step of shedding can see."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.cache.pods import Pod
from scheduler.queue.lifecycle import Departure
from scheduler.queue.ordering import Queue
from scheduler.shedding.checkpoint import Checkpoint
from scheduler.shedding.overloads import Overload, Overloads
from scoring.model.draw import MILLICORES_IN_A_CORE, as_measured
from scoring.model.snapshot import Snapshot


class Bound(NamedTuple):
    pod: Pod
    column: int


@dataclass(frozen=True, kw_only=True)
class Step:
    cluster: Cluster
    queue: Queue
    snapshot: Snapshot
    overloads: Overloads
    breached: Sequence[Overload]
    checkpoint: Checkpoint
    departures: Sequence[Departure]
    sees_jobs: bool
    now: float
    """By the API server's clock, as are the departures' times. The snapshot's is the engine's."""

    def pods_at(self, overload: Overload) -> Iterator[Bound]:
        slots = self.cluster.slots_of(self.snapshot.criteria)
        for column in overload.columns.tolist():
            for pod in self.cluster.pods_on.get(slots[column], {}).values():
                if pod.node:
                    yield Bound(pod, column)

    def count_pods(self, overload: Overload) -> int:
        return len(list(self.pods_at(overload)))

    def draw(
        self, overload: Overload, pod: Pod, column: int, millicores: float | None = None
    ) -> float:
        """What a pod adds to an overload: by its `podQuery`, its CPU if given, or its habit."""
        publication = self.snapshot.publication
        parts = [each.get(pod.key, np.nan) for each in publication.pod_usage.parts]
        figure = as_measured(
            self.snapshot.demand_of(pod).likely,
            millicores=np.array(np.nan if millicores is None else millicores),
            parts=np.array(parts),
            impact=publication.impact,
        )
        return overload.sign * float(figure[overload.demand_row] @ overload.impact[:, column])

    def millicores_used(self, pod: Pod, column: int) -> float | None:
        """As measured, but no more than its node has."""
        cores = self.snapshot.publication.pod_usage.cores.get(pod.key)
        if cores is None:
            return None
        return min(MILLICORES_IN_A_CORE * cores, self.snapshot.criteria.allocatable.item(0, column))
