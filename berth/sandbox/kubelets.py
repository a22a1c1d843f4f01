"""A stand-in for kubelets: it marks bound pods Running. No container runs."""

import contextlib
import time

from berth.sandbox.control_plane import ControlPlane
from kube.client import STRATEGIC_PATCH, ApiError
from kube.objects import Json, format_time
from kube.resources import pod_requests
from kube.watch import ON_A_NODE, Watch


class Kubelets:
    def __init__(self, plane: ControlPlane) -> None:
        self._client = plane.client
        self._running: dict[str, tuple[str, float]] = {}
        self.watch = Watch(plane.client, "/api/v1/pods", dict, self._on_pod, ON_A_NODE)
        plane.sandbox.on_exit(self.watch.stop)
        self.watch.start()

    def cores_in_use(self, node: str) -> float:
        """Running pods are taken to use exactly what they request."""
        return sum(cores for name, cores in list(self._running.values()) if name == node)

    def _on_pod(self, key: str, pod: Json | None) -> None:
        if pod is None:
            self._running.pop(key, None)
            return
        path = "/api/v1/namespaces/{namespace}/pods/{name}".format_map(pod["metadata"])
        with contextlib.suppress(ApiError):
            if "deletionTimestamp" in pod["metadata"]:
                self._client.patch(f"{path}/status", {"status": {"phase": "Failed"}})
                self._client.request("DELETE", path, {"gracePeriodSeconds": 0})
            elif pod["status"]["phase"] == "Running":
                cores = pod_requests(pod).get("cpu", 0) / 1000
                self._running[key] = (pod["spec"]["nodeName"], cores)
            else:
                self._client.patch(f"{path}/status", running_status(pod), STRATEGIC_PATCH)


def running_status(pod: Json) -> Json:
    now = format_time(time.time())
    containers = [
        {"name": each["name"], "ready": True, "state": {"running": {"startedAt": now}}}
        for each in pod["spec"]["containers"]
    ]
    ready = {"conditions": [{"type": "Ready", "status": "True"}], "containerStatuses": containers}
    return {"status": {"phase": "Running", "startTime": now, **ready}}
