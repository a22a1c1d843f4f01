"""The demo's running system, and the few things that the demo does to it."""

import json

from berth.demo import scenario
from berth.sandbox import servers
from berth.sandbox.control_plane import ControlPlane
from berth.sandbox.core import Sandbox
from berth.sandbox.kubelets import Kubelets
from berth.sandbox.monitoring import Monitoring
from berth.sandbox.processes import wait_for
from berth.sandbox.tools import SandboxError, tool
from kube.annotations import DEFAULT_SCHEDULER_NAME
from kube.client import ApiError
from kube.objects import Json, condition, dig
from kube.resources import cpu_limit
from kube.throttled import record_of
from scheduler.queue.waits import PAUSED
from scoring.model.draw import MILLICORES_IN_A_CORE
from scoring.server.activity import read_activity

_IN_NAMESPACE = f"/namespaces/{scenario.NAMESPACE['metadata']['name']}"
_PODS = f"/api/v1{_IN_NAMESPACE}/pods"
_BURST_SECONDS = 120


class Stage:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        for name in ("etcd", "kube-apiserver", "kube-controller-manager", "prometheus"):
            tool(name)  # All downloads come first, so that a failed one has nothing to undo.
        self._kubelets: Kubelets | None = None
        self._sun: float = scenario.CLEAR_SKY_WATTS
        # Prometheus takes seconds to find its target, which it does while the rest starts.
        monitoring = Monitoring(sandbox, lambda: scenario.samples(self._cores_in_use, self._sun))
        plane = ControlPlane(sandbox)
        self.plane = plane
        self._kubelets = Kubelets(plane)
        plane.start_controller_manager(["replicaset"])
        for machine in scenario.FLEET:
            plane.client.post("/api/v1/nodes", machine.node)
        plane.client.post("/api/v1/namespaces", scenario.NAMESPACE)
        monitoring.process.wait_ready()
        config = scenario.scorer_config(monitoring.url)
        self.scorer_config_file = sandbox.write("scorer.json", json.dumps(config))
        webhook = servers.start_webhook(plane)
        self.scorer = servers.start_scorer(plane, self.scorer_config_file)
        scheduler = servers.start_scheduler(plane, self.scorer.url)
        for server in (webhook, self.scorer, scheduler):
            server.process.wait_ready()
        servers.register_webhook(plane, webhook.url)
        wait_for(lambda: self.ranking()["nodes"] and not self.ranking()["blocked"], "metrics")

    def ranking(self) -> Json:
        ranking: Json = self._sandbox.http.request("GET", f"{self.scorer.url}/v1/rank").json()
        return ranking

    def learnt_watts_per_core(self) -> Json:
        report = self._sandbox.http.request("GET", f"{self.scorer.url}/v1/impact").json()
        [hardware_class] = report["clusterMetrics"]["power"].values()
        figure: Json = hardware_class["perRequest"]["cpu"]
        return figure

    def place(self, pod: Json) -> Json:
        """Create a pod, and return it as the cluster has it once it is bound."""
        name = self.plane.client.post(_PODS, pod)["metadata"]["name"]

        def bound() -> Json | None:
            current = self.plane.client.get(f"{_PODS}/{name}")
            return current if current["spec"].get("nodeName") else None

        return wait_for(bound, f"pod {name} to be bound")

    def denial_of(self, pod: Json) -> str:
        try:
            self.plane.client.post(_PODS, pod)
        except ApiError as error:
            return str(error)
        raise SandboxError(f"Pod {pod['metadata']['name']} should have been denied.")

    def burst(self) -> list[Json]:
        """Create pods at once. Returns them when the budget is spent, and none is in flight."""
        self.plane.client.post(f"/apis/apps/v1{_IN_NAMESPACE}/replicasets", scenario.BURST)

        def settled() -> list[Json] | None:
            url = f"{self.scorer.url}/v1/rank"
            for_one_more = self._sandbox.http.request(
                "POST", url, json={"pod": scenario.BURST_POD}
            ).json()
            power = for_one_more["clusterMetrics"]["power"]
            if not for_one_more["blocked"] or power["inFlight"]:
                return None
            if power["measured"] + scenario.WATTS_PER_CORE <= power["tolerance"]:
                return None  # Only doubt holds the rest, and that will pass.
            current = list(self.plane.client.items(_PODS, {"labelSelector": "app"}))
            is_whole = len(current) == scenario.BURST_SIZE
            return current if is_whole and all(map(_is_running_or_held, current)) else None

        return wait_for(settled, "the burst to settle", timeout=_BURST_SECONDS)

    def settled_under(self, solar_watts: float) -> Json:
        """The solar site's figures, once it is within that supply and has room for no more."""
        self._sun = solar_watts
        is_cloudy = solar_watts < scenario.CLEAR_SKY_WATTS

        def settled() -> Json | None:
            site: Json = self.ranking()["clusterMetrics"]["feed"]["sites"]["solar"]
            is_full = 0 <= solar_watts - site["measured"] < scenario.WATTS_PER_CORE
            is_met = site["tolerance"] == solar_watts and is_full and not site["inFlight"]
            return site if is_met and bool(self.throttled()) == is_cloudy else None

        return wait_for(settled, "the solar site to settle")

    def throttled(self) -> dict[str, float]:
        """The cores that each throttled pod is allowed."""
        pods = filter(record_of, self.plane.client.items(_PODS))
        return {
            pod["metadata"]["name"]: (cpu_limit(pod) or 0) / MILLICORES_IN_A_CORE for pod in pods
        }

    def evictions(self) -> list[Json]:
        return read_activity(self.plane.client, DEFAULT_SCHEDULER_NAME).evictions

    def _cores_in_use(self, node: str) -> float:
        return self._kubelets.cores_in_use(node) if self._kubelets else 0.0


def _is_running_or_held(pod: Json) -> bool:
    reason = dig(condition(pod, "PodScheduled"), "reason")
    return bool(pod["status"]["phase"] == "Running" or reason == PAUSED)
