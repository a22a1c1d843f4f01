"""A stand-in for kubelets: it marks bound pods Running, and resizes as done. No container runs."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterable

from berth.sandbox.control_plane import ControlPlane
from kube.client import STRATEGIC_PATCH, ApiError
from kube.objects import Json, format_time, path_of_pod
from kube.resources import cpu_limit, pod_requests
from kube.throttled import record_of, size_of, sizes_of, unthrottled
from kube.watch import ON_A_NODE, Watch


class Kubelets:
    def __init__(self, plane: ControlPlane) -> None:
        self._client = plane.client
        self._running: dict[str, tuple[str, float]] = {}
        self.watch = Watch(plane.client, "/api/v1/pods", dict, self._on_pod, ON_A_NODE)
        plane.sandbox.on_exit(self.watch.stop)
        self.watch.start()

    def cores_in_use(self, node: str) -> float:
        return self.cores_by_node()[node]

    def cores_by_node(self) -> defaultdict[str, float]:
        """Running pods are taken to use what they request, as far as their limits allow."""
        by_node = defaultdict[str, float](float)
        for node, cores in list(self._running.values()):
            by_node[node] += cores
        return by_node

    def _on_pod(self, key: str, pod: Json | None) -> None:
        if pod is None:
            self._running.pop(key, None)
            return
        path = path_of_pod(pod)
        with contextlib.suppress(ApiError):
            if "deletionTimestamp" in pod["metadata"]:
                self._client.patch(f"{path}/status", {"status": {"phase": "Failed"}})
                self._client.request("DELETE", path, {"gracePeriodSeconds": 0})
            elif pod["status"]["phase"] == "Running":
                self._running[key] = (pod["spec"]["nodeName"], _cores_of(pod))
                statuses = pod["status"].get("containerStatuses") or ()
                if any(size_of(each) != sizes_of(pod)[each["name"]] for each in statuses):
                    resized = {"containerStatuses": _with_resources(statuses, pod)}
                    self._client.patch(f"{path}/status", {"status": resized})
            else:
                # Its own write may come back only after a long queue of others.
                self._running[key] = (pod["spec"]["nodeName"], _cores_of(pod))
                self._client.patch(f"{path}/status", running_status(pod), STRATEGIC_PATCH)


def running_status(pod: Json) -> Json:
    now = format_time(time.time())
    containers = [
        {"name": each["name"], "ready": True, "state": {"running": {"startedAt": now}}}
        for each in pod["spec"]["containers"]
    ]
    ready = {
        "conditions": [{"type": "Ready", "status": "True"}],
        "containerStatuses": _with_resources(containers, pod),
    }
    return {"status": {"phase": "Running", "startTime": now, **ready}}


def _with_resources(statuses: Iterable[Json], pod: Json) -> list[Json]:
    resources = {each["name"]: each.get("resources") or {} for each in pod["spec"]["containers"]}
    return [each | {"resources": resources[each["name"]]} for each in statuses]


def _cores_of(pod: Json) -> float:
    record = record_of(pod)
    wanted = pod_requests(unthrottled(pod, record) if record else pod).get("cpu", 0)
    return min(wanted, cpu_limit(pod) or wanted) / 1000
