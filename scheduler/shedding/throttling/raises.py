"""Giving CPU back: the highest priority first, in steps, and only into room that is there.

What restoring a pod would add to an account is *owed* to it, and is kept from pods of its own
priority or lower. Where the most that this could be fits, limits double until they are off.
Otherwise they rise by a part of the room, once the last change has shown.
"""

import itertools
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from scheduler.shedding.overloads import Overload
from scheduler.shedding.step import Step
from scheduler.shedding.throttling.dials import Dial
from scheduler.shedding.throttling.feedback import MARGIN, Feedback
from scheduler.shedding.throttling.levels import level_settings
from scheduler.shedding.throttling.slopes import Slopes
from scoring.model.account import AccountKey
from scoring.model.arrays import SLACK

# Of the room. The rest allows for a gain that is higher than was thought.
_SHARE_OF_THE_ROOM = 0.7
# In spans.
_ROOM_FOR_A_STEP = 2.5 * MARGIN
# A step doubles a limit, or adds this share of what the pod used, whichever is more.
_LEAST_STEP = 0.5
# In millicores. A smaller raise is not worth a write.
_LEAST_RAISE = 2


class Raise(NamedTuple):
    dial: Dial
    setting: float | None
    """None takes its limits off."""


class Owed(NamedTuple):
    key: AccountKey
    priority: int
    amount: float


class _Allowance(Enum):
    ALL_THAT_IS_OWED = auto()


@dataclass
class _Account:
    overload: Overload
    feedback: Feedback
    room: float
    is_as_before: bool
    """Whether the limit is back above the peak, so that the pods fit as they did."""
    slopes: dict[str, float] = field(default_factory=dict)
    """Of its throttled pods, by UID."""
    planned: dict[str, float] = field(default_factory=dict)
    """In this step, by UID."""
    _most_owed: dict[str, float] = field(default_factory=dict)
    _owed: dict[str, float] = field(default_factory=dict)

    def add(self, dial: Dial, slope: float) -> None:
        uid = dial.pod.uid
        most = self.feedback.most_owed(uid, slope * dial.most_withheld)
        self.slopes[uid] = slope
        self._most_owed[uid] = most
        self._owed[uid] = min(self.feedback.likely_owed(uid, slope * dial.withheld), most)

    def owed(self, dial: Dial) -> float:
        return self._owed[dial.pod.uid]

    def most_owed(self, dial: Dial) -> float:
        return self._most_owed[dial.pod.uid]


class Raises:
    """For one step. This changes nothing until `note` is called."""

    def __init__(
        self, dials: Sequence[Dial], step: Step, feedbacks: Mapping[AccountKey, Feedback]
    ) -> None:
        self._dials = sorted(dials, key=lambda each: -each.pod.priority)
        self._step = step
        self._accounts: dict[AccountKey, _Account] = {}
        self._accounts_of: dict[str, list[_Account]] = {}
        self._unseen: set[str] = set()
        """The UIDs of pods whose raise would not show, since a meter is at fault."""
        slopes = Slopes(step)
        for dial in dials:
            own = self._accounts_of.setdefault(dial.pod.uid, [])
            for overload, slope in slopes.around(dial):
                feedback = feedbacks.get(overload.key)
                if feedback is None and _has_no_sensor(overload, step):
                    continue
                if overload.key not in self._accounts:
                    self._accounts[overload.key] = _opened(overload, feedback or Feedback(), step)
                account = self._accounts[overload.key]
                account.add(dial, slope)
                own.append(account)
                if step.is_unseen(overload, dial.column):
                    self._unseen.add(dial.pod.uid)

    def owed(self) -> list[Owed]:
        totals: dict[tuple[AccountKey, int], float] = {}
        for dial in self._dials:
            for account in self._accounts_of[dial.pod.uid]:
                at = (account.overload.key, dial.pod.priority)
                totals[at] = totals.get(at, 0.0) + account.owed(dial)
        # However little is owed, there must be room to find that out.
        return [
            Owed(key, priority, max(amount, _ROOM_FOR_A_STEP * self._accounts[key].overload.span))
            for (key, priority), amount in totals.items()
        ]

    def plan(self, busy: Set[str]) -> list[Raise]:
        """`busy` are the UIDs of pods that are to stay as they are for now."""
        busy = busy | self._unseen
        raises = []
        for priority, tier in itertools.groupby(self._dials, key=lambda each: each.pod.priority):
            raises += self._plan_tier(list(tier), priority, busy)
        return raises

    def note(self, feedbacks: dict[AccountKey, Feedback]) -> None:
        """That the plan is being carried out."""
        for key, account in self._accounts.items():
            if account.planned:
                room = _room(account.overload, account.feedback, self._step)
                feedbacks[key] = account.feedback
                account.feedback.note_raise(account.planned, account.overload, room, self._step.now)

    def _plan_tier(self, tier: list[Dial], priority: int, busy: Set[str]) -> list[Raise]:
        settings = {each.pod.uid: _next_step(each) for each in tier}
        held = set(busy)  # These may not have their limits taken off.
        dials_in: dict[AccountKey, list[Dial]] = {}
        for dial in tier:
            if dial.pod.uid in busy:
                settings[dial.pod.uid] = dial.setting
            for account in self._accounts_of[dial.pod.uid]:
                dials_in.setdefault(account.overload.key, []).append(dial)

        # What a node cannot take is left for the site's other nodes.
        for key in sorted(dials_in, key=lambda each: each.is_site):
            account = self._accounts[key]
            dials = dials_in[key]
            allowance = self._allowance(account, sum(map(account.most_owed, dials)), priority)
            if allowance is not _Allowance.ALL_THAT_IS_OWED:
                settings |= _within(allowance, account, dials, settings)
                held.update(each.pod.uid for each in dials)

        raises = []
        for dial in tier:
            uid = dial.pod.uid
            is_free = uid not in held and (settings[uid] >= dial.used or not self._accounts_of[uid])
            if is_free or settings[uid] >= dial.ceiling:
                raises.append(Raise(dial, setting=None))
            elif settings[uid] - dial.setting >= _LEAST_RAISE:
                raises.append(Raise(dial, settings[uid]))
        for each in raises:
            self._count(each, is_held=each.dial.pod.uid in held)
        # A lower priority gets only what is left when this one has all that it is owed.
        for key, dials in dials_in.items():
            self._accounts[key].room -= sum(map(self._accounts[key].owed, dials))
        return raises

    def _allowance(self, account: _Account, owed: float, priority: int) -> float | _Allowance:
        """How far the reading may be raised."""
        overload = account.overload
        feedback = account.feedback
        margin = MARGIN * overload.span
        room = account.room
        granted = self._step.granted.kept_from(priority)
        if overload.key.is_site and granted is not None:
            room -= granted[overload.at]
        if not overload.is_fresh or overload.curtailed().is_over:
            return 0.0

        is_as_before = account.is_as_before
        is_cut_unjudged = any(each.is_cut for each in feedback.changes)
        if not is_as_before and (is_cut_unjudged or feedback.is_resting(room, self._step.now)):
            return 0.0
        if owed <= room + (margin if is_as_before else SLACK * overload.span):
            return _Allowance.ALL_THAT_IS_OWED
        if feedback.changes:
            return 0.0
        if is_as_before:
            return max(room, 0.0) + margin
        if room <= 2 * margin:
            return 0.0
        return _SHARE_OF_THE_ROOM * (room - margin)

    def _count(self, planned: Raise, *, is_held: bool) -> None:
        """A pod that is on its way to being restored adds no more than it is owed."""
        dial = planned.dial
        for account in self._accounts_of[dial.pod.uid]:
            amount = account.most_owed(dial) / account.feedback.raise_gain
            if planned.setting is not None:
                by_the_slope = account.slopes[dial.pod.uid] * (planned.setting - dial.setting)
                amount = by_the_slope if is_held else min(by_the_slope, amount)
            if amount > 0:
                account.planned[dial.pod.uid] = amount


def _opened(overload: Overload, feedback: Feedback, step: Step) -> _Account:
    return _Account(
        overload=overload,
        feedback=feedback,
        room=_room(overload, feedback, step),
        is_as_before=_is_as_before(overload, feedback, step),
    )


def _is_as_before(overload: Overload, feedback: Feedback, step: Step) -> bool:
    peak = feedback.peak
    if peak is None:
        return False
    added = step.draw_of_newcomers(overload, peak.since) + step.in_flight(overload)
    return peak.value + added <= overload.curtailed().limit + SLACK * overload.span


def _room(overload: Overload, feedback: Feedback, step: Step) -> float:
    coming = step.in_flight(overload) + feedback.rise_to_come(overload)
    return overload.curtailed().limit - overload.most - coming


def _has_no_sensor(overload: Overload, step: Step) -> bool:
    """The query works, and has nothing on that node."""
    return not overload.key.is_site and bool(step.snapshot.limits.is_missing[overload.at])


def _next_step(dial: Dial) -> float:
    return min(dial.setting + max(dial.setting, _LEAST_STEP * dial.used), dial.ceiling)


def _within(
    allowance: float, account: _Account, dials: list[Dial], most: Mapping[str, float]
) -> dict[str, float]:
    """Settings by UID. None more than doubles, since the gain is highest at the lowest limits."""
    uids = [each.pod.uid for each in dials]
    settings = level_settings(
        allowance,
        slopes=account.feedback.raise_gain * np.array([account.slopes[uid] for uid in uids]),
        used=np.array([each.used for each in dials], dtype=float),
        lowest=np.array([each.setting for each in dials], dtype=float),
        highest=np.array([min(most[each.pod.uid], 2.0 * each.setting) for each in dials]),
    )
    return dict(zip(uids, settings.tolist(), strict=True))
