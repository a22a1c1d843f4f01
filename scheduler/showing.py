"""What the leader shows of itself: its gauges, and the statement of its accounts."""

import math
import time

from kube.client import Client
from scheduler import metrics
from scheduler.accounting.use import use_by_namespace
from scheduler.engine import Engine
from scheduler.scorer_client import ScorerClient
from scoring.model.publication import Publication
from scoring.model.snapshot import Snapshot
from scoring.model.statement import MOST_BYTES, Statement

# The accounts and the gauges are brought up to date this often, and sooner under quicker polls.
_SHOW_SECONDS = 1.0
# For this long after the last one, a scorer goes on showing a statement.
_STATEMENT_SECONDS = 10.0


class Showing:
    """It runs on the engine's thread."""

    def __init__(
        self, engine: Engine, client: Client, scorer: ScorerClient, *, identity: str
    ) -> None:
        self._engine = engine
        self._client = client
        self._scorer = scorer
        self._identity = identity
        self._next_show = -math.inf
        self._next_use = -math.inf
        self.has_accounts = False
        """Once there has been anything to show, even an empty statement is news."""

    def is_due(self) -> bool:
        return time.monotonic() >= self._next_show

    def show_gauges(self, last: Publication | None) -> None:
        engine = self._engine
        poll_seconds = last.responses.scrape_interval if last else math.inf
        self._next_show = time.monotonic() + min(_SHOW_SECONDS, poll_seconds)
        waits = (queued.wait for queued in engine.pods.pending.values())
        metrics.show_waiting(waits, last.budgets.site_keys if last else ())
        metrics.show_breaches(engine.shedder.breach_ages)
        metrics.THROTTLED.set(len(engine.pods.throttled))

        has_budgets = last is not None and bool(last.budgets.names)
        is_shedding = bool(engine.shedder.checkpoint.progress or engine.pods.throttled)
        if has_budgets or engine.pods.nominees or is_shedding:
            self.has_accounts = True

    def show_accounts(self, publication: Publication) -> Statement:
        made_at = self._client.now()
        statement = self._engine.statement(publication, leader=self._identity, made_at=made_at)
        self._scorer.tell(statement.encode(MOST_BYTES), good_for=_STATEMENT_SECONDS)
        self._show_use(publication)
        return statement

    def _show_use(self, publication: Publication) -> None:
        """This looks at every pod, so it is done once a poll."""
        now = time.monotonic()
        if now >= self._next_use:
            self._next_use = now + max(publication.responses.scrape_interval, _SHOW_SECONDS)
            snapshot = Snapshot(publication, self._engine.pods.ledger, now)
            metrics.show_use(use_by_namespace(snapshot))
