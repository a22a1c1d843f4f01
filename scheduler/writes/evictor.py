"""Shedding's writes: its checkpoint, and then the evictions."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from kube.client import ApiError, Client
from kube.jobs import path_of_job, suspending
from runtime.logs import logger
from scheduler import metrics
from scheduler.commands import Evict, Resume, Shed
from scheduler.shedding.shedder import Shedder
from scheduler.writes import evicting
from scheduler.writes.journal import Journal
from scheduler.writes.reporting import Reporter

_log = logger("shedding")

_CHECK_SECONDS = 10.0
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
        self._eviction_client = client.fenced(self._may_send)
        self._has_called_off = False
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
            self._shedder.may_suspend = self._client.may("patch", "jobs", group="batch")
        except ApiError as error:
            self._shedder.eviction.obstacle = f"{error}."

    def write(self, command: Shed | Resume) -> None:
        if isinstance(command, Shed):
            self._thread.submit(self._shed, command)
        else:
            self._thread.submit(self._resume, command)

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
            units = itertools.groupby(command.evictions, lambda each: each.unit)
            refusals = [each for _, unit in units for each in self._carry_out(list(unit))]
        except Exception as error:
            self._post(self._give_up, f"its record cannot be written: {error}.")
            refusals = ["it could not be recorded"] * len(command.evictions)
        for eviction, refusal in zip(command.evictions, refusals, strict=True):
            result = "refused" if refusal else "evicted"
            metrics.EVICTIONS.labels(eviction.cause.metric, result).inc()
        self._post(self._shedder.on_written, refusals, time.monotonic())

    def _give_up(self, obstacle: str) -> None:
        _log.warning("shedding is paused", reason=obstacle)
        self._shedder.eviction.obstacle = obstacle
        self._has_read = False
        self._next_check = time.monotonic() + _CHECK_SECONDS

    def _may_send(self) -> bool:
        """Asked just before each write. Only this tells one that was sent from one that was not."""
        self._has_called_off = not self._may_act()
        return not self._has_called_off

    def _carry_out(self, unit: Sequence[Evict]) -> Iterator[str | None]:
        """Pods that go all or none. Yields why each was refused."""
        for each, answer in zip(unit, self._stop(unit), strict=True):
            refusal = _NOT_LEADING if self._has_called_off else answer
            if refusal:
                _log.info("eviction refused", pod=each.pod.key, reason=refusal)
            else:
                _log.info("evicted", pod=each.pod.key, node=each.pod.node, detail=each.note)
                self._reporter.evicted(each.pod, each.note, each.cause)
            yield refusal

    def _stop(self, unit: Sequence[Evict]) -> Iterable[str | None]:
        first = unit[0]
        pods = [each.pod for each in unit]
        if first.suspends:
            refusal = evicting.suspend(self._eviction_client, first.suspends, pods, first.note)
            return [refusal] * len(pods)
        return evicting.evict_all(self._eviction_client, pods)

    def _resume(self, command: Resume) -> None:
        job = command.job
        try:
            self._client.write(suspending(path_of_job(job.namespace, job.name), job.uid, why=None))
        except ApiError as error:
            _log.warning("cannot resume", job=f"{job.namespace}/{job.name}", error=str(error))
