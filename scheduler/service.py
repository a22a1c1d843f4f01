"""The running scheduler: it stands by until it holds the Lease, and then runs a loop."""

import threading
import time
from collections.abc import Callable
from typing import Any

from kube.lease import Lease
from kube.watch import Watch
from runtime.logs import logger
from scheduler import metrics
from scheduler.following import Follower

_log = logger("scheduler")

# Longer than any one turn of a healthy loop, which may wait seconds for the scorer.
_STUCK_SECONDS = 20.0
_BROKEN_SECONDS = 10.0


class Scheduler:
    def __init__(self, new_loop: Callable[..., Follower], lease: Lease | None) -> None:
        self._new_loop = new_loop
        self._lease = lease
        self._loop: Follower | None = None
        self._broken: Watch[Any] | None = None
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name="election", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()

    def unhealthy(self) -> str | None:
        loop, broken = self._loop, self._broken
        if loop and time.monotonic() - loop.last_progress > _STUCK_SECONDS:
            return "the scheduling loop is stuck"
        return f"cannot watch {broken.path}; the log says why" if broken else None

    def _is_leader(self) -> bool:
        return self._lease is None or self._lease.is_held

    def _run(self) -> None:
        while not self._stopped.is_set():
            self._check_watches()
            if self._lease and not self.unhealthy():
                self._lease.acquire_or_renew()
            if self._loop and self._loop.has_ended:
                _log.warning("lost the lease; standing by")
                self._end_term()
            if self._is_leader() and not (self._loop or self._broken):
                _log.info("leading")
                # A fresh loop lists everything anew, and so sees the last leader's binds.
                self._loop = self._new_loop(is_leader=self._is_leader)
                self._loop.start()
                metrics.LEADER.set(1)
            self._stopped.wait(self._lease.retry_period if self._lease else 1.0)
        self._resign()

    def _check_watches(self) -> None:
        """A leader that cannot see makes way. The broken watch goes on, to tell when it mends."""
        if self._broken and self._broken.is_current:
            self._broken.stop()
            self._broken = None
        for watch in self._loop.watches if self._loop else ():
            if watch.failing_for > _BROKEN_SECONDS and not self._broken:
                _log.warning("a watch keeps failing; making way for a standby", path=watch.path)
                self._broken = watch
                self._resign()
        metrics.WATCHES_UP.set(not self._broken)

    def _resign(self) -> None:
        self._end_term()
        if self._lease:
            self._lease.release()

    def _end_term(self) -> None:
        metrics.LEADER.set(0)
        if loop := self._loop:
            self._loop = None
            loop.stop(self._broken)
