"""The one record of each pod that is this scheduler's to bind, and the states that it can be in."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum, auto

from scheduler.cache.pods import Condition, PendingPod, Pod
from scheduler.cache.storage import LateBinding
from scheduler.queue.waits import Wait


class State(IntEnum):
    GATED = auto()
    QUEUED = auto()
    BACKING_OFF = auto()
    PREEMPTING = auto()
    NOMINATED = auto()
    """Queued, with room on a node kept from every pod that is not more important."""
    # In the rest the pod is assumed, and holds room on its node.
    WRITING_VOLUMES = auto()
    AWAITING_VOLUMES = auto()
    KEEPING_ROOM = auto()
    """Its volumes are bound, and it is queued to be placed afresh within their reach."""
    BINDING = auto()
    AWAITING_WATCH = auto()
    GONE = auto()
    """Bound or deleted."""


_MAY_BE_NOMINATED = (State.BACKING_OFF, State.PREEMPTING, State.NOMINATED)


@dataclass(eq=False)
class QueuedPod:
    pod: PendingPod
    order: tuple[int, float, int]
    """Priority negated, creation, and arrival. The least goes first."""
    waiting_since: float
    state: State = State.GONE
    since: float = 0.0
    node: str | None = None
    plan: Sequence[LateBinding] = ()
    victims: Sequence[Pod] = ()
    made_room: bool = False
    """Whether it preempted for its node."""
    warnings: Sequence[str] = ()
    """For an event, once it is bound."""
    failures: int = 0
    wait: Wait | None = None
    told: Condition | None = None
    """What its status should say, which may lag behind `wait`."""
    told_at: float = 0.0

    @property
    def nominated(self) -> str | None:
        return self.node if self.state in _MAY_BE_NOMINATED else None
