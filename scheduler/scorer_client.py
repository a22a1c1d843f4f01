"""Fetching what the scorer publishes."""

import urllib3

from runtime.logs import logger
from scheduler import metrics
from scoring.model.publication import CONTENT_TYPE, Publication

_log = logger("scheduler")


class ScorerClient:
    def __init__(self, url: str) -> None:
        self._url = url
        self._pool = urllib3.PoolManager(retries=False, timeout=urllib3.Timeout(connect=1, read=3))
        self._last: Publication | None = None
        self._is_up = True

    def fetch(self) -> Publication | None:
        """None while the scorer is down. Only measurements cross every time."""
        known = [("known", version) for version in self._last.versions] if self._last else None
        try:
            reply = self._pool.request("GET", f"{self._url}/internal/publication", fields=known)
            if reply.headers.get("Content-Type") != CONTENT_TYPE:
                raise ValueError(f"HTTP {reply.status}: {reply.data[:200]!r}")
            self._last, self._is_up = Publication.decode(reply.data, self._last), True
        except (urllib3.exceptions.HTTPError, ValueError, TypeError, KeyError) as error:
            if self._is_up:
                _log.warning("the scorer is not answering", url=self._url, error=str(error))
            self._is_up = False
        metrics.SCORER_UP.set(self._is_up)
        return self._last if self._is_up else None
