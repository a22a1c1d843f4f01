"""Following the pods: what each really draws, and what Berth has done to it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from bench.soak.diary import Diary
from bench.soak.loads import Load, load_of
from bench.soak.record import Grant, Happening, Record
from kube.annotations import GANG_SIZE, THROTTLED
from kube.gate import BUDGET_GATE, DEFAULT_SCHEDULER, gates_of
from kube.objects import Json, annotations_of, condition, dig, has_ended
from kube.resources import cpu_limit, pod_requests
from scoring.model.draw import MILLICORES_IN_A_CORE


class Pod(NamedTuple):
    name: str
    load: Load
    node: str | None = None
    limit: float = math.inf
    """In cores."""
    request: int = 0
    highest_request: int = 0
    """These two are in millicores."""
    is_gated: bool = False
    is_throttled: bool = False
    is_evicted: bool = False
    released_at: float | None = None
    started_at: float | None = None

    @property
    def is_whole(self) -> bool:
        """No trace of throttling is left, in its annotations, its limit or its request."""
        is_cut = self.limit < self.load.cores or self.request < self.highest_request
        return not (self.is_throttled or is_cut)

    def cores_at(self, now: float) -> float:
        if self.started_at is None:
            return 0.0
        return min(self.load.cores_at(now - self.started_at), self.limit)

    def is_done(self, now: float) -> bool:
        if self.started_at is None or self.load.runs_for is None:
            return False
        return now - self.started_at >= self.load.runs_for


class Pods:
    """A watch's thread calls `on_change`. Any other may read."""

    def __init__(self, record: Record, diary: Diary) -> None:
        self._record = record
        self._diary = diary
        self._live: dict[str, Pod] = {}

    def running(self) -> list[Pod]:
        return [pod for pod in list(self._live.values()) if pod.started_at is not None]

    def leftovers(self) -> Iterator[str]:
        for pod in list(self._live.values()):
            if pod.is_gated:
                yield f"pod {pod.name} is gated"
            elif pod.node is None:
                yield f"pod {pod.name} is waiting"
            elif not pod.is_whole:
                yield f"pod {pod.name} is throttled"

    def on_change(self, key: str, current: Json | None) -> None:
        before = self._live.get(key)
        if current is None or has_ended(current):
            if before:
                del self._live[key]
                self._diary.write(f"pod {before.name} has ended on {before.node}")
            return
        if before is None:
            before = Pod(name=current["metadata"]["name"], load=load_of(current))
            self._record.counts[Happening.POD_CREATED] += 1

        pod = _updated(before, current, self._diary.now())
        if pod.node and not before.node:
            self._note_binding(pod, current)
        if pod.limit != before.limit:
            self._note_resize(pod, before)
        if pod.is_throttled and not before.is_throttled:
            self._note(Happening.POD_THROTTLED, pod)
        if before.is_throttled and not pod.is_throttled:
            self._note(Happening.POD_RESTORED, pod)
        if pod.is_evicted and not before.is_evicted:
            self._note(Happening.POD_EVICTED, pod)
        self._live[key] = pod

    def _note_binding(self, pod: Pod, current: Json) -> None:
        is_berths = current["spec"]["schedulerName"] != DEFAULT_SCHEDULER
        if is_berths:
            self._note(Happening.POD_BOUND, pod)
        elif pod.released_at is not None:
            self._note(Happening.POD_RELEASED, pod)
        if GANG_SIZE in annotations_of(current):
            self._record.counts[Happening.GANG_POD_BOUND] += 1
        self._grant(pod, decided_at=pod.released_at or self._diary.now())

    def _note_resize(self, pod: Pod, before: Pod) -> None:
        self._diary.write(f"pod {pod.name} on {pod.node} may use {pod.limit:g} cores")
        if before.limit < min(pod.limit, pod.load.cores):
            self._grant(pod, decided_at=self._diary.now())

    def _grant(self, pod: Pod, *, decided_at: float) -> None:
        grant = Grant(decided_at=decided_at, effective_at=self._diary.now())
        for budget in self._record.budgets.values():
            if pod.node in budget.nodes:
                budget.grants.append(grant)

    def _note(self, happening: Happening, pod: Pod) -> None:
        self._record.counts[happening] += 1
        self._diary.write(f"{happening.name} {pod.name} on {pod.node}")


def _updated(before: Pod, current: Json, now: float) -> Pod:
    millicores = cpu_limit(current)
    disruption = dig(condition(current, "DisruptionTarget"), "reason")
    request = pod_requests(current).get("cpu", 0)
    pod = before._replace(
        request=request,
        highest_request=max(before.highest_request, request),
        node=current["spec"].get("nodeName"),
        limit=millicores / MILLICORES_IN_A_CORE if millicores else math.inf,
        is_gated=BUDGET_GATE in gates_of(current["spec"]),
        is_throttled=THROTTLED in annotations_of(current),
        is_evicted=disruption == "EvictionByEvictionAPI",
    )
    if before.is_gated and not pod.is_gated:
        pod = pod._replace(released_at=now)
    if before.started_at is None and current["status"]["phase"] == "Running":
        pod = pod._replace(started_at=now)
    return pod
