"""Shedding's writes: its checkpoint, and then the evictions."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus

from kube.client import ApiError, Client
from runtime.logs import logger
from scheduler import metrics
from scheduler.cache.pods import Pod
from scheduler.commands import Evict, Shed
from scheduler.shedding.shedder import Shedder
from scheduler.writes.binding import may_yet_land
from scheduler.writes.journal import Journal
from scheduler.writes.reporting import Reporter

_log = logger("shedding")

_CHECK_SECONDS = 10.0
_EVICTION_SECONDS = 10.0
_LONGEST_QUOTE = 120
_NO_RIGHTS = "the scheduler may not create pods/eviction. Set the chart's scheduler.eviction: true."
_NOT_LEADING = "this replica has stopped leading"


class Evictor:
    """Evictions go out in turn, on one thread."""

    def __init__(
        self,
        client: Client,
        shedder: Shedder,
        journal: Journal,
        reporter: Reporter,
        *,
        post: Callable[..., None],
        may_act: Callable[[], bool],
    ) -> None:
        """`post` hands a call to the engine's thread, which alone may touch the shedder."""
        self._client = client
        self._shedder = shedder
        self._journal = journal
        self._reporter = reporter
        self._post = post
        self._may_act = may_act
        self._thread = ThreadPoolExecutor(1, "evictor")
        self._next_check = 0.0
        self._has_read = False

    def prepare(self) -> None:
        """Read what the last leader did, and check the rights now and then."""
        if time.monotonic() < self._next_check:
            return
        self._next_check = time.monotonic() + _CHECK_SECONDS
        try:
            if not self._has_read:
                self._recall(self._journal.read())
            may_evict = self._client.may("create", "pods", "eviction")
            self._shedder.eviction.obstacle = None if may_evict else _NO_RIGHTS
        except ApiError as error:
            self._shedder.eviction.obstacle = f"{error}."

    def write(self, command: Shed) -> None:
        self._thread.submit(self._shed, command)

    def close(self) -> None:
        """Returns once no write is under way."""
        self._thread.shutdown(cancel_futures=True)

    def _recall(self, text: str) -> None:
        self._has_read = True
        try:
            self._shedder.recall(text)
        except ValueError as error:
            _log.warning("the record of earlier evictions is unreadable", error=str(error))

    def _shed(self, command: Shed) -> None:
        try:
            if self._may_act():
                self._journal.write(command.checkpoint)
            refusals = [self._carry_out(each) for each in command.evictions]
        except Exception as error:
            self._post(self._give_up, f"its record cannot be written: {error}.")
            refusals = ["it could not be recorded"] * len(command.evictions)
        for eviction, refusal in zip(command.evictions, refusals, strict=True):
            metrics.EVICTIONS.labels(
                eviction.cause.metric, "refused" if refusal else "evicted"
            ).inc()
        self._post(self._shedder.on_written, refusals, time.monotonic())

    def _give_up(self, obstacle: str) -> None:
        _log.warning("shedding is paused", reason=obstacle)
        self._shedder.eviction.obstacle = obstacle
        self._has_read = False
        self._next_check = time.monotonic() + _CHECK_SECONDS

    def _carry_out(self, eviction: Evict) -> str | None:
        pod = eviction.pod
        refusal = self._evict(pod)
        if refusal:
            _log.info("eviction refused", pod=pod.key, reason=refusal)
        else:
            _log.info("evicted", pod=pod.key, node=pod.node, detail=eviction.note)
            self._reporter.evicted(pod, eviction.note)
        return refusal

    def _evict(self, pod: Pod) -> str | None:
        """Why it was refused. One that may yet take effect counts as made."""
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name},
            "deleteOptions": {"preconditions": {"uid": pod.uid}},
        }
        path = f"{pod.path}/eviction"
        if not self._may_act():
            return _NOT_LEADING
        try:
            self._client.request("POST", path, eviction, timeout=_EVICTION_SECONDS, retries=0)
        except ApiError as error:
            if not self._may_act():
                return _NOT_LEADING
            if error.status == HTTPStatus.TOO_MANY_REQUESTS or not may_yet_land(error):
                return f"the API server refused: {str(error)[:_LONGEST_QUOTE].rstrip('.')}"
        return None
