"""What shedding remembers, and hands on to the next leader. Times are the API server's.

These records are stored, so a change to their fields is a new format version.
"""

import math
from dataclasses import dataclass, field
from typing import TypeVar

import msgspec

from scheduler.cache.pods import Pod
from scheduler.shedding.rounds import REST_SECONDS, Progress
from scoring.model.account import AccountKey

K = TypeVar("K")
V = TypeVar("V")

_MINUTE = 60.0
_FORGET_SECONDS = 3600.0
_LONGEST_REST_SECONDS = 6 * 3600.0
# A Lease's annotations hold 256 KiB.
_MOST_MOVES = 300
_MOST_JOBS = 300
_MOST_NODES_LEFT = 5


class Move(msgspec.Struct, rename="camel", kw_only=True):
    """A controller's last, for a node's limit."""

    at: float
    rest: float
    """Seconds for which it then stays put. They double with each move."""
    nodes: list[str]

    @property
    def rests_until(self) -> float:
        return self.at + self.rest


class JobLoss(msgspec.Struct, rename="camel", kw_only=True):
    """A Job's own status may lag by minutes."""

    at: float
    failures_left: float


@dataclass
class Checkpoint:
    progress: dict[AccountKey, Progress] = field(default_factory=dict)
    moves: dict[str, Move] = field(default_factory=dict)
    """By the controller's UID."""
    evicted_at: dict[str, float] = field(default_factory=dict)
    """By the UID of the pod or of the suspended Job, or by the gang, for the last minute."""
    jobs: dict[str, JobLoss] = field(default_factory=dict)
    """By the Job's UID."""

    def resting(self, controller: str, now: float) -> Move | None:
        move = self.moves.get(controller)
        return move if move and now < move.rests_until else None

    def failures_left(self, job: str) -> float:
        return self.jobs[job].failures_left if job in self.jobs else math.inf

    def note_eviction(self, pod: Pod, failures_left: float, now: float) -> None:
        """One that is about to be asked for. `failures_left` is by its Job's status."""
        self.evicted_at[pod.uid] = now
        if math.isfinite(failures_left):
            left = min(failures_left, self.failures_left(pod.controller))
            self.jobs.pop(pod.controller, None)  # The latest come last, and are forgotten last.
            self.jobs[pod.controller] = JobLoss(at=now, failures_left=left - 1)

    def note_unit(self, unit: str, now: float) -> None:
        """Pods that go together, and count as one."""
        self.evicted_at[unit] = now

    def confirm(self, pod: Pod, expected_reduction: float, cause: AccountKey, at: float) -> None:
        """An eviction that was made."""
        if progress := self.progress.get(cause):
            progress.hold_back(expected_reduction, pod.priority)
        if not cause.is_site:
            self._note_move(pod.controller, cause.name, at)

    def withdraw(self, pod: Pod) -> None:
        """An eviction that was refused, or that the last leader did not get to."""
        was_alone = self.evicted_at.pop(pod.uid, None) is not None
        self.evicted_at.pop(pod.controller, None)
        if pod.gang:
            self.evicted_at.pop(pod.gang.key, None)
        if was_alone and (loss := self.jobs.get(pod.controller)):
            loss.failures_left += 1
        for progress in self.progress.values():
            for each in progress.rounds:
                each.victims.pop(pod.uid, None)
            progress.rounds = [each for each in progress.rounds if each.victims]

    def forget(self, now: float) -> None:
        horizon = now - _FORGET_SECONDS
        moves = [item for item in self.moves.items() if item[1].rests_until > horizon]
        jobs = [item for item in self.jobs.items() if item[1].at > horizon]
        self.progress = {key: each for key, each in self.progress.items() if each.last_at > horizon}
        self.moves = _latest(moves, _MOST_MOVES)
        self.jobs = _latest(jobs, _MOST_JOBS)
        self.evicted_at = {uid: at for uid, at in self.evicted_at.items() if now - at < _MINUTE}

    def _note_move(self, controller: str, node: str, now: float) -> None:
        if move := self.resting(controller, now):
            move.nodes = list(dict.fromkeys([*move.nodes, node]))[-_MOST_NODES_LEFT:]
            return
        last = self.moves.pop(controller, None)
        rest = min(2 * last.rest, _LONGEST_REST_SECONDS) if last else REST_SECONDS
        self.moves[controller] = Move(at=now, rest=rest, nodes=[node])


def _latest(items: list[tuple[K, V]], count: int) -> dict[K, V]:
    return dict(items[-count:])
