"""The scheduler's calls to the scorer beside it."""

from http import HTTPStatus

import urllib3

from runtime.logs import logger
from scheduler import metrics
from scoring.model import wire
from scoring.model.publication import Publication

_log = logger("scheduler")

_TIMEOUT = urllib3.Timeout(connect=1, read=3)
_LONGEST_QUOTE = 200


class ScorerClient:
    def __init__(self, url: str) -> None:
        self._url = url
        self._pool = urllib3.PoolManager(retries=False, timeout=_TIMEOUT)
        self._last: Publication | None = None
        self._is_up = True
        self._takes_statements = True

    def fetch(self) -> Publication | None:
        """None while the scorer is down. Only measurements cross every time."""
        known = [("known", version) for version in wire.versions_of(self._last)]
        try:
            reply = self._pool.request("GET", f"{self._url}/internal/publication", fields=known)
            if reply.headers.get("Content-Type") != wire.CONTENT_TYPE:
                raise ValueError(_described(reply))
            self._last = wire.decode(reply.data, self._last)
            self._is_up = True
        except (urllib3.exceptions.HTTPError, ValueError, TypeError, KeyError) as error:
            if self._is_up:
                _log.warning("the scorer is not answering", url=self._url, error=str(error))
            self._is_up = False
        metrics.SCORER_UP.set(self._is_up)
        return self._last if self._is_up else None

    def tell(self, statement: bytes, *, good_for: float) -> None:
        """Have it show the leader's accounts for so many seconds. No decision depends on this."""
        url = f"{self._url}/internal/statement?goodFor={good_for:g}"
        try:
            reply = self._pool.request("PUT", url, body=statement)
        except urllib3.exceptions.HTTPError:
            return
        is_refused = HTTPStatus.BAD_REQUEST <= reply.status < HTTPStatus.INTERNAL_SERVER_ERROR
        if is_refused and self._takes_statements:
            error = _described(reply)
            _log.warning(
                "the scorer will not show the leader's accounts", url=self._url, error=error
            )
        self._takes_statements = not is_refused


def _described(reply: urllib3.BaseHTTPResponse) -> str:
    return f"HTTP {reply.status}: {reply.data[:_LONGEST_QUOTE]!r}"
