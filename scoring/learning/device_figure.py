"""What a new workload is charged for a device, where no usage query shows what devices do.

Jobs with devices are few, large and unlike each other, and nearly each is a workload of its own. So
the mean that a fit gives is not enough. Each floor here is one way in which the next wave may draw
more than the last.
"""

from collections import deque

import numpy as np

from scoring.learning.device_rises import DeviceDraws
from scoring.learning.response import Response, doubt_of_a_newcomer

# Late loads correct a figure only once a whole wave is in, and a few jobs may all be light ones.
# So a wave has at most this many devices for each one that has been seen.
_GROWTH = 3.0
# An idle server draws more than an eighth of what its devices can add.
_MOST_OVER_IDLE = 8.0


class DeviceFigure:
    """For one kind of device, under one budget or limit."""

    def __init__(self, steps_per_warm_up: float) -> None:
        steps = round(steps_per_warm_up) + 1
        self._headrooms = deque[float](maxlen=steps)
        self._readings = deque[float](maxlen=steps)
        """These two go back through a warm-up."""
        self._idle = np.inf
        """The lowest median of those readings, which one partial scrape cannot move."""

    def observe(self, headroom: float, reading: float) -> None:
        """`reading` is a budget's, for each device that it covers, or else NaN."""
        self._headrooms.append(headroom)
        if reading > 0:
            self._readings.append(reading)
            self._idle = min(self._idle, float(np.median(self._readings)))

    def cautious(
        self, as_fitted: float, *, response: Response, draws: DeviceDraws, tried: int, guess: float
    ) -> float:
        """`tried` is how many workloads have been through a warm-up or a life."""
        as_shown = min(as_fitted, response.likely) if response.has_shown else 0.0
        floor = max(
            draws.if_they_go_on(response.watched, guess),
            self._for_a_hungrier_job(max(tried, draws.templates), guess),
            self._for_a_small_wave(max(response.proven, draws.devices)),
        )
        return max(draws.bounding(as_fitted), as_shown, min(floor, guess))

    def within_what_idle_allows(self, figure: float) -> float:
        return min(figure, _MOST_OVER_IDLE * self._idle)

    def _for_a_hungrier_job(self, workloads: int, guess: float) -> float:
        """A few notebooks that leave their devices idle say little of a training job."""
        return self.within_what_idle_allows(doubt_of_a_newcomer(workloads) * guess)

    def _for_a_small_wave(self, devices: float) -> float:
        """The wave's own load takes up the headroom, well before that wave has been watched."""
        return max(self._headrooms) / (_GROWTH * devices) if devices else 0.0
