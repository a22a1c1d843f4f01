"""A pod that is this scheduler's to bind or to release, and the states that it can be in."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import NamedTuple

from scheduler.cache.pods import Condition, Pod
from scheduler.cache.storage import LateBinding
from scheduler.queue.waits import Wait


class State(IntEnum):
    GATED = auto()
    """By another party's gate."""
    QUEUED = auto()
    BACKING_OFF = auto()
    PREEMPTING = auto()
    NOMINATED = auto()
    """Queued, with room on a node kept from every pod that is not more important."""
    # In the next seven the pod is assumed, and holds room on its node.
    WRITING_VOLUMES = auto()
    AWAITING_VOLUMES = auto()
    KEEPING_ROOM = auto()
    """Its volumes are bound, and it is queued to be placed afresh within their reach."""
    BINDING = auto()
    AWAITING_WATCH = auto()
    RELEASING = auto()
    RELEASED = auto()
    """Until its own scheduler binds it."""
    STRANDED = auto()
    """Released, but no node is left that its narrowing allows. It holds only its budgets."""
    GONE = auto()
    """Bound or deleted."""


_MAY_BE_NOMINATED = (State.BACKING_OFF, State.PREEMPTING, State.NOMINATED)


class Order(NamedTuple):
    """The least goes first."""

    negated_priority: int
    created: float
    arrival: int
    """Creation times are cut to the second, so this breaks their ties."""


class GangAsk(NamedTuple):
    """What the accounts are asked for, on a gang's behalf."""

    pods: tuple[Pod, ...]
    site_share: float = 1.0
    """Of their draw, that one site must have room for. Less than all where none could hold them."""


@dataclass(eq=False, kw_only=True, slots=True)
class QueuedPod:
    pod: Pod
    order: Order
    waiting_since: float
    state: State = State.GONE
    since: float = 0.0
    """When it entered that state."""
    node: str | None = None
    """Where it is assumed or nominated."""
    plan: Sequence[LateBinding] = ()
    victims: Sequence[Pod] = ()
    also_at: Sequence[str] = ()
    """For a pod that is released without being narrowed: a node at each of its other sites."""
    speaks_for: GangAsk | None = None
    made_room: bool = False
    """Whether it preempted for its node."""
    failures: int = 0
    wait: Wait | None = None
    told: Condition | None = None
    """What its status should say, which may lag behind `wait`."""
    told_at: float = 0.0
    figures_at: float = 0.0

    @property
    def nominated(self) -> str | None:
        return self.node if self.state in _MAY_BE_NOMINATED else None


PodGroup = tuple[QueuedPod, ...]
"""Pods that are admitted and placed together: all of them, or none."""
