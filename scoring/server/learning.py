"""Learning from Prometheus: its history first, and then each step as it comes."""

import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from runtime.logs import logger
from scoring.learning.charges import Learnt
from scoring.learning.estimator import HISTORY_WINDOWS, Estimator
from scoring.metrics.history import replay
from scoring.metrics.prometheus import Prometheus, QueryError
from scoring.model.ledger import Ledger
from scoring.server.state import State

_log = logger("scorer")


class History(NamedTuple):
    is_read: bool
    text: str


_NO_USAGE = History(False, "not read, since no usage query gives anything")


def _has_usage(state: State) -> bool:
    return any(state.result(query).good for query in state.config.args.in_flight.queries().values())


def read_history(estimator: Estimator, state: State, now: float) -> History:
    """`state` is a copy, with results for its queries."""
    args = state.config.args
    if not _has_usage(state):
        return _NO_USAGE
    queries = args.queries_with_usage()
    series = {query: len(state.result(query).good) for query in queries if state.result(query).good}
    prometheus, steps = Prometheus(args), 0
    most = round(HISTORY_WINDOWS * args.in_flight.window / estimator.step)
    try:
        until = prometheus.query("time()")[0].value
        for at, results in replay(prometheus, series, until, estimator.step, most):
            state.set_results(state.config, results)
            state.estimate(estimator, now + at - until, None)()
            steps += 1
    except QueryError as error:
        return History(False, f"not read, since {error}")
    return History(True, f"read for {steps * estimator.step:g}s")


class Learning:
    """It holds the lock only to gather readings, so that no placement waits for a fit."""

    def __init__(self, state: State, ledger: Ledger, lock: threading.RLock) -> None:
        self._state, self._ledger, self._lock = state, ledger, lock
        self._estimator: Estimator | None = None
        self._due = 0.0
        self.history = History(False, "not read yet")

    def run(self, is_ready: Callable[[], bool], stopped: threading.Event) -> None:
        while not stopped.wait(min(max(self._due - time.monotonic(), 0.02), 1)):
            try:
                if time.monotonic() >= self._due and is_ready():
                    self._step()
            except Exception:
                _log.exception("learning failed, and starts again")
                self._estimator, self._due = None, time.monotonic() + 60

    def _step(self) -> None:
        with self._lock:
            view = self._state.view
        if not (view.config.args.in_flight.window and view.fleet.nodes):
            self._due = time.monotonic() + 1
            return
        has_come = self.history == _NO_USAGE and _has_usage(self._state)
        if self._estimator is None or not self._estimator.fits(view) or has_come:
            self._estimator = self._begin()
            learnt = Learnt(self._estimator.knowledge)
        else:
            with self._lock:
                if self._state.view is not view:
                    return
                learn = self._state.estimate(self._estimator, time.monotonic(), self._ledger)
            learnt = learn()
        with self._lock:
            if self._state.config is view.config:
                self._state.learnt = learnt
        # Steps stay evenly spaced, unless one is missed altogether.
        now, step = time.monotonic(), self._estimator.step
        self._due = self._due + step if now < self._due + step else now + step

    def _begin(self) -> Estimator:
        with self._lock:
            past = self._state.copy()
        self.history = read_history(estimator := Estimator(past.view), past, time.monotonic())
        if self.history.is_read:
            _log.info("learning starts from history", history=self.history.text)
            return estimator
        report = _log.warning if past.config.args.has_auto() else _log.info
        report("learning starts from nothing", history=self.history.text)
        return Estimator(past.view)
