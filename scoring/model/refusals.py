"""Why a pod gets no node, as values. `wording.py` alone turns them into text.

A refusal goes into a pod's status, so it holds no figure that moves: the status then changes only
with the cause. A `Shortfall` has such figures, and a status gives them with their time.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple


class LimitCause(Enum):
    PAST_WORST = auto()
    HOLDBACK = auto()
    NO_SAMPLE = auto()


class LimitRefusal(NamedTuple):
    cause: LimitCause
    metric: str


class NodeReading(NamedTuple):
    """A limit's refusal of one node, with live values. It is for reports, never for a status."""

    refusal: LimitRefusal
    measured: float
    projected: float
    worst: float
    is_past_already: bool
    unit: str


class NodeCause(Enum):
    UNKNOWN_TO_THE_SCORER = auto()
    NO_BUDGET = auto()


NodeRefusal = str | LimitRefusal | NodeCause
"""Why some nodes are refused. Kubernetes' rules give theirs as text, in kube-scheduler's words."""


class BudgetCause(Enum):
    NO_VALUE = auto()
    NO_VALUE_AT_SOME = auto()
    OVER = auto()
    HOLDBACK = auto()
    CURTAILMENT = auto()
    RESERVED = auto()
    THROTTLED = auto()
    NEVER_FITS = auto()
    LEARNING = auto()
    POD_TOO_LARGE = auto()
    IN_FLIGHT = auto()


class BudgetRefusal(NamedTuple):
    cause: BudgetCause
    budget: str
    sites: tuple[str, ...]
    """Empty for a budget without a topology."""
    tolerance: float | None
    """None where a query gives it."""
    unit: str


class Shortfall(NamedTuple):
    """One budget's lack of room for a pod, at the site where it lacks least."""

    budget: str
    site: str
    unit: str
    needed: float
    free: float
    """NaN where there is no reading."""
    has_a_faulty_meter: bool


class Preemption(Enum):
    """Why it does not help a pod that has no node, where that is worth saying."""

    SWITCHED_OFF = auto()
    ONLY_PAST_LIMITS = auto()


@dataclass(frozen=True)
class NoNode:
    nodes: int
    counts: tuple[tuple[NodeRefusal, int], ...]
    preemption: Preemption | None = None


@dataclass(frozen=True)
class NoHeadroom:
    budgets: tuple[BudgetRefusal, ...]
    """One that leaves the pod no node, or several that do so only together."""


@dataclass(frozen=True)
class Outage:
    metric: str


@dataclass(frozen=True)
class Cooldown:
    seconds: float


@dataclass(frozen=True)
class ScorerDown:
    pass


@dataclass(frozen=True)
class ScorerNotReady:
    """As the scorer says of itself, when it may have missed binds."""

    why: str


@dataclass(frozen=True)
class AwaitingVictims:
    node: str


@dataclass(frozen=True)
class AwaitingVolumes:
    node: str


@dataclass(frozen=True)
class IncompleteGang:
    size: int | None
    """None while its PodGroup cannot be found."""


@dataclass(frozen=True)
class GangWithoutRoom:
    """Each of its pods would fit, but not all of them."""

    size: int


@dataclass(frozen=True)
class Failure:
    """A write was refused, or Berth itself is at fault."""

    message: str


Refusal = (
    NoNode
    | NoHeadroom
    | Outage
    | Cooldown
    | ScorerDown
    | ScorerNotReady
    | AwaitingVictims
    | AwaitingVolumes
    | IncompleteGang
    | GangWithoutRoom
    | Failure
)
