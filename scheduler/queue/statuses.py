"""When a waiting pod is told why: at once for a new reason, and otherwise sparingly."""

from collections.abc import Iterable

from scheduler.cache.pods import Condition
from scheduler.commands import Report, ReportWaiting, SetStatus
from scheduler.queue.queued_pod import QueuedPod
from scheduler.queue.waits import REWORD_SECONDS, Wait

# The API server drops an event after an hour, and a new leader starts this count again.
RENEW_SECONDS = 1500.0
_GATED = "SchedulingGated"


def tell(queued: QueuedPod, wait: Wait, now: float) -> list[Report]:
    is_news = queued.wait is None or queued.wait.reason != wait.reason
    queued.wait = wait
    return _set_condition(queued, _condition_of(queued, wait), now) if is_news else []


def review(pods: Iterable[QueuedPod], now: float) -> list[Report]:
    """Renew old events, and reword one message, so that a backlog causes no stream of writes."""
    reports: list[Report] = []
    outdated = []
    for queued in pods:
        if queued.wait is None:
            continue
        condition = _condition_of(queued, queued.wait)
        if now - queued.told_at >= RENEW_SECONDS:
            reports.append(ReportWaiting(pod=queued.pod, condition=condition, is_renewal=True))
            queued.told_at = now
        if queued.told != condition and now - queued.told_at >= REWORD_SECONDS:
            outdated.append((queued, condition))
    if outdated:
        stalest, condition = min(outdated, key=lambda pair: pair[0].told_at)
        reports += _set_condition(stalest, condition, now)
    return reports


def _condition_of(queued: QueuedPod, wait: Wait) -> Condition:
    """A gated pod keeps the reason that kubectl shows, and that autoscalers pass over."""
    return wait.condition._replace(reason=_GATED) if queued.pod.at_the_gate else wait.condition


def _set_condition(queued: QueuedPod, condition: Condition, now: float) -> list[Report]:
    """An earlier leader may have written the same words already."""
    is_written = condition == (queued.told or queued.pod.condition)
    queued.told = condition
    if is_written:
        queued.told_at = queued.told_at or now
        return []
    queued.told_at = now
    return [
        SetStatus(pod=queued.pod, condition=condition, nominated_node=queued.node),
        ReportWaiting(pod=queued.pod, condition=condition, is_renewal=False),
    ]
