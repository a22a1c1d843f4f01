"""The tutorial's commands and files, taken from its page and run in bash on the sandbox.

Step 1 needs Docker and a cluster's network, so only its variables are set. The test plays kubelet
and meter. What it adds to the commands is all in `PRELUDE` and `BRISK`.
"""

import json
import re
import subprocess
import sys
import time

import pytest

from berth.sandbox.control_plane import ControlPlane
from berth.sandbox.core import Sandbox
from berth.sandbox.kubelets import Kubelets
from berth.sandbox.processes import free_port, wait_for
from berth.sandbox.tools import tool
from kube.resources import cpu_limit
from kube.watch import ON_A_NODE, Watch
from tests.support.chart import Release, is_mutating
from tests.support.lab import Lab, log_lines
from tests.support.paths import ROOT

PAGE = (ROOT / "docs/tutorial.md").read_text()
FILES = dict(re.findall(r"(?s)Save this as `(.*?)`.*?```yaml\n(.*?)```", PAGE))
PREPARE, *STEPS = re.findall(r"(?s)```sh\n(.*?)```", PAGE)
NODES = ("a", "b", "c")
IDLE_WATTS, WATTS_FOR_A_CORE = 200, 15
BRISK = {"scrapeInterval": "100ms", "inFlight": {"window": "1s"}}
# No pod of the chart's becomes ready here, no hook's Job runs, and no Service has endpoints.
PRELUDE = """
set -eu
kubectl() { "$KUBECTL" "$@"; }
helm() {
  case $1 in
    install) "$HELM" "$@" --wait=hookOnly -f sandbox.json ;;
    uninstall) "$HELM" "$@" --no-hooks ;;
    *) "$HELM" "$@" ;;
  esac
}
berth() {
  case $1 in
    status) "$PYTHON" -m berth "$@" --scorer-url "$SCORER" ;;
    *) "$PYTHON" -m berth "$@" ;;
  esac
}
"""


class Reader:
    """Follows the page, in a folder that has its files and the chart."""

    def __init__(self, lab, folder):
        self._folder, self.steps_left = folder, list(STEPS)
        webhook, scorer = free_port(), free_port()
        values = {
            "webhook": {"port": webhook, "servicePort": webhook, "workers": 1},
            "scheduler": {"port": free_port(), "listenAddress": "127.0.0.1"},
            "scorer": {"port": scorer, "config": BRISK},
        }
        for name, text in {**FILES, "sandbox.json": json.dumps(values)}.items():
            (folder / name).write_text(text)
        (folder / "deploy").symlink_to(ROOT / "deploy")
        self._env = lab.plane.sandbox.env | dict(re.findall(r"(?m)^(\w+)=(.*)", PREPARE))
        self._env |= {
            "IN_CLUSTER": lab.metrics.url,
            "FORWARDED": lab.metrics.url,
            "SCORER": f"http://127.0.0.1:{scorer}",
            "KUBECONFIG": str(lab.plane.kubeconfig),
            "KUBECTL": str(tool("kubectl")),
            "HELM": str(tool("helm")),
            "PYTHON": sys.executable,
        }

    def run_next(self):
        command = ["bash", "-c", PRELUDE + self.steps_left.pop(0)]
        result = subprocess.run(
            command, cwd=self._folder, env=self._env, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout


class Servers:
    """Three nodes, with ipmi_exporter's and node-exporter's series. A pod burns up to one core."""

    def __init__(self, lab):
        for name in NODES:
            lab.node(name, allocatable={"cpu": "16"})
        self.peak, self._burning = 0, {}
        Kubelets(lab.plane)
        # Their watch also writes, so on a busy machine a meter on it would lag by many windows.
        watch = Watch(lab.api, "/api/v1/pods", dict, self._on_pod, ON_A_NODE)
        lab.plane.sandbox.on_exit(watch.stop)
        watch.start()

    def _on_pod(self, key, pod):
        if pod and pod["status"]["phase"] == "Running":
            self._burning[key] = pod["spec"]["nodeName"], min((cpu_limit(pod) or 1000) / 1000, 1)

    def watts(self, nodes=NODES):
        cores = sum(used for node, used in list(self._burning.values()) if node in nodes)
        return IDLE_WATTS * len(nodes) + WATTS_FOR_A_CORE * cores

    def samples(self):
        self.peak = max(self.peak, self.watts())
        for name in NODES:
            node = {"instance": name}
            yield "ipmi_dcmi_power_consumption_watts", node, self.watts([name])
            yield "node_cpu_seconds_total", {**node, "mode": "idle"}, time.monotonic()
            yield "node_memory_MemAvailable_bytes", node, 8
            yield "node_memory_MemTotal_bytes", node, 16


@pytest.fixture
def lab(metrics):
    with Sandbox() as sandbox:
        lab = Lab(ControlPlane(sandbox), metrics)
        lab.adopt(lab.plane.start_controller_manager(["deployment", "replicaset"]))
        lab.opt_in()
        yield lab


def test_a_reader_gets_a_held_budget_and_a_cut(lab, tmp_path):
    servers, reader, release = Servers(lab), Reader(lab, tmp_path), Release(lab)

    def running():
        pods = lab.api.items("/api/v1/namespaces/tutorial/pods")
        return {pod["metadata"]["uid"] for pod in pods if pod["status"]["phase"] == "Running"}

    with lab.metrics.following(servers.samples):
        reader.run_next()
        started = release.run("webhook", release.cluster_ip) | release.run("scheduler")
        for server in started.values():
            lab.ready(server)
        wait_for(lambda: is_mutating(lab), "the webhook to be called")

        reader.run_next()
        wait_for(lambda: servers.watts() > 850, "the budget to fill")
        status = reader.run_next()
        for text in ("Budgets", "900 W", "Waiting pods", "SchedulingPaused"):
            assert (text in status, f"`{text}`" in PAGE) == (True, True), status
        before_the_cut = running()

        reader.run_next()
        config = release.get("configmaps", "berth-scorer")["data"]["config.yaml"]
        (release.folders["config"] / "config.yaml").write_text(config)
        wait_for(lambda: servers.watts() < 800, "the cut to be met")
        status = reader.run_next()
        for text in ("800 W", "Throttled pods"):
            assert (text in status, f"`{text}`" in PAGE) == (True, True), status
        assert (servers.peak <= 900, before_the_cut <= running()) == (True, True)
        assert not log_lines(started["scheduler"], "evicted")

        reader.run_next()

    assert not reader.steps_left
