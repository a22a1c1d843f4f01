"""One overload's evictions: what is on its way, what they have brought, and whether to go on.

This is the feedback in shedding. A reading lags, so each *round* of evictions counts as a reduction
on its way until a window after its victims have gone. It is then judged by how far the reading
fell. A round that did not move it is a *strike*, and after three of those shedding stops.

These records are stored in the checkpoint, so a change to their fields is a new format version.
"""

from collections.abc import Callable
from enum import Enum, auto

import msgspec

from scheduler.shedding.overloads import Overload
from scoring.model.account import Holdback
from scoring.model.arrays import LARGEST

# For this long a holdback stands, and a workload that was moved stays put.
REST_SECONDS = 600.0
# A victim that may take longer than this to stop goes last, and is not waited for.
SLOW_SECONDS = 120.0
# Every plan takes at least one pod, so this asks for just one, to see what its going does.
ONE_POD = 0.0

_MOST_STRIKES = 3
# In spans. A fall of less than this may be noise.
_NOTICEABLE = 0.01
# A smaller fall counts too, if it is this share of what the round was to bring.
_NOTICEABLE_SHARE = 0.1
# In spans. After a strike, a breach must grow by this much to count as a new one.
_LEAST_GROWTH = 2 * _NOTICEABLE
# In spans: the weight of the prior belief that evictions bring all that is planned.
_PRIOR_WEIGHT = 5 * _NOTICEABLE
# However little evictions have brought, no more than three times as many are made.
_LEAST_YIELD = 1 / 3
# In spans.
_MOST_HELD_BACK = 0.5


class Delay(Enum):
    """Why no pod is to go now."""

    AWAITING_RESIZES = auto()
    AWAITING_EVICTIONS = auto()
    AWAITING_DEPARTURES = auto()
    BACKING_OFF = auto()
    STOPPED = auto()
    RATE_LIMITED = auto()
    RECORD_IS_FULL = auto()

    @property
    def is_on_its_way(self) -> bool:
        return self in (Delay.AWAITING_RESIZES, Delay.AWAITING_EVICTIONS, Delay.AWAITING_DEPARTURES)


class Evicted(msgspec.Struct, rename="camel", kw_only=True):
    key: str
    expected_reduction: float


class Round(msgspec.Struct, rename="camel", kw_only=True):
    """Evictions that were made together, and have yet to show in the reading."""

    at: float
    value: float
    pods: int
    """The reading, and how many pods were there, when it was made."""
    victims: dict[str, Evicted]
    """By UID."""
    gone_at: float | None = None
    is_refilled: bool = False
    """Other pods may have taken the room, so the last reading cannot judge it."""
    most_fall: float = 0.0

    @property
    def expected_reduction(self) -> float:
        return sum(each.expected_reduction for each in self.victims.values())


class Progress(msgspec.Struct, rename="camel", kw_only=True):
    rounds: list[Round] = []
    last_at: float = 0.0
    last_value: float = 0.0
    last_need: float = 0.0
    was_over: bool = False
    """These four are as of the last round."""
    planned: float = 0.0
    brought: float = 0.0
    strikes: int = 0
    """Rounds that did not move the reading, less those that did."""
    struck_at: float | None = None
    """When the last round was found to be a strike, if it was one."""
    holdback: float = 0.0
    holdback_below: int | None = None
    """The holdback stands until a pod of this priority waits for it. None when there is none."""

    @property
    def on_its_way(self) -> float:
        return sum(each.expected_reduction for each in self.rounds)

    def yield_so_far(self, overload: Overload) -> float:
        """The share of what is planned that comes about, since pods use less than they request."""
        if not (self.planned and overload.key.is_site):  # A node has too few pods to tell.
            return 1.0
        prior = _PRIOR_WEIGHT * overload.span
        return (self.brought + prior) / (self.planned + prior)

    def need(self, overload: Overload, wanted: float, leaving: float, now: float) -> float | Delay:
        """How much more to shed now, for the reading to fall by `wanted`.

        `leaving` is the expected reduction from pods that are going anyway.
        """
        if self.rounds:
            # A reading that lags may still be rising, from load that the round has answered.
            wanted -= max(overload.value - self.rounds[0].value, 0)
        to_plan = wanted / min(max(self.yield_so_far(overload), _LEAST_YIELD), 1.0)
        left = to_plan - leaving - self.on_its_way
        is_in_doubt = self._is_in_doubt(overload, wanted)

        # One round at a time, unless it is known both to work and to be too little.
        if self.rounds and (left <= 0 or is_in_doubt or not overload.has_impact):
            return Delay.AWAITING_EVICTIONS
        if left <= 0:
            return Delay.AWAITING_DEPARTURES
        if not is_in_doubt:
            return left
        if self.strikes >= _MOST_STRIKES:
            return Delay.STOPPED
        if now < (self.struck_at or 0.0) + overload.window * (self.strikes - 1):
            return Delay.BACKING_OFF
        return ONE_POD

    def add(self, overload: Overload, made: Round, need: float) -> None:
        self.rounds.append(made)
        self.last_at = made.at
        self.last_value = overload.value
        self.last_need = min(need, LARGEST)
        self.was_over = overload.is_over

    def settle(self, overload: Overload, count_pods: Callable[[], int], now: float) -> None:
        """Judge the rounds that a fresh reading has had time to show."""
        for each in list(self.rounds):
            each.is_refilled |= overload.limit >= each.value
            each.most_fall = min(max(each.most_fall, each.value - overload.value), LARGEST)
            if each.gone_at is not None and now >= each.gone_at + overload.window:
                self.rounds.remove(each)
                self._judge(each, overload, count_pods(), now)
        # Strikes count against one breach, or against one run of requests for room.
        if self.was_over != overload.is_over and not self.rounds:
            self.strikes = 0
            self.struck_at = None

    def hold_back(self, expected_reduction: float, victims_priority: int) -> None:
        below = victims_priority + 1
        self.holdback = max(self.holdback, expected_reduction)
        if self.holdback_below is None or below > self.holdback_below:
            self.holdback_below = below

    def release_holdback(self) -> None:
        self.holdback = 0.0
        self.holdback_below = None

    def has_holdback_lapsed(self, overload: Overload, now: float) -> bool:
        has_limit_recovered = overload.limit >= self.last_value
        return now > self.last_at + REST_SECONDS or has_limit_recovered

    def current_holdback(self, overload: Overload, now: float) -> Holdback | None:
        """All the headroom until the evictions show, and then one pod's."""
        if self.holdback_below is None or self.has_holdback_lapsed(overload, now):
            return None
        return Holdback(
            at=overload.at,
            is_site=overload.key.is_site,
            amount=self.holdback,
            closes=bool(self.rounds),
        )

    def _is_in_doubt(self, overload: Overload, wanted: float) -> bool:
        """Whether the last round was a strike, and the breach has not grown since."""
        if self.struck_at is None:
            return False
        growth = _LEAST_GROWTH * overload.span
        if self.strikes >= _MOST_STRIKES:
            growth = max(growth, self.last_need)  # It must double.
        return wanted <= self.last_need + growth

    def _judge(self, made: Round, overload: Overload, pods: int, now: float) -> None:
        fall = made.most_fall if made.is_refilled else min(made.value - overload.value, LARGEST)
        noticeable = min(_NOTICEABLE_SHARE * made.expected_reduction, _NOTICEABLE * overload.span)
        if fall > noticeable:
            self.strikes = max(self.strikes - 1, 0)
            self.struck_at = None
        elif self.struck_at is None or made.at >= self.struck_at:
            # Rounds that overlap are one attempt.
            self.strikes += 1
            self.struck_at = now

        if not made.is_refilled:
            # Pods that went meanwhile share the credit.
            per_pod = made.most_fall / max(made.pods - pods, len(made.victims))
            self.planned += made.expected_reduction
            self.brought += per_pod * len(made.victims)
            self.holdback = max(self.holdback, min(per_pod, _MOST_HELD_BACK * overload.span))
