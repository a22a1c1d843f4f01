"""The breaches that are going on: how long each has lasted, and what has been said of it."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from scheduler.commands import ReportRecovery
from scheduler.queue.statuses import RENEW_SECONDS
from scheduler.queue.waits import REWORD_SECONDS
from scheduler.shedding.overloads import Overload
from scoring.model.account import AccountKey


@dataclass(kw_only=True)
class Breach:
    overload: Overload
    since: float
    due: float = -math.inf
    """When it is next looked at."""
    told: str = ""
    told_at: float = -math.inf

    def tell(self, outcome: str, now: float, *, is_urgent: bool) -> bool:
        """Returns whether an event with these words is due."""
        is_repeat = outcome == self.told
        pause = RENEW_SECONDS if is_repeat else min(REWORD_SECONDS, self.overload.window)
        if not is_urgent and now - self.told_at < pause:
            return False
        self.told = outcome
        self.told_at = now
        return True


class Breaches:
    def __init__(self) -> None:
        self._known: dict[AccountKey, Breach] = {}

    def __iter__(self) -> Iterator[Breach]:
        return iter(self._known.values())

    def follow(self, breached: Iterable[Overload], now: float) -> list[ReportRecovery]:
        """A breach that fresh readings no longer show is over, and would have to begin again."""
        ended = self._known
        self._known = {}
        for overload in breached:
            breach = ended.pop(overload.key, None) or Breach(overload=overload, since=now)
            breach.overload = overload
            self._known[overload.key] = breach
        return [ReportRecovery(key=key) for key, breach in ended.items() if breach.told]

    def allow_news(self, key: AccountKey) -> None:
        if breach := self._known.get(key):
            breach.told_at = -math.inf
