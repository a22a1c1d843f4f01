"""What the ledger tells the learner: the pods that run, and how the others ended."""

from collections import deque
from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

from scoring.model.arrays import Floats, Mask
from scoring.model.pod_info import PodInfo


class Ending(Enum):
    SUCCEEDED = auto()
    DELETED = auto()
    FAILED = auto()
    """Or it was restarted, or is gone and nobody saw how."""


class Start(NamedTuple):
    at: float
    column: int
    pod: PodInfo
    template: str


class Running(NamedTuple):
    """What the learner is told."""

    pods: Floats
    """How many run on each node."""
    requests: Floats
    starts: list[Start]
    """Of every pod that runs."""
    endings: Mapping[str, Ending]
    """By UID, of the pods that have lately succeeded or been deleted."""
    has_stalled: bool
    is_throttled: Mask
    """By node, now or within the last window."""


class _Fate(NamedTuple):
    uid: str
    ending: Ending
    at: float


class Endings:
    def __init__(self) -> None:
        self._fates: deque[_Fate] = deque()

    def note(self, uid: str, ending: Ending, now: float) -> None:
        self._fates.append(_Fate(uid=uid, ending=ending, at=now))

    def forget(self, *, before: float) -> None:
        while self._fates and self._fates[0].at < before:
            self._fates.popleft()

    def by_uid(self) -> dict[str, Ending]:
        return {each.uid: each.ending for each in self._fates}
