"""What relief remembers, and hands on to the next leader. Times are the API server's."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import orjson

from scheduler.relief.places import Key, Place

# For this long a margin stands, and a workload that was moved stays put. The second doubles.
REST_SECONDS = 600.0
_FORGET_SECONDS = 3600.0
# A Lease's annotations hold 256 KiB.
_MOST_MOVES, _MOST_RECORDS = 500, 200
_MOST_STRIKES = 3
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
    victims: dict[str, str]
    """UIDs by key."""
    worth: float
    gone_at: float | None = None
    has_shown: bool = False


@dataclass
class Record:
    """Of one place."""

    rounds: list[Round] = field(default_factory=list)
    last_at: float = 0.0
    last_value: float = 0.0
    last_need: float = 0.0
    was_over: bool = False
    """These four are as of the last round."""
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
        left = wanted - sum(each.worth for each in self.rounds)
        is_stopped = self.strikes >= _MOST_STRIKES
        growth = max(2 * _NOTICEABLE * place.span, self.last_need * is_stopped)
        is_in_doubt = self.rests_until > 0 and wanted <= self.last_need + growth
        if self.rounds and (left <= 0 or is_in_doubt or not place.has_impact):
            return Need(0, "Waiting for the last evictions to show.")
        if is_in_doubt and (is_stopped or now < self.rests_until):
            next_step = "No more are made for an hour" if is_stopped else "Backing off"
            return Need(0, f"Evictions have not moved it. {next_step}.")
        return Need(0 if is_in_doubt else left)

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
                # Pods that ended meanwhile share the credit.
                self.margin = max(self.margin, fall / max(each.pods - pods(), len(each.victims)))

    def keep_out(self, priority: int, worth: float) -> None:
        self.margin = max(self.margin, worth)
        self.margin_below = max(priority + 1, self.margin_below or priority)

    def kept(self, place: Place, now: float) -> float:
        """All room until the evictions show, and then one pod's, or the same pods would return."""
        if now > self.last_at + REST_SECONDS or place.limit >= self.last_value:
            self.margin, self.margin_below = 0.0, None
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

    def resting(self, workload: str, now: float) -> Move | None:
        move = self.moves.get(workload)
        return move if move and now < move.at + move.rest else None

    def note_move(self, workload: str, node: str, now: float) -> None:
        if move := self.resting(workload, now):
            self.moves[workload] = move._replace(nodes=[*dict.fromkeys([*move.nodes, node])][-3:])
        else:
            last = self.moves.pop(workload, None)
            rest = min(2 * last.rest, 6 * _FORGET_SECONDS) if last else REST_SECONDS
            self.moves[workload] = Move(now, rest, [node])

    def withdraw(self, uid: str, worths: dict[Key, float], at: float) -> None:
        """An eviction that was refused."""
        self.evicted_at.pop(uid, None)
        for key, worth in worths.items():
            record = self.records.get(key, Record())
            for each in (each for each in record.rounds if each.at == at):
                each.victims = {name: own for name, own in each.victims.items() if own != uid}
                each.worth -= worth
            record.rounds = [each for each in record.rounds if each.victims]

    def forget(self, now: float) -> None:
        self.evicted_at = {uid: at for uid, at in self.evicted_at.items() if now - at < 60}
        moves = [(k, m) for k, m in self.moves.items() if now < m.at + m.rest + _FORGET_SECONDS]
        records = [(k, r) for k, r in self.records.items() if now < r.last_at + _FORGET_SECONDS]
        records.sort(key=lambda pair: pair[1].last_at)
        self.moves, self.records = dict(moves[-_MOST_MOVES:]), dict(records[-_MOST_RECORDS:])

    def encode(self) -> str:
        parts = list(self.records.items()), self.moves, self.evicted_at
        return orjson.dumps(parts, default=list).decode() if any(parts) else ""

    @classmethod
    def decode(cls, text: str) -> "Memory":
        records, moves, evicted_at = orjson.loads(text) if text else ([], {}, {})
        return cls(
            {
                Key(*key): Record(**own | {"rounds": [Round(**each) for each in own["rounds"]]})
                for key, own in records
            },
            {workload: Move(*move) for workload, move in moves.items()},
            dict(evicted_at),
        )
