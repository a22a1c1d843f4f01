"""One term as leader: watches feed an inbox, and a single thread runs the engine."""

import contextlib
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from kube.client import Client
from kube.watch import NOT_ENDED, Watch
from runtime.logs import logger
from scheduler import metrics
from scheduler.cache.pods import Pod, parse_pod
from scheduler.cache.sources import PODS, SOURCES
from scheduler.engine import Engine
from scheduler.entries import Entry
from scheduler.scorer_client import ScorerClient
from scheduler.writes.binding import NotBoundError, bind, bind_volumes
from scheduler.writes.reporting import Reporter

_log = logger("scheduler")

_BIND_CONNECTIONS = 8


class Loop:
    def __init__(
        self,
        client: Client,
        scorer: ScorerClient,
        *,
        scheduler_name: str,
        identity: str,
        is_leader: Callable[[], bool],
    ) -> None:
        self._client = client
        self._is_leader = is_leader
        self._is_stopping = False
        self._inbox: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._reporter = Reporter(
            client, scheduler_name=scheduler_name, identity=identity, may_act=self._may_act
        )
        self._writers = ThreadPoolExecutor(_BIND_CONNECTIONS, "binder")
        self._engine = Engine(
            scheduler_name,
            clock=time.monotonic,
            fetch=scorer.fetch,
            write=lambda entry, decision: self._writers.submit(self._write, entry, decision),
            reports=self._reporter,
        )
        self._thread = threading.Thread(target=self._run, name="loop", daemon=True)
        self.last_turn = time.monotonic()
        parse = partial(parse_pod, scheduler_name=scheduler_name)
        self.watches: list[Watch[Any]] = [Watch(client, PODS, parse, self._on_pod, NOT_ENDED)]
        for source in SOURCES:
            on_change = partial(self._post, source.store, self._engine.cluster)
            self.watches.append(Watch(client, source.path, parse=source.parse, on_change=on_change))

    def start(self) -> None:
        for watch in self.watches:
            watch.start()
        self._thread.start()

    def stop(self, spared: Watch[Any] | None = None) -> None:
        """Returns once no bind of this term is under way."""
        self._is_stopping = True
        self._inbox.put(lambda: None)
        for watch in self.watches:
            if watch is not spared:
                watch.stop()
        self._thread.join(timeout=5)
        self._writers.shutdown(cancel_futures=True)
        self._reporter.close()
        metrics.PENDING.clear()

    @property
    def has_ended(self) -> bool:
        return not self._may_act()

    def _may_act(self) -> bool:
        """No is final. After any lapse of the Lease another leader may have acted."""
        if not self._is_leader():
            self._is_stopping = True
        return not self._is_stopping

    def _on_pod(self, key: str, pod: Pod | None) -> None:
        self._post(self._engine.on_pod, key, pod, self._client.clock_offset)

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
                for _ in range(self._inbox.qsize()):
                    self._inbox.get_nowait()()
                wait = self._engine.run() if is_current else 0.05
                self.last_turn = time.monotonic()
            except Exception:
                _log.exception("the loop failed, and goes on")
                wait = 0.01

    def _write(self, entry: Entry, decision: str) -> None:
        """Runs on a binder's thread. The engine leaves the node and plan alone meanwhile."""
        pod, node, failure = entry.pod, entry.node, None
        try:
            if (plan := entry.plan) and self._may_act():
                bind_volumes(self._client, plan)
            elif node and bind(self._client, pod, node, decision, may_act=self._may_act):
                metrics.BINDS.inc()
                self._reporter.scheduled(pod, node)
        except NotBoundError as error:
            failure = str(error)
        except Exception as error:
            _log.exception("cannot bind a pod", pod=pod.key)
            failure = f"Berth failed to bind this pod ({type(error).__name__}); see its log."
        self._post(self._engine.on_written, entry, failure)
