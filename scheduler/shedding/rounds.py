"""One place's evictions: what is on its way, what they have brought, and whether to go on."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from scheduler.shedding.overloads import Overload

# For this long a margin stands, and a workload that was moved stays put. The second doubles.
REST_SECONDS = 600.0
_MOST_STRIKES = 3
_LEAST_SHARE = 1 / 3
# In spans. Less than this may be noise.
_NOTICEABLE = 0.01
_ALL = 1e100


class Need(NamedTuple):
    amount: float
    """At 0, one pod is to go, to see what that does."""
    delay: str | None = None
    """Why none is to go now."""
    is_on_its_way: bool = False


@dataclass
class Round:
    """Evictions that were made together, and have yet to show in the reading."""

    at: float
    value: float
    pods: int
    """How many were at the place."""
    victims: dict[str, tuple[str, float]]
    """By UID: each one's key and worth."""
    gone_at: float | None = None
    is_refilled: bool = False
    """Other pods may have taken the room, so the last reading cannot judge it."""
    most_fall: float = 0.0

    @property
    def expected_reduction(self) -> float:
        return sum(expected_reduction for _, expected_reduction in self.victims.values())


@dataclass
class Record:
    rounds: list[Round] = field(default_factory=list)
    last_at: float = 0.0
    last_value: float = 0.0
    last_need: float = 0.0
    was_over: bool = False
    """These four are as of the last round."""
    planned: float = 0.0
    brought: float = 0.0
    strikes: int = 0
    """Rounds that did not move the reading, less those that did."""
    struck_at: float = 0.0
    """It is 0 unless the last round was a strike."""
    margin: float = 0.0
    margin_below: int | None = None
    """The margin stands until a pod of this priority waits for it. None when there is none."""

    def need(
        self, overload: Overload, wanted: float, leaving: float, now: float, *, is_claim: bool
    ) -> Need:
        """`wanted` is how far the reading should fall. `leaving` is the worth of others that go."""
        if self.rounds:  # A reading that lags may still be rising.
            wanted -= max(overload.value - self.rounds[0].value, 0)
        share = 1.0 if is_claim else self._share_brought(overload)
        left = wanted / share - leaving - sum(each.expected_reduction for each in self.rounds)
        is_stopped = self.strikes >= _MOST_STRIKES
        growth = max(2 * _NOTICEABLE * overload.span, self.last_need * is_stopped)
        is_in_doubt = self.struck_at > 0 and wanted <= self.last_need + growth
        if self.rounds and (left <= 0 or is_in_doubt or not overload.has_impact):
            return Need(0, "Waiting for the last evictions to show.", is_on_its_way=True)
        if left <= 0:
            return Need(0, "Waiting for the going of other pods to show.", is_on_its_way=True)
        if is_in_doubt and (
            is_stopped or now < self.struck_at + overload.window * (self.strikes - 1)
        ):
            next_step = "No more are made for an hour" if is_stopped else "Backing off"
            return Need(0, f"Evictions have not moved it. {next_step}.")
        return Need(0 if is_in_doubt else left)

    def add(self, overload: Overload, made: Round, need: float) -> None:
        self.rounds.append(made)
        self.last_at, self.last_value, self.last_need = made.at, overload.value, min(need, _ALL)
        self.was_over = overload.is_over

    def settle(self, overload: Overload, pods: Callable[[], int], now: float) -> None:
        """Judge the rounds that a fresh reading has had time to show."""
        for each in list(self.rounds):
            each.is_refilled |= overload.limit >= each.value
            each.most_fall = min(max(each.most_fall, each.value - overload.value), _ALL)
            if each.gone_at is not None and now >= each.gone_at + overload.window:
                self.rounds.remove(each)
                self._judge(each, overload, pods(), now)
        if self.was_over != overload.is_over and not self.rounds:
            self.strikes, self.struck_at = 0, 0.0

    def drop_holdback(self) -> None:
        self.margin, self.margin_below = 0.0, None

    def kept(self, overload: Overload, now: float) -> float:
        """All room until the evictions show, and then one pod's, or the same pods would return."""
        if now > self.last_at + REST_SECONDS or overload.limit >= self.last_value:
            self.drop_holdback()
        return 0 if self.margin_below is None else _ALL if self.rounds else self.margin

    def _judge(self, made: Round, overload: Overload, pods: int, now: float) -> None:
        fall = made.most_fall if made.is_refilled else min(made.value - overload.value, _ALL)
        if fall > min(0.1 * made.expected_reduction, _NOTICEABLE * overload.span):
            self.strikes, self.struck_at = max(self.strikes - 1, 0), 0.0
        elif made.at >= self.struck_at:  # Rounds that overlap are one attempt.
            self.strikes, self.struck_at = self.strikes + 1, now
        if not made.is_refilled:
            # Pods that went meanwhile share the credit.
            per_pod = made.most_fall / max(made.pods - pods, len(made.victims))
            self.planned += made.expected_reduction
            self.brought += per_pod * len(made.victims)
            self.margin = max(self.margin, min(per_pod, overload.span / 2))

    def _share_brought(self, overload: Overload) -> float:
        """Of what was planned: pods use less than they request. A node has too few to tell."""
        doubt = 5 * _NOTICEABLE * overload.span
        share = (self.brought + doubt) / (self.planned + doubt) if self.planned else 1.0
        return min(max(share, _LEAST_SHARE), 1.0) if overload.key.is_site else 1.0
