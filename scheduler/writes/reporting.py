"""Conditions and events, written in the background so that they never hold up a bind."""

import random
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from kube.annotations import BREACH_METRIC, BREACH_PLACE, BREACHED, EVICTED, RELIEVING
from kube.client import STRATEGIC_PATCH, Client, Write
from kube.objects import format_micro_time, format_time
from runtime.logs import logger
from scheduler import metrics
from scheduler.cache.pods import Owner, Pod
from scheduler.commands import (
    Report,
    ReportAttempts,
    ReportBreach,
    ReportRecovery,
    ReportWaiting,
    SetStatus,
)
from scheduler.writes.outbox import Outbox
from scheduler.writes.owners import Owners
from scoring.model.account import AccountKey

_log = logger("scheduler")
_shedding_log = logger("shedding")

_MOST_EVENTS_WAITING = 10_000
# The end of a term waits no longer than this for its last events.
_LAST_WORDS_SECONDS = 2.0
# The API server's limits on an event, in bytes. Its name also needs room for a suffix.
_LONGEST_NOTE = 1024
_LONGEST_INSTANCE = 128
_LONGEST_NAME_PREFIX = 230


class _Kind(NamedTuple):
    type: str
    reason: str
    action: str


_FAILED_SCHEDULING = _Kind("Warning", "FailedScheduling", "Scheduling")
_SCHEDULED = _Kind("Normal", "Scheduled", "Binding")
_UNKNOWN_METRIC = _Kind("Warning", "UnknownMetric", "Binding")
_PREEMPTED = _Kind("Normal", "Preempted", "Preempting")
_EVICTED = _Kind("Warning", EVICTED, RELIEVING)
_THROTTLED = _Kind("Warning", "Throttled", RELIEVING)
_POD_EVICTED = _Kind("Warning", "PodEvicted", RELIEVING)
_POD_THROTTLED = _Kind("Warning", "PodThrottled", RELIEVING)
_RESTORED = _Kind("Normal", "Restored", RELIEVING)
_BREACHED = _Kind("Warning", BREACHED, RELIEVING)
_DEEDS = (_PREEMPTED, _EVICTED, _THROTTLED, _POD_EVICTED, _POD_THROTTLED, _RESTORED)


class Reporter:
    def __init__(
        self, client: Client, *, scheduler_name: str, identity: str, may_act: Callable[[], bool]
    ) -> None:
        self._source = {
            "reportingController": scheduler_name,
            "reportingInstance": identity[:_LONGEST_INSTANCE],
        }
        self._conditions = Outbox(client, may_act, threads=1, gap=0.05)
        self._events = Outbox(client, may_act, threads=2, gap=0.1)
        # What was done to a running pod stays true whoever leads next, and no other will tell it.
        self._deeds = Outbox(client.fenced(_always), _always, threads=1, gap=0.25)
        self._owners = Owners(client)
        self._owner_lookups = ThreadPoolExecutor(1, "owners")

    def write(self, report: Report) -> None:
        match report:
            case SetStatus():
                self._set_status(report)
            case ReportWaiting():
                self._waiting(report)
            case ReportAttempts():
                metrics.ATTEMPTS.labels(report.reason).inc(report.count)
            case ReportBreach():
                self._breached(report)
            case ReportRecovery(key=key):
                _shedding_log.info("a breach is no longer seen", metric=key.metric, place=key.name)

    def scheduled(self, pod: Pod, node: str, warnings: Sequence[str] = ()) -> None:
        self._pod_event(pod, _SCHEDULED, f"Successfully assigned {pod.key} to {node}")
        if warnings:
            self._pod_event(pod, _UNKNOWN_METRIC, " ".join(warnings))

    def preempted(self, victim: Pod, by: Pod) -> None:
        self._pod_event(victim, _PREEMPTED, f"Preempted by pod {by.uid} on node {victim.node}")

    def evicted(self, pod: Pod, note: str, cause: AccountKey) -> None:
        self._pod_event(pod, _EVICTED, note, _annotations_for(cause))
        self._tell_its_workload(pod, _POD_EVICTED, note)

    def throttled(self, pod: Pod, note: str) -> None:
        self._pod_event(pod, _THROTTLED, note)
        self._tell_its_workload(pod, _POD_THROTTLED, note)

    def restored(self, pod: Pod, note: str) -> None:
        self._pod_event(pod, _RESTORED, note)

    def close(self) -> None:
        self._owner_lookups.shutdown(wait=False, cancel_futures=True)
        self._conditions.close()
        self._events.close()
        self._deeds.close()
        self._deeds.flush(within=_LAST_WORDS_SECONDS)

    def _set_status(self, report: SetStatus) -> None:
        """For this version of the pod, so never on top of a bind."""
        pod = report.pod
        is_written = (
            pod.condition == report.condition and pod.nominated_node == report.nominated_node
        )
        if report.condition is None or is_written:
            self._conditions.drop(pod.uid)
            return
        entry = {"type": "PodScheduled", "status": "False", **report.condition._asdict()}
        if pod.condition is None:
            entry["lastTransitionTime"] = format_time(time.time())
        status = {"conditions": [entry], "nominatedNodeName": report.nominated_node}
        patch = {"metadata": {"resourceVersion": pod.version}, "status": status}
        write = Write(f"{pod.path}/status", patch, method="PATCH", content_type=STRATEGIC_PATCH)
        self._conditions.put(pod.uid, write)

    def _waiting(self, report: ReportWaiting) -> None:
        reason, message = report.condition
        if not report.is_renewal:
            _log.info("waiting", pod=report.pod.key, reason=reason, detail=message)
        self._pod_event(report.pod, _FAILED_SCHEDULING, message)

    def _breached(self, report: ReportBreach) -> None:
        key = report.key
        _shedding_log.warning("breach", metric=key.metric, place=key.name, detail=report.note)
        about = _annotations_for(key)
        for node in report.nodes:
            # As in a kubelet's events, a node's name stands for its UID.
            self._event({"kind": "Node", "name": node, "uid": node}, _BREACHED, report.note, about)

    def _tell_its_workload(self, pod: Pod, kind: _Kind, note: str) -> None:
        """An evicted pod is soon gone, and its owner's events are where people look."""

        def tell(owner: Owner) -> None:
            regarding = self._owners.reference_to(pod.namespace, owner)
            self._event(regarding, kind, f"Pod {pod.name}: {note}", about={})

        if pod.owner:
            self._owner_lookups.submit(tell, pod.owner)

    def _pod_event(
        self, pod: Pod, kind: _Kind, note: str, about: dict[str, str] | None = None
    ) -> None:
        regarding = {"kind": "Pod", "namespace": pod.namespace, "name": pod.name, "uid": pod.uid}
        self._event(regarding, kind, note, about or {})

    def _event(
        self, regarding: dict[str, str], kind: _Kind, note: str, about: dict[str, str]
    ) -> None:
        outbox = self._deeds if kind in _DEEDS else self._events
        if len(outbox) >= _MOST_EVENTS_WAITING:
            return
        prefix = regarding["name"][:_LONGEST_NAME_PREFIX].rstrip(".-")
        event = {
            "metadata": {"name": f"{prefix}.{random.getrandbits(64):016x}", "annotations": about},
            "eventTime": format_micro_time(time.time()),
            "type": kind.type,
            "reason": kind.reason,
            "action": kind.action,
            "note": note.encode()[:_LONGEST_NOTE].decode(errors="ignore"),
            "regarding": {"apiVersion": "v1", **regarding},
            **self._source,
        }
        path = f"/apis/events.k8s.io/v1/namespaces/{regarding.get('namespace', 'default')}/events"
        outbox.put(f"{regarding['uid']} {kind.reason} {about}", Write(path, event))


def _always() -> bool:
    return True


def _annotations_for(key: AccountKey) -> dict[str, str]:
    return {BREACH_METRIC: key.metric, BREACH_PLACE: key.name}
