"""Following a collection: list it, watch it, and start over when the watch expires."""

import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from typing import Generic, TypeVar

from kube.client import NO_REPLY, ApiError, Client, Query
from kube.objects import Json, key_of
from kube.pacing import Pacer
from runtime.logs import logger

T = TypeVar("T")

NOT_ENDED = {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"}
ON_A_NODE = {"fieldSelector": f"{NOT_ENDED['fieldSelector']},spec.nodeName!="}
BOUND = {"fieldSelector": "spec.nodeName!="}
UNBOUND = {"fieldSelector": "spec.nodeName=,status.phase=Pending"}
UNAVAILABLE = (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)
# The second is a version from the future, which a restored or lagging server reports.
_EXPIRED = (HTTPStatus.GONE, HTTPStatus.GATEWAY_TIMEOUT)

_log = logger("watch")

_FIRST_DELAY = 0.2
_LONGEST_DELAY = 5.0
# A proxy that ends every watch at once must not make this spin.
_SECONDS_BETWEEN_WATCHES = 0.01
# Times a watch's length. After so long a silence, its connection is dead.
_LONGEST_SILENCE = 1.25


@dataclass(eq=False)
class Watch(Generic[T]):
    """Calls `on_change(key, value)` from its own thread; a value of None is a deletion.

    `parse` trims each object to what the caller needs, or returns None to treat it as absent.
    After a new list, unchanged objects are reported again.
    """

    client: Client
    path: str
    parse: Callable[[Json], T | None]
    on_change: Callable[[str, T | None], None]
    query: Query | None = None
    watch_seconds: int = 60
    """The server ends each watch after this long, so a longer silence is a dead connection."""
    is_optional: bool = False
    """If it is forbidden or not served, it counts as empty, and is asked for again each minute."""

    def __post_init__(self) -> None:
        self._keys: set[str] = set()
        self._version: str | None = None
        self._stopped = threading.Event()
        self._delay = _FIRST_DELAY
        self._pacer = Pacer()
        self.synced = threading.Event()
        """Set once the first list has been reported in full."""
        self.is_unavailable = False
        self.is_current = False
        """False from any fault until the watch is open again."""
        self.failing_for = 0.0
        """From the first to the latest of a run of faults. A watch that soon fails ends no run."""
        self._failed_at = 0.0
        self._opened_at = 0.0

    def start(self) -> None:
        threading.Thread(target=self._run, name=f"watch {self.path}", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _run(self) -> None:
        while not self._stopped.is_set():
            try:
                self._follow(self._version or self._list())
            except ApiError as error:
                if self._stopped.is_set():
                    return
                if self.is_optional and error.status in UNAVAILABLE:
                    self._do_without(error)
                    continue
                if error.status in _EXPIRED:
                    self._version = None
                _log.warning("watch interrupted", path=self.path, error=str(error))
                self._back_off(error.retry_after)
            except Exception:
                _log.exception("watch failed", path=self.path)
                self._version = None
                self._back_off(0.0)

    def _do_without(self, error: ApiError) -> None:
        if not self.is_unavailable:
            _log.info("going on without a collection", path=self.path, error=str(error))
        for key in list(self._keys):
            self._report(key, None)
        self._version = None
        self.failing_for = 0.0
        self._failed_at = 0.0
        self.is_current = True
        self.is_unavailable = True
        self._stopped.wait(self.watch_seconds)

    def _back_off(self, at_least: float) -> None:
        now = time.monotonic()
        if not self._failed_at or (self.is_current and now - self._opened_at > _LONGEST_DELAY):
            self._failed_at = now
        self.is_current = False
        self.failing_for = now - self._failed_at
        self._stopped.wait(max(at_least, self._delay * random.uniform(0.5, 1.0)))
        self._delay = min(self._delay * 2, _LONGEST_DELAY)

    def _list(self) -> str:
        listed: set[str] = set()
        version = ""
        for page in self.client.pages(self.path, self.query):
            version = page["metadata"]["resourceVersion"]
            for obj in page["items"] or ():
                listed.add(key_of(obj))
                self._report(key_of(obj), obj)
        for key in self._keys - listed:
            self._report(key, None)
        self._version = version
        self.synced.set()
        return version

    def _follow(self, version: str) -> None:
        query = {
            **(self.query or {}),
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": version,
            "timeoutSeconds": self.watch_seconds,
        }
        silence = _LONGEST_SILENCE * self.watch_seconds
        self.client.stream(self.path, query, self._on_events, silence=silence)
        self._stopped.wait(_SECONDS_BETWEEN_WATCHES)

    def _on_events(self, events: list[Json]) -> None:
        if self._stopped.is_set():
            raise ApiError(NO_REPLY, "the watch was stopped")
        arrived = time.monotonic()
        for event in events:
            obj = event["object"]
            if event["type"] == "ERROR":
                self._version = None
                status = obj.get("code", HTTPStatus.INTERNAL_SERVER_ERROR)
                raise ApiError(status, obj.get("message", "the watch failed"))
            if event["type"] != "BOOKMARK":
                self._report(key_of(obj), None if event["type"] == "DELETED" else obj)
            self._version = obj["metadata"]["resourceVersion"]
            self._delay = _FIRST_DELAY
        self.is_unavailable = False
        if not self.is_current:
            self.is_current = True
            self.failing_for = 0.0
            self._opened_at = time.monotonic()
        if pause := self._pacer.pause_after(len(events), arrived=arrived, handled=time.monotonic()):
            self._stopped.wait(pause)

    def _report(self, key: str, obj: Json | None) -> None:
        try:
            value = None if obj is None else self.parse(obj)
        except Exception:
            _log.exception("skipped an unreadable object", path=self.path, object=key)
            return
        if self._stopped.is_set():
            return
        if value is not None:
            self._keys.add(key)
            self.on_change(key, value)
        elif key in self._keys:
            self._keys.remove(key)
            self.on_change(key, None)
