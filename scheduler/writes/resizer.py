"""Throttling's writes: a pod's record, its resize, and the record's removal, in that order."""

import itertools
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus

from kube.client import ApiError, Client, Write
from kube.objects import Json
from kube.throttling_writes import recording, removing_the_record, resizing
from runtime.logs import logger
from scheduler import metrics
from scheduler.commands import Direction, Resize, Resizes
from scheduler.shedding.shedder import Shedder
from scheduler.writes.evicting import words_for_refusal
from scheduler.writes.reporting import Reporter

_log = logger("shedding")

_CHECK_SECONDS = 10.0
# A check holds up the engine's thread.
_READ_SECONDS = 2.0
# Binds share the connection, and must not wait behind thousands of these.
_MOST_AT_ONCE = 32
_UNSUPPORTED = "this cluster cannot resize pods in place, which takes Kubernetes 1.33."
_NO_RIGHTS = "the scheduler may not patch pods/resize. Set the chart's scheduler.throttling: true."


class Resizer:
    def __init__(
        self, client: Client, shedder: Shedder, reporter: Reporter, *, post: Callable[..., None]
    ) -> None:
        """`post` hands a call to the engine's thread, which alone may touch the shedder."""
        self._client = client
        self._shedder = shedder
        self._reporter = reporter
        self._post = post
        self._thread = ThreadPoolExecutor(1, "resizer")
        self._next_check = 0.0
        self._is_supported = False

    def prepare(self) -> None:
        """Check now and then that pods can be resized, and say so once if not."""
        if time.monotonic() < self._next_check:
            return
        self._next_check = time.monotonic() + _CHECK_SECONDS
        try:
            obstacle = self._obstacle()
        except ApiError:  # The last answer stands.
            return
        throttling = self._shedder.throttling
        if obstacle and obstacle != throttling.obstacle:
            _log.warning("throttling is off", reason=obstacle)
        throttling.obstacle = obstacle

    def write(self, command: Resizes) -> None:
        for start in range(0, len(command.resizes), _MOST_AT_ONCE):
            self._thread.submit(self._resize, command.resizes[start : start + _MOST_AT_ONCE])

    def close(self) -> None:
        """Returns once no write is under way."""
        self._thread.shutdown(cancel_futures=True)

    def _obstacle(self) -> str | None:
        if not self._is_supported:
            resources = self._client.get("/api/v1", timeout=_READ_SECONDS)["resources"]
            self._is_supported = any(each["name"] == "pods/resize" for each in resources)
        if not self._is_supported:
            return _UNSUPPORTED
        return None if self._client.may("patch", "pods", "resize") else _NO_RIGHTS

    def _resize(self, resizes: tuple[Resize, ...]) -> None:
        failures = self._send(resizes)
        refused = []
        put_off = []
        for at, resize in enumerate(resizes):
            failure = failures.get(at)
            if failure is None:
                self._report_made(resize)
                continue
            why = words_for_refusal(failure)
            # Neither says that the pod cannot be resized, so neither is a reason to evict yet.
            if failure.is_transient or failure.status == HTTPStatus.CONFLICT:
                metrics.RESIZES.labels(resize.direction, "put_off").inc()
                _log.info("resize put off", pod=resize.pod.key, reason=why)
                put_off.append((resize, why))
            else:
                metrics.RESIZES.labels(resize.direction, "refused").inc()
                _log.info("resize refused", pod=resize.pod.key, reason=why)
                refused.append((resize, why))
        if refused:
            self._post(self._shedder.on_resizes_refused, refused, time.monotonic())
        if put_off:
            self._post(self._shedder.on_resizes_put_off, put_off, time.monotonic())

    def _send(self, resizes: tuple[Resize, ...]) -> dict[int, ApiError]:
        """Each pod's first write goes in one wave, then each one's second, until one fails.

        Returns the failures, by position.
        """
        failures: dict[int, ApiError] = {}
        for writes in itertools.zip_longest(*map(_writes_of, resizes)):
            wave = {at: write for at, write in enumerate(writes) if write and at not in failures}
            positions = list(wave)
            for in_wave, failure in self._client.write_all(list(wave.values()), is_urgent=True):
                if failure:
                    failures[positions[in_wave]] = failure
        return failures

    def _report_made(self, resize: Resize) -> None:
        metrics.RESIZES.labels(resize.direction, "resized").inc()
        if resize.note and resize.direction is Direction.CUT:
            _log.info("throttled", pod=resize.pod.key, detail=resize.note)
            self._reporter.throttled(resize.pod, resize.note)
        elif resize.note:
            _log.info("restored", pod=resize.pod.key)
            self._reporter.restored(resize.pod, resize.note)


def _writes_of(resize: Resize) -> Iterator[Write]:
    """Each is to be sent before the next is taken, which builds on the version that it leaves."""
    pod = resize.pod
    version = pod.version

    def on_stored(stored: Json) -> None:
        nonlocal version
        version = stored["metadata"]["resourceVersion"]

    if resize.new_record:
        yield recording(pod.path, resize.new_record, version=version)._replace(on_stored=on_stored)
    if resize.sizes:
        yield resizing(pod.path, resize.sizes, version=version)
    if resize.direction is Direction.RESTORE:
        yield removing_the_record(pod.path, pod.uid)
