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
    since: float | None = None
    """None while it is over only the limit that a curtailment will set."""
    was_foreseen: bool = False
    cut_at: float = math.inf
    """When the next curtailment begins."""
    due: float = -math.inf
    """When it is next looked at."""
    told: str = ""
    told_at: float = -math.inf

    def has_lasted(self, seconds: float, now: float) -> bool:
        """A curtailment is no blip, so one that was seen coming needs no time to prove itself."""
        return self.since is not None and (self.was_foreseen or now - self.since >= seconds)

    def target(self, *, patience: float, lead: float, now: float) -> Overload | None:
        """What an action with these timings is to meet, if it is due."""
        if self.overload.next_cut and self.overload.next_cut_in <= lead:
            return self.overload.curtailed()
        return self.overload if self.has_lasted(patience, now) else None

    def follow(self, overload: Overload, now: float) -> None:
        last = self.overload
        self.overload = overload
        # A dip in supply also takes from the cut to come, and must prove itself like any other.
        is_cut_due = now >= self.cut_at - overload.poll_seconds
        self.was_foreseen |= is_cut_due and overload.next_cut < last.next_cut
        self.cut_at = now + overload.next_cut_in
        if not overload.is_over:
            self.since = None
            self.was_foreseen = False
        elif self.since is None:
            self.since = now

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
            breach = ended.pop(overload.key, None) or Breach(overload=overload)
            breach.follow(overload, now)
            self._known[overload.key] = breach
        return [ReportRecovery(key=key) for key, breach in ended.items() if breach.told]

    def allow_news(self, key: AccountKey) -> None:
        if breach := self._known.get(key):
            breach.told_at = -math.inf
