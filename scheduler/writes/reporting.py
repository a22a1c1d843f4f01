"""Conditions and events, written in the background so that they never hold up a bind."""

import random
import time
from collections.abc import Callable, Sequence

from kube.annotations import BREACH_METRIC, BREACH_PLACE, BREACHED, EVICTED, RELIEVING
from kube.client import STRATEGIC_PATCH, Client, Write
from kube.objects import format_micro_time, format_time
from runtime.logs import logger
from scheduler.cache.pods import Condition, PendingPod, Pod
from scheduler.writes.waves import Waves

_log = logger("scheduler")

_MOST_EVENTS_WAITING = 10_000
_LONGEST_NOTE = 1024
_RETRY_SECONDS = 1.0


class _Outbox:
    """Writes in order of arrival. A newer write under the same key replaces one still waiting."""

    def __init__(
        self, client: Client, may_act: Callable[[], bool], *, threads: int, gap: float
    ) -> None:
        self.writes: dict[str, Write] = {}
        self.keys = Waves(self._send, threads=threads, gap=gap)
        self._client, self._may_act = client, may_act

    def put(self, key: str, write: Write) -> None:
        self.writes[key] = write
        self.keys.put(key)

    def _send(self, keys: list[str]) -> None:
        due = [(key, write) for key in keys if (write := self.writes.pop(key, None))]
        if not (due and self._may_act()):
            return
        pause = 0.0
        for at, error in self._client.write_all([write for _, write in due]):
            if error and (error.status in (0, 429) or error.status >= 500):
                self.writes.setdefault(*due[at])
                self.keys.put(due[at][0])  # Behind the others, which may work.
                pause = max(pause, error.retry_after, _RETRY_SECONDS)
            elif error and error.status not in (404, 409):
                _log.warning("cannot report on a pod", error=str(error))
        time.sleep(pause)


class Reporter:
    def __init__(
        self, client: Client, *, scheduler_name: str, identity: str, may_act: Callable[[], bool]
    ) -> None:
        self._source = {"reportingController": scheduler_name, "reportingInstance": identity[:128]}
        self._conditions = _Outbox(client, may_act, threads=1, gap=0.05)
        self._events = _Outbox(client, may_act, threads=2, gap=0.25)

    def close(self) -> None:
        for outbox in (self._conditions, self._events):
            outbox.keys.close(wait=False)

    def set_status(self, pod: PendingPod, condition: Condition | None, node: str | None) -> None:
        """Why it waits, and its nominated node. For this version, so never on top of a bind."""
        if condition is None or (pod.condition, pod.nominated_node) == (condition, node):
            self._conditions.writes.pop(pod.uid, None)
            return
        entry = {"type": "PodScheduled", "status": "False", **condition._asdict()}
        if pod.condition is None:
            entry["lastTransitionTime"] = format_time(time.time())
        status = {"conditions": [entry], "nominatedNodeName": node}
        patch = {"metadata": {"resourceVersion": pod.version}, "status": status}
        self._conditions.put(pod.uid, Write(f"{pod.path}/status", patch, "PATCH", STRATEGIC_PATCH))

    def failed_scheduling(self, pod: PendingPod, message: str) -> None:
        self._event(pod, "Warning", "FailedScheduling", "Scheduling", message)

    def scheduled(self, pod: PendingPod, node: str, warnings: Sequence[str] = ()) -> None:
        note = f"Successfully assigned {pod.key} to {node}"
        self._event(pod, "Normal", "Scheduled", "Binding", note)
        if warnings:
            self._event(pod, "Warning", "UnknownMetric", "Binding", " ".join(warnings))

    def preempted(self, victim: Pod, by: Pod) -> None:
        note = f"Preempted by pod {by.uid} on node {victim.node}"
        self._event(victim, "Normal", "Preempted", "Preempting", note)

    def evicted(self, pod: Pod, note: str) -> None:
        self._event(pod, "Warning", EVICTED, RELIEVING, note)

    def breached(self, node: str, metric: str, place: str, note: str) -> None:
        # As in a kubelet's events, a node's name stands for its UID.
        regarding = {"kind": "Node", "name": node, "uid": node}
        about = {BREACH_METRIC: metric, BREACH_PLACE: place}
        self._post(regarding, ("Warning", BREACHED, RELIEVING), note, about)

    def _event(self, pod: Pod, kind: str, reason: str, action: str, note: str) -> None:
        names = {"namespace": pod.footprint.namespace, "name": pod.name, "uid": pod.uid}
        self._post({"kind": "Pod", **names}, (kind, reason, action), note, {})

    def _post(
        self,
        regarding: dict[str, str],
        what: tuple[str, str, str],
        note: str,
        about: dict[str, str],
    ) -> None:
        if len(self._events.writes) >= _MOST_EVENTS_WAITING:
            return
        (kind, reason, action), namespace = what, regarding.get("namespace", "default")
        name = f"{regarding['name'][:230].rstrip('.-')}.{random.getrandbits(64):016x}"
        event = {
            "metadata": {"name": name, "annotations": about},
            "eventTime": format_micro_time(time.time()),
            "type": kind,
            "reason": reason,
            "action": action,
            "note": note.encode()[:_LONGEST_NOTE].decode(errors="ignore"),
            "regarding": {"apiVersion": "v1", **regarding},
            **self._source,
        }
        path = f"/apis/events.k8s.io/v1/namespaces/{namespace}/events"
        self._events.put(f"{regarding['uid']} {reason} {about}", Write(path, event))
