"""A wait's age is its workload's. A queue manager may replace pods that have waited too long."""

from typing import NamedTuple

from scheduler.cache.pods import Pod

# Kueue's longest back-off before it makes the pods again.
_REMEMBERED_SECONDS = 3600.0
_MOST_REMEMBERED = 4096


class _Interrupted(NamedTuple):
    created: float
    """When the workload's pods were first made, by the API server's clock."""
    deleted_at: float
    """When the last was deleted, by the engine's."""


class Seniority:
    def __init__(self) -> None:
        self._interrupted: dict[str, _Interrupted] = {}
        """By gang or controller."""

    def created(self, pod: Pod, now: float) -> float:
        """By the API server's clock."""
        earlier = self._interrupted.get(_workload_of(pod))
        if earlier is None or now - earlier.deleted_at >= _REMEMBERED_SECONDS:
            return pod.created
        return min(earlier.created, pod.created)

    def note_deletion(self, pod: Pod, created: float, now: float) -> None:
        if pod.at_the_gate and (pod.gang or pod.owner):
            self._interrupted.pop(_workload_of(pod), None)
            self._interrupted[_workload_of(pod)] = _Interrupted(created=created, deleted_at=now)
        if len(self._interrupted) > _MOST_REMEMBERED:
            del self._interrupted[next(iter(self._interrupted))]

    def note_admission(self, pod: Pod) -> None:
        self._interrupted.pop(_workload_of(pod), None)


def _workload_of(pod: Pod) -> str:
    return pod.gang.key if pod.gang else pod.controller
