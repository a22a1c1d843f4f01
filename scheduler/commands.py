"""What scheduling and shedding decide, as values. Writers carry them out.

The real writers talk to the API server. Shadow mode's only count, and the simulation's move
simulated pods.
"""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NamedTuple

from kube.gate import Released
from kube.objects import Json
from kube.throttled import Record, Sizes
from scheduler.cache.jobs import Job
from scheduler.cache.pods import Condition, Pod
from scheduler.cache.storage import LateBinding
from scoring.model.account import AccountKey


class Decision(NamedTuple):
    """Why a node was chosen. Both parts go on the pod, and the first into the log."""

    summary: Json
    details: Json


@dataclass(frozen=True, slots=True, kw_only=True)
class Bind:
    pod: Pod
    node: str
    decision: Decision
    warnings: tuple[str, ...] = ()
    """For an event, once it is bound."""


@dataclass(frozen=True, slots=True, kw_only=True)
class BindVolumes:
    """Point a pod's late-binding claims at its node. The pod is placed afresh once they bind."""

    pod: Pod
    node: str
    decision: Decision
    plan: tuple[LateBinding, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Preempt:
    pod: Pod
    node: str
    victims: tuple[Pod, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Release:
    """Remove Berth's gate, and in the same write narrow the pod to where it is charged."""

    pod: Pod
    released: Released | None
    """None for a pod that no budget or limit concerns."""
    narrowing: Json
    """Fields of its spec."""
    decision: Decision | None


PodWrite = Bind | BindVolumes | Preempt | Release
"""The pod keeps its state until `Lifecycle.on_written` hears how one of these has ended."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Evict:
    pod: Pod
    cause: AccountKey
    note: str
    unit: str
    """Shared by the pods that go all or none: a gang's, or a whole Job's."""
    suspends: Job | None = None
    """With this, its Job is suspended instead."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Resume:
    job: Job


@dataclass(frozen=True, slots=True, kw_only=True)
class Shed:
    """Store the checkpoint, and only then evict. `Shedder.on_written` is to follow."""

    checkpoint: str
    evictions: tuple[Evict, ...]


class Direction(StrEnum):
    CUT = auto()
    RAISE = auto()
    RESTORE = auto()


@dataclass(frozen=True, slots=True, kw_only=True)
class Resize:
    """The record goes on the pod before its first cut, and comes off after it is restored."""

    pod: Pod
    direction: Direction
    sizes: Sizes | None
    """None where only the record is left to remove."""
    new_record: Record | None = None
    note: str = ""
    """For an event, if there is to be one."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Resizes:
    """`Shedder.on_resizes_refused` or `on_resizes_put_off` is to hear of any that fail."""

    resizes: tuple[Resize, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class SetStatus:
    pod: Pod
    condition: Condition | None
    """With none, an earlier status that has not been written yet is dropped."""
    nominated_node: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class ReportWaiting:
    pod: Pod
    condition: Condition
    is_renewal: bool
    """The words are the same, and only the event is about to expire."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ReportAttempts:
    """Pods that were tried and got no node."""

    reason: str
    count: int


@dataclass(frozen=True, slots=True, kw_only=True)
class ReportBreach:
    key: AccountKey
    nodes: tuple[str, ...]
    note: str


@dataclass(frozen=True, slots=True, kw_only=True)
class ReportRecovery:
    key: AccountKey


Report = SetStatus | ReportWaiting | ReportAttempts | ReportBreach | ReportRecovery
Command = PodWrite | Shed | Resume | Resizes | Report
