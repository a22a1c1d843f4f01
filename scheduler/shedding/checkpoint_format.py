"""The checkpoint as it is stored: JSON, in an annotation of a Lease.

Version 2 is an object that names its version. Version 1 is a bare list of four parts, and is
migrated when it is read. An empty checkpoint is empty text in both. A release that finds a later
version than its own warns, and starts without it.
"""

from dataclasses import replace
from typing import Any, Literal

import msgspec

from kube.objects import Json
from scheduler.shedding.checkpoint import Checkpoint, JobLoss, Move
from scheduler.shedding.rounds import Progress
from scoring.model.account import AccountKey

# A Lease's annotations hold 256 KiB.
_MOST_BYTES = 224 * 1024
# With long names, and an overload's first round.
_BYTES_FOR_A_VICTIM = 1024


class _StoredOverload(msgspec.Struct, rename="camel", kw_only=True):
    is_site: bool
    metric: str
    name: str
    progress: Progress


class _Stored(msgspec.Struct, rename="camel", kw_only=True):
    version: Literal[2]
    overloads: list[_StoredOverload]
    moves: dict[str, Move]
    evicted_at: dict[str, float]
    jobs: dict[str, JobLoss]


def encode(checkpoint: Checkpoint) -> str:
    """Where all would not fit, the oldest overloads with no round under way are left out."""
    text = _encode(checkpoint)
    settled = [key for key, each in checkpoint.progress.items() if not each.rounds]
    settled.sort(key=lambda key: checkpoint.progress[key].last_at)
    kept = dict(checkpoint.progress)
    while len(text) > _MOST_BYTES and settled:
        half = len(settled) // 2 + 1
        for key in settled[:half]:
            del kept[key]
        del settled[:half]
        text = _encode(replace(checkpoint, progress=kept))
    return text


def room_for_victims(checkpoint: Checkpoint) -> int:
    """How many more can be recorded, beside the rounds that are under way."""
    under_way = {key: each for key, each in checkpoint.progress.items() if each.rounds}
    size = len(_encode(replace(checkpoint, progress=under_way)))
    return max((_MOST_BYTES - size) // _BYTES_FOR_A_VICTIM, 0)


def _encode(checkpoint: Checkpoint) -> str:
    if checkpoint == Checkpoint():
        return ""
    stored = _Stored(
        version=2,
        overloads=[
            _StoredOverload(**key._asdict(), progress=progress)
            for key, progress in checkpoint.progress.items()
        ],
        moves=checkpoint.moves,
        evicted_at=checkpoint.evicted_at,
        jobs=checkpoint.jobs,
    )
    return msgspec.json.encode(stored).decode()


def decode(text: str) -> Checkpoint:
    """Raises ValueError for text that no release up to this one wrote."""
    if not text:
        return Checkpoint()
    try:
        data = msgspec.json.decode(text)
        stored = msgspec.convert(_from_version_1(data) if isinstance(data, list) else data, _Stored)
    except (msgspec.MsgspecError, TypeError, KeyError, AttributeError) as error:
        raise ValueError(str(error)) from error
    return Checkpoint(
        progress={
            AccountKey(is_site=each.is_site, metric=each.metric, name=each.name): each.progress
            for each in stored.overloads
        },
        moves=stored.moves,
        evicted_at=stored.evicted_at,
        jobs=stored.jobs,
    )


def _from_version_1(parts: list[Any]) -> Json:
    records, moves, evicted_at, jobs = parts
    return {
        "version": 2,
        "overloads": [
            {"isSite": is_site, "metric": metric, "name": name, "progress": _progress_1(record)}
            for (is_site, metric, name), record in records
        ],
        "moves": {
            controller: {"at": at, "rest": rest, "nodes": nodes}
            for controller, (at, rest, nodes) in moves.items()
        },
        "evictedAt": evicted_at,
        "jobs": {job: {"at": at, "failuresLeft": left} for job, (at, left) in jobs.items()},
    }


def _progress_1(record: Json) -> Json:
    return {
        "rounds": [_round_1(each) for each in record["rounds"]],
        "lastAt": record["last_at"],
        "lastValue": record["last_value"],
        "lastNeed": record["last_need"],
        "wasOver": record["was_over"],
        "planned": record["planned"],
        "brought": record["brought"],
        "strikes": record["strikes"],
        "struckAt": record["struck_at"] or None,
        "holdback": record["margin"],
        "holdbackBelow": record["margin_below"],
    }


def _round_1(fields: Json) -> Json:
    return {
        "at": fields["at"],
        "value": fields["value"],
        "pods": fields["pods"],
        "victims": {
            uid: {"key": key, "expectedReduction": amount}
            for uid, (key, amount) in fields["victims"].items()
        },
        "goneAt": fields["gone_at"],
        "isRefilled": fields["is_refilled"],
        "mostFall": fields["most_fall"],
    }
