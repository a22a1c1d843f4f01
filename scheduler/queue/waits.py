"""Why a pod waits."""

from collections.abc import Hashable
from enum import Enum, auto
from typing import NamedTuple

from scheduler.cache.cluster import Change
from scheduler.cache.pods import Condition
from scoring.model.arrays import Mask

UNSCHEDULABLE = "Unschedulable"
PAUSED = "SchedulingPaused"
SCHEDULER_ERROR = "SchedulerError"
REWORD_SECONDS = 60.0


class Cause(Enum):
    RULE = auto()
    LIMIT = auto()
    VICTIMS = auto()
    BUDGET = auto()
    OUTAGE = auto()
    COOLDOWN = auto()
    SCORER_DOWN = auto()
    VOLUMES = auto()
    ERROR = auto()


_CONDITIONS = dict.fromkeys([Cause.RULE, Cause.LIMIT, Cause.VICTIMS], UNSCHEDULABLE)
_CONDITIONS[Cause.ERROR] = SCHEDULER_ERROR


class Reason(NamedTuple):
    cause: Cause
    subject: str = ""
    """The budget, or the rule that refused the nodes that came closest."""


class OnSnapshot(NamedTuple):
    version: str
    reason: Reason
    candidates: Mask
    question: Hashable
    """Equal for pods that a board cannot tell apart, though the rules may."""
    sites: tuple[tuple[str, str], ...]
    """The spent ones that it waits for, each with its budget's name."""


class Wait(NamedTuple):
    reason: Reason
    condition: Condition
    wakes_on: frozenset[Change] = frozenset()
    on_snapshot: OnSnapshot | None = None
    """Where the rules allow a node, and only the board is in the way."""
    good_for: float = REWORD_SECONDS
    """With a board in the way, the pod is tried again after this long though nothing changes."""


def condition_of(cause: Cause, message: str) -> Condition:
    reason = _CONDITIONS.get(cause, PAUSED)
    return Condition(reason, f"Scheduling is paused: {message}." if reason == PAUSED else message)
