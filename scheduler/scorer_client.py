"""The scheduler's side of the scorer's bulk protocol."""

from collections.abc import Iterable

import orjson
import urllib3

from kube.resources import Resources
from scoring.model import wire
from scoring.model.board import Board, Layout, Readings

_TIMEOUT = urllib3.Timeout(connect=1.0, read=3.0)


class ScorerUnavailableError(Exception):
    pass


class ScorerClient:
    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")
        self._pool = urllib3.PoolManager(retries=False, timeout=_TIMEOUT)
        self._layout: Layout | None = None

    def fetch_board(
        self, claims: Iterable[tuple[str, str, Resources, bool]]
    ) -> tuple[Board, list[str]]:
        """Send every open claim; get a board that counts them, and the UIDs now settled.

        Each call replaces the scorer's claims, so neither side has anything to recover after
        a restart or a lost reply. The layout crosses only when it has changed.
        """
        request = {"claims": list(claims), "layout": self._layout and self._layout.version}
        try:
            reply = self._pool.request(
                "POST",
                f"{self.url}/internal/board",
                body=orjson.dumps(request),
                headers={"Content-Type": "application/json"},
            )
            if reply.headers.get("Content-Type") != wire.CONTENT_TYPE:
                detail = reply.data[:200].decode(errors="replace")
                raise ScorerUnavailableError(f"HTTP {reply.status}: {detail}")
            parts = wire.decode(reply.data)
            layout = Layout(**parts["layout"]) if "layout" in parts else self._layout
            if layout is None:
                raise ScorerUnavailableError("the reply has no layout")
            board = Board(layout, Readings(**parts["readings"]))
        except (urllib3.exceptions.HTTPError, ValueError, TypeError, KeyError) as error:
            raise ScorerUnavailableError(str(error)) from error
        self._layout = layout
        return board, parts["claims"]["settled"]
