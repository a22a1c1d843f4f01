"""One term as leader: the engine on a single thread, and its writes on others."""

import time
from collections.abc import Callable, Set
from functools import partial
from typing import Any

from kube.client import ApiError, Client
from kube.watch import Watch
from runtime.logs import logger
from scheduler import metrics
from scheduler.cache.pods import parse_with_rejections
from scheduler.cache.sources import DISRUPTION_BUDGETS, JOBS
from scheduler.engine import Engine
from scheduler.following import Follower
from scheduler.queue.queued_pod import QueuedPod, State
from scheduler.scorer_client import ScorerClient
from scheduler.writes.binder import Binder
from scheduler.writes.evicting import Evictor, Journal
from scheduler.writes.reporting import Reporter
from scoring.model.publication import Publication

_log = logger("scheduler")

_RIGHTS_SECONDS = 60.0
_RIGHTS_RETRY_SECONDS = 10.0
_GRANT_RIGHTS = "Allow deleting pods and watching poddisruptionbudgets, or pass --no-preemption."


class Loop(Follower):
    def __init__(
        self,
        client: Client,
        scorer: ScorerClient,
        *,
        scheduler_name: str,
        identity: str,
        namespace: str,
        preempts: bool,
        is_leader: Callable[[], bool],
    ) -> None:
        super().__init__(client, is_leader)
        client = client.fenced(self._may_act)
        self._scorer, self._preempts = scorer, preempts
        self._reporter = Reporter(
            client, scheduler_name=scheduler_name, identity=identity, may_act=self._may_act
        )
        on_written = partial(self._post, self._on_written)
        self._binder = Binder(client, self._reporter, on_written=on_written, may_act=self._may_act)
        journal = Journal(client, namespace, scheduler_name)
        self._evictor = Evictor(
            client, journal, self._reporter, post=self._post, may_act=self._may_act
        )
        self._engine = Engine(
            scheduler_name,
            clock=time.monotonic,
            fetch=self._fetch,
            write=self._binder.write,
            reports=self._reporter,
            shedder=self._evictor,
        )
        parse = partial(parse_with_rejections, scheduler_name=scheduler_name)
        self._follow(cluster := self._engine.cluster, parse, self._engine.pods.on_pod)
        self._disruption_budgets = self._watch(DISRUPTION_BUDGETS, cluster)
        self._jobs = self._watch(JOBS, cluster)
        self.watches += [self._disruption_budgets] * preempts
        self._next_rights_check, self._may_delete, self._had_rights = 0.0, False, True

    def stop(self, spared: Watch[Any] | None = None) -> None:
        """Returns once no write of this term is under way."""
        super().stop(spared)
        self._binder.close()
        self._evictor.thread.shutdown(cancel_futures=True)
        self._reporter.close()
        metrics.show_only(metrics.BREACHES, {})
        metrics.count_waiting((), ())
        metrics.PENDING.clear()

    @property
    def last_progress(self) -> float:
        return max(self._last_turn, self._engine.last_step)

    def _turn(self, seen: Set[Watch[Any]]) -> float:
        if self._preempts:
            self._check_rights(sees_budgets=self._disruption_budgets in seen)
        if shedder := self._engine.shedder:
            shedder.sees_jobs = self._jobs in seen
            shedder.clock_offset = shedder.clock_offset or self._client.clock_offset
        return self._engine.run()

    def _fetch(self) -> Publication | None:
        """What only eviction needs is not asked for until a config wants it."""
        publication, shedder = self._scorer.fetch(), self._engine.shedder
        if publication and publication.responses.evicts and shedder and self._may_act():
            self._evictor.prepare(shedder)
            for watch in {self._disruption_budgets, self._jobs}.difference(self.watches):
                self.watches.append(watch)
                watch.start()
        return publication

    def _check_rights(self, *, sees_budgets: bool) -> None:
        if time.monotonic() >= self._next_rights_check:
            try:
                self._may_delete = self._client.may("delete", "pods")
            except ApiError:  # The last answer stands.
                self._next_rights_check = time.monotonic() + _RIGHTS_RETRY_SECONDS
            else:
                self._next_rights_check = time.monotonic() + _RIGHTS_SECONDS
        has_rights = self._may_delete and sees_budgets
        if self._had_rights and not has_rights:
            _log.warning("preemption is off", remedy=_GRANT_RIGHTS)
        self._had_rights = has_rights
        self._engine.allow_preemption(has_rights)

    def _on_written(self, queued: QueuedPod, failure: str | None) -> None:
        if failure and queued.state is State.PREEMPTING:
            self._next_rights_check = 0.0
        self._engine.pods.on_written(queued, failure)
