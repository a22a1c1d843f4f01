"""What a run leaves to be judged. Times are seconds into the run."""

from collections import Counter
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from bench.soak.plan import Fault


class Happening(Enum):
    """Each is counted from what the API server shows, and not from what Berth says."""

    POD_CREATED = "Pods created"
    POD_BOUND = "Pods bound by Berth"
    POD_RELEASED = "Gated pods bound by kube-scheduler"
    GANG_POD_BOUND = "Gangs' pods bound"
    POD_THROTTLED = "Pods throttled"
    POD_RESTORED = "Pods restored"
    POD_EVICTED = "Pods evicted"
    JOB_SUSPENDED = "Jobs suspended"
    JOB_COMPLETED = "Jobs completed"
    SUPPLY_FELL = "Falls in supply"
    FAIR_REQUEST = "Berth's requests under API fairness"


class Draw(NamedTuple):
    at: float
    watts: float
    supply: float


class Grant(NamedTuple):
    """Berth has let a pod draw more: by a bind, a release or a higher CPU limit."""

    decided_at: float
    effective_at: float
    """Later for a released pod, which its own scheduler has yet to bind."""


@dataclass
class Budget:
    """One site's feed, or the room."""

    nodes: frozenset[str]
    draws: list[Draw] = field(default_factory=list)
    grants: list[Grant] = field(default_factory=list)


class Footprint(NamedTuple):
    at: float
    megabytes: float


class Life(NamedTuple):
    """One process, for as long as it neither gains the lead nor loses it."""

    name: str
    pid: int
    is_leading: bool


class Stall(NamedTuple):
    """The harness itself did not run, so its meters and kubelets were late."""

    start: float
    end: float


@dataclass
class Record:
    budgets: dict[str, Budget] = field(default_factory=dict)
    counts: Counter[Happening] = field(default_factory=Counter)
    faults: list[Fault] = field(default_factory=list)
    """As they came about, which may be later than was planned."""
    memory: dict[Life, list[Footprint]] = field(default_factory=dict)
    stalls: list[Stall] = field(default_factory=list)
    failed_jobs: set[str] = field(default_factory=set)
    """Those that have failed, or have counted a pod as failed."""
    leftovers: list[str] = field(default_factory=list)
    """Each pod or Job that was still held back at the end, and how."""
    errors: list[str] = field(default_factory=list)
    """Berth's exits, logged errors, and requests that it had no right to make."""
