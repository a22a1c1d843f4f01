"""Grouping writes. Sent together, they take less CPU here, in the API server and in etcd."""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

T = TypeVar("T")

# A slow API server must not be given so much at once that the Lease's renewals time out.
_SLOW_SECONDS = 0.5


class Waves(Generic[T]):
    """Hands items to `send` in order. A lone one goes at once, and those close behind it gather.

    Waves start one wide, and widen for as long as they are sent quickly.
    """

    def __init__(
        self, send: Callable[[list[T]], None], *, threads: int, gap: float = 0.1, widest: int = 64
    ) -> None:
        """A wave that is not full goes `gap` seconds after the last."""
        self._send = send
        self._gap = gap
        self._widest = widest
        self._width = 1
        self._items: deque[T] = deque()
        self._gathering = threading.Lock()
        self._last_at = -gap
        self._threads = ThreadPoolExecutor(threads, "wave")

    def put(self, item: T) -> None:
        self._items.append(item)
        self._gather()

    def close(self, *, wait: bool) -> None:
        self._threads.shutdown(wait, cancel_futures=True)

    def _gather(self) -> None:
        if self._items and self._gathering.acquire(blocking=False):
            self._threads.submit(self._run)

    def _run(self) -> None:
        if len(self._items) < self._width:
            time.sleep(max(self._last_at + self._gap - time.monotonic(), 0))
        wave = [self._items.popleft() for _ in range(min(len(self._items), self._width))]
        started = time.monotonic()
        self._last_at = started
        self._gathering.release()
        self._gather()
        self._send(wave)
        if time.monotonic() - started > _SLOW_SECONDS:
            self._width = max(len(wave) // 2, 1)
        elif len(wave) == self._width:
            self._width = min(2 * len(wave), self._widest)
