"""What a template's pods draw, from a query that has a series for each pod.

Each pod's peak is noted, and the age at which it got there. A template's figures are those of its
last few pods that were watched through their warm-up, or through their whole lives.
"""

import statistics
from collections import defaultdict, deque
from collections.abc import Mapping
from typing import NamedTuple

from scoring.learning.lives import Life, Lives
from scoring.learning.shapes import FEWEST_LIVES

_PODS_KEPT = 100
# A value this many times the last notable one is a load that is still coming on.
_NOTABLE_RISE = 1.15
# A template's load is waited for until this share of it has come.
_MOST_OF_IT = 0.9


class Sample(NamedTuple):
    peak: float
    took: float
    """Seconds."""
    weight: float
    """Toward the pods that make a template watched. One that passes its warm-up is enough."""


class Drawn(NamedTuple):
    """By one template's pods, in the query's unit."""

    mean: float
    spread: float
    """The standard deviation."""
    highest: float
    pods: int
    took: float | None
    """None until it has been watched, when all of these are only what has shown so far."""
    is_steady: bool
    """Some pod's load has stood still for a window."""


class _Track(NamedTuple):
    peak: float
    notable: float
    reached_at: float
    """The age at which it was last notably higher."""
    seen_at: float
    """Its age at its latest value."""


class PodSeries:
    def __init__(self, lives: Lives, *, delay: float, window: float) -> None:
        """`delay` is the seconds that the query takes to show a load in full."""
        self._lives = lives
        self._delay = delay
        self._window = window
        self._tracks: dict[str, _Track] = {}
        """By UID, of young pods."""
        self._watched = defaultdict[str, deque[Sample]](lambda: deque(maxlen=_PODS_KEPT))

    def observe(self, values: Mapping[str, float]) -> dict[str, Drawn]:
        """`values` are by `namespace/name`, and the result is by template."""
        lives = self._lives
        for life in lives.ended:
            self._finish(life, weight=lives.completeness(life))

        so_far = defaultdict(list)
        steady = set()
        for uid, life in lives.lives.items():
            if life.start.pod.throttle:
                self._tracks.pop(uid, None)  # It shows nothing of what its template would draw.
                continue
            value = values.get(life.start.pod.key)
            is_young = life.age < lives.warm_up + self._delay
            if not is_young and uid in self._tracks:
                self._finish(life, weight=FEWEST_LIVES if value is not None else 0)
            if value is None or life.age < self._delay / 2:
                continue
            still_for = life.age
            if is_young and life.is_followed:
                track = self._follow(uid, value, life.age)
                value = track.peak
                still_for -= track.reached_at
            so_far[life.start.template].append(value)
            if still_for >= self._window:
                steady.add(life.start.template)

        for template in self._watched.keys() - lives.seen.keys():
            del self._watched[template]
        return {
            template: self._drawn(template, so_far[template], is_steady=template in steady)
            for template in {*so_far, *self._watched}
            if so_far[template] or self._is_watched(template)
        }

    def _follow(self, uid: str, value: float, age: float) -> _Track:
        track = self._tracks.get(uid)
        if track is None or value > _NOTABLE_RISE * track.notable:
            track = _Track(peak=value, notable=value, reached_at=age, seen_at=age)
        self._tracks[uid] = track._replace(peak=max(track.peak, value), seen_at=age)
        return self._tracks[uid]

    def _finish(self, life: Life, weight: float) -> None:
        track = self._tracks.pop(life.start.pod.uid, None)
        # One that was lost from sight, as in an outage, may have gone on rising.
        if track is None or life.age - track.seen_at > self._window:
            return
        # A pod that ends before the query has caught up with it reads too low.
        if weight and life.age >= self._delay:
            took = max(track.reached_at - self._delay, 0.0)
            self._watched[life.start.template].append(Sample(track.peak, took, weight))

    def _is_watched(self, template: str) -> bool:
        return sum(each.weight for each in self._watched.get(template, ())) >= FEWEST_LIVES

    def _drawn(self, template: str, so_far: list[float], *, is_steady: bool) -> Drawn:
        peaks = so_far
        took = None
        if self._is_watched(template):
            samples = self._watched[template]
            took = _time_for_most_of_it(samples)
            peaks = [each.peak for each in samples]
            # The pods that run now may have outgrown those that were watched.
            if so_far and statistics.fmean(so_far) > statistics.fmean(peaks):
                peaks = so_far if len(so_far) >= len(peaks) else [*so_far, *peaks[len(so_far) :]]
        mean = statistics.fmean(peaks)
        return Drawn(
            mean=mean,
            spread=statistics.fmean((each - mean) ** 2 for each in peaks) ** 0.5,
            highest=max(peaks),
            pods=len(peaks),
            took=took,
            is_steady=is_steady,
        )


def _time_for_most_of_it(samples: deque[Sample]) -> float:
    left = _MOST_OF_IT * sum(each.peak for each in samples)
    took = 0.0
    for sample in sorted(samples, key=lambda each: each.took):
        if left <= 0:
            break
        left -= sample.peak
        took = sample.took
    return took
