"""Why a pod waits, and what would make it worth another try."""

import functools
from collections.abc import Hashable
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from scheduler.cache.cluster import Change
from scheduler.cache.pods import Condition
from scoring.model.arrays import Mask
from scoring.model.publication import SiteKey
from scoring.model.refusals import BudgetRefusal, Refusal, Shortfall
from scoring.model.wording import words_for

UNSCHEDULABLE = "Unschedulable"
PAUSED = "SchedulingPaused"
SCHEDULER_ERROR = "SchedulerError"
# Words that change without their cause, such as a count of nodes, are rewritten this seldom.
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
    GANG = auto()
    ERROR = auto()


# Cluster Autoscaler buys nodes for an Unschedulable pod, so the other causes only pause one.
_CONDITION_REASONS = {
    Cause.RULE: UNSCHEDULABLE,
    Cause.LIMIT: UNSCHEDULABLE,
    Cause.VICTIMS: UNSCHEDULABLE,
    Cause.ERROR: SCHEDULER_ERROR,
}


class Reason(NamedTuple):
    """A pod's status is rewritten at once only when this changes."""

    cause: Cause
    subject: str = ""
    """The budget, the victims' node, or the rule that refused the nodes that came closest."""


class OnSnapshot(NamedTuple):
    """What it takes to put a wait to a new snapshot, without asking the rules again."""

    version: str
    reason: Reason
    candidates: Mask
    """The nodes that the rules allow, by column."""
    question: Hashable
    """Equal for pods that the accounts cannot tell apart, though the rules may."""
    sites: tuple[SiteKey, ...]
    """Those that lack headroom for it."""


class Figures(NamedTuple):
    """What a pod that budgets hold is told, beside why."""

    shortfalls: tuple[Shortfall, ...]
    other_refusals: tuple[BudgetRefusal, ...]
    """Of the budgets that would each hold it too, beside the one that its reason names."""
    goes_by_shares: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class Wait:
    reason: Reason
    refusal: Refusal
    wakes_on: frozenset[Change] = frozenset()
    on_snapshot: OnSnapshot | None = None
    """Where the rules allow a node, and only the accounts are in the way."""
    figures: Figures | None = None
    good_for: float = REWORD_SECONDS
    """With accounts in the way, the pod is tried again after this long though nothing changes."""

    @functools.cached_property
    def condition(self) -> Condition:
        reason = _CONDITION_REASONS.get(self.reason.cause, PAUSED)
        words = words_for(self.refusal)
        if reason == PAUSED:
            words = f"Scheduling is paused: {words}."
        return Condition(reason=reason, message=words)
