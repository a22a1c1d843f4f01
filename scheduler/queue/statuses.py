"""When a waiting pod is told why: at once for a new reason, and otherwise sparingly."""

from collections.abc import Collection
from typing import Protocol

from runtime.logs import logger
from scheduler.cache.pods import Condition, PendingPod
from scheduler.queue.queued_pod import Entry
from scheduler.queue.waits import REWORD_SECONDS, Wait

_log = logger("scheduler")

# The API server drops an event after an hour, and a new leader starts this count again.
RENEW_SECONDS = 1500.0


class Reports(Protocol):
    def set_status(
        self, pod: PendingPod, condition: Condition | None, node: str | None
    ) -> None: ...
    def failed_scheduling(self, pod: PendingPod, message: str) -> None: ...


def tell(entry: Entry, wait: Wait, reports: Reports, now: float) -> None:
    is_news = entry.wait is None or entry.wait.reason != wait.reason
    entry.wait = wait
    if is_news:
        _write(entry, wait.condition, reports, now)


def review(entries: Collection[Entry], reports: Reports, now: float) -> None:
    """Renew old events, and reword one message, so that a backlog causes no stream of writes."""
    waiting = [(entry, entry.wait.condition) for entry in entries if entry.wait]
    for entry, condition in waiting:
        if now - entry.told_at >= RENEW_SECONDS:
            reports.failed_scheduling(entry.pod, condition.message)
            entry.told_at = now
    outdated = [pair for pair in waiting if pair[0].told != pair[1]]
    stalest = min(outdated, key=lambda pair: pair[0].told_at, default=None)
    if stalest and now - stalest[0].told_at >= REWORD_SECONDS:
        _write(*stalest, reports, now)


def _write(entry: Entry, condition: Condition, reports: Reports, now: float) -> None:
    if condition != (entry.told or entry.pod.condition):
        _log.info("waiting", pod=entry.pod.key, reason=condition.reason, detail=condition.message)
        reports.set_status(entry.pod, condition, entry.node)
        reports.failed_scheduling(entry.pod, condition.message)
        entry.told_at = now
    entry.told, entry.told_at = condition, entry.told_at or now
