"""The breaches that are going on: how long each has lasted, and what has been said of it."""

import math
from dataclasses import dataclass

from runtime.logs import logger
from scheduler import metrics
from scheduler.queue.statuses import RENEW_SECONDS
from scheduler.queue.waits import REWORD_SECONDS
from scheduler.shedding.overloads import Key, Overload
from scheduler.shedding.victims import Plan
from scoring.model.publication import Action

_log = logger("relief")

_MOST_NAMED = 3


@dataclass
class Breach:
    overload: Overload
    since: float
    due: float = -math.inf
    """When it is next looked at."""
    told: str = ""
    told_at: float = -math.inf

    def note(self, outcome: str, now: float, *, is_urgent: bool) -> str | None:
        """The words for an event, if one is due. They are logged too."""
        pause = RENEW_SECONDS if outcome == self.told else min(REWORD_SECONDS, self.overload.window)
        if not is_urgent and now - self.told_at < pause:
            return None
        self.told, self.told_at, note = outcome, now, f"{self.overload}. {outcome}"
        _log.warning(
            "breach", metric=self.overload.key.metric, overload=self.overload.key.name, detail=note
        )
        return note


class Breaches:
    def __init__(self) -> None:
        self._known: dict[Key, Breach] = {}

    def overloads(self) -> list[Overload]:
        return [each.overload for each in self._known.values()]

    def allow_news(self, key: Key) -> None:
        if breach := self._known.get(key):
            breach.told_at = -math.inf

    def follow(self, breached: list[Overload], now: float) -> list[Breach]:
        """Those that have had their `breachFor`. Without fresh data that starts again."""
        old, self._known = self._known, {}
        for overload in breached:
            self._known[overload.key] = old.pop(overload.key, Breach(overload, now))
            self._known[overload.key].overload = overload
        for key in (key for key, breach in old.items() if breach.told):
            _log.info("a breach is no longer seen", metric=key.metric, overload=key.name)
        lasting = [
            each for each in self._known.values() if now - each.since >= each.overload.breach_for
        ]
        metrics.show_only(metrics.BREACHES, {e.overload.key[1:]: now - e.since for e in lasting})
        return lasting


def outcome_of(plan: Plan, action: Action) -> str:
    if not (plan.victims or plan.spared):
        return "It has no pod to evict."
    names = _some([each.pod.key for each in plan.victims])
    said = f"Evicting {names}" if action is Action.EVICT else f"onBreach: evict would take {names}"
    if not plan.is_enough:
        said = f"{said}, which is not enough" if plan.victims else "No pod can be evicted"
    spared = "; ".join(f"{_some(keys)} ({why})" for why, keys in plan.spared.items())
    return f"{said}. Spared: {spared}." if spared else f"{said}."


def _some(keys: list[str]) -> str:
    more = len(keys) - _MOST_NAMED
    return ", ".join(sorted(keys)[:_MOST_NAMED]) + f" and {more} more" * (more > 0)
