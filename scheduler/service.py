"""The running scheduler: it stands by until it holds the Lease, and then runs a loop."""

import threading
import time
from collections.abc import Callable

from kube.lease import Lease
from runtime.logs import logger
from scheduler import metrics
from scheduler.loop import Loop

_log = logger("scheduler")

# Longer than any one turn of a healthy loop, which may wait seconds for the scorer.
_STUCK_SECONDS = 20.0


class Scheduler:
    def __init__(self, new_loop: Callable[..., Loop], lease: Lease | None) -> None:
        self._new_loop = new_loop
        self._lease = lease
        self._loop: Loop | None = None
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name="election", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()

    def unhealthy(self) -> str | None:
        loop = self._loop
        is_stuck = loop is not None and time.monotonic() - loop.last_turn > _STUCK_SECONDS
        return "the scheduling loop is stuck" if is_stuck else None

    def _is_leader(self) -> bool:
        return self._lease is None or self._lease.is_held

    def _run(self) -> None:
        while not self._stopped.is_set():
            if self._lease and not self.unhealthy():
                self._lease.acquire_or_renew()
            if self._loop and self._loop.has_ended:
                _log.warning("lost the lease; standing by")
                self._end_term()
            if self._is_leader() and self._loop is None:
                _log.info("leading")
                # A fresh loop lists everything anew, and so sees the last leader's binds.
                self._loop = self._new_loop(is_leader=self._is_leader)
                self._loop.start()
                metrics.LEADER.set(1)
            self._stopped.wait(self._lease.retry_period if self._lease else None)
        self._end_term()
        if self._lease:
            self._lease.release()

    def _end_term(self) -> None:
        metrics.LEADER.set(0)
        if self._loop:
            self._loop.stop()
            self._loop = None
