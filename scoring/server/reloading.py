"""Following the config file. An edit is on trial until its queries have been seen to work.

There is no trial at start-up: the scorer starts with a failing query, and `onOutage` applies.
"""

import threading
from collections.abc import Callable
from pathlib import Path

from prometheus_client import Counter

from runtime.errors import InputError
from runtime.files import read_text
from runtime.logs import is_verbose, logger
from scoring.config.differences import differences
from scoring.config.loading import parse_config
from scoring.config.schema import Args
from scoring.metrics.poller import Poller

_log = logger("scorer")

_RELOADS = Counter("berth_scorer_config_reloads", "Edits of the config file.", ["outcome"])
_QUERY_FAILURES = Counter("berth_scorer_query_failures", "Failed Prometheus queries.", ["metric"])
_EMPTIED = "it returns nothing, where the old one has series; check its names"


class Reloader:
    def __init__(
        self, path: Path, text: str, *, lock: threading.RLock, on_applied: Callable[[Poller], None]
    ) -> None:
        """`on_applied` gets the poller of each config that takes effect, under the lock."""
        self._path = path
        self._text: str | None = text
        """As last read. None while the file is unreadable."""
        self._text_in_force = text
        self._text_on_trial = text
        self._lock = lock
        self._on_applied = on_applied
        self.poller = Poller(parse_config(text, str(path)), {}, self._on_result)
        self.is_rejected = False
        self._on_trial: Poller | None = None
        self._reported: dict[tuple[str, str], tuple[str | None, bool]] = {}
        """By name and query: the last error, and whether there were series."""
        for outcome in ("applied", "rejected"):
            _RELOADS.labels(outcome)

    def start(self) -> None:
        self._apply(self.poller)
        self.poller.start()

    def stop(self) -> None:
        self._drop_the_last_edit()
        self.poller.stop()

    def read_file(self) -> None:
        """Compares text, because a ConfigMap update swaps a symlink and may keep the times."""
        last_text = self._text
        self._text = None
        try:
            self._text = read_text(self._path)
            if self._text != last_text:
                self._put_on_trial(self._text)
        except InputError as error:
            if self._text != last_text:
                self._drop_the_last_edit()
                self._reject(str(error))

    def _on_result(self, poller: Poller, query: str) -> None:
        with self._lock:
            if poller is self._on_trial:
                self._judge(poller)
            if poller is not self.poller:
                return
            for name, its_query in poller.config.args.written_queries():
                if its_query == query:
                    _QUERY_FAILURES.labels(name).inc(1 if poller.results[query].error else 0)
                    self._report(name, query)

    def _report(self, name: str, query: str) -> None:
        """Each state is logged when it begins, or at every poll under -v."""
        result = self.poller.results[query]
        last = self._reported.get((name, query))
        state = (result.error, bool(result.good))
        self._reported[name, query] = state
        if state == last and not is_verbose(_log):
            return
        if result.error:
            _log.warning("query failed", metric=name, query=query, error=result.error)
        elif not result.good:
            _log.warning("query returned no results", metric=name, query=query)
        elif last not in (None, state):
            _log.info("query works again", metric=name, query=query)

    def _put_on_trial(self, text: str) -> None:
        config = parse_config(text, str(self._path))
        with self._lock:
            self._drop_the_last_edit()
            trial = Poller(config, self.poller.results, self._on_result)
            self._on_trial = trial
            self._text_on_trial = text
            trial.start()
            self._judge(trial)

    def _drop_the_last_edit(self) -> None:
        with self._lock:
            if self._on_trial:
                self._on_trial.stop()
            self._on_trial = None
            self.is_rejected = False

    def _judge(self, trial: Poller) -> None:
        """An edit must break no query. One that was failing already does not count against it."""
        old = self.poller
        names = _at_stake(old, trial.config.args)
        gave_series = _should_give_series(old, trial.config.args)
        for query in names.keys() - trial.untried:
            name = names[query]
            result = trial.results[query]
            if result.error or (name in gave_series and not result.good):
                self._reject(f"a query of {name} fails: {result.error or _EMPTIED}")
                return
        if trial.untried.isdisjoint(names):
            old.stop()
            self._apply(trial)
            for query, name in names.items():
                self._report(name, query)
            _RELOADS.labels("applied").inc()
            changes = differences(self._text_in_force, self._text_on_trial)
            self._text_in_force = self._text_on_trial
            _log.info("config reloaded", file=self._path, changes=changes)

    def _apply(self, poller: Poller) -> None:
        self.poller = poller
        self._on_trial = None
        self.is_rejected = False
        self._on_applied(poller)

    def _reject(self, error: str) -> None:
        if not self.is_rejected:
            self.is_rejected = True
            _RELOADS.labels("rejected").inc()
            _log.warning("config edit rejected; the last good one stays", error=error)


def _at_stake(old: Poller, new: Args) -> dict[str, str]:
    """The queries that an edit could break, each with its name."""
    before = old.config.args
    is_moved = before.prometheus_url != new.prometheus_url or before.prometheus != new.prometheus
    return {
        query: name
        for name, query in new.written_queries()
        if query not in old.results or (is_moved and not old.results[query].error)
    }


def _should_give_series(old: Poller, new: Args) -> set[str]:
    """The names whose queries did. Where one of those has gone, any new name may be it."""
    before = old.config.args.written_queries()
    after = dict(new.written_queries())
    gave_series = {name for name, query in before if old.results[query].good}
    is_renamed = any(
        name in gave_series and name not in after and query not in after.values()
        for name, query in before
    )
    return gave_series | (after.keys() - dict(before).keys() if is_renamed else set())
