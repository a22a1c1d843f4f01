"""When a waiting pod is told why: at once for a new reason, and otherwise sparingly."""

from collections.abc import Iterable

from scheduler.cache.pods import Condition
from scheduler.commands import Report, ReportWaiting, SetStatus
from scheduler.queue.line import Line
from scheduler.queue.queued_pod import QueuedPod
from scheduler.queue.waits import REWORD_SECONDS, UNSCHEDULABLE, Wait
from scoring.model.wording import with_figures, without_figures

# The API server drops an event after an hour, and a new leader starts this count again.
RENEW_SECONDS = 1500.0
# Figures move with every reading, so one pod's are rewritten this seldom.
_FIGURES_SECONDS = 300.0
_GATED = "SchedulingGated"
_STRANDED = Condition(
    reason=UNSCHEDULABLE,
    message=(
        "No node is left of those that Berth released this pod to, and Kubernetes does not let "
        "its node affinity be widened. It keeps its share of each budget, in case one returns. "
        "To free that or run it elsewhere, replace the pod."
    ),
)


def tell(queued: QueuedPod, wait: Wait, now: float, line: Line | None = None) -> list[Report]:
    is_news = queued.wait is None or queued.wait.reason != wait.reason
    queued.wait = wait
    return _set_condition(queued, wait, now, line) if is_news else []


def review(pods: Iterable[QueuedPod], now: float, line: Line) -> list[Report]:
    """Renew old events, and reword one message, so that a backlog causes no stream of writes."""
    reports: list[Report] = []
    outdated = []
    for queued in pods:
        wait = queued.wait
        if wait is None:
            continue
        if now - queued.told_at >= RENEW_SECONDS:
            condition = _in_full(queued, wait, line)
            reports.append(ReportWaiting(pod=queued.pod, condition=condition, is_renewal=True))
            queued.told_at = now
        is_due = now - queued.told_at >= REWORD_SECONDS
        if is_due and not _says(queued.told, _condition_of(queued, wait)):
            outdated.append((queued, wait))
    if outdated:
        stalest, wait = min(outdated, key=lambda pair: pair[0].told_at)
        reports += _set_condition(stalest, wait, now, line)
    return reports


def tell_the_stranded(pods: Iterable[QueuedPod], now: float) -> list[Report]:
    """By events alone, since a released pod's condition is its own scheduler's."""
    reports: list[Report] = []
    for queued in pods:
        was_told = queued.told_at >= queued.since
        if not was_told or now - queued.told_at >= RENEW_SECONDS:
            reports.append(ReportWaiting(pod=queued.pod, condition=_STRANDED, is_renewal=was_told))
            queued.told_at = now
    return reports


def refresh_figures(pods: Iterable[QueuedPod], now: float, line: Line) -> list[Report]:
    """For the one pod whose figures are oldest, and with no event."""
    with_some = (each for each in pods if each.wait and each.wait.figures)
    queued = min(with_some, key=lambda each: each.figures_at, default=None)
    if not (queued and queued.wait and queued.told) or now - queued.figures_at < _FIGURES_SECONDS:
        return []
    queued.figures_at = now
    if queued.told.message.endswith(line.figures_for(queued, queued.wait) or ""):
        return []
    queued.told = _in_full(queued, queued.wait, line)
    return [SetStatus(pod=queued.pod, condition=queued.told, nominated_node=queued.node)]


def _condition_of(queued: QueuedPod, wait: Wait) -> Condition:
    """A gated pod keeps the reason that kubectl shows, and that autoscalers pass over."""
    return wait.condition._replace(reason=_GATED) if queued.pod.at_the_gate else wait.condition


def _in_full(queued: QueuedPod, wait: Wait, line: Line | None) -> Condition:
    condition = _condition_of(queued, wait)
    figures = line.figures_for(queued, wait) if line else None
    if line and figures:
        message = with_figures(condition.message, figures, line.time_of_day)
        return condition._replace(message=message)
    return condition


def _says(written: Condition | None, condition: Condition) -> bool:
    """Whatever its figures."""
    if written is None or written.reason != condition.reason:
        return False
    return without_figures(written.message) == without_figures(condition.message)


def _set_condition(queued: QueuedPod, wait: Wait, now: float, line: Line | None) -> list[Report]:
    """An earlier leader may have written the same words already."""
    written = queued.told or queued.pod.condition
    if _says(written, _condition_of(queued, wait)):
        queued.told = written
        queued.told_at = queued.told_at or now
        queued.figures_at = queued.figures_at or now
        return []
    condition = _in_full(queued, wait, line)
    queued.told = condition
    queued.told_at = now
    queued.figures_at = now
    return [
        SetStatus(pod=queued.pod, condition=condition, nominated_node=queued.node),
        ReportWaiting(pod=queued.pod, condition=condition, is_renewal=False),
    ]
