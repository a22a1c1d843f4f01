"""What a device draws, from how far its node's meter rises when a pod with devices starts.

A GPU job dwarfs its node's noise, so a before-and-after comparison of peaks is nearly exact. A
regression is not, as it takes each job's own delay and pauses for noise. Jobs also differ, and the
next wave may be all of the hungriest kind. So this gives the highest draw, and not the mean.

It leaves out a node on which a pod ends meanwhile, or another template's starts.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scoring.learning.lives import FIRST_MINUTES_BAND, Moves
from scoring.learning.response import Response, if_it_goes_on
from scoring.learning.signals import Recent
from scoring.learning.step_sums import Inputs
from scoring.model.arrays import Floats, Ints, Mask, any_row

_TEMPLATES_KEPT = 20
# The level before a start is the highest of so many windows, since other pods may be pausing.
_WINDOWS_BEFORE = 2.0
# A load is on in full once it has risen by less than this share for so many windows.
_STILL_WITHIN = 0.05
_WINDOWS_OF_STILLNESS = 1.5
# Of the first guess. A device that draws less has yet to be put to work.
_AT_WORK = 0.1


class Peak(NamedTuple):
    """Of one template's pods."""

    for_a_device: float
    devices: float
    revision: str


class Risen(NamedTuple):
    """What a template's pods draw for each device, on the usual node."""

    likely: float
    most: float
    """Its job may have a busier phase to come, so this is the highest of any template's."""


class DeviceDraws(NamedTuple):
    """For one kind of device, on the usual node."""

    highest: float
    templates: int
    devices: float

    def bounding(self, figure: float) -> float:
        """For a template that is yet to be seen."""
        if not self.templates:
            return figure
        # The chance that all of those were light jobs halves with each, and so does the margin.
        for_the_unseen = self.highest * (1 + 2 / 2**self.templates)
        return max(min(figure, for_the_unseen), self.highest)

    def if_they_go_on(self, watched: float, guess: float) -> float:
        """The first jobs may still be in a light first phase."""
        return max(self.highest, min(guess, if_it_goes_on(self.highest, watched)))


@dataclass(kw_only=True)
class _Rise:
    """One node's, since pods started on it."""

    pool: int
    template: str
    revision: str
    before: float
    devices: float = 0.0
    height: float = 0.0
    height_when_still: float = 0.0
    still_steps: int = 0


class DeviceRises:
    def __init__(self, is_device: Mask, steps_per_window: float) -> None:
        """`is_device` is by pool."""
        self._is_device = is_device
        self._steps_per_window = steps_per_window
        self._levels = Recent(round(_WINDOWS_BEFORE * steps_per_window) + 1)
        self._steps_since_an_end: dict[Hashable, int] = {}
        """By node, for as long as its meter may still show the pod."""
        self._rises: dict[Hashable, _Rise] = {}
        self._peaks = defaultdict[int, dict[str, Peak]](dict)
        """By pool and template. The latest comes last."""

    def draws_of(self, pool: int, revision: str | None = None) -> DeviceDraws:
        peaks = [each for each in self._peaks[pool].values() if revision in (None, each.revision)]
        return DeviceDraws(
            highest=max((each.for_a_device for each in peaks), default=0.0),
            templates=len(peaks),
            devices=sum(each.devices for each in peaks),
        )

    def by_template(self, pools: Sequence[Response], guesses: Floats) -> dict[str, Risen]:
        found: dict[str, Risen] = {}
        for pool, peaks in self._peaks.items():
            most = self.draws_of(pool).if_they_go_on(pools[pool].watched, guesses.item(pool))
            found |= {name: Risen(peak.for_a_device, most) for name, peak in peaks.items()}
        return found

    def observe(self, inputs: Inputs, moves: Moves, guesses: Floats) -> None:
        """`guesses` are by pool, for one device."""
        accounts = inputs.account_of[moves.column]
        self._note_levels(inputs, accounts[moves.has_ended & (accounts >= 0)])
        with_devices = accounts[self._is_device[moves.pool] & (accounts >= 0)]
        by_account = defaultdict[int, list[int]](list)
        for position in np.flatnonzero(np.isin(accounts, with_devices)).tolist():
            by_account[accounts.item(position)].append(position)

        rises = {}
        for account, positions in by_account.items():
            own = np.array(positions)
            if rise := self._followed(account, own, inputs, moves):
                rises[inputs.keys[account]] = rise
                if not _is_young(moves, own).any():
                    self._note_peak(rise, guesses.item(rise.pool))
        self._rises = rises

    def _note_levels(self, inputs: Inputs, with_an_end: Ints) -> None:
        """No level from before a pod ended, or from the window after, is kept."""
        steps = {key: count + 1 for key, count in self._steps_since_an_end.items()}
        steps |= {inputs.keys[account]: 0 for account in with_an_end.tolist()}
        self._steps_since_an_end = {
            key: count for key, count in steps.items() if count < self._steps_per_window
        }
        is_falling = np.array([key in self._steps_since_an_end for key in inputs.keys], dtype=bool)
        self._levels.push(inputs.keys, inputs.values.copy())
        for level in self._levels.past:
            level[is_falling] = np.nan

    def _followed(self, account: int, own: Ints, inputs: Inputs, moves: Moves) -> _Rise | None:
        """`own` are the positions of the node's moves. None where no rise can be told apart."""
        *earlier, level = (each.item(account) for each in self._levels.past)
        rise = self._rises.get(inputs.keys[account])
        started = own[moves.has_started[own]]
        are_all_new = len(started) == np.count_nonzero(_is_young(moves, own))
        if len(started) and are_all_new:
            first = started.item(0)
            before = float(np.fmax.reduce(earlier, initial=np.nan))
            rise = _Rise(
                pool=moves.pool.item(first),
                template=moves.templates[first],
                revision=moves.revisions[first],
                before=before,
            )
        if rise is None or np.isnan(level - rise.before):
            return None
        are_alike = all(moves.templates[each] == rise.template for each in started.tolist())
        if not (self._is_device[rise.pool] and are_alike):
            return None

        weights = inputs.weights[rise.pool, moves.column[started]]
        rise.devices += float(weights @ moves.size[started])
        # One reading alone may be a spike.
        rise.height = max(rise.height, min(level, earlier[-1]) - rise.before)
        rise.still_steps += 1
        if rise.height > (1 + _STILL_WITHIN) * rise.height_when_still:
            rise.height_when_still = rise.height
            rise.still_steps = 0
        return rise

    def _note_peak(self, rise: _Rise, guess: float) -> None:
        for_a_device = rise.height / rise.devices
        peak = Peak(for_a_device=for_a_device, devices=rise.devices, revision=rise.revision)
        is_still = rise.still_steps >= _WINDOWS_OF_STILLNESS * self._steps_per_window
        peaks = self._peaks[rise.pool]
        # A busier phase counts at once. Pods would else be let in on the first, while it settles.
        is_known = rise.template in peaks
        if not (is_known or (is_still and peak.for_a_device >= _AT_WORK * guess)):
            return
        peaks[rise.template] = max(peak, peaks.pop(rise.template, peak))
        if len(peaks) > _TEMPLATES_KEPT:
            del peaks[next(iter(peaks))]


def _is_young(moves: Moves, chosen: Ints) -> Mask:
    """Whether each may still be loading its job."""
    return any_row(moves.progress[chosen, : FIRST_MINUTES_BAND + 1].T > 0)
