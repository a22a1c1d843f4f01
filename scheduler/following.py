"""A thread that follows the cluster: watches feed its inbox, and it takes turns between them."""

import contextlib
import queue
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Set
from functools import partial
from typing import Any

from kube.client import Client
from kube.objects import Json
from kube.watch import Watch
from runtime.logs import logger
from scheduler.cache.cluster import Cluster
from scheduler.cache.sources import PODS, SOURCES, Source
from scoring.model.statement import Statement

_log = logger("scheduler")

# Failed pods are watched too, so that a kubelet's rejection arrives before the replacement does.
_NOT_SUCCEEDED = {"fieldSelector": "status.phase!=Succeeded"}
_STOP_SECONDS = 5.0
# How soon to go on while a watch is down, and after a fault.
_BLIND_SECONDS = 0.05
_FAULT_SECONDS = 0.01


class Follower(ABC):
    def __init__(self, client: Client, is_leader: Callable[[], bool]) -> None:
        self.watches: list[Watch[Any]] = []
        self.statement: Statement | None = None
        """The latest of its accounts, for standbys."""
        self._client = client
        self._is_leader = is_leader
        self._is_stopping = False
        self._inbox: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name="loop", daemon=True)
        self._last_turn = time.monotonic()

    @abstractmethod
    def _turn(self, seen: Set[Watch[Any]]) -> float:
        """With all that the watches in `seen` have listed. Returns how long to wait for news."""

    def start(self) -> None:
        for watch in self.watches:
            watch.start()
        self._thread.start()

    def stop(self, spared: Watch[Any] | None = None) -> None:
        self._is_stopping = True
        self._inbox.put(lambda: None)
        self._thread.join(timeout=_STOP_SECONDS)
        for watch in self.watches:
            if watch is not spared:
                watch.stop()

    @property
    def last_progress(self) -> float:
        return self._last_turn

    @property
    def has_ended(self) -> bool:
        return not self._may_act()

    def _may_act(self) -> bool:
        """No is final. After any lapse of the Lease another leader may have acted."""
        if not self._is_leader():
            self._is_stopping = True
        return not self._is_stopping

    def _follow(
        self, cluster: Cluster, parse: Callable[[Json], Any], on_pod: Callable[..., object]
    ) -> None:
        """`on_pod` gets a key, what `parse` gave, and the offset of the API server's clock."""

        def post(key: str, pod: object) -> None:
            self._post(on_pod, key, pod, self._client.clock_offset)

        self.watches.append(Watch(self._client, PODS, parse, post, _NOT_SUCCEEDED))
        self.watches += (self._watch(source, cluster) for source in SOURCES)

    def _watch(self, source: Source, cluster: Cluster) -> Watch[Any]:
        store = partial(self._post, source.store, cluster)
        return Watch(self._client, source.path, source.parse, store, is_optional=source.is_optional)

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
                seen = {watch for watch in self.watches if not watch.is_unavailable}
                for _ in range(self._inbox.qsize()):
                    self._inbox.get_nowait()()
                wait = self._turn(seen) if is_current else _BLIND_SECONDS
                self._last_turn = time.monotonic()
            except Exception:
                _log.exception("the loop failed, and goes on")
                wait = _FAULT_SECONDS
