"""One term as leader: the engine on a single thread, and its writers on others."""

import contextlib
import time
from collections.abc import Callable, Set
from functools import partial
from typing import Any

from kube.client import Client
from kube.watch import Watch
from runtime.logs import logger
from runtime.turns import in_its_turn
from scheduler import metrics
from scheduler.cache.pods import Pod, parse_with_rejections
from scheduler.cache.sources import DISRUPTION_BUDGETS, JOBS
from scheduler.commands import Command, PodWrite, Resizes, Resume, Shed
from scheduler.engine import Engine, take_turn
from scheduler.following import Follower
from scheduler.queue.queued_pod import State
from scheduler.rights import PreemptionRights
from scheduler.scorer_client import ScorerClient
from scheduler.showing import Showing
from scheduler.writes.binder import Binder
from scheduler.writes.evictor import Evictor
from scheduler.writes.journal import Journal
from scheduler.writes.reporting import Reporter
from scheduler.writes.resizer import Resizer
from scoring.model.publication import Publication

_log = logger("scheduler")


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
        self._scorer = scorer
        self._engine = Engine(scheduler_name, time.monotonic)
        self._publication: Publication | None = None
        self._showing = Showing(self._engine, client, scorer, identity=identity)

        writer = client.fenced(self._may_act)
        self._rights = PreemptionRights(client) if preempts else None
        self._reporter = Reporter(
            writer, scheduler_name=scheduler_name, identity=identity, may_act=self._may_act
        )
        self._binder = Binder(
            writer,
            self._reporter,
            is_pending=lambda pod: self._engine.pods.find(pod) is not None,
            on_written=partial(self._post, self._on_written),
            may_act=self._may_act,
        )
        self._evictor = Evictor(
            writer,
            self._engine.shedder,
            Journal(writer, namespace, scheduler_name),
            self._reporter,
            post=self._post,
            may_act=self._may_act,
        )
        self._resizer = Resizer(writer, self._engine.shedder, self._reporter, post=self._post)

        cluster = self._engine.cluster
        parse = partial(parse_with_rejections, scheduler_name=scheduler_name)
        self._follow(cluster, parse, self._engine.pods.on_pod)
        self._disruption_budgets = self._watch(DISRUPTION_BUDGETS, cluster)
        self._jobs = self._watch(JOBS, cluster)
        self.watches.append(self._jobs)
        if preempts:
            self.watches.append(self._disruption_budgets)

    def stop(self, spared: Watch[Any] | None = None) -> None:
        """Returns once no write of this term is under way."""
        super().stop(spared)
        self._binder.close()
        self._evictor.close()
        self._resizer.close()
        self._reporter.close()
        metrics.clear_leaders_gauges()

    @property
    def last_progress(self) -> float:
        return max(self._last_turn, self._engine.last_progress)

    def _turn(self, seen: Set[Watch[Any]]) -> float:
        engine = self._engine
        if self._rights:
            sees_budgets = self._disruption_budgets in seen
            engine.allow_preemption(self._rights.are_granted(sees_disruption_budgets=sees_budgets))
        engine.shedder.sees_jobs = self._jobs in seen
        # It is read to the second, and shedding's timers must not jitter with it.
        engine.shedder.clock_offset = engine.shedder.clock_offset or self._client.clock_offset
        with contextlib.ExitStack() as deciding:

            def fetch_and_begin() -> Publication | None:
                publication = self._fetch()
                deciding.enter_context(in_its_turn())  # No writer is to wait for the scorer.
                return publication

            wait = take_turn(engine, fetch_and_begin, self._write)
        if self._showing.is_due():
            self._show()
        return wait

    def _fetch(self) -> Publication | None:
        """What only shedding needs is not asked for until a config wants it."""
        self._publication = self._scorer.fetch()
        if self._publication and self._publication.responses.throttles and self._may_act():
            self._resizer.prepare()
        if self._publication and self._publication.responses.evicts and self._may_act():
            self._evictor.prepare()
            if self._disruption_budgets not in self.watches:
                self.watches.append(self._disruption_budgets)
                self._disruption_budgets.start()
        return self._publication

    def _write(self, command: Command) -> None:
        """A writer that cannot take a command, as for lack of a thread, fails that one alone."""
        try:
            if isinstance(command, PodWrite):
                self._binder.write(command)
            elif isinstance(command, Shed | Resume):
                self._evictor.write(command)
            elif isinstance(command, Resizes):
                self._resizer.write(command)
            else:
                self._reporter.write(command)
        except Exception as error:
            _log.exception("cannot carry out a decision")
            failure = f"Berth failed to write ({type(error).__name__}); see its log."
            if isinstance(command, PodWrite):
                self._post(self._on_written, command.pod, failure)
            elif isinstance(command, Shed):
                refusals = [failure] * len(command.evictions)
                self._post(self._engine.shedder.on_written, refusals, time.monotonic())
            elif isinstance(command, Resizes):
                refused = [(each, failure) for each in command.resizes]
                self._post(self._engine.shedder.on_resizes_refused, refused, time.monotonic())

    def _on_written(self, pod: Pod, failure: str | None) -> None:
        queued = self._engine.pods.find(pod)
        if self._rights and failure and queued and queued.state is State.PREEMPTING:
            self._rights.doubt()
        self._engine.pods.on_written(pod, failure)

    def _show(self) -> None:
        self._showing.show_gauges(self._publication)
        publication = self._fetch() if self._publication and self._showing.has_accounts else None
        if publication:
            self.statement = self._showing.show_accounts(publication)
