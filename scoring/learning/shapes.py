"""From the weights of a step response to what a pod draws, how long that takes, and how sure it is.

Later bands are dropped for as long as a Wald test cannot tell them from zero. That alone would make
a load that has yet to begin look like none, so a `Response` also says how much has been seen.
"""

from typing import NamedTuple

import numpy as np

from scoring.learning.lives import BAND_ENDS, shares_on
from scoring.learning.response import Response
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
# A load is watched once a pod has passed nearly all the warm-up, or so many have lived whole lives.
_NEARLY_ALL = 0.99
FEWEST_LIVES = 3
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


def response_of(
    weights: Floats, covariance: Floats, exposure: Exposure, first_band: int, first_peak: int
) -> Response:
    """Only pods that have passed `first_band` prove a figure, until some have been watched.

    By the end of `first_peak`, any reading has caught up with a load that came at once.
    """
    weights, covariance = _with_returns_as_steps(weights, covariance, exposure.age, first_peak)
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
    has_paused = has_shown and weights[first_peak + 1 :].min(initial=0) < -_A_PAUSE * likely
    at_once = weights[: _FIRST_WHOLE_BAND + 1].sum()
    return Response(
        likely=likely,
        error=error,
        most=max(most, with_every_band),
        took=float(BAND_ENDS[last_to_move]),
        proven=_proven(exposure, first_band, shown_in=last_to_move if has_shown else None),
        has_shown=has_shown,
        watched=watched,
        has_paused=has_paused,
        only_pauses=has_paused and at_once >= (1 - _NOTABLE) * likely,
        least=max(likely - CAUTION * error, 0.0),
        so_far=max(most, so_far),
        seen=exposure.passed.item(_FIRST_WHOLE_BAND),
        proven_late=exposure.proven_late,
    )


def _with_returns_as_steps(
    weights: Floats, covariance: Floats, age: float, first_peak: int
) -> tuple[Floats, Floats]:
    """A load comes back from a pause at once, and a band can only ramp.

    Where pods end all along the band, its ramp meets their load half way, and ends at twice that.
    """
    last = int(np.searchsorted(BAND_ENDS, age))
    if not first_peak + 1 < last < len(weights) or age >= _NEARLY_ALL:
        return weights, covariance
    before = weights[: last - 1].sum()
    has_paused = before > 0 and weights[last - 1] < -_A_PAUSE * before
    if not (has_paused and weights[last] > 0):
        return weights, covariance
    shares = np.where(np.arange(len(weights)) == last, 0.5, 1.0)
    return weights * shares, covariance * np.outer(shares, shares)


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
