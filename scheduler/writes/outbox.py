"""Writes that nothing waits for. They go in the background, and are tried again after a fault."""

import threading
import time
from collections.abc import Callable
from http import HTTPStatus

from kube.client import ApiError, Client, Write
from runtime.logs import logger
from scheduler.writes.waves import Waves

_log = logger("scheduler")

_RETRY_SECONDS = 1.0
_SHORTEST_TRY_SECONDS = 0.01
# The pod has gone or changed meanwhile, so the write no longer matters.
_OVERTAKEN = (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT)


class Outbox:
    """Writes in order of arrival. A newer write under the same key replaces one still waiting."""

    def __init__(
        self, client: Client, may_act: Callable[[], bool], *, threads: int, gap: float
    ) -> None:
        self._client = client
        self._may_act = may_act
        self._writes: dict[str, Write] = {}
        self._keys = Waves(self._send, threads=threads, gap=gap)
        self._is_closed = False
        self._waves_under_way = 0
        self._wave_ended = threading.Condition()

    def __len__(self) -> int:
        return len(self._writes)

    def put(self, key: str, write: Write) -> None:
        self._writes[key] = write
        self._keys.put(key)

    def drop(self, key: str) -> None:
        self._writes.pop(key, None)

    def close(self) -> None:
        self._is_closed = True
        self._keys.close(wait=False)

    def flush(self, *, within: float) -> None:
        """After `close`: sees each write through one try, for that many seconds in all."""
        deadline = time.monotonic() + within
        self._try_each_that_waits(deadline)
        with self._wave_ended:
            self._wave_ended.wait_for(
                lambda: not self._waves_under_way, deadline - time.monotonic()
            )

    def _try_each_that_waits(self, deadline: float) -> None:
        for key in list(self._writes):
            write = self._writes.pop(key, None)
            left = deadline - time.monotonic()
            if write and left > _SHORTEST_TRY_SECONDS:
                try:
                    self._client.write(write, timeout=left)
                except ApiError as error:
                    _log.warning("cannot report on a pod", error=str(error))

    def _send(self, keys: list[str]) -> None:
        # Counted before it takes any write, so that `flush` finds each either waiting or under way.
        with self._wave_ended:
            self._waves_under_way += 1
        try:
            pause = self._write(keys)
        finally:
            with self._wave_ended:
                self._waves_under_way -= 1
                self._wave_ended.notify_all()
        time.sleep(pause)

    def _write(self, keys: list[str]) -> float:
        """Gives the seconds to rest for, after a fault."""
        due = []
        for key in keys:
            if write := self._writes.pop(key, None):
                due.append((key, write))
        if not (due and self._may_act()):
            return 0.0

        pause = 0.0
        for position, error in self._client.write_all([write for _, write in due]):
            if error and error.is_transient and not self._is_closed:
                key, write = due[position]
                self._writes.setdefault(key, write)
                self._keys.put(key)  # Behind the others, which may work.
                pause = max(pause, error.retry_after, _RETRY_SECONDS)
            elif error and error.status not in _OVERTAKEN:
                _log.warning("cannot report on a pod", error=str(error))
        return pause
