"""When a waiting pod is told why: at once for a new reason, and otherwise sparingly."""

from collections.abc import Collection
from typing import Protocol

from runtime.logs import logger
from scheduler.cache.pods import Condition, PendingPod
from scheduler.queue.queued_pod import QueuedPod
from scheduler.queue.waits import REWORD_SECONDS, Wait

_log = logger("scheduler")

# The API server drops an event after an hour, and a new leader starts this count again.
RENEW_SECONDS = 1500.0


class Reports(Protocol):
    def set_status(
        self, pod: PendingPod, condition: Condition | None, node: str | None
    ) -> None: ...
    def failed_scheduling(self, pod: PendingPod, message: str) -> None: ...


def tell(queued: QueuedPod, wait: Wait, reports: Reports, now: float) -> None:
    is_news = queued.wait is None or queued.wait.reason != wait.reason
    queued.wait = wait
    if is_news:
        _write(queued, wait.condition, reports, now)


def review(entries: Collection[QueuedPod], reports: Reports, now: float) -> None:
    """Renew old events, and reword one message, so that a backlog causes no stream of writes."""
    waiting = [(queued, queued.wait.condition) for queued in entries if queued.wait]
    for queued, condition in waiting:
        if now - queued.told_at >= RENEW_SECONDS:
            reports.failed_scheduling(queued.pod, condition.message)
            queued.told_at = now
    outdated = [pair for pair in waiting if pair[0].told != pair[1]]
    stalest = min(outdated, key=lambda pair: pair[0].told_at, default=None)
    if stalest and now - stalest[0].told_at >= REWORD_SECONDS:
        _write(*stalest, reports, now)


def _write(queued: QueuedPod, condition: Condition, reports: Reports, now: float) -> None:
    if condition != (queued.told or queued.pod.condition):
        _log.info("waiting", pod=queued.pod.key, reason=condition.reason, detail=condition.message)
        reports.set_status(queued.pod, condition, queued.node)
        reports.failed_scheduling(queued.pod, condition.message)
        queued.told_at = now
    queued.told, queued.told_at = condition, queued.told_at or now
