"""The scheduler's calls to the scorer beside it."""

import threading
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import urlencode

import pycurl

from runtime.logs import logger
from scheduler import metrics
from scoring.model import wire
from scoring.model.publication import Publication

_log = logger("scheduler")

_CONNECT_SECONDS = 1
_EXCHANGE_SECONDS = 4
_LONGEST_QUOTE = 200


class _Reply(NamedTuple):
    status: int
    content_type: str | None
    body: bytes

    def described(self) -> str:
        return f"HTTP {self.status}: {self.body[:_LONGEST_QUOTE]!r}"


class _Connection(threading.local):
    """The loop and the election each have their own."""

    def __init__(self) -> None:
        self.curl = pycurl.Curl()
        self.curl.setopt(pycurl.CONNECTTIMEOUT, _CONNECT_SECONDS)
        self.curl.setopt(pycurl.TIMEOUT, _EXCHANGE_SECONDS)
        self.curl.setopt(pycurl.NOSIGNAL, True)
        self.curl.setopt(pycurl.PROXY, "")
        self.curl.setopt(pycurl.HTTPHEADER, ["Expect:", "Content-Type:"])


class ScorerClient:
    def __init__(self, url: str) -> None:
        self._url = url
        self._connection = _Connection()
        self._last: Publication | None = None
        self._is_up = True
        self._takes_statements = True

    def fetch(self) -> Publication | None:
        """None while the scorer is down. Only measurements cross every time."""
        known = [("known", version) for version in wire.versions_of(self._last)]
        try:
            reply = self._send("GET", f"/internal/publication?{urlencode(known)}")
            if reply.content_type != wire.CONTENT_TYPE:
                raise ValueError(reply.described())
            self._last = wire.decode(reply.body, self._last)
            self._is_up = True
        except (pycurl.error, ValueError, TypeError, KeyError) as error:
            if self._is_up:
                _log.warning("the scorer is not answering", url=self._url, error=str(error))
            self._is_up = False
        metrics.SCORER_UP.set(self._is_up)
        return self._last if self._is_up else None

    def tell(self, statement: bytes, *, good_for: float) -> None:
        """Have it show the leader's accounts for so many seconds. No decision depends on this."""
        try:
            reply = self._send("PUT", f"/internal/statement?goodFor={good_for:g}", statement)
        except pycurl.error:
            return
        is_refused = HTTPStatus.BAD_REQUEST <= reply.status < HTTPStatus.INTERNAL_SERVER_ERROR
        if is_refused and self._takes_statements:
            error = reply.described()
            _log.warning(
                "the scorer will not show the leader's accounts", url=self._url, error=error
            )
        self._takes_statements = not is_refused

    def _send(self, method: str, target: str, body: bytes = b"") -> _Reply:
        curl = self._connection.curl
        curl.setopt(pycurl.URL, self._url + target)
        curl.setopt(pycurl.POSTFIELDS, body)
        curl.setopt(pycurl.CUSTOMREQUEST, method)
        content = curl.perform_rb()
        return _Reply(
            status=curl.getinfo(pycurl.RESPONSE_CODE),
            content_type=curl.getinfo(pycurl.CONTENT_TYPE),
            body=content,
        )
