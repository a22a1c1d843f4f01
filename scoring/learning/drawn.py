"""What a template's pods have drawn, from the curves of those that were measured one by one.

A node has few pods, and they may all be at their peaks at once. So a limit goes by each pod's own
peak. A budget adds up many, whose ups and downs cancel. So it goes by the peak of their mean curve.
"""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scoring.model.arrays import Floats

# A template's load is waited for until this share of it has come.
_MOST_OF_IT = 0.9
# Among so many pods, one that rises alone has changed its level, and says nothing of their start.
_ENOUGH_FOR_AN_OUTLIER = 3


class Curve(NamedTuple):
    """Of one pod, through its warm-up or as far as it has come."""

    node: str
    values: Floats
    """By slice of its age. Its latest value fills those that it has not reached."""
    age: float
    """Up to which the query has caught up with it."""
    peak: float
    took: float
    """Seconds until it last rose notably."""


class Drawn(NamedTuple):
    """In the query's unit."""

    mean: float
    spread: float
    """The standard deviation."""
    highest: float
    pods: int
    took: float | None
    """None until it has been watched, when all of these are only what has shown so far."""
    is_steady: bool = False
    """Some pod's load has stood still for a window."""
    highest_at_once: float = 0.0
    """The most that any pod drew from its very start. Only before it has been watched."""
    is_prompt: bool = False
    nodes: Sequence[str] = ()
    """Where each of the pods ran. Only a budget's figures have these two, once watched."""


class Seen(NamedTuple):
    """One template's pods, as each kind of account needs them."""

    apart: Drawn
    together: Drawn

    def under(self, *, is_budget: bool) -> Drawn:
        return self.together if is_budget else self.apart


def so_far(peaks: Sequence[float], *, is_steady: bool, highest_at_once: float) -> Seen:
    """Of a template that has yet to be watched."""
    drawn = _drawn(np.array(peaks), took=None)
    drawn = drawn._replace(is_steady=is_steady, highest_at_once=highest_at_once)
    return Seen(apart=drawn, together=drawn)


def apart(watched: Sequence[Curve], running: Sequence[float]) -> Drawn:
    """`running` are the peaks of the pods that run now."""
    peaks = np.array([each.peak for each in watched])
    return _drawn(_unless_outgrown(peaks, running), took=_time_for_most_peaks(watched))


def together(
    watched: Sequence[Curve], young: Sequence[Curve], running: Sequence[float], slice_ends: Floats
) -> Drawn:
    """`running` are the latest values of the pods that run now.

    `slice_ends` are the ages whose load the query has caught up with by the end of each slice.
    """
    values = np.array([each.values for each in watched])
    took = _time_for_the_mean(values, slice_ends)
    # Pods that have been waited for so long are evidence too, and there are often far more of them.
    curves = [*watched, *(each for each in young if each.age >= took)]
    values = np.array([each.values for each in curves])
    took = _time_for_the_mean(values, slice_ends)
    is_prompt = took <= slice_ends.item(_first_whole(slice_ends))
    if is_prompt:
        # Each pod's own time is finer than a slice.
        took = min(took, statistics.median(each.took for each in curves))
    at_the_peak = values[:, values.mean(axis=0).argmax()]
    drawn = _drawn(_unless_outgrown(at_the_peak, running), took=took)
    return drawn._replace(is_prompt=is_prompt, nodes=[each.node for each in curves])


def _drawn(values: Floats, took: float | None) -> Drawn:
    return Drawn(
        mean=float(values.mean()),
        spread=float(values.std()),
        highest=float(values.max()),
        pods=len(values),
        took=took,
    )


def _unless_outgrown(values: Floats, running: Sequence[float]) -> Floats:
    """The pods that run now may draw more than those that were watched did."""
    if not running or np.mean(running) <= values.mean():
        return values
    return np.append(running, values[len(running) :])


def _time_for_most_peaks(curves: Sequence[Curve]) -> float:
    left = _MOST_OF_IT * sum(each.peak for each in curves)
    took = 0.0
    for curve in sorted(curves, key=lambda each: each.took):
        if left <= 0:
            break
        left -= curve.peak
        took = curve.took
    return took


def _time_for_the_mean(values: Floats, slice_ends: Floats) -> float:
    """`values` are pods by slices."""
    first = _first_whole(slice_ends)
    if len(values) >= _ENOUGH_FOR_AN_OUTLIER:
        rises = values.max(axis=1) - values[:, first]
        values = np.delete(values, rises.argmax(), axis=0)
    mean = values.mean(axis=0)
    has_come = mean >= _MOST_OF_IT * mean.max()
    return slice_ends.item(max(int(has_come.argmax()), first))


def _first_whole(slice_ends: Floats) -> int:
    """The first slice that shows all of a load that came at once."""
    return int(np.searchsorted(slice_ends, 0.0))
