"""What placed pods will add to an account, beyond what its reading shows.

A load that has not started counts in full. One that has started counts for at least a window, in
full for the first half and fading over the second, since no reading can show it sooner. For a
metric that is only ranked, that is all. For a budget or a limit, two more rules can make it longer.

**Until it shows.** A load may begin late, or ramp up, so it is waited for until it has *settled*:
for as long as its template's pods have taken, or for `warmUp`, and then a window. Each past
reading, plus the charges that had yet to settle then, is an upper bound on what is to come. The
least of those bounds holds. So whatever the reading rises by is no longer in flight.

**In case it comes back.** A load may pause. Each reading of the last `warmUp`, plus what has
started since and less what has ended, is a level that it may return to. The highest holds.
Where pods are measured one by one, each may also return to its own peak.

One reading cannot tell whose load it shows. So load from outside the pods that rises while they
are waited for is taken for theirs, and load that falls is taken for their pause.
"""

from typing import NamedTuple

import numpy as np

from scoring.model.arrays import Floats, Ints, Mask, ratio

# Of an account's span. A smaller fall is taken for noise.
_NOISE = 0.005
# No more can come back than pods draw, which the guessed part of a charge says nothing of.
_MOST_OVER_LEAST = 2.0
# Of what running pods draw. Their sum moves by this much with no pause.
_USUAL_SWING = 0.1
# Of the deepest recent fall: what is taken to have been paused all along.
_PAUSED_AT_THE_PEAK = 0.9


class Loads(NamedTuple):
    """Those of one metric or budget. Draws are toward the limit."""

    account: Ints
    start: Floats
    """Of one that is not running: the latest that it is expected to start."""
    ended: Floats
    """Infinite while it lasts."""
    is_running: Mask
    """Or was, when it ended."""
    is_stalled: Mask
    is_held: Mask
    """Whether it adds to a budget or a limit."""
    window: Floats
    took: Floats
    at_first: Floats
    lasting: Floats
    in_a_wave: Floats
    """With the margin for a wave. Loads that are held up may all start together."""
    least: Floats
    most: Floats
    dip: Floats
    """How far it is measured to be below its own recent peak."""
    throttled_by: Floats
    """This part of a fall is no pause. It comes back only when shedding lets it."""
    raised_by: Floats
    raised_at: Floats
    raise_is_inherited: Mask
    """What shedding has given back to it, when it last did, and whether under another leader."""

    @property
    def settles(self) -> Floats:
        return self.start + self.took + self.window

    def unseen_for(self, seconds: Floats, now: float) -> "Loads":
        """No reading has shown those that were new when their meters stopped. 0 is for no stop.

        Those that were older, and had yet to settle, are waited for that much longer.
        """
        took = self.took + np.where(self.settles > now - seconds, seconds, 0.0)
        is_unseen = self._is_unseen(self.start, seconds, now)
        return self._replace(is_running=self.is_running & ~is_unseen, took=took)

    def unseen_raises(self, seconds: Floats, now: float) -> Floats:
        """The same for raises, of loads that are not unseen as a whole."""
        # This also covers the time that it takes to see that a meter has stopped.
        seconds = np.where(self.raise_is_inherited, np.maximum(seconds, self.window / 2), seconds)
        is_unseen = self._is_unseen(self.raised_at, seconds, now)
        counts = is_unseen & self.is_held & self.is_running & np.isinf(self.ended)
        return np.where(counts, self.raised_by, 0.0)

    def _is_unseen(self, began: Floats, seconds: Floats, now: float) -> Mask:
        return (seconds > 0) & (began > now - seconds - self.window)

    def where(self, chosen: Mask) -> "Loads":
        positions = np.flatnonzero(chosen)
        return Loads._make(each[positions] for each in self)


class Readings(NamedTuple):
    """Those of the same metric or budget, by account. Higher is worse."""

    value: Floats
    as_of: Floats
    """Now, unless the value has stood still because its query is failing."""
    span: Floats
    times: Floats
    past: Floats
    """Times by accounts, the oldest first. NaN where there was no good reading."""


def in_flight(loads: Loads, readings: Readings, warm_up: float) -> Floats:
    """By account."""
    count = len(readings.value)
    is_live = np.isinf(loads.ended)
    age = readings.as_of[loads.account] - loads.start
    share_new = first_window(age, loads.window, is_running=loads.is_running)
    share_new = np.where(is_live & ~loads.is_stalled, share_new, 0.0)
    is_awaited = loads.is_held & is_live & ~loads.is_running
    is_watched = loads.is_held & loads.is_running

    # What is charged for doubt, and all of what is not held, lasts only through the first window.
    passing = loads.at_first - np.where(loads.is_held, loads.lasting, 0.0)
    while_new = share_new * passing
    while_awaited = np.maximum(while_new + loads.lasting, loads.in_a_wave)
    total = _sum(loads, np.where(is_awaited, while_awaited, while_new), count)
    if is_watched.any():
        total += _unshown(loads.where(is_watched), readings, warm_up)
    return total


def fading(age: Floats, window: Floats) -> Floats:
    """The share of a load that a reading may not show yet, that long after it began."""
    half_window = window / 2
    share: Floats = np.clip(1 - ratio(age - half_window, half_window, otherwise=1.0), 0.0, 1.0)
    return share


def first_window(age: Floats, window: Floats, *, is_running: Mask) -> Floats:
    # A load that never started has been counted in full for long enough already.
    return fading(np.where(is_running, age, age + window / 2), window)


def _unshown(loads: Loads, readings: Readings, warm_up: float) -> Floats:
    """Of loads that have started, some of which may have ended."""
    count = len(readings.value)
    age = readings.as_of[loads.account] - loads.start
    charge = np.where(np.isinf(loads.ended), loads.lasting, 0.0)
    unsettled = charge * fading(age - loads.took, loads.window)
    if not (warm_up and len(readings.times)):
        return _sum(loads, unsettled, count)

    # No past reading knows anything of a load that started after the last of them.
    is_known = loads.start <= readings.times[-1]
    unknown = _sum(loads, np.where(is_known, 0.0, unsettled), count)
    too_new = _sum(loads, np.where(is_known, charge * fading(age, loads.window), 0.0), count)
    waited_for = _sum(loads, np.where(is_known, unsettled, 0.0), count)
    may_pause = np.minimum(charge, _MOST_OVER_LEAST * loads.least)
    running = _sum(loads, np.where(is_known, may_pause, 0.0), count)

    known = loads.where(is_known)
    throttled_by = _sum(known, np.where(np.isinf(known.ended), known.throttled_by, 0.0), count)
    readings = readings._replace(value=readings.value + throttled_by)
    to_show = np.fmin(waited_for, _most_to_come(known, readings) - readings.value)
    paused = np.minimum(running, _paused(known, readings, warm_up, running))
    # What a throttled pod drew before is only an estimate, so there no fall passes for a pause.
    paused = np.fmax(np.where(throttled_by > 0, 0.0, paused), _sum(known, known.dip, count))
    unshown: Floats = unknown + np.fmax(np.maximum(too_new, to_show), paused)
    return unshown


def _most_to_come(loads: Loads, readings: Readings) -> Floats:
    """By account: the least of the bounds that past readings give. Infinite without any."""
    is_live = np.isinf(loads.ended)
    # One that ended before it had settled is left out: it will add nothing more.
    stays = loads.ended >= loads.settles
    unsettled = _sums_until(loads.settles, np.where(stays, loads.lasting, 0.0), loads, readings)
    bounds = readings.past + unsettled - _freed_since(loads, readings)

    # Other load drifts, so no reading is used from before the last with nothing to wait for.
    live = np.where(is_live, 1.0, 0.0)
    waited_for = _sums_until(loads.settles, live, loads, readings)
    waited_for -= _sums_until(loads.start, live, loads, readings)
    is_clean = (waited_for == 0) & np.isfinite(readings.past)
    later_clean = _from_the_end(is_clean.astype(float)) - is_clean
    least: Floats = np.fmin.reduce(bounds, where=later_clean == 0, initial=np.inf)
    return least


def _freed_since(loads: Loads, readings: Readings) -> Floats | float:
    """Times by accounts: the falls since each reading that the ends of settled loads explain.

    Their charges will not do, since a pod may draw less than it is charged.
    """
    ended = loads.where(np.isfinite(loads.ended))
    if not len(ended.account):
        return 0.0
    # A reading's fall is the one from it to the next, so an end shows from the reading before it.
    before = np.maximum(np.searchsorted(readings.times, ended.ended) - 1, 0)
    first = np.minimum(readings.times[before], ended.ended)

    def showing(amounts: Floats) -> Floats:
        until_gone = _sums_until(ended.ended + ended.window, amounts, ended, readings)
        return until_gone - _sums_until(first, amounts, ended, readings)

    had_settled = ended.ended >= ended.settles
    of_settled = showing(np.where(had_settled, ended.lasting, 0.0))
    of_others = showing(np.where(had_settled, 0.0, ended.lasting))
    falls = -np.diff(readings.past, axis=0, append=np.nan) - of_others - _NOISE * readings.span
    return _from_the_end(np.minimum(np.fmax(falls, 0.0), of_settled))


def _paused(loads: Loads, readings: Readings, warm_up: float, running: Floats) -> Floats:
    """By account. Minus infinity without any reading."""
    is_live = np.isinf(loads.ended)
    gone = np.where(is_live, 0.0, loads.most)
    is_recent = readings.times[:, np.newaxis] >= readings.as_of - warm_up
    # Of those that have ended, only the ones that had started were in a reading.
    recent = np.where(is_recent, readings.past, np.nan)
    recent += _sums_until(loads.start, gone, loads, readings)
    # Each reading without them, were they in it for as long as they could be, or as short.
    at_least = recent - _sums_until(loads.ended + loads.window, gone, loads, readings)
    at_most = recent - _sums_until(loads.ended, gone, loads, readings)

    def fall_from_the_highest(added: Floats) -> Floats:
        started_since = _sums_until(loads.start, np.where(is_live, added, 0.0), loads, readings)
        highest: Floats = np.fmax.reduce(at_least + started_since, initial=-np.inf)
        return highest - _NOISE * readings.span - readings.value

    swing = _USUAL_SWING * running
    paused = fall_from_the_highest(loads.least)
    if (paused > swing).any():
        # A pause hides what new loads have shown. The deeper, the more of their charge counts.
        as_charged = fall_from_the_highest(np.maximum(loads.lasting, loads.least))
        paused = np.minimum(as_charged, paused + np.maximum(paused - swing, 0.0))

    # Where pods pause, some were paused even at the highest reading.
    deepest = np.fmax.reduce(np.fmax.accumulate(at_least) - at_most, initial=0.0)
    hidden: Floats = _PAUSED_AT_THE_PEAK * np.maximum(deepest - swing, 0.0)
    return paused + hidden


def _sum(loads: Loads, amounts: Floats, count: int) -> Floats:
    return np.bincount(loads.account, amounts, count).astype(float)


def _sums_until(until: Floats, amounts: Floats, loads: Loads, readings: Readings) -> Floats:
    """Times by accounts: each load's amount counts at the readings that are before `until`."""
    times, accounts = readings.past.shape
    readings_before = np.searchsorted(readings.times, until)
    cells = readings_before * accounts + loads.account
    sums = np.bincount(cells, amounts, (times + 1) * accounts).reshape(times + 1, accounts)
    return _from_the_end(sums[1:].astype(float))


def _from_the_end(amounts: Floats) -> Floats:
    """For each time, the sum of its amounts and all later ones."""
    sums: Floats = np.cumsum(amounts[::-1], axis=0)[::-1]
    return sums
