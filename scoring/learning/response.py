"""What a fit says that a pod draws, and how far that may be relied on.

A load that has yet to begin looks like none, and a light first phase looks like the whole. So:

- A figure counts only as far as it is *proven*: by pods whose load has shown, or that were watched.
- Until a load has been *watched* through the warm-up or to its end, it is taken to go on rising at
  its average pace so far. One that has been seen for a quarter of the warm-up may yet quadruple.
"""

import math
from typing import NamedTuple

from scoring.learning.bounds import MOST_OVER_LIKELY
from scoring.learning.lives import BAND_ENDS
from scoring.learning.waves import Room, for_a_late_wave, for_a_small_wave

# Of the whole draw. With a smaller standard error, a template's own shape is clear.
_CLEAR = 0.15
# While it is new, what a template has shown falls at this share of the usual pace.
_SLOWER_WHILE_NEW = 0.1
# Times its pool's draw. A template that could be hiding more is kept just short of watched.
_FAR_LARGER = 2.0
_ALL_BUT_WATCHED = 0.99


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
    only_pauses: bool = False
    """Its load is all there at once, and takes time only to pause and come back."""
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
        if self.is_clear or self.so_far <= _FAR_LARGER * as_its_pool:
            return self
        return self._replace(watched=min(self.watched, _ALL_BUT_WATCHED))

    def beside_a_late_outlier(self) -> "Response":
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
            shown = fall**_SLOWER_WHILE_NEW * last.likely if last.has_shown else -math.inf
            if shown <= self.likely:
                return self
            return self._replace(likely=shown, most=max(self.most, shown), has_shown=True)
        return self._replace(
            most=max(self.most, fall * last.most), took=max(self.took, fall * last.took)
        )

    def cautious(self, guess: float, room: Room) -> float:
        """It rises as soon as the reading does, and falls from the guess only as it is proven."""
        most = min(self.most, max(guess, MOST_OVER_LIKELY * self.likely))
        if not self.proven:
            return max(most, guess) if self.has_shown else guess
        if self.took and not self.only_pauses:
            most *= for_a_late_wave(room, drawn=most * self.proven)
        in_doubt = max(for_a_small_wave(room, proven=self.proven), self._yet_to_come(room))
        return max(most, min(guess, in_doubt))

    def _yet_to_come(self, room: Room) -> float:
        if not self.is_watched:
            return self.if_it_goes_on
        if not self.proven_late:
            return 0.0
        # The first few pods may have been too faint to show a later phase.
        return min(self.so_far, for_a_small_wave(room, proven=self.proven_late))


def if_it_goes_on(so_far: float, watched: float) -> float:
    return so_far / watched if watched else math.inf


def doubt_of_a_newcomer(workloads_tried: int) -> float:
    """From 0 to 1: how far a new template's charge lies from its pool's figure to the first guess.

    It is twice the chance that the newcomer is busier than all of those, were they in no order.
    """
    return min(2 / (workloads_tried + 1), 1.0)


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
