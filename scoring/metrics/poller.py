"""Polling one config's queries, each on a thread of its own so that none waits for another."""

import threading
import time
from collections.abc import Callable, Mapping

from runtime.logs import logger
from scoring.config.schema import Config
from scoring.metrics.prometheus import Prometheus
from scoring.metrics.results import Result

_log = logger("scorer")

# A failed query is tried again sooner than a long scrapeInterval would allow.
_RETRY_SECONDS = 5.0
# A poll that is this early for a round is that round's.
_EARLY_ROUNDS = 0.1


class Poller:
    def __init__(
        self,
        config: Config,
        earlier: Mapping[str, Result],
        on_result: Callable[["Poller", str], None],
    ) -> None:
        self.config = config
        self._on_result = on_result
        queries = config.args.polled_queries()
        self.results = {query: earlier.get(query, Result()) for query in queries}
        self.untried = set(self.results)
        self._prometheus = Prometheus(config.args)
        self._stopped = threading.Event()
        self._began = time.monotonic()

    def start(self) -> None:
        for query in self.results:
            threading.Thread(target=self._poll, args=(query,), name="poller", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _poll(self, query: str) -> None:
        due = 0.0
        while not self._stopped.wait(max(due - time.monotonic(), 0.0)):
            due = self._next_round()
            try:
                self.results[query] = self._prometheus.refreshed(query, self.results[query])
                self.untried.discard(query)
                self._on_result(self, query)
            except Exception:
                _log.exception("polling failed", query=query)
            if self.results[query].error:
                due = min(due, time.monotonic() + _RETRY_SECONDS)

    def _next_round(self) -> float:
        """All queries are asked together, since learning compares their answers."""
        interval = self.config.args.scrape_interval
        rounds = int((time.monotonic() - self._began) / interval + _EARLY_ROUNDS)
        return self._began + (rounds + 1) * interval
