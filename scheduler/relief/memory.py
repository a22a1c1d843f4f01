"""What relief remembers, and hands on to the next leader. Times are the API server's."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import orjson

from kube.objects import Json
from scheduler.cache.pods import Pod
from scheduler.relief.places import Key, Place

# For this long a margin stands, and a workload that was moved stays put. The second doubles.
REST_SECONDS = 600.0
_FORGET_SECONDS = 3600.0
# A Lease's annotations hold 256 KiB.
_MOST_MOVES, _MOST_NODES_LEFT, _MOST_RECORDS = 300, 5, 150
_MOST_STRIKES = 3
_LEAST_SHARE = 1 / 3
# In spans. Less than this may be noise.
_NOTICEABLE = 0.01
_CLOSED = 1e100


class Need(NamedTuple):
    amount: float
    """At 0, one pod is to go, to see what that does."""
    delay: str | None = None
    """Why none is to go now."""


@dataclass
class Round:
    """Evictions that were made together, and have yet to show in the reading."""

    at: float
    value: float
    pods: int
    """How many were at the place."""
    victims: dict[str, tuple[str, float]]
    """By UID: each one's key and worth."""
    gone_at: float | None = None
    has_shown: bool = False

    @property
    def worth(self) -> float:
        return sum(worth for _, worth in self.victims.values())


@dataclass
class Record:
    """Of one place."""

    rounds: list[Round] = field(default_factory=list)
    last_at: float = 0.0
    last_value: float = 0.0
    last_need: float = 0.0
    was_over: bool = False
    """These four are as of the last round."""
    planned: float = 0.0
    brought: float = 0.0
    strikes: int = 0
    """Rounds that did not move the reading, less those that did."""
    rests_until: float = 0.0
    """It is 0 unless the last round was a strike."""
    margin: float = 0.0
    margin_below: int | None = None
    """The margin stands until a pod of this priority waits for it. None when there is none."""

    def need(self, place: Place, wanted: float, now: float) -> Need:
        """`wanted` is how far the reading is from where it should be."""
        if self.rounds:  # A reading that lags may still be rising.
            wanted -= max(place.value - self.rounds[0].value, 0)
        left = wanted / self.share_brought(place) - sum(each.worth for each in self.rounds)
        is_stopped = self.strikes >= _MOST_STRIKES
        growth = max(2 * _NOTICEABLE * place.span, self.last_need * is_stopped)
        is_in_doubt = self.rests_until > 0 and wanted <= self.last_need + growth
        if self.rounds and (left <= 0 or is_in_doubt or not place.has_impact):
            return Need(0, "Waiting for the last evictions to show.")
        if is_in_doubt and (is_stopped or now < self.rests_until):
            next_step = "No more are made for an hour" if is_stopped else "Backing off"
            return Need(0, f"Evictions have not moved it. {next_step}.")
        return Need(0 if is_in_doubt else left)

    def share_brought(self, place: Place) -> float:
        """Of what was planned: pods use less than they request. A node has too few to tell."""
        doubt = 5 * _NOTICEABLE * place.span
        share = (self.brought + doubt) / (self.planned + doubt) if self.planned else 1.0
        return min(max(share, _LEAST_SHARE), 1.0) if place.key.is_site else 1.0

    def add(self, place: Place, made: Round, need: float) -> None:
        self.rounds.append(made)
        self.last_at, self.last_value, self.last_need = made.at, place.value, need
        self.was_over = place.is_over

    def settle(self, place: Place, pods: Callable[[], int], now: float) -> None:
        """Judge the rounds that a fresh reading has had time to show."""
        if self.was_over and not place.is_over:
            self.strikes, self.rests_until = 0, 0.0
        for each in list(self.rounds):
            fall = each.value - place.value
            has_moved = fall > min(0.1 * each.worth, _NOTICEABLE * place.span)
            # Room that was made for a waiting pod is taken as soon as it shows.
            each.has_shown = has_moved or (each.has_shown and not self.was_over)
            if each.gone_at is not None and now >= each.gone_at + place.window:
                self.rounds.remove(each)
                self.strikes = max(self.strikes - 1, 0) if each.has_shown else self.strikes + 1
                self.rests_until = 0 if each.has_shown else now + place.window * (self.strikes - 1)
                # Pods that went meanwhile share the credit.
                per_pod = fall / max(each.pods - pods(), len(each.victims))
                if self.was_over:
                    self.planned += each.worth
                    self.brought += per_pod * len(each.victims)
                self.margin = max(self.margin, min(per_pod, place.span / 2))

    def drop_margin(self) -> None:
        self.margin, self.margin_below = 0.0, None

    def kept(self, place: Place, now: float) -> float:
        """All room until the evictions show, and then one pod's, or the same pods would return."""
        if now > self.last_at + REST_SECONDS or place.limit >= self.last_value:
            self.drop_margin()
        return 0 if self.margin_below is None else _CLOSED if self.rounds else self.margin


class Move(NamedTuple):
    """A workload's last, for a node's limit."""

    at: float
    rest: float
    nodes: list[str]


@dataclass
class Memory:
    records: dict[Key, Record] = field(default_factory=dict)
    moves: dict[str, Move] = field(default_factory=dict)
    """By the controller's UID."""
    evicted_at: dict[str, float] = field(default_factory=dict)
    """By UID, for the last minute."""
    jobs: dict[str, tuple[float, float]] = field(default_factory=dict)
    """By UID: when it last lost a pod, and how many more it can. Its status may lag by minutes."""

    def resting(self, workload: str, now: float) -> Move | None:
        move = self.moves.get(workload)
        return move if move and now < move.at + move.rest else None

    def confirm(self, pod: Pod, worth: float, cause: Key, at: float) -> None:
        """An eviction that was made."""
        if record := self.records.get(cause):
            above = pod.footprint.priority + 1
            record.margin = max(record.margin, worth)
            record.margin_below = max(
                above, above if record.margin_below is None else record.margin_below
            )
        if not cause.is_site:
            self._note_move(pod.workload, cause.name, at)

    def _note_move(self, workload: str, node: str, now: float) -> None:
        if move := self.resting(workload, now):
            self.moves[workload] = move._replace(
                nodes=[*dict.fromkeys([*move.nodes, node])][-_MOST_NODES_LEFT:]
            )
        else:
            last = self.moves.pop(workload, None)
            rest = min(2 * last.rest, 6 * _FORGET_SECONDS) if last else REST_SECONDS
            self.moves[workload] = Move(now, rest, [node])

    def note_loss(self, job: str, left_before: float, now: float) -> None:
        if math.isfinite(left_before):
            self.jobs[job] = now, min(left_before, self.jobs.pop(job, (0, math.inf))[1]) - 1

    def withdraw(self, pod: Pod) -> None:
        """An eviction that was refused, or that the last leader did not get to."""
        self.evicted_at.pop(pod.uid, None)
        if last := self.jobs.get(pod.workload):
            self.jobs[pod.workload] = last[0], last[1] + 1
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
    def decode(cls, text: str) -> "Memory":
        records, moves, evicted_at, jobs = orjson.loads(text) if text else ([], {}, {}, {})
        return cls(
            {
                Key(*key): Record(**own | {"rounds": list(map(_round, own["rounds"]))})
                for key, own in records
            },
            {workload: Move(*move) for workload, move in moves.items()},
            dict(evicted_at),
            {job: (at, left) for job, (at, left) in jobs.items()},
        )


def _round(fields: Json) -> Round:
    victims = {uid: (key, worth) for uid, (key, worth) in fields["victims"].items()}
    return replace(Round(**fields), victims=victims)
