"""Each budget's last hour, for the page. A point has the worst of the readings in its time."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from scoring.model.arrays import Floats
from scoring.model.publication import SiteKey
from scoring.model.snapshot import Snapshot

_HOUR = 3600.0
_POINT_SECONDS = 15.0
# The first points cover less, so that a new scorer has something to plot.
_FIRST_POINTS = 15
_LOOKS_PER_POLL = 2
_SHORTEST_LOOK_SECONDS = 1.0


class _Point(NamedTuple):
    at: float
    sites: dict[SiteKey, int]
    figures: Floats
    """What is measured, what is in flight and the tolerance, by site."""


class LastHour:
    def __init__(self) -> None:
        self.due = -math.inf
        self._points: deque[_Point] = deque()

    def note(self, snapshot: Snapshot, now: float) -> None:
        seconds = snapshot.publication.responses.scrape_interval / _LOOKS_PER_POLL
        self.due = now + min(max(seconds, _SHORTEST_LOOK_SECONDS), _POINT_SECONDS)
        account = snapshot.budgets.shown()
        # A failing query's last values go on serving, but they are no measurement.
        measured = np.where(snapshot.measured.budget_is_fresh, account.measured, np.nan)
        figures = np.array([measured, account.in_flight, account.tolerance])
        self.add(snapshot.budgets.layout.site_numbers, figures, now)

    def add(self, sites: dict[SiteKey, int], figures: Floats, now: float) -> None:
        points = self._points
        if points and points[-1].sites == sites:
            last = points[-1]
            sites = last.sites  # One copy serves, however often the fleet changes.
            if len(points) > _FIRST_POINTS and now - last.at < _POINT_SECONDS:
                is_worse = _badness(figures) > _badness(last.figures)
                points[-1] = last._replace(figures=np.where(is_worse, figures, last.figures))
                return
        points.append(_Point(at=now, sites=sites, figures=figures))
        while now - points[0].at > _HOUR:
            points.popleft()

    def of(self, key: SiteKey, now: float) -> list[list[float]]:
        """Each entry has its time from now, and then its figures."""
        return [
            [round(point.at - now, 1), *point.figures[:, point.sites[key]].tolist()]
            for point in list(self._points)
            if key in point.sites
        ]


def _badness(figures: Floats) -> Floats:
    """By site. No reading is worse than one within the tolerance, and better than a breach."""
    measured, _, tolerance = figures
    badness: Floats = np.nan_to_num(measured - tolerance, nan=math.ulp(0.0))
    return badness
