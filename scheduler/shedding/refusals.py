"""The pods for which the API server has lately refused a write, and what it said."""

from collections.abc import Iterator
from typing import NamedTuple

from scheduler.shedding.actions import RETRY_SECONDS, ApiRefusal


class _Refused(NamedTuple):
    refusal: ApiRefusal
    at: float


class Refusals:
    """By the pod's UID. It contains each pod until that is forgotten."""

    def __init__(self, *, kept_for: float = RETRY_SECONDS) -> None:
        """A refusal may be kept after it has ceased to stand, to tell a repeat from news."""
        self._kept_for = kept_for
        self._refused: dict[str, _Refused] = {}

    def __contains__(self, uid: str) -> bool:
        return uid in self._refused

    def __iter__(self) -> Iterator[str]:
        return iter(self._refused)

    def add(self, uid: str, why: str, now: float) -> None:
        self._refused[uid] = _Refused(refusal=ApiRefusal(why), at=now)

    def standing(self, now: float) -> dict[str, ApiRefusal]:
        """Those that are too recent for another try."""
        return {uid: each.refusal for uid, each in self._within(RETRY_SECONDS, now).items()}

    def forget(self, now: float) -> None:
        self._refused = self._within(self._kept_for, now)

    def _within(self, seconds: float, now: float) -> dict[str, _Refused]:
        return {uid: each for uid, each in self._refused.items() if now - each.at < seconds}
