"""What the page shows beside the ranking: the status, and each budget's last hour."""

import threading
import time
from collections import deque

import numpy as np

from kube.client import Client
from kube.objects import Json
from scoring.model.arrays import Floats
from scoring.model.snapshot import Snapshot
from scoring.server.activity import Activity, read_activity
from scoring.server.standing import standing

_HOUR = 3600.0
_MOST_POINTS = 240
_MOST_PLOTS = 24
_MOST_ROWS = 100
# Listing events is costly to the API server, however many pages are open.
_ACTIVITY_SECONDS = 10.0


class StatusKeeper:
    def __init__(self, client: Client, scheduler_name: str) -> None:
        self._client, self._scheduler_name = client, scheduler_name
        self._points: deque[tuple[float, dict[tuple[str, str], int], Floats]] = deque()
        """Each with its sites' columns."""
        self._activity, self._read_at = Activity([], [], {}, []), -_ACTIVITY_SECONDS
        self._reading = threading.Lock()

    def wants_point(self, now: float) -> bool:
        """They come sooner at first, so that a new scorer has something to plot."""
        pause = _HOUR / _MOST_POINTS if len(self._points) > 10 else 1.0
        return not self._points or now - self._points[-1][0] >= pause

    def add_point(self, snapshot: Snapshot, now: float) -> None:
        columns = {key: at for at, key in enumerate(snapshot.budgets.site_keys)}
        last, spending = self._points[-1][1] if self._points else None, snapshot.spending
        figures = np.array([spending.values, spending.in_flight, spending.tolerances])
        self._points.append((now, last if last and last == columns else columns, figures))
        while now - self._points[0][0] > _HOUR:
            self._points.popleft()

    def for_page(self, snapshot: Snapshot) -> Json:
        # While one request reads, the others make do with what there is.
        if time.monotonic() - self._read_at >= _ACTIVITY_SECONDS and self._reading.acquire(False):
            try:
                self._activity = read_activity(self._client, self._scheduler_name)
                self._read_at = time.monotonic()
            finally:
                self._reading.release()
        whole, now, points = (
            self._activity.beside(standing(snapshot)),
            time.monotonic(),
            list(self._points),
        )
        for budget in whole["budgets"][:_MOST_PLOTS]:
            key = budget["name"], budget["site"]
            budget["history"] = [
                [round(at - now), *figures[:, columns[key]].tolist()]
                for at, columns, figures in points
                if key in columns
            ]
        lists = {name: each for name, each in whole.items() if isinstance(each, list)}
        totals = {name: len(each) for name, each in lists.items()}
        return {name: each[:_MOST_ROWS] for name, each in lists.items()} | {"totals": totals}
