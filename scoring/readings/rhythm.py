"""How often something changes, which tells what has stopped from what is only slow."""

from typing import NamedTuple

# One long gap may have been an outage, so the usual gap at most doubles at a time.
_MOST_GROWTH = 2.0
_FALL_AT_A_TIME = 0.1
# A meter is lively once it has changed this often, at least twice in a window.
_CHANGES_OF_A_LIVELY_METER = 20
_GAPS_UNTIL_STUCK = 4
_GAPS_UNTIL_OVERDUE = 2


class Rhythm(NamedTuple):
    value: float
    changed_at: float
    gap: float = 0.0
    """The usual seconds between changes, erring long."""
    changes: int = 0

    def after(self, value: float, now: float) -> "Rhythm":
        if value == self.value:
            return self
        seen = now - self.changed_at
        gap = seen
        if self.changes:
            fallen = self.gap - _FALL_AT_A_TIME * (self.gap - seen)
            gap = min(seen, _MOST_GROWTH * self.gap) if seen > self.gap else fallen
        return Rhythm(value=value, changed_at=now, gap=gap, changes=self.changes + 1)

    def is_overdue(self, now: float, poll_interval: float) -> bool:
        """For a sample's time."""
        gap = max(self.gap, poll_interval)
        return now - self.changed_at > _GAPS_UNTIL_OVERDUE * gap + poll_interval

    def is_stuck(self, now: float, window: float) -> bool:
        """For a value. A meter that has always been steady never is."""
        is_lively = self.changes >= _CHANGES_OF_A_LIVELY_METER and self.gap <= window / 2
        return is_lively and now - self.changed_at > max(window, _GAPS_UNTIL_STUCK * self.gap)
