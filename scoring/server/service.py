"""The running scorer: watches and pollers keep its state current, and requests only read it."""

import threading
import time
from functools import partial
from pathlib import Path

from prometheus_client import Counter

from kube.client import Client
from kube.objects import Json
from kube.watch import ON_A_NODE, Watch
from runtime.errors import InputError
from runtime.files import read_text
from runtime.logs import is_verbose, logger
from scoring.config.budgets import enforced
from scoring.config.schema import Args, Config, parse_config
from scoring.learning.report import impact_report
from scoring.metrics.poller import Poller
from scoring.model.fleet import Node
from scoring.model.ledger import Ledger
from scoring.model.pod_info import PodInfo, parse_pod_info
from scoring.model.publication import Publication
from scoring.model.snapshot import Snapshot
from scoring.server.learning import Learning
from scoring.server.state import State
from scoring.server.status import StatusKeeper

_log = logger("scorer")

_RELOADS = Counter("berth_scorer_config_reloads", "Edits of the config file.", ["outcome"])
_QUERY_FAILURES = Counter("berth_scorer_query_failures", "Failed Prometheus queries.", ["metric"])
_CONFIG_POLL_SECONDS = 0.5
_EMPTIED = "it returns nothing, where the old one has series; check its names"


class Scorer:
    def __init__(
        self, client: Client, config_path: Path, config_text: str, *, scheduler_name: str
    ) -> None:
        self.client, self._config_path = client, config_path
        self._config_text: str | None = config_text
        self._state = State(parse_config(config_text, str(config_path)))
        self._ledger = Ledger(scheduler_name)
        self._lock, self._stopped = threading.RLock(), threading.Event()
        self._has_polled = self._is_cooling_down = self._is_rejected = False
        self._poller = Poller(self._state.config, {}, self._on_result)
        self._on_trial: Poller | None = None
        """For an edited config, until its queries have been seen to work."""
        self._reported: dict[tuple[str, str], tuple[str | None, bool]] = {}
        self._learning = Learning(self._state, self._ledger, self._lock)
        self.status = StatusKeeper(client, scheduler_name)
        self._watches = (
            Watch(client, "/api/v1/nodes", Node.parse, self._on_node),
            Watch(client, "/api/v1/pods", parse_pod_info, self._on_pod, ON_A_NODE),
        )
        for outcome in ("applied", "rejected"):
            _RELOADS.labels(outcome)

    @property
    def config_is_current(self) -> bool:
        return not self._is_rejected

    def start(self) -> None:
        self._apply(self._poller)
        self._poller.start()
        for watch in self._watches:
            watch.start()
        threading.Thread(target=self._follow_config, name="config", daemon=True).start()
        learn = partial(
            self._learning.run, lambda: not (self.starting() or self._poller.untried), self._stopped
        )
        threading.Thread(target=learn, name="learning", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        self._try(None)
        self._poller.stop()
        for watch in self._watches:
            watch.stop()

    def starting(self) -> str | None:
        if not all(watch.synced.is_set() for watch in self._watches):
            return "nodes and pods are not listed yet"
        if not self._has_polled:
            self._has_polled = self._poller.untried.isdisjoint(self._poller.config.args.queries())
        return None if self._has_polled else "Prometheus is not queried yet"

    def not_ready(self) -> str | None:
        is_current = all(watch.is_current for watch in self._watches)
        return self.starting() or (None if is_current else "the scorer has lost the API server")

    def publication(self) -> Publication:
        with self._lock:
            return self._state.publication(time.monotonic())

    def snapshot(self, key: str = "", uid: str | None = None) -> Snapshot:
        """A pod that is named is being asked about, and so must not be in its own way."""
        with self._lock:
            publication = self._state.publication(now := time.monotonic())
            self._ledger.set_nodes(publication.criteria.nodes)
            with self._ledger.without({key: uid}):
                snapshot = Snapshot(publication, self._ledger, now)
        # Binds that the ledger has missed must not open a budget.
        snapshot.measured.outage = snapshot.measured.outage or self.not_ready()
        return snapshot

    def impact(self) -> Json:
        with self._lock:
            view, knowledge = self._state.view, self._state.learnt.knowledge
        return {"history": self._learning.history.text, **impact_report(view, knowledge)}

    def freshness(self) -> list[Json]:
        """For each metric, the age of its values and its error. Its worst query counts."""
        with self._lock:
            queries = self._state.config.args.named_queries()
            results = [(name, self._state.result(query)) for name, query in queries]
        results.sort(key=lambda entry: (entry[1].error is not None, -entry[1].fetched_at))
        return [
            {"metric": name, "ageSeconds": time.monotonic() - each.fetched_at, "error": each.error}
            for name, each in sorted(dict(results).items())
        ]

    def _on_node(self, name: str, node: Node | None) -> None:
        with self._lock:
            self._state.set_node(name, node)

    def _on_pod(self, key: str, pod: PodInfo | None) -> None:
        with self._lock:
            self._ledger.set(key, pod, time.monotonic(), self.client.clock_offset)
        self._log_cooldown()

    def _log_cooldown(self) -> None:
        if not is_verbose(_log) or self.starting():
            return
        with self._lock:
            left = self._ledger.cooldown_left(self._state.view.criteria.cooldown, time.monotonic())
            if self._is_cooling_down != (left > 0):
                self._is_cooling_down = left > 0
                _log.debug(f"cooldown {'started' if left else 'ended'}", seconds_left=left)

    def _on_result(self, poller: Poller, query: str) -> None:
        with self._lock:
            if poller is self._on_trial:
                self._judge(poller)
            for name, its_query in _watched(poller.config.args) if poller is self._poller else ():
                if its_query == query:
                    _QUERY_FAILURES.labels(name).inc(bool(poller.results[query].error))
                    self._report(name, query)

    def _report(self, name: str, query: str) -> None:
        """Each state is logged when it begins, or at every poll under -v."""
        result, last = self._poller.results[query], self._reported.get((name, query))
        state = self._reported[name, query] = result.error, bool(result.good)
        if result.error and (state != last or is_verbose(_log)):
            _log.warning("query failed", metric=name, query=query, error=result.error)
        elif not (result.error or result.good) and (state != last or is_verbose(_log)):
            _log.warning("query returned no results", metric=name, query=query)
        elif last and state != last:
            _log.info("query works again", metric=name, query=query)

    def _follow_config(self) -> None:
        while not self._stopped.wait(_CONFIG_POLL_SECONDS):
            try:
                self._log_cooldown()
                self._read_config()
                self._note_budgets()
            except Exception:
                _log.exception("reading the config failed")

    def _note_budgets(self) -> None:
        now = time.monotonic()
        if enforced(self._state.config) and self.status.wants_point(now) and not self.starting():
            self.status.add_point(self.snapshot(), now)

    def _read_config(self) -> None:
        """Compares text, because a ConfigMap update swaps a symlink and may keep the times."""
        last_text, self._config_text = self._config_text, None
        try:
            self._config_text = read_text(self._config_path)
            if self._config_text != last_text:
                self._try(parse_config(self._config_text, str(self._config_path)))
        except InputError as error:
            if self._config_text != last_text:
                self._try(None)
                self._reject(str(error))

    def _try(self, config: Config | None) -> None:
        with self._lock:
            if self._on_trial:
                self._on_trial.stop()
            self._on_trial, self._is_rejected = None, False
            if config:
                trial = self._on_trial = Poller(config, self._poller.results, self._on_result)
                trial.start()
                self._judge(trial)

    def _judge(self, trial: Poller) -> None:
        """An edit must break no query. One that was failing already does not count against it."""
        old, new = self._poller, trial.config.args
        is_moved = (old.config.args.prometheus_url, old.config.args.prometheus) != (
            new.prometheus_url,
            new.prometheus,
        )
        names = {
            query: name
            for name, query in _watched(new)
            if query not in old.results or (is_moved and not old.results[query].error)
        }
        gave_series = {name for name, q in _watched(old.config.args) if old.results[q].good}
        for query in names.keys() - trial.untried:
            name, result = names[query], trial.results[query]
            if result.error or (name in gave_series and not result.good):
                self._reject(f"a query of {name} fails: {result.error or _EMPTIED}")
                return
        if trial.untried.isdisjoint(names):
            old.stop()
            self._apply(trial)
            for query, name in names.items():
                self._report(name, query)
            _RELOADS.labels("applied").inc()
            _log.info("config reloaded", file=self._config_path)

    def _apply(self, poller: Poller) -> None:
        self._poller, self._on_trial, self._is_rejected = poller, None, False
        self._state.set_results(poller.config, poller.results)
        view = self._state.view
        for row, (name, budget) in enumerate(enforced(poller.config).items()):
            if view.fleet.nodes and not view.budgets.covers(row).any():
                remedy = "Check its nodeSelector and topologyKey."
                _log.warning("a budget covers no node", budget=name, remedy=remedy)
            if not poller.config.args.holds_without(budget):
                remedy = "Set onOutage: hold on it to make pods wait instead."
                _log.warning(
                    "a budget holds nobody while it has no value", budget=name, remedy=remedy
                )

    def _reject(self, error: str) -> None:
        if not self._is_rejected:
            self._is_rejected = True
            _RELOADS.labels("rejected").inc()
            _log.warning("config edit rejected; the last good one stays", error=error)


def _watched(args: Args) -> list[tuple[str, str]]:
    """The default usage queries are left out. They may well give nothing; then requests serve."""
    usage = args.in_flight.usage if args.in_flight.window else {}
    named = [*args.named_queries(), *((f"usage.{name}", query) for name, query in usage.items())]
    if "pod_usage" in args.model_fields_set and (query := args.pod_usage_query()):
        named.append(("podUsage", query))
    return named
