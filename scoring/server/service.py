"""The running scorer: watches and a poller keep its state current, and requests only read it."""

import threading
import time
from pathlib import Path

from prometheus_client import Counter

from kube.client import Client
from kube.objects import Json
from kube.watch import ON_A_NODE, Watch
from runtime.errors import InputError
from runtime.files import read_text
from runtime.logs import is_verbose, logger
from scoring.config.schema import Config, parse_config
from scoring.metrics.prometheus import Prometheus
from scoring.metrics.results import Result
from scoring.model.board import Board
from scoring.model.fleet import Node
from scoring.model.ledger import Ledger
from scoring.model.publication import Publication
from scoring.model.residents import Resident, parse_resident
from scoring.server.state import State

_log = logger("scorer")

_RELOADS = Counter("berth_scorer_config_reloads", "Edits of the config file.", ["outcome"])
_QUERY_FAILURES = Counter("berth_scorer_query_failures", "Failed Prometheus queries.", ["metric"])
_CONFIG_POLL_SECONDS = 1.0
# A failed query is tried again sooner than a long scrapeInterval would allow.
_RETRY_SECONDS = 5.0


class Scorer:
    def __init__(
        self, client: Client, config_path: Path, config_text: str, *, scheduler_name: str
    ) -> None:
        self._config_path = config_path
        self._config_text: str | None = config_text
        config = parse_config(config_text, str(config_path))
        self._state = State(config)
        self._ledger = Ledger(scheduler_name)
        self._client = client
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._has_polled = False
        self._is_cooling_down = False
        self.config_is_current = True
        self._watches = (
            Watch(client, "/api/v1/nodes", Node.parse, self._on_node),
            Watch(client, "/api/v1/pods", parse_resident, self._on_pod, ON_A_NODE),
        )
        for outcome in ("applied", "rejected"):
            _RELOADS.labels(outcome)

    def start(self) -> None:
        for watch in self._watches:
            watch.start()
        threading.Thread(target=self._poll_forever, name="poller", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        for watch in self._watches:
            watch.stop()

    def starting(self) -> str | None:
        if not all(watch.synced.is_set() for watch in self._watches):
            return "nodes and pods are not listed yet"
        return None if self._has_polled else "Prometheus is not queried yet"

    def not_ready(self) -> str | None:
        is_current = all(watch.is_current for watch in self._watches)
        return self.starting() or (None if is_current else "the scorer has lost the API server")

    def publication(self) -> Publication:
        with self._lock:
            return self._state.publication(time.monotonic())

    def board(self, key: str = "", uid: str | None = None) -> Board:
        """A pod that is named is being asked about, and so must not be in its own way."""
        with self._lock:
            publication = self._state.publication(now := time.monotonic())
            self._ledger.set_nodes(publication.criteria.nodes)
            with self._ledger.without({key: uid}):
                board = Board(publication, self._ledger, now)
        # Binds that the ledger has missed must not open a budget.
        board.measured.outage = board.measured.outage or self.not_ready()
        return board

    def freshness(self) -> list[Json]:
        """For each metric, the age of its values and its query's error. The worst group counts."""
        with self._lock:
            sources = self._state.config.args.sources()
            results = [(name, self._state.result(source.query)) for name, source in sources]
        results.sort(key=lambda entry: (entry[1].error is not None, -entry[1].fetched_at))
        return [
            {
                "metric": name,
                "ageSeconds": time.monotonic() - result.fetched_at,
                "error": result.error,
            }
            for name, result in sorted(dict(results).items())
        ]

    def _on_node(self, name: str, node: Node | None) -> None:
        with self._lock:
            self._state.set_node(name, node)

    def _on_pod(self, key: str, pod: Resident | None) -> None:
        with self._lock:
            self._ledger.set(key, pod, time.monotonic(), self._client.clock_offset)
        self._log_cooldown()

    def _log_cooldown(self) -> None:
        if not is_verbose(_log) or self.starting():
            return
        with self._lock:
            left = self._ledger.cooldown_left(self._state.view.criteria.cooldown, time.monotonic())
            if self._is_cooling_down != (left > 0):
                self._is_cooling_down = left > 0
                _log.debug(f"cooldown {'started' if left else 'ended'}", seconds_left=left)

    def _poll_forever(self) -> None:
        config = self._state.config
        prometheus = Prometheus(config.args)
        results: dict[str, Result] = {}
        due = time.monotonic()
        while not self._stopped.wait(min(max(due - time.monotonic(), 0), _CONFIG_POLL_SECONDS)):
            try:
                self._log_cooldown()
                if edited := self._edited_config():
                    prometheus.close()
                    config, prometheus, due = edited, Prometheus(edited.args), 0.0
                if (started := time.monotonic()) >= due:
                    due = started + config.args.scrape_interval
                    results = prometheus.refresh(config.args.queries(), results)
                    self._publish(config, results)
                    if any(result.error for result in results.values()):
                        due = min(due, time.monotonic() + _RETRY_SECONDS)
            except Exception:
                _log.exception("polling failed")

    def _publish(self, config: Config, results: dict[str, Result]) -> None:
        with self._lock:
            is_reload = config is not self._state.config
            self._state.set_results(config, results)
        self._has_polled = True
        if is_reload:
            _RELOADS.labels("applied").inc()
            _log.info("config reloaded", file=self._config_path)
        for name, query in dict.fromkeys((name, s.query) for name, s in config.args.sources()):
            if error := results[query].error:
                _QUERY_FAILURES.labels(name).inc()
                _log.warning("query failed", metric=name, query=query, error=error)
            elif not results[query].series:
                _log.warning("query returned no results", metric=name, query=query)

    def _edited_config(self) -> Config | None:
        """Compares text, because a ConfigMap update swaps a symlink and may keep the times."""
        last_text, self._config_text = self._config_text, None
        try:
            self._config_text = read_text(self._config_path)
            if self._config_text == last_text:
                return None
            config = parse_config(self._config_text, str(self._config_path))
        except InputError as error:
            if self._config_text != last_text:
                self.config_is_current = False
                _RELOADS.labels("rejected").inc()
                _log.warning("config edit rejected; the last good one stays", error=str(error))
            return None
        self.config_is_current = True
        return config
