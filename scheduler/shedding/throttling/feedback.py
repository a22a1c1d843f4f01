"""One account's throttling: what is still to show in the reading, and what it has really brought.

A change is *planned* by the impact, which may be far off. A window later it is judged by how far
the reading moved, and that ratio, its *gain*, scales the next one. Only a restart loses these
figures, and they are then learnt again.
"""

import math
from collections.abc import Callable, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from scheduler.shedding.overloads import Overload
from scheduler.shedding.rounds import REST_SECONDS

# In spans. A cut aims this far below the limit, and a smaller change may be lost in the noise.
MARGIN = 0.02

# Pods seldom use all that they are taken to, and a cut that is too deep costs little.
_FIRST_CUT_GAIN = 0.8
_LEAST_GAIN = 0.01
_MOST_GAIN = 100.0
# After a cut that brought nothing, as when limits are still above use, the next is so much deeper.
_MOST_DEEPENING = 4
# Other load may have moved the reading, so one judgement raises a gain by no more than these.
_MOST_CUT_GAIN_GROWTH = 10
_MOST_RAISE_GAIN_GROWTH = 3
# Raises grow bolder by no more than this factor, as pods may only have been resting.
_RAISE_GAIN_DECAY = 0.7
# Less than this share of what a change was to bring is as good as nothing.
_NOTHING = 0.1
# A raise that shows less than this share may have met a meter that has only just frozen.
_MOSTLY = 0.8
# By then such a meter is known to be stuck.
_WINDOWS_FOR_A_SHORT_RISE = 2
# A cut that comes within this many windows of a raise has undone it.
_RELAPSE_WINDOWS = 2


@dataclass(kw_only=True)
class Adjustment:
    at: float
    is_cut: bool
    value: float
    """The overload's when it was made, as is `surplus`."""
    surplus: float
    start: float
    """Where the reading would have gone without it."""
    planned: dict[str, float]
    """By the pod's UID, and positive in both directions."""
    gain: float
    is_alone: bool
    """Nothing else of Berth's has moved the reading meanwhile, so that can judge it."""

    @property
    def expected(self) -> float:
        return self.gain * sum(self.planned.values())

    def due(self, overload: Overload) -> float:
        """When it can be judged."""
        is_short = not self.is_cut and overload.most - self.start < _MOSTLY * self.expected
        windows = _WINDOWS_FOR_A_SHORT_RISE if is_short else 1
        return self.at + windows * overload.window


class Peak(NamedTuple):
    value: float
    """The highest that the reading would have been, without a cut."""
    since: float
    """The first cut. Pods that have come since then may not be in it."""


class LastRaise(NamedTuple):
    at: float
    value: float
    limit: float
    room: float


@dataclass
class Feedback:
    changes: list[Adjustment] = field(default_factory=list)
    cut_gain: float = _FIRST_CUT_GAIN
    has_judged_a_cut: bool = False
    raise_gain: float = 1.0
    debts: dict[str, float] = field(default_factory=dict)
    """By the pod's UID: how far the reading has fallen by it, if this leader has cut it."""
    unbound: set[str] = field(default_factory=set)
    """The UIDs of pods whose last raise brought nothing, and so use less than their limits."""
    peak: Peak | None = None
    """None until this leader has made a cut."""
    last_at: float = -math.inf
    last_raise: LastRaise | None = None
    rest: float = 0.0
    rests_until: float = -math.inf

    def may_add(self, value: float, new_cuts: float) -> float:
        """What cuts may bring beyond the expected. Until one is judged, they are made too deep."""
        if self.has_judged_a_cut:
            return 0.0
        in_full = 1 / _FIRST_CUT_GAIN
        of_earlier_cuts = self.fall_to_come(value, times=in_full) - self.fall_to_come(value)
        return of_earlier_cuts + (in_full - 1) * new_cuts

    def fall_to_come(self, value: float, *, times: float = 1.0) -> float:
        """Were the cuts to bring so many times what is expected of them."""
        cuts = [each for each in self.changes if each.is_cut]
        if not cuts:
            return 0.0
        expected = sum(each.expected for each in cuts)
        heading_for = cuts[-1].start - cuts[-1].expected - (times - 1) * expected
        return min(max(value - heading_for, 0.0), times * expected)

    def rise_to_come(self, overload: Overload) -> float:
        raises = [each for each in self.changes if not each.is_cut]
        if not raises:
            return 0.0
        heading_for = raises[-1].start + raises[-1].expected
        return min(max(heading_for - overload.most, 0.0), sum(each.expected for each in raises))

    def newest_rise(self, overload: Overload, now: float) -> float:
        """Of the raises that no reading need show yet. A rise so soon may be another pod's."""
        since = now - overload.window / 2
        return sum(each.expected for each in self.changes if not each.is_cut and each.at > since)

    def likely_owed(self, uid: str, planned: float) -> float:
        """What restoring a pod would add, where the impact says `planned`."""
        return max(self.debts.get(uid, self.cut_gain * planned), 0.0)

    def most_owed(self, uid: str, planned: float) -> float:
        """A load that grew as the pod was cut has hidden a part of its debt."""
        if uid in self.unbound:
            return 0.0
        return max(self.likely_owed(uid, planned), self.raise_gain * planned)

    def keep_only(self, uids: Set[str]) -> None:
        self.debts = {uid: debt for uid, debt in self.debts.items() if uid in uids}
        self.unbound &= uids

    def is_resting(self, room: float, now: float) -> bool:
        """After a relapse, until there is twice the room that proved too little."""
        return bool(self.last_raise and now < self.rests_until and room < 2 * self.last_raise.room)

    def is_relapse(self, overload: Overload, now: float) -> bool:
        """Whether the last raise is what has taken the reading over, so that a cut can undo it."""
        last = self.last_raise
        if last is None or now - last.at >= _RELAPSE_WINDOWS * overload.window:
            return False
        return overload.value > last.limit and overload.limit >= last.value

    def note_cut(
        self, planned: dict[str, float], overload: Overload, now: float, *, peak: float
    ) -> None:
        """Each raise that must be undone doubles the wait for the next, up to REST_SECONDS."""
        if self.is_relapse(overload, now) and now >= self.rests_until:
            self.rest = min(2 * max(self.rest, overload.window), REST_SECONDS)
            self.rests_until = now + self.rest
            self.raise_gain = min(2 * self.raise_gain, _MOST_GAIN)
        self.unbound -= planned.keys()
        earlier = self.peak or Peak(value=peak, since=now)
        self.peak = earlier._replace(value=max(earlier.value, peak))
        start = overload.value - self.fall_to_come(overload.value)
        self._add(planned, overload, now, is_cut=True, start=start)

    def note_raise(
        self, planned: dict[str, float], overload: Overload, room: float, now: float
    ) -> None:
        self.last_raise = LastRaise(now, value=overload.value, limit=overload.limit, room=room)
        start = overload.most + self.rise_to_come(overload)
        self._add(planned, overload, now, is_cut=False, start=start)

    def withdraw(self, uid: str, at: float) -> None:
        """A pod's part in the change that was decided then, and has been refused."""
        for change in self.changes:
            if change.at == at and uid in change.planned:
                self._book(change, {uid: change.planned.pop(uid)}, -change.gain)
        self.changes = [each for each in self.changes if each.planned]

    def settle(
        self,
        overload: Overload,
        now: float,
        turnover: Callable[[float], float],
        *,
        unseen: Set[str],
        is_evicting: bool,
    ) -> None:
        """Judge the changes that a fresh reading has had time to show.

        `turnover` gives the draw of the pods that have started or ended there since a time.
        `unseen` are the UIDs of the pods whose meters are at fault.
        """
        for change in list(self.changes):
            is_seen = unseen.isdisjoint(change.planned)
            has_the_same_meters = overload.surplus == change.surplus
            change.is_alone &= is_seen and has_the_same_meters and not is_evicting
            if not overload.is_fresh or now < change.due(overload):
                continue
            if not (is_seen or change.is_cut):
                continue  # Its rise is still to come, as far as the reading knows.
            self.changes.remove(change)
            others = turnover(change.at - overload.window)
            if change.is_alone and others <= _NOTHING * change.expected:
                self._judge(change, overload)

    def _add(
        self,
        planned: dict[str, float],
        overload: Overload,
        now: float,
        *,
        is_cut: bool,
        start: float,
    ) -> None:
        self.last_at = now
        last = self.changes[-1] if self.changes else None
        if last and last.at == now and last.is_cut == is_cut:
            last.planned |= planned
            self._book(last, planned, last.gain)
            return
        for earlier in self.changes:
            earlier.is_alone = False
        change = Adjustment(
            at=now,
            is_cut=is_cut,
            value=overload.value,
            surplus=overload.surplus,
            start=start,
            planned=planned,
            gain=self.cut_gain if is_cut else self.raise_gain,
            is_alone=last is None,
        )
        self.changes.append(change)
        self._book(change, planned, change.gain)

    def _judge(self, change: Adjustment, overload: Overload) -> None:
        moved = change.value - overload.value if change.is_cut else overload.value - change.value
        if max(2 * change.expected, moved) < MARGIN * overload.span:
            return
        gain = max(moved, 0.0) / sum(change.planned.values())
        self._book(change, change.planned, gain - change.gain)
        bounded = min(max(gain, _LEAST_GAIN), _MOST_GAIN)
        if change.is_cut:
            self.has_judged_a_cut = True
            bounded = min(bounded, _MOST_CUT_GAIN_GROWTH * self.cut_gain)
            self.cut_gain = max(bounded, self.cut_gain / _MOST_DEEPENING)
            self.raise_gain = max(bounded, self.raise_gain, 1.0)
            return
        bounded = min(bounded, _MOST_RAISE_GAIN_GROWTH * self.raise_gain)
        self.raise_gain = max(bounded, _RAISE_GAIN_DECAY * self.raise_gain)
        if gain < _NOTHING * min(change.gain, self.cut_gain):
            self.unbound.update(change.planned)

    def _book(self, change: Adjustment, planned: dict[str, float], gain: float) -> None:
        sign = 1 if change.is_cut else -1
        for uid, amount in planned.items():
            if uid in self.debts:
                self.debts[uid] += sign * gain * amount
