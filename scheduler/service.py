"""The running scheduler: it stands by until it holds the Lease, and then runs a loop.

A standby is ready, but holds no cluster state. The leader renews the Lease only while its loop is
healthy, and releases it when it is stopped.
"""

import threading
import time
from collections.abc import Callable
from typing import Any

from kube.lease import Lease
from kube.watch import Watch
from runtime.logs import logger
from scheduler import metrics
from scheduler.following import Follower
from scheduler.scorer_client import ScorerClient
from scoring.model.statement import MOST_BYTES_ON_A_LEASE

_log = logger("scheduler")

# Longer than any one turn of a healthy loop, which may wait seconds for the scorer.
_STUCK_SECONDS = 20.0
_BROKEN_SECONDS = 10.0
_SECONDS_WITHOUT_A_LEASE = 1.0


class Scheduler:
    def __init__(
        self, new_loop: Callable[..., Follower], lease: Lease | None, scorer: ScorerClient
    ) -> None:
        self._new_loop = new_loop
        self._lease = lease
        self._scorer = scorer
        self._loop: Follower | None = None
        self._broken: Watch[Any] | None = None
        self._has_failed = False
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name="election", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()

    def unhealthy(self) -> str | None:
        if self._has_failed:
            return "the election has failed; the log says why"
        # Another thread may clear these at any moment.
        loop = self._loop
        broken = self._broken
        if loop and time.monotonic() - loop.last_progress > _STUCK_SECONDS:
            return "the scheduling loop is stuck"
        return f"cannot watch {broken.path}; the log says why" if broken else None

    def _is_leader(self) -> bool:
        return self._lease is None or self._lease.is_held

    def _run(self) -> None:
        lease = self._lease
        try:
            while not self._stopped.is_set():
                self._lead_or_stand_by()
                self._stopped.wait(lease.retry_period if lease else _SECONDS_WITHOUT_A_LEASE)
        except Exception:  # A standby takes over, and the failed probe restarts this replica.
            self._has_failed = True
            _log.exception("the election failed")
        self._resign()

    def _lead_or_stand_by(self) -> None:
        self._check_watches()
        if self._lease and not self.unhealthy():
            self._stand_for_election(self._lease)
        if self._loop and self._loop.has_ended:
            _log.warning("lost the lease; standing by")
            self._end_term()
        if self._is_leader() and not (self._loop or self._broken):
            self._begin_term()

    def _stand_for_election(self, lease: Lease) -> None:
        """The leader's accounts ride on its Lease, so that a standby's scorer can show them too.

        There is room for about 1,500 sites. The standby's scorer counts the rest itself.
        """
        own = self._loop.statement if self._loop else None
        lease.acquire_or_renew(note=own.encode(MOST_BYTES_ON_A_LEASE).decode() if own else None)
        if lease.holders_note:
            self._scorer.tell(lease.holders_note.encode(), good_for=lease.duration)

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

    def _begin_term(self) -> None:
        _log.info("leading")
        # A fresh loop lists everything anew, and so sees the last leader's binds.
        self._loop = self._new_loop(is_leader=self._is_leader)
        self._loop.start()
        metrics.LEADER.set(1)

    def _resign(self) -> None:
        self._end_term()
        if self._lease:
            self._lease.release()

    def _end_term(self) -> None:
        metrics.LEADER.set(0)
        if loop := self._loop:
            self._loop = None
            loop.stop(self._broken)
