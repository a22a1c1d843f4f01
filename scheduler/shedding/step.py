"""What one step of shedding can see."""

import math
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.cache.jobs import Job
from scheduler.cache.pods import Pod
from scheduler.queue.lifecycle import Departure
from scheduler.queue.ordering import Queue
from scheduler.shedding.checkpoint import Checkpoint
from scheduler.shedding.overloads import Overload, Overloads
from scoring.model.arrays import Floats
from scoring.model.draw import MILLICORES_IN_A_CORE, Demand, as_measured, is_unlearnt
from scoring.model.impact import CPU_ENTRY
from scoring.model.reservations import Reservations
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
    may_suspend: bool
    now: float
    """By the API server's clock, as are the departures' times. The snapshot's is the engine's."""
    granted: Reservations = field(default_factory=Reservations)
    """What waiting pods will take, of the room that is made for them in this step."""
    lately_throttled: Container[str] = ()
    """By UID."""
    _busy_shares: dict[int, float] = field(default_factory=dict)

    def pods_at(self, overload: Overload) -> Iterator[Bound]:
        slots = self.cluster.slots_of(self.snapshot.criteria)
        for column in overload.columns.tolist():
            for pod in self.cluster.pods_on.get(slots[column], {}).values():
                if pod.node:
                    yield Bound(pod, column)

    def count_pods(self, overload: Overload) -> int:
        return len(list(self.pods_at(overload)))

    def job_to_suspend(self, pods: Sequence[Pod]) -> Job | None:
        """The Job of which these are all the pods on nodes, if Berth may suspend it."""
        job = self.cluster.job_of(pods[0])
        if not (job and job.may_suspend and self.may_suspend):
            return None
        is_whole = {pod.uid for pod in pods} == {pod.uid for pod in self.cluster.pods_of(job.uid)}
        return job if is_whole else None

    def in_flight(self, overload: Overload) -> float:
        accounts = self.snapshot.budgets if overload.key.is_site else self.snapshot.limits
        return float(accounts.account.in_flight[overload.at])

    def is_unseen(self, overload: Overload, column: int) -> bool:
        """Whether a meter at fault keeps what happens on that node out of a site's reading."""
        is_silent = self.snapshot.measured.budget_is_silent
        return overload.key.is_site and bool(is_silent[overload.row, column])

    def draw(
        self, overload: Overload, pod: Pod, column: int, millicores: float | None = None
    ) -> float:
        """What a pod adds to an overload: by its `podQuery`, its CPU if given, or its habit."""
        row = overload.demand_row
        demand = self.snapshot.demand_of(pod)
        figure = demand.likely
        prices = overload.impact[:, column]
        cautious = self.snapshot.impact.for_shedding[:, row, column]
        if is_unlearnt(figure[row] @ prices, demand.lasting[row] @ cautious):
            figure = demand.lasting
            prices = cautious
        if pod.throttle:
            figure = figure.copy()
            figure[:, CPU_ENTRY] *= pod.pace
        figure = self._as_measured(figure, pod, millicores)
        return overload.sign * float(figure[row] @ prices)

    def draw_of_newcomers(self, overload: Overload, since: float) -> float:
        pods = self.pods_at(overload)
        return sum(
            self.draw(overload, pod, column)
            for pod, column in pods
            if (pod.running_since or pod.started or -math.inf) > since
        )

    def draw_of_leavers(self, overload: Overload, since: float) -> float:
        columns = self.snapshot.criteria.columns
        here = set(overload.columns.tolist())
        leavers = {
            pod.uid: Bound(pod, columns[pod.node])
            for at, pod in self.departures
            if at > since and pod.node and columns.get(pod.node) in here
        }
        return sum(self.draw(overload, pod, column) for pod, column in leavers.values())

    def demand_of(self, pod: Pod, column: int) -> Demand:
        """Of its replacement, which is likely to use no less than this pod does."""
        demand = self.snapshot.demand_of(pod)
        millicores = self.millicores_measured(pod, column)
        at_first = self._as_measured(demand.at_first, pod, millicores, takes_parts=False)
        likely = self._as_measured(demand.likely, pod, millicores, takes_parts=False)
        return demand._replace(
            at_first=np.maximum(demand.at_first, at_first), likely=np.maximum(demand.likely, likely)
        )

    def millicores_measured(self, pod: Pod, column: int) -> float | None:
        """By `podUsage`, but no more than its node has, or its throttle allows."""
        cores = self.snapshot.publication.pod_usage.cores.get(pod.key)
        if cores is None:
            return None
        most = self.snapshot.criteria.allocatable.item(0, column)
        return min(MILLICORES_IN_A_CORE * cores, pod.throttle.limit if pod.throttle else most)

    def millicores_used(self, pod: Pod, column: int) -> float | None:
        """As measured, or else its share of what its node is measured to use."""
        measured = self.millicores_measured(pod, column)
        if measured is not None:
            return measured
        if column not in self._busy_shares:
            self._busy_shares[column] = self._busy_share(column)
        share = self._busy_shares[column]
        return share * self._likely_millicores(pod) if share < 1 else None

    def _busy_share(self, column: int) -> float:
        """What a node uses, over what its pods are taken to. NaN where that is not known."""
        used = MILLICORES_IN_A_CORE * self.snapshot.measured.cores_used.item(column)
        pods = self.cluster.pods_on.get(self.cluster.slots_of(self.snapshot.criteria)[column], {})
        if math.isnan(used) or self.snapshot.publication.pod_usage.cores:
            return math.nan
        likely = sum(self._likely_millicores(pod) for pod in pods.values() if pod.is_running)
        return used / likely if likely else math.nan

    def _likely_millicores(self, pod: Pod) -> float:
        return pod.pace * float(self.snapshot.demand_of(pod).likely[:, CPU_ENTRY].max(initial=0))

    def _as_measured(
        self, figure: Floats, pod: Pod, millicores: float | None, *, takes_parts: bool = True
    ) -> Floats:
        publication = self.snapshot.publication
        parts = np.full(len(publication.pod_usage.parts), np.nan)
        if takes_parts:
            parts[:] = [each.get(pod.key, np.nan) for each in publication.pod_usage.parts]
        return as_measured(
            figure,
            millicores=np.array(np.nan if millicores is None else millicores),
            parts=parts,
            impact=publication.impact,
        )
