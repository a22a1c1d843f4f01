"""Learning from Prometheus: its history first, and then each step as it comes."""

import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from runtime.logs import logger
from scoring.learning.charges import Learnt
from scoring.learning.estimator import HISTORY_WINDOWS, Estimator
from scoring.metrics.history import replay
from scoring.metrics.prometheus import Prometheus
from scoring.metrics.results import QueryError
from scoring.model.ledger import Ledger
from scoring.server.state import State

_log = logger("scorer")

_SHORTEST_SLEEP_SECONDS = 0.02
_LONGEST_SLEEP_SECONDS = 1.0
_RETRY_SECONDS = 60.0
# By the last of these, Berth has seen for itself most of what history would show.
_RETRY_AFTER_WINDOWS = (0.5, 1, 2, 4, 8, 16, 32)


class History(NamedTuple):
    is_read: bool
    text: str
    has_failed: bool = False


_NO_USAGE = History(is_read=False, text="not read, since no usage query gives anything")


def read_history(estimator: Estimator, state: State, now: float) -> History:
    """`state` is a copy, with results for its queries."""
    if not _has_usage(state):
        return _NO_USAGE
    args = state.config.args
    results = {query: state.result(query) for query in args.queries_with_usage()}
    present = {query: result for query, result in results.items() if result.good}
    prometheus = Prometheus(args)
    most_steps = round(HISTORY_WINDOWS * args.in_flight.window / estimator.step)
    steps = 0
    try:
        until = prometheus.query("time()")[0].value
        for at, results in replay(prometheus, present, until, estimator.step, most_steps):
            state.set_results(state.config, results)
            state.estimate(estimator, now + at - until, None)()
            steps += 1
    except QueryError as error:
        return History(is_read=False, text=f"not read, since {error}", has_failed=True)
    return History(is_read=True, text=f"read for {steps * estimator.step:g}s")


def _has_usage(state: State) -> bool:
    return any(state.result(query).good for query in state.config.args.in_flight.queries().values())


class Learning:
    """It holds the lock only to gather readings, so that no placement waits for a fit."""

    def __init__(self, state: State, ledger: Ledger, lock: threading.RLock) -> None:
        self._state = state
        self._ledger = ledger
        self._lock = lock
        self._estimator: Estimator | None = None
        self._due = 0.0
        self._retries: list[float] = []
        """When history that has failed to load is asked for again."""
        self.history = History(is_read=False, text="not read yet")

    def run(self, is_ready: Callable[[], bool], stopped: threading.Event) -> None:
        while not stopped.wait(self._sleep_seconds()):
            try:
                if time.monotonic() >= self._due and is_ready():
                    self._step()
            except Exception:
                _log.exception("learning failed, and starts again")
                self._estimator = None
                self._due = time.monotonic() + _RETRY_SECONDS

    def _sleep_seconds(self) -> float:
        until_due = self._due - time.monotonic()
        return min(max(until_due, _SHORTEST_SLEEP_SECONDS), _LONGEST_SLEEP_SECONDS)

    def _step(self) -> None:
        with self._lock:
            view = self._state.view
        if not (view.config.args.in_flight.window and view.fleet.nodes):
            self._due = time.monotonic() + _LONGEST_SLEEP_SECONDS
            return
        has_usage_come = self.history == _NO_USAGE and _has_usage(self._state)
        if self._estimator is None or not self._estimator.fits(view) or has_usage_come:
            self._estimator = self._begin()
            learnt = Learnt(self._estimator.knowledge)
        else:
            self._retry_history(self._estimator)
            with self._lock:
                if self._state.view is not view:
                    return
                learn = self._state.estimate(self._estimator, time.monotonic(), self._ledger)
            learnt = learn()
        with self._lock:
            if self._state.config is view.config:
                self._state.learnt = learnt

        # Steps stay evenly spaced, unless one is missed altogether.
        self._due += self._estimator.step
        if self._due <= time.monotonic():
            self._due = time.monotonic() + self._estimator.step

    def _begin(self) -> Estimator:
        estimator = self._from_history()
        with self._lock:
            view = self._state.view
        window = view.config.args.in_flight.window
        self._retries = [time.monotonic() + windows * window for windows in _RETRY_AFTER_WINDOWS]
        if estimator:
            return estimator
        report = _log.warning if view.config.args.has_auto() else _log.info
        report("learning starts from nothing", history=self.history.text)
        return Estimator(view)

    def _retry_history(self, meanwhile: Estimator) -> None:
        if not (self.history.has_failed and self._retries and time.monotonic() >= self._retries[0]):
            return
        self._retries = [each for each in self._retries if each > time.monotonic()]
        estimator = self._from_history()
        if estimator and estimator.continue_from(meanwhile):
            self._estimator = estimator

    def _from_history(self) -> Estimator | None:
        with self._lock:
            past = self._state.copy()
        estimator = Estimator(past.view)
        self.history = read_history(estimator, past, time.monotonic())
        if not self.history.is_read:
            return None
        _log.info("learning starts from history", history=self.history.text)
        return estimator
