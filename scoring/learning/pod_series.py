"""Following pods through their warm-up, in a query that has a series for each pod.

A template's figures are those of its last few pods that were watched through their warm-up, or
through their whole lives. `drawn.py` works them out.
"""

from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from scoring.config.promql import shape_of
from scoring.learning import drawn
from scoring.learning.drawn import Curve, Seen
from scoring.learning.lives import Life, Lives
from scoring.learning.shapes import FEWEST_LIVES
from scoring.model.arrays import Floats

_PODS_KEPT = 100
_SLICES = 40
# A value this many times the last notable one is a load that is still coming on.
_NOTABLE_RISE = 1.15
# A series that appears later says nothing of how its pod began.
_STEPS_TO_A_FIRST_VALUE = 2


class _Watched(NamedTuple):
    curve: Curve
    weight: float
    """Toward the pods that make a template watched. One that passes its warm-up is enough."""


@dataclass(slots=True, kw_only=True)
class _Track:
    values: Floats
    """As in a `Curve`."""
    at_once: float
    """What it drew from its start to its first value. 0 if that came late."""
    peak: float
    notable: float
    reached_at: float
    """The age at which it was last notably higher."""
    seen_at: float
    """Its age at its latest value."""


@dataclass(slots=True)
class _Running:
    """One template's pods, in one step."""

    values: list[float] = field(default_factory=list)
    peaks: list[float] = field(default_factory=list)
    """The same, but that a young pod has its peak."""
    young: list[Curve] = field(default_factory=list)
    is_steady: bool = False
    highest_at_once: float = 0.0


class PodSeries:
    def __init__(self, lives: Lives, query: str, *, step: float, window: float) -> None:
        shape = shape_of(query)
        delay = shape.averages_over + step
        self._rate_range = shape.averages_over if shape.is_a_rate else 0.0
        self._step = step
        self._lives = lives
        self._delay = delay
        """Seconds that the query takes to show a load in full."""
        self._window = window
        self._young_for = lives.warm_up + delay
        self._slice_ends = np.linspace(0, self._young_for, _SLICES + 1)[1:] - delay
        self._tracks: dict[str, _Track] = {}
        """By UID, of young pods."""
        self._watched = defaultdict[str, deque[_Watched]](lambda: deque(maxlen=_PODS_KEPT))

    def observe(self, values: Mapping[str, float]) -> dict[str, Seen]:
        """`values` are by `namespace/name`, and the result is by template."""
        lives = self._lives
        for life in lives.ended:
            self._finish(life, weight=lives.completeness(life))

        running = defaultdict[str, _Running](_Running)
        for uid, life in lives.lives.items():
            if life.start.pod.throttle:
                self._tracks.pop(uid, None)  # It shows nothing of what its template would draw.
                continue
            value = values.get(life.start.pod.key)
            if life.age >= self._young_for and uid in self._tracks:
                self._finish(life, weight=FEWEST_LIVES if value is not None else 0)
            if value is not None and life.age >= self._delay / 2:
                self._note(life, value, running[life.start.template])

        for template in self._watched.keys() - lives.seen.keys():
            del self._watched[template]
        watched = filter(self._is_watched, self._watched)
        return {each: self._seen(each, running[each]) for each in {*running, *watched}}

    def _note(self, life: Life, value: float, running: _Running) -> None:
        peak = value
        still_for = life.age
        if life.age < self._young_for and life.is_followed:
            track = self._follow(life, value)
            running.young.append(self._curve_of(life, track))
            peak = track.peak
            still_for -= track.reached_at
            running.highest_at_once = max(running.highest_at_once, track.at_once)
        running.values.append(value)
        running.peaks.append(peak)
        running.is_steady |= still_for >= self._window

    def _follow(self, life: Life, value: float) -> _Track:
        uid = life.start.pod.uid
        age = life.age
        if uid not in self._tracks:
            values = np.zeros(_SLICES)
            # A new series takes a while to appear, so its load was there before it.
            values[self._slice_of(max(age - self._window / 2, 0.0)) :] = value
            self._tracks[uid] = _Track(
                values=values,
                at_once=self._from_its_start(value, age),
                peak=value,
                notable=value,
                reached_at=age,
                seen_at=age,
            )
        track = self._tracks[uid]
        track.values[self._slice_of(age) :] = value
        track.peak = max(track.peak, value)
        track.seen_at = age
        if value > _NOTABLE_RISE * track.notable:
            track.notable = value
            track.reached_at = age
        return track

    def _from_its_start(self, value: float, age: float) -> float:
        """A rate reads low for a pod that is younger than its range."""
        if age > self._delay / 2 + _STEPS_TO_A_FIRST_VALUE * self._step:
            return 0.0
        return value * max(self._rate_range / age, 1.0)

    def _slice_of(self, age: float) -> int:
        return int(_SLICES * age / self._young_for)

    def _curve_of(self, life: Life, track: _Track) -> Curve:
        return Curve(
            node=life.node,
            values=track.values,
            age=track.seen_at - self._delay,
            peak=track.peak,
            took=max(track.reached_at - self._delay, 0.0),
        )

    def _finish(self, life: Life, weight: float) -> None:
        track = self._tracks.pop(life.start.pod.uid, None)
        # One that was lost from sight, as in an outage, may have gone on rising.
        if track is None or life.age - track.seen_at > self._window:
            return
        # A pod that ends before the query has caught up with it reads too low.
        if weight and life.age >= self._delay:
            curve = self._curve_of(life, track)
            self._watched[life.start.template].append(_Watched(curve, weight))

    def _is_watched(self, template: str) -> bool:
        return sum(each.weight for each in self._watched.get(template, ())) >= FEWEST_LIVES

    def _seen(self, template: str, running: _Running) -> Seen:
        if not self._is_watched(template):
            return drawn.so_far(
                running.peaks, is_steady=running.is_steady, highest_at_once=running.highest_at_once
            )
        curves = [each.curve for each in self._watched[template]]
        return Seen(
            apart=drawn.apart(curves, running.peaks),
            together=drawn.together(curves, running.young, running.values, self._slice_ends),
        )
