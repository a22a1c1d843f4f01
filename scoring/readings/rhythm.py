"""How often something changes, which tells what has stopped from what is only slow."""

from typing import NamedTuple

from scoring.readings.meters import Scene

# One long gap may have been an outage, so the usual gap at most doubles at a time.
_MOST_GROWTH = 2.0
_FALL_AT_A_TIME = 0.1
# A meter is lively once it has changed this often in a row, at least twice in a window.
_CHANGES_OF_A_LIVELY_METER = 20
# In history, where outages and a freeze that has already begun take their share.
_SHARE_OF_LIVELY_WINDOWS = 2 / 3
_GAPS_UNTIL_STUCK = 4
_GAPS_UNTIL_OVERDUE = 2
# A coarse meter on a machine that has gone idle looks stuck too. It has settled after this long,
# unless a pod has started behind it meanwhile.
_WINDOWS_UNTIL_SETTLED = 60


class Rhythm(NamedTuple):
    value: float
    changed_at: float
    gap: float = 0.0
    """The usual seconds between changes, erring long."""
    changes: int = 0
    streak: int = 0
    """Of changes, with no long stillness between."""
    seen_still_for: float = 0.0
    """Since its last change. A time in which it could not be read says nothing against it."""

    @property
    def is_known_to_move(self) -> bool:
        return self.changes >= _CHANGES_OF_A_LIVELY_METER

    def after(self, value: float, now: float, *, age: float = 0.0) -> "Rhythm":
        """`age` is that of the value's sample."""
        if value == self.value:
            return self._replace(seen_still_for=now - age - self.changed_at)
        seen = now - self.changed_at
        gap = seen
        if self.gap:
            fallen = self.gap - _FALL_AT_A_TIME * (self.gap - seen)
            gap = min(seen, _MOST_GROWTH * self.gap) if seen > self.gap else fallen
        streak = self.streak + 1 if self.seen_still_for <= _MOST_GROWTH * self.gap else 0
        return Rhythm(value, changed_at=now, gap=gap, changes=self.changes + 1, streak=streak)

    def recalling(self, *, changes: float, windows: float, window: float) -> "Rhythm":
        """For one that changed in so many of the windows before Berth began to look."""
        if changes < max(_CHANGES_OF_A_LIVELY_METER, _SHARE_OF_LIVELY_WINDOWS * windows):
            return self._replace(changes=int(changes))
        return self._replace(gap=window / 2, changes=int(changes), streak=int(changes))

    def is_overdue(self, now: float, poll_interval: float) -> bool:
        """For a sample's time."""
        gap = max(self.gap, poll_interval)
        return now - self.changed_at > _GAPS_UNTIL_OVERDUE * gap + poll_interval

    def is_stuck(self, scene: Scene, node: str | None) -> bool:
        """For a value. A meter that has always been steady never is, nor one that rests at 0."""
        window = scene.window
        is_lively = self.streak >= _CHANGES_OF_A_LIVELY_METER and self.gap <= window / 2
        still_for = scene.now - self.changed_at
        if not (is_lively and self.value and still_for > max(window, _GAPS_UNTIL_STUCK * self.gap)):
            return False
        should_have_moved = scene.pods.has_started(node, self.changed_at, scene.now - window)
        return should_have_moved or still_for <= _WINDOWS_UNTIL_SETTLED * window
