"""From the weights of a step response to what a pod draws, how long that takes, and how sure it is.

Later bands are dropped for as long as a Wald test cannot tell them from zero. That alone would make
a load that has yet to begin look like none, and a light first phase look like the whole. So:

- A figure counts only as far as it is *proven*: by pods whose load has shown, or that were watched.
- Until a load has been *watched* through the warm-up or to its end, it is taken to go on rising at
  its average pace so far. One that has been seen for a quarter of the warm-up may yet quadruple.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scoring.learning.lives import BAND_ENDS, shares_on
from scoring.model.arrays import Floats

# In standard errors: from a draw to its bounds, and how far above zero a load has shown.
CAUTION = 1.5
_SHOWN = 3.0
# Less for a bound that is then multiplied for what may be to come.
_CAUTION_SO_FAR = 1.0
# The Wald test's threshold: this much, and so much more for each band that is dropped.
_CHANCE = 3.0
_CHANCE_FOR_A_BAND = 1.5
# Of the whole draw. A band that brings less is not waited for.
_NOTABLE = 0.1
# Of the same. A later band that takes back more is a pause.
_A_PAUSE = 0.5
# Of the same. With a smaller standard error, a template's own shape is clear.
_CLEAR = 0.15
# Pods are let in up to this many times what has been proven, however little that drew.
GROWTH = 8.0
# A wave is let in before any of it can correct the figure, and power curves steepen. So it is
# charged up to this share more, as far as there is room for more than has been seen.
_FOR_A_WAVE = 0.4
MOST_FOR_A_WAVE = 1 + _FOR_A_WAVE
# Where loads are late, several waves are let in first.
_FOR_A_LATE_WAVE = 0.6
# However many pods have come and gone, they say little of a level that the reading has never had.
_FOR_A_NEW_LEVEL = 0.2
# Pods' draws spread about as widely as their mean. A wave is allowed so many of its own spreads.
_SPREADS_FOR_CHANCE = 1.5
# Doubt takes a figure above the first guess only up to this many times the likely draw.
_MOST_OVER_LIKELY = 2.0
# While it is new, what a template has shown falls at this share of the usual pace.
_SLOWER_WHILE_NEW = 0.1
# A load is watched once a pod has passed nearly all the warm-up, or so many have lived whole lives.
_NEARLY_ALL = 0.99
FEWEST_LIVES = 3
_ALL_BUT_WATCHED = 0.99
# The band by whose end a load that comes at once has had time to show.
_FIRST_WHOLE_BAND = 1


class Exposure(NamedTuple):
    """What has been seen of some pods. A step counts only if its reading was good."""

    passed: Floats
    """By band: in cores, devices or pods."""
    age: float
    """Of the oldest, as a share of the warm-up."""
    lives: float
    """How many have lived whole lives."""
    long_lives: float
    """Those of them that outlasted a pod's first minutes."""

    @property
    def proven_late(self) -> float | None:
        has_aged = self.age >= _NEARLY_ALL and self.lives < FEWEST_LIVES
        return self.passed.item(-1) if has_aged else None

    def watched(self, *, has_shown: bool) -> float:
        """From 0 to 1. Pods that end early with nothing shown may have failed before their work."""
        lives = self.lives if has_shown else self.long_lives
        return min(max(self.age / _NEARLY_ALL, lives / FEWEST_LIVES), 1.0)


class Room(NamedTuple):
    """How large the next wave of pods can be."""

    headroom: float
    untried: float = 0.0
    """The part of it that lies above the highest reading so far."""


class Response(NamedTuple):
    likely: float = 0.0
    error: float = 0.0
    most: float = 0.0
    took: float = 0.0
    """As a share of the warm-up."""
    proven: float = 0.0
    has_shown: bool = False
    watched: float = 0.0
    """How far it has been, from 0 to 1."""
    has_paused: bool = False
    """In this fit, or in a recent one."""
    is_muddled: bool = False
    """Its figures are those of an earlier fit, which was clearer."""
    least: float = 0.0
    so_far: float = 0.0
    """The most that it may have come to, at the highest age that has been seen."""
    seen: float = 0.0
    """How many cores, devices or pods have had time to show a load that comes at once."""
    proven_late: float | None = None
    """How many have been through the last band. None where it was watched by pods that ended."""

    @property
    def is_clear(self) -> bool:
        return self.error <= _CLEAR * self.likely

    @property
    def is_watched(self) -> bool:
        return self.watched == 1

    @property
    def if_it_goes_on(self) -> float:
        """The most that it comes to, were it to rise as it has until it is watched."""
        return if_it_goes_on(self.so_far, self.watched)

    @property
    def is_late(self) -> bool:
        return self.has_shown and self.took > 0

    def among(self, pool: "Response", size: float) -> "Response":
        """A template that stands out too little to tell is taken to be like its pool."""
        if pool.has_paused and not self.has_paused:
            # Pods that pause in turn pass for steady ones, at their mean.
            return self.at_its_highest()
        if self.is_clear:
            return self
        most = self.most
        if pool.is_muddled:
            most = max(most, size * pool.most)
        elif self.took < pool.took:
            # Its own fit is too noisy to keep the bands in which its pool's load comes.
            most = max(most, min(size * pool.most, self.so_far))
        likely = max(self.likely, min(size * pool.likely, most))
        return self._replace(likely=likely, most=most, took=max(self.took, pool.took))

    def unless_too_faint(self, as_its_pool: float) -> "Response":
        """Time alone proves nothing, where noise or other pods could hide a far larger load."""
        if self.is_clear or self.so_far <= _MOST_OVER_LIKELY * as_its_pool:
            return self
        return self._replace(watched=min(self.watched, _ALL_BUT_WATCHED))

    def beside_an_outlier(self) -> "Response":
        """It may be one too, whose late load the fit has taken for noise."""
        return self if self.is_clear else self.at_its_highest()

    def at_its_highest(self) -> "Response":
        """With no band dropped. Until it is watched, `if_it_goes_on` allows for that already."""
        if not self.is_watched:
            return self
        error = max(self.error, self.so_far - self.likely)
        return self._replace(likely=self.so_far, error=error, most=max(self.most, self.so_far))

    def after(self, last: "Response", fall: float) -> "Response":
        """A template's figures keep at least this share of themselves through a step."""
        if not last.is_watched:
            # A wave that has started and not yet shown drags down what the first pods did show.
            shown = fall**_SLOWER_WHILE_NEW * last.likely if last.has_shown else -np.inf
            if shown <= self.likely:
                return self
            return self._replace(likely=shown, most=max(self.most, shown), has_shown=True)
        return self._replace(
            most=max(self.most, fall * last.most), took=max(self.took, fall * last.took)
        )

    def cautious(self, guess: float, room: Room) -> float:
        """It rises as soon as the reading does, and falls from the guess only as it is proven."""
        most = min(self.most, max(guess, _MOST_OVER_LIKELY * self.likely))
        if not self.proven:
            return max(most, guess) if self.has_shown else guess
        if self.took:
            most *= _for_a_wave(_FOR_A_LATE_WAVE, room, drawn=most * self.proven)
        for_a_small_wave = room.headroom / (GROWTH * self.proven)
        return max(most, min(guess, max(for_a_small_wave, self._yet_to_come(room))))

    def _yet_to_come(self, room: Room) -> float:
        if not self.is_watched:
            return self.if_it_goes_on
        if not self.proven_late:
            return 0.0
        # The first few pods may have been too faint to show a later phase.
        return min(self.so_far, room.headroom / (GROWTH * self.proven_late))


def if_it_goes_on(so_far: float, watched: float) -> float:
    return so_far / watched if watched else math.inf


def doubt_of_a_newcomer(workloads_tried: int) -> float:
    """From 0 to 1: how far a new template's charge lies from its pool's figure to the first guess.

    It is twice the chance that the newcomer is busier than all of those, were they in no order.
    """
    return min(2 / (workloads_tried + 1), 1.0)


def first_window_margin(
    pools: Sequence[Response], members: Sequence[Response], room: Room, *, is_by_use: bool
) -> float:
    """What a new pod's charge is multiplied by. Late loads have theirs, unless it is by use."""
    if not is_by_use and any(each.is_late for each in pools):
        return 1.0
    shown = [[each for each in group if each.has_shown] for group in (pools, members)]
    if not any(shown):
        return 1.0  # The first guess errs high enough.
    drawn = max(sum(each.likely * each.seen for each in group) for group in shown)
    for_its_curve = _for_a_wave(_FOR_A_WAVE, room, drawn=drawn)
    return for_its_curve if is_by_use else max(for_its_curve, _for_chance(shown[1], room))


def _for_chance(templates: Sequence[Response], room: Room) -> float:
    """A reading shows only pods' mean. A wave of n may be busier, by a share that falls as √n."""
    pods = sum(each.seen for each in templates)
    if not pods or room.headroom <= 0:
        return 1.0
    for_a_pod = sum(each.likely * each.seen for each in templates) / pods
    margin = _SPREADS_FOR_CHANCE * math.sqrt(max(for_a_pod, 0.0) / room.headroom)
    return 1 + min(margin, _FOR_A_WAVE)


def _for_a_wave(margin: float, room: Room, *, drawn: float) -> float:
    if room.headroom <= 0:
        return 1.0
    for_its_size = margin * room.headroom / (room.headroom + drawn)
    for_its_level = _FOR_A_NEW_LEVEL * min(room.untried / room.headroom, 1.0)
    return 1 + max(for_its_size, for_its_level)


class ClearFigure:
    """A pause muddles a fit and drags it down. So a vague fit does not lower a recent clear one.

    A pause is remembered for as long, since later fits may show no trace of it.
    """

    def __init__(self, fits_kept: float) -> None:
        self._fits_kept = fits_kept
        self._fits_since = 0
        self._fits_since_a_pause = math.inf
        self._clear = Response()

    def upheld(self, response: Response) -> Response:
        self._fits_since += 1
        self._fits_since_a_pause = 0 if response.has_paused else self._fits_since_a_pause + 1
        response = response._replace(has_paused=self._fits_since_a_pause <= self._fits_kept)
        # Pauses can also make a fit swing wildly through its last bands.
        if response.is_clear and response.proven and response.took < BAND_ENDS[-2]:
            self._clear = response
            self._fits_since = 0
        clear = self._clear
        if (
            not clear.proven
            or self._fits_since > self._fits_kept
            or clear.likely <= response.likely
        ):
            return response
        return response._replace(
            likely=clear.likely,
            most=max(clear.most, response.most),
            has_shown=clear.has_shown,
            is_muddled=True,
        )


def response_of(
    weights: Floats, covariance: Floats, exposure: Exposure, first_band: int, first_peak: int
) -> Response:
    """Only pods that have passed `first_band` prove a figure, until some have been watched.

    By the end of `first_peak`, any reading has caught up with a load that came at once.
    """
    # A band that is dropped for want of evidence may be real, so it must not lower the bound.
    lower_bounds = np.cumsum(weights) - _SHOWN * _errors_of_sums(covariance)
    with_every_band = float(lower_bounds[first_peak:].max())
    so_far = _most_by(exposure.age, weights, covariance)
    weights, covariance = _without_needless_bands(weights, covariance)
    # A band that pods have barely entered has a wild weight, of which they have drawn only a part.
    reached = shares_on(np.array([exposure.age]))[0, : len(weights)]
    weights = weights * reached
    covariance = covariance * np.outer(reached, reached)
    peak = _bands_to_the_peak(weights, covariance, first_peak)
    likely = float(weights[:peak].sum())
    error = _errors_of_sums(covariance).item(peak - 1)
    has_shown = likely > _SHOWN * error

    most = max(likely, 0.0) + CAUTION * error
    last_to_move = int(np.flatnonzero(np.abs(weights) >= _NOTABLE * likely).max(initial=0))
    watched = exposure.watched(has_shown=has_shown)
    return Response(
        likely=likely,
        error=error,
        most=max(most, with_every_band),
        took=float(BAND_ENDS[last_to_move]),
        proven=_proven(exposure, first_band, shown_in=last_to_move if has_shown else None),
        has_shown=has_shown,
        watched=watched,
        has_paused=has_shown and weights[first_peak + 1 :].min(initial=0) < -_A_PAUSE * likely,
        least=max(likely - CAUTION * error, 0.0),
        so_far=max(most, so_far),
        seen=exposure.passed.item(_FIRST_WHOLE_BAND),
        proven_late=exposure.proven_late,
    )


def _proven(exposure: Exposure, first_band: int, *, shown_in: int | None) -> float:
    """How many cores, devices or pods have passed the band in which the load last rose."""
    if exposure.watched(has_shown=shown_in is not None) == 1:
        first_band = 0
    elif shown_in is None:
        return 0.0
    band = max(_FIRST_WHOLE_BAND, first_band, shown_in or 0)
    return float(exposure.passed[: band + 1].min())


def _most_by(age: float, weights: Floats, covariance: Floats) -> float:
    """The upper bound of the load by that age. Few pods have reached it, so no band is dropped."""
    on = shares_on(np.minimum(BAND_ENDS[1:], age))
    variances = np.einsum("ka,ab,kb->k", on, covariance, on)
    return float((on @ weights + _CAUTION_SO_FAR * np.sqrt(np.maximum(variances, 0.0))).max())


def _bands_to_the_peak(weights: Floats, covariance: Floats, first_peak: int) -> int:
    """A reading that is prompter than the model takes it to be overshoots, and then falls back."""
    sums = np.cumsum(weights)
    peak = int(np.argmax(sums))
    since = slice(peak + 1, first_peak + 1)
    if -weights[since].sum() > CAUTION * np.sqrt(max(covariance[since, since].sum(), 0.0)):
        first_peak = min(first_peak, len(sums) - 1)
        peak = first_peak + int(np.argmax(sums[first_peak:]))
    return peak + 1


def _errors_of_sums(covariance: Floats) -> Floats:
    """The standard error of the sum of the bands up to each."""
    variances = np.diagonal(covariance.cumsum(axis=0).cumsum(axis=1))
    errors: Floats = np.sqrt(np.maximum(variances, 0.0))
    return errors


def _without_needless_bands(weights: Floats, covariance: Floats) -> tuple[Floats, Floats]:
    """The first few, given that the rest are zero."""
    for count in range(1, len(weights)):
        kept = slice(count)
        dropped = slice(count, None)
        precision = np.linalg.inv(covariance[dropped, dropped])
        statistic = weights[dropped] @ precision @ weights[dropped]
        if statistic <= _CHANCE + _CHANCE_FOR_A_BAND * (len(weights) - count):
            pull = covariance[kept, dropped] @ precision
            return (
                weights[kept] - pull @ weights[dropped],
                covariance[kept, kept] - pull @ covariance[dropped, kept],
            )
    return weights, covariance
