"""What relief remembers, and hands on to the next leader. Times are the API server's."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import orjson

from kube.objects import Json
from scheduler.cache.pods import Pod
from scheduler.shedding.overloads import Key
from scheduler.shedding.rounds import REST_SECONDS, Record, Round

_FORGET_SECONDS = 3600.0
# A Lease's annotations hold 256 KiB.
_MOST_MOVES, _MOST_NODES_LEFT, _MOST_RECORDS = 300, 5, 150


class Move(NamedTuple):
    """A workload's last, for a node's limit."""

    at: float
    rest: float
    nodes: list[str]


@dataclass
class Checkpoint:
    records: dict[Key, Record] = field(default_factory=dict)
    moves: dict[str, Move] = field(default_factory=dict)
    """By the controller's UID."""
    evicted_at: dict[str, float] = field(default_factory=dict)
    """By UID, for the last minute."""
    jobs: dict[str, tuple[float, float]] = field(default_factory=dict)
    """By UID: when it last lost a pod, and how many more it can. Its status may lag by minutes."""

    def resting(self, controller: str, now: float) -> Move | None:
        move = self.moves.get(controller)
        return move if move and now < move.at + move.rest else None

    def confirm(self, pod: Pod, expected_reduction: float, cause: Key, at: float) -> None:
        """An eviction that was made."""
        if record := self.records.get(cause):
            above = pod.footprint.priority + 1
            record.margin = max(record.margin, expected_reduction)
            record.margin_below = max(
                above, above if record.margin_below is None else record.margin_below
            )
        if not cause.is_site:
            self._note_move(pod.controller, cause.name, at)

    def _note_move(self, controller: str, node: str, now: float) -> None:
        if move := self.resting(controller, now):
            self.moves[controller] = move._replace(
                nodes=[*dict.fromkeys([*move.nodes, node])][-_MOST_NODES_LEFT:]
            )
        else:
            last = self.moves.pop(controller, None)
            rest = min(2 * last.rest, 6 * _FORGET_SECONDS) if last else REST_SECONDS
            self.moves[controller] = Move(now, rest, [node])

    def note_loss(self, job: str, left_before: float, now: float) -> None:
        if math.isfinite(left_before):
            self.jobs[job] = now, min(left_before, self.jobs.pop(job, (0, math.inf))[1]) - 1

    def withdraw(self, pod: Pod) -> None:
        """An eviction that was refused, or that the last leader did not get to."""
        self.evicted_at.pop(pod.uid, None)
        if last := self.jobs.get(pod.controller):
            self.jobs[pod.controller] = last[0], last[1] + 1
        for record in self.records.values():
            for each in record.rounds:
                each.victims.pop(pod.uid, None)
            record.rounds = [each for each in record.rounds if each.victims]

    def forget(self, now: float) -> None:
        self.evicted_at = {uid: at for uid, at in self.evicted_at.items() if now - at < 60}
        moves = [(k, m) for k, m in self.moves.items() if now < m.at + m.rest + _FORGET_SECONDS]
        records = [(k, r) for k, r in self.records.items() if now < r.last_at + _FORGET_SECONDS]
        jobs = [(k, each) for k, each in self.jobs.items() if now < each[0] + _FORGET_SECONDS]
        self.jobs = dict(jobs[-_MOST_MOVES:])
        records.sort(key=lambda pair: pair[1].last_at)
        self.moves, self.records = dict(moves[-_MOST_MOVES:]), dict(records[-_MOST_RECORDS:])

    def encode(self) -> str:
        parts = list(self.records.items()), self.moves, self.evicted_at, self.jobs
        return orjson.dumps(parts, default=list).decode() if any(parts) else ""

    @classmethod
    def decode(cls, text: str) -> "Checkpoint":
        records, moves, evicted_at, jobs = orjson.loads(text) if text else ([], {}, {}, {})
        return cls(
            {
                Key(*key): Record(**own | {"rounds": list(map(_round, own["rounds"]))})
                for key, own in records
            },
            {controller: Move(*move) for controller, move in moves.items()},
            dict(evicted_at),
            {job: (at, left) for job, (at, left) in jobs.items()},
        )


def _round(fields: Json) -> Round:
    victims = {
        uid: (key, expected_reduction)
        for uid, (key, expected_reduction) in fields["victims"].items()
    }
    return replace(Round(**fields), victims=victims)
