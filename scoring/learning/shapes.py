"""From the weights of a step response to what a pod draws, how long that takes, and how sure it is.

Later bands are dropped for as long as a Wald test cannot tell them from zero. That alone would make
a load that has yet to begin look like none. So a figure counts only as far as it is *proven*: by
pods whose load has shown and then stood still for a band, or that were watched to the end.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scoring.learning.lives import BAND_ENDS, FIRST_MINUTES_BAND
from scoring.model.arrays import Floats

# In standard errors: from a draw to its bounds, and how far above zero a load has shown.
CAUTION = 1.5
_SHOWN = 3.0
# The Wald test's threshold: this much, and so much more for each band that is dropped.
_CHANCE = 3.0
_CHANCE_FOR_A_BAND = 1.5
# A ramp is ruled out once its deviance is this much above that of the chosen bands.
_RULED_OUT = 4.0
# It must also explain this much less of the reading. Where pods come ever faster, a ramp looks much
# like a smaller step, and a curve in the power or a drift could tip the balance.
_EXPLAINS_LESS_BY = 0.03
# Ramps by bands: the weights of a load that rises steadily from its start to the end of each band.
_RAMPS = np.tril(np.tile(np.diff(BAND_ENDS, prepend=0), (len(BAND_ENDS), 1)))[1:-1]
_RAMPS /= _RAMPS.sum(axis=1, keepdims=True)
# Of the whole draw. A band that brings less is not waited for.
_NOTABLE = 0.1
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
# A template is watched once nearly a pod has passed every band, or so many have lived whole lives.
_NEARLY_ONE = 0.9
FEWEST_LIVES = 3


class Exposure(NamedTuple):
    """In cores, devices or pods, and only while the reading was good."""

    passed: Floats
    """By band."""
    completed: float

    def proven_by(self, band: int) -> float:
        return max(float(self.passed[: band + 1].min()), self.completed)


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
    is_watched: bool = False
    is_muddled: bool = False
    """Its figures are those of an earlier fit, which was clearer."""
    least: float = 0.0
    if_it_goes_on: float = np.inf
    """The most that it comes to, were it to rise as it has until the warm-up ends."""
    risen: float = 0.0
    """How many cores, devices or pods have been seen to rise so."""
    seen: float = 0.0
    """How many cores, devices or pods have had time to show a load that comes at once."""
    long_proven: float = 0.0
    """Those of `proven` that are past their first minutes, in which a ramp can pass for a step."""

    @property
    def is_clear(self) -> bool:
        return self.error <= _CLEAR * self.likely

    @property
    def may_be_late(self) -> bool:
        """It has been seen to be, or its fit leaves room for far more to come."""
        return self.has_shown and (self.took > 0 or self.most > _MOST_OVER_LIKELY * self.likely)

    def among(self, pool: "Response", size: float) -> "Response":
        """A template that stands out too little to tell is taken to be like its pool."""
        if self.is_clear:
            return self
        most = max(self.most, size * pool.most) if pool.is_muddled else self.most
        likely = max(self.likely, min(size * pool.likely, most))
        return self._replace(likely=likely, most=most, took=max(self.took, pool.took))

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
        as_it_stands = self._as_it_stands(guess, room)
        if not self.risen:
            return as_it_stands
        as_it_rises = max(self.if_it_goes_on, self.most, room.headroom / (GROWTH * self.risen))
        return min(as_it_stands, as_it_rises)

    def _as_it_stands(self, guess: float, room: Room) -> float:
        most = min(self.most, max(guess, _MOST_OVER_LIKELY * self.likely))
        if not self.proven:
            return max(most, guess) if self.has_shown else guess
        if self.took or self.may_be_late:
            most *= _for_a_wave(_FOR_A_LATE_WAVE, room, drawn=most * self.proven)
        return max(most, min(guess, room.headroom / (GROWTH * self.proven)))


def first_window_margin(
    pools: Sequence[Response], members: Sequence[Response], room: Room, *, is_by_use: bool
) -> float:
    """What a new pod's charge is multiplied by. Late loads have theirs, unless it is by use."""
    if not is_by_use and any(each.has_shown and each.took for each in pools):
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
    """A pause muddles a fit and drags it down. So a vague fit does not lower a recent clear one."""

    def __init__(self, fits_kept: float) -> None:
        self._fits_kept = fits_kept
        self._fits_since = 0
        self._clear = Response()

    def upheld(self, response: Response) -> Response:
        self._fits_since += 1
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
    """`first_band` is the earliest whose stillness can prove a figure.

    By the end of `first_peak`, any reading has caught up with a load that came at once.
    """
    # A band that is dropped for want of evidence may be real, so it must not lower the bound.
    lower_bounds = np.cumsum(weights) - _SHOWN * _errors_of_sums(covariance)
    with_every_band = float(lower_bounds[first_peak:].max())
    full = (weights, covariance)
    weights, covariance, misfit = _without_needless_bands(weights, covariance)
    as_a_ramp = _most_as_a_ramp(*full, misfit)
    peak = _bands_to_the_peak(weights, covariance, first_peak)
    likely = float(weights[:peak].sum())
    error = _errors_of_sums(covariance).item(peak - 1)
    has_shown = likely > _SHOWN * error

    last_band = len(BAND_ENDS) - 1
    last_to_move = int(np.flatnonzero(np.abs(weights) >= _NOTABLE * likely).max(initial=0))
    still_in = min(max(last_to_move + 1, first_band), last_band) if has_shown else last_band
    took = float(BAND_ENDS[last_to_move])
    is_rising = has_shown and last_to_move > max(first_band, 1)
    return Response(
        likely=likely,
        error=error,
        most=max(max(likely, 0.0) + CAUTION * error, with_every_band, as_a_ramp),
        took=took,
        proven=exposure.proven_by(still_in),
        long_proven=exposure.proven_by(max(still_in, FIRST_MINUTES_BAND)),
        has_shown=has_shown,
        least=max(likely - CAUTION * error, 0.0),
        if_it_goes_on=(likely + CAUTION * error) / took if is_rising else np.inf,
        risen=float(exposure.passed[:last_to_move].min()) if is_rising else 0.0,
        seen=exposure.passed.item(1),
        is_watched=exposure.passed.min() >= _NEARLY_ONE or exposure.completed >= FEWEST_LIVES,
    )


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


def _without_needless_bands(weights: Floats, covariance: Floats) -> tuple[Floats, Floats, float]:
    """The first few, given that the rest are zero, and the deviance that this costs."""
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
                float(statistic) + count - 1,
            )
    return weights, covariance, len(weights) - 1


def _most_as_a_ramp(weights: Floats, covariance: Floats, misfit: float) -> float:
    """The most that it comes to as any steady ramp that fits nearly as well. 0 if none does."""
    precision = np.linalg.inv(covariance)
    information = np.einsum("ra,ab,rb->r", _RAMPS, precision, _RAMPS)
    heights = _RAMPS @ precision @ weights / information
    explained = weights @ precision @ weights
    deviances = explained - heights**2 * information
    bounds = heights + CAUTION / np.sqrt(information)
    is_possible = deviances <= misfit + _RULED_OUT + _EXPLAINS_LESS_BY * explained
    return float(bounds.max(where=is_possible, initial=0.0))
