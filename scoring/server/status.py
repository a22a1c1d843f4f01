"""What the page shows beside the ranking: the status, and each budget's last hour."""

import math
import threading
import time

from kube.client import Client
from kube.objects import Json
from scoring.server.access import NAMES_WITHHELD
from scoring.server.activity import Activity, is_over, read_activity
from scoring.server.last_hour import LastHour

_MOST_PLOTS = 24
_MOST_ROWS = 100
_MOST_ACCOUNTS = 500
# Listing events is costly to the API server, however many pages are open.
_ACTIVITY_SECONDS = 10.0


class StatusKeeper:
    def __init__(self, client: Client, scheduler_name: str) -> None:
        self.last_hour = LastHour()
        self._client = client
        self._scheduler_name = scheduler_name
        self._activity = Activity()
        self._read_at = -math.inf
        self._reading = threading.Lock()

    def for_page(self, standing: Json, search: str, *, with_names: bool) -> Json:
        activity = Activity(problems=[NAMES_WITHHELD])
        if with_names:
            self._refresh_activity()
            activity = self._activity
        whole = activity.beside(standing, search)
        over_budget = list(filter(is_over, whole["budgets"]))
        lists = {name: each for name, each in whole.items() if isinstance(each, list)}
        return {
            **whole,
            **{name: each[:_MOST_ROWS] for name, each in lists.items()},
            "budgets": self._accounts(whole["budgets"], search),
            "overBudget": over_budget[:_MOST_ROWS],
            "totals": {
                **{name: len(each) for name, each in lists.items()},
                "overBudget": len(over_budget),
                "evictions": activity.eviction_count,
                "waiting": sum(each["count"] for each in activity.waiting),
            },
        }

    def _accounts(self, budgets: list[Json], search: str) -> list[Json]:
        found = [each for each in budgets if search in f"{each['name']} at {each['site']}".lower()]
        now = time.monotonic()
        for each in found[:_MOST_PLOTS]:
            each["history"] = self.last_hour.of((each["name"], each["site"]), now)
        return found[:_MOST_ACCOUNTS]

    def _refresh_activity(self) -> None:
        """While one request reads, the others make do with what there is."""
        is_due = time.monotonic() - self._read_at >= _ACTIVITY_SECONDS
        if is_due and self._reading.acquire(blocking=False):
            try:
                self._activity = read_activity(self._client, self._scheduler_name)
                self._read_at = time.monotonic()
            finally:
                self._reading.release()
