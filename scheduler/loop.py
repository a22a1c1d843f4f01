"""One term as leader: watches feed an inbox, and a single thread runs the engine."""

import contextlib
import copy
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from kube.client import ApiError, Client
from kube.watch import Watch
from runtime.logs import logger
from scheduler import metrics
from scheduler.cache.pods import Pod, Rejection, parse_with_rejections
from scheduler.cache.sources import DISRUPTION_BUDGETS, JOBS, PODS, SOURCES, Source
from scheduler.engine import Engine
from scheduler.entries import Entry, State
from scheduler.scorer_client import ScorerClient
from scheduler.writes.binding import WriteError, bind, bind_volumes
from scheduler.writes.evicting import Evictor, Journal
from scheduler.writes.preempting import preempt
from scheduler.writes.reporting import Reporter
from scoring.model.publication import Publication

_log = logger("scheduler")

_BIND_CONNECTIONS = 8
# Failed pods are watched too, so that a kubelet's rejection arrives before the replacement does.
_NOT_SUCCEEDED = {"fieldSelector": "status.phase!=Succeeded"}
_RIGHTS_SECONDS = 60.0
_RIGHTS_RETRY_SECONDS = 10.0
_GRANT_RIGHTS = "Allow deleting pods and watching poddisruptionbudgets, or pass --no-preemption."


class Loop:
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
        self._client, self._scorer = client, scorer
        self._is_leader = is_leader
        self._is_stopping = False
        self._inbox: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._reporter = Reporter(
            client, scheduler_name=scheduler_name, identity=identity, may_act=self._may_act
        )
        self._writers = ThreadPoolExecutor(_BIND_CONNECTIONS, "binder")
        journal = Journal(client, namespace, scheduler_name)
        self._evictor = Evictor(
            client, journal, self._reporter, post=self._post, may_act=self._may_act
        )
        self._engine = Engine(
            scheduler_name,
            clock=time.monotonic,
            fetch=self._fetch,
            write=lambda entry, decision: self._writers.submit(self._write, entry, decision),
            reports=self._reporter,
            relief=self._evictor,
        )
        self._thread = threading.Thread(target=self._run, name="loop", daemon=True)
        self._last_turn = time.monotonic()
        parse = partial(parse_with_rejections, scheduler_name=scheduler_name)
        self.watches: list[Watch[Any]] = [Watch(client, PODS, parse, self._on_pod, _NOT_SUCCEEDED)]
        self.watches += map(self._watch, SOURCES)
        self._disruption_budgets, self._jobs = map(self._watch, (DISRUPTION_BUDGETS, JOBS))
        self.watches += [self._disruption_budgets] * preempts
        self._preempts = preempts
        self._next_rights_check, self._may_delete, self._had_rights = 0.0, False, True

    def start(self) -> None:
        for watch in self.watches:
            watch.start()
        self._thread.start()

    def stop(self, spared: Watch[Any] | None = None) -> None:
        """Returns once no bind of this term is under way."""
        self._is_stopping = True
        self._inbox.put(lambda: None)
        for watch in (*self.watches, self._disruption_budgets, self._jobs):
            if watch is not spared:
                watch.stop()
        self._thread.join(timeout=5)
        self._writers.shutdown(cancel_futures=True)
        self._evictor.thread.shutdown(cancel_futures=True)
        self._reporter.close()
        metrics.show_only(metrics.BREACHES, {})
        metrics.count_waiting((), ())
        metrics.PENDING.clear()

    @property
    def last_progress(self) -> float:
        return max(self._last_turn, self._engine.last_step)

    @property
    def has_ended(self) -> bool:
        return not self._may_act()

    def _may_act(self) -> bool:
        """No is final. After any lapse of the Lease another leader may have acted."""
        if not self._is_leader():
            self._is_stopping = True
        return not self._is_stopping

    def _fetch(self) -> Publication | None:
        """What only eviction needs is not asked for until a config wants it."""
        publication, relief = self._scorer.fetch(), self._engine.relief
        if publication and publication.responses.evicts and relief:
            self._evictor.prepare(relief)
            for watch in {self._disruption_budgets, self._jobs}.difference(self.watches):
                self.watches.append(watch)
                watch.start()
        return publication

    def _watch(self, source: Source) -> Watch[Any]:
        store = partial(self._post, source.store, self._engine.cluster)
        return Watch(self._client, source.path, source.parse, store, is_optional=source.is_optional)

    def _on_pod(self, key: str, pod: Pod | Rejection | None) -> None:
        self._post(self._engine.pods.on_pod, key, pod, self._client.clock_offset)

    def _post(self, handler: Callable[..., object], *arguments: object) -> None:
        if not self._is_stopping:
            self._inbox.put(partial(handler, *arguments))

    def _run(self) -> None:
        wait = 0.0
        while self._may_act():
            try:
                with contextlib.suppress(queue.Empty):
                    self._inbox.get(timeout=wait)()
                # Checked first, so that everything a watch had listed by then is in the inbox.
                is_current = all(watch.is_current for watch in self.watches)
                sees_budgets = not self._disruption_budgets.is_unavailable
                sees_jobs = self._jobs.is_current and not self._jobs.is_unavailable
                for _ in range(self._inbox.qsize()):
                    self._inbox.get_nowait()()
                if is_current and self._preempts:
                    self._check_rights(sees_budgets=sees_budgets)
                if is_current and (relief := self._engine.relief):
                    relief.sees_jobs = sees_jobs
                    relief.clock_offset = relief.clock_offset or self._client.clock_offset
                wait = self._engine.run() if is_current else 0.05
                self._last_turn = time.monotonic()
            except Exception:
                _log.exception("the loop failed, and goes on")
                wait = 0.01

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

    def _write(self, entry: Entry, decision: str) -> None:
        """Runs on a binder's thread. The entry keeps its state meanwhile, unless the pod goes."""
        failure, decided = None, copy.copy(entry)
        try:
            self._carry_out(entry, decided, decision)
        except WriteError as error:
            failure = str(error)
            if decided.state is State.PREEMPTING:
                self._next_rights_check = 0.0
        except Exception as error:
            _log.exception("cannot bind a pod", pod=entry.pod.key)
            failure = f"Berth failed to bind this pod ({type(error).__name__}); see its log."
        self._post(self._engine.pods.on_written, entry, failure)

    def _carry_out(self, entry: Entry, decided: Entry, decision: str) -> None:
        def may_act() -> bool:
            return entry.state is not State.GONE and self._may_act()

        client, pod, node = self._client, decided.pod, decided.node
        if not (node and may_act()):
            return
        if decided.state is State.PREEMPTING:
            for victim in preempt(client, pod, node, decided.victims, may_act):
                metrics.VICTIMS.inc()
                self._reporter.preempted(victim, pod)
        elif decided.plan:
            bind_volumes(client, decided.plan)
        elif bind(client, pod, node, decision, may_act=self._may_act):
            metrics.BINDS.inc()
            self._reporter.scheduled(pod, node)
