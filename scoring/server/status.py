"""What the page shows beside the ranking: the status, and each budget's last hour."""

import math
import threading
import time
from collections import deque
from typing import NamedTuple

import numpy as np

from kube.client import Client
from kube.objects import Json
from scoring.model.arrays import Floats
from scoring.model.publication import SiteKey
from scoring.model.snapshot import Snapshot
from scoring.server.access import NAMES_WITHHELD
from scoring.server.activity import Activity, read_activity

_HOUR = 3600.0
_POINT_SECONDS = 15.0
# The first few points come sooner, so that a new scorer has something to plot.
_FIRST_POINTS = 10
_FIRST_POINT_SECONDS = 1.0
_MOST_PLOTS = 24
_MOST_ROWS = 100
# Listing events is costly to the API server, however many pages are open.
_ACTIVITY_SECONDS = 10.0


class _Point(NamedTuple):
    at: float
    sites: dict[SiteKey, int]
    figures: Floats
    """What is measured, what is in flight and the tolerance, by site."""


class StatusKeeper:
    def __init__(self, client: Client, scheduler_name: str) -> None:
        self._client = client
        self._scheduler_name = scheduler_name
        self._points: deque[_Point] = deque()
        self._activity = Activity()
        self._read_at = -math.inf
        self._reading = threading.Lock()

    def wants_point(self, now: float) -> bool:
        pause = _POINT_SECONDS if len(self._points) > _FIRST_POINTS else _FIRST_POINT_SECONDS
        return not self._points or now - self._points[-1].at >= pause

    def add_point(self, snapshot: Snapshot, now: float) -> None:
        sites = snapshot.budgets.layout.site_numbers
        if self._points and self._points[-1].sites == sites:
            sites = self._points[-1].sites  # One copy serves, however often the fleet changes.
        account = snapshot.budgets.shown()
        figures = np.array([account.measured, account.in_flight, account.tolerance])
        self._points.append(_Point(at=now, sites=sites, figures=figures))
        while now - self._points[0].at > _HOUR:
            self._points.popleft()

    def for_page(self, standing: Json, *, with_names: bool) -> Json:
        activity = Activity(problems=[NAMES_WITHHELD])
        if with_names:
            self._refresh_activity()
            activity = self._activity
        whole = activity.beside(standing)
        now = time.monotonic()
        points = list(self._points)
        for budget in whole["budgets"][:_MOST_PLOTS]:
            key = (budget["name"], budget["site"])
            budget["history"] = [
                [round(point.at - now), *point.figures[:, point.sites[key]].tolist()]
                for point in points
                if key in point.sites
            ]
        lists = {name: each for name, each in whole.items() if isinstance(each, list)}
        return {
            **{name: each[:_MOST_ROWS] for name, each in lists.items()},
            "totals": {name: len(each) for name, each in lists.items()},
            "leader": whole["leader"],
        }

    def _refresh_activity(self) -> None:
        """While one request reads, the others make do with what there is."""
        is_due = time.monotonic() - self._read_at >= _ACTIVITY_SECONDS
        if is_due and self._reading.acquire(blocking=False):
            try:
                self._activity = read_activity(self._client, self._scheduler_name)
                self._read_at = time.monotonic()
            finally:
                self._reading.release()
