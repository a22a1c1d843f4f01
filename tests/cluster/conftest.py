"""`make e2e`: a real cluster, named explicitly. The user's own kubeconfig is never read."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from berth.sandbox import objects
from berth.sandbox.processes import wait_for
from berth.sandbox.tools import tool
from kube.client import Client
from kube.objects import condition

HOME, WORK = "berth-e2e", "berth-e2e-work"


def setting(name):
    if not (value := os.environ.get(f"E2E_{name}")):
        pytest.exit(f"E2E_{name} is not set. See docs/development.md.", 2)
    return value


class Cluster:
    def __init__(self, folder):
        self.kubeconfig, self.folder = str(Path(setting("KUBECONFIG")).resolve()), folder
        self.api, self.namespace = Client(self.kubeconfig), WORK
        self.workload_image = setting("WORKLOAD_IMAGE")
        nodes = (each for each in self.api.items("/api/v1/nodes") if not each["spec"].get("taints"))
        self.nodes = {each["metadata"]["name"]: each for each in nodes}
        if len(self.nodes) < 2:
            pytest.exit("The cluster needs two nodes without taints.", 2)

    def run(self, program, *arguments):
        command = [tool(program), *arguments, "--kubeconfig", self.kubeconfig]
        env = {"HOME": str(self.folder)}
        result = subprocess.run(command, env=env, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def install(self, chart, image, values):
        repository, _, tag = image.rpartition(":")
        file = self.folder / "values.json"
        file.write_text(json.dumps({**values, "image": {"repository": repository, "tag": tag}}))
        flags = ["-n", HOME, "--values", file, "--wait", "--timeout=4m"]
        self.run("helm", "upgrade", "--install", "berth", chart, *flags)
        wait_for(self._is_rolled_out, "the old replicas to end", timeout=120)

    def _is_rolled_out(self):
        pods = self.api.items(f"/api/v1/namespaces/{HOME}/pods")
        return not any("deletionTimestamp" in each["metadata"] for each in pods)

    def path(self, kind="pods", name="", group="/api/v1"):
        return f"{group}/namespaces/{WORK}/{kind}/{name}".rstrip("/")

    def pod(self, name, annotations=None, *, burns=False, requests=None, **fields):
        script = "while :; do :; done" if burns else "sleep 3600"
        container = objects.container(
            requests=requests, image=self.workload_image, command=["sh", "-c", script]
        )
        spec = {"containers": [container], "terminationGracePeriodSeconds": 1, **fields}
        return objects.pod(name, annotations, **spec)

    def submit(self, pod, **query):
        return self.api.post(self.path(), pod, query)

    def pods(self):
        return {each["metadata"]["name"]: each for each in self.api.items(self.path())}

    def ready(self, name):
        def check():
            pod = self.api.get(self.path(name=name))
            return pod if (condition(pod, "Ready") or {}).get("status") == "True" else None

        return wait_for(check, f"{name} to be ready", timeout=120)


@pytest.fixture(scope="session")
def whole_cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    # These fail if they exist, so nothing of an earlier run, or of anyone else's, is touched.
    cluster.api.post("/api/v1/namespaces", objects.namespace(HOME, mode=None))
    cluster.api.post(
        "/api/v1/namespaces", objects.namespace(WORK, {"happyedge.io/schedule": "true"})
    )
    yield cluster
    cluster.run("helm", "uninstall", "berth", "-n", HOME, "--ignore-not-found")
    cluster.run("kubectl", "delete", "namespace", HOME, WORK)


@pytest.fixture
def cluster(whole_cluster):
    yield whole_cluster
    whole_cluster.run("kubectl", "delete", "deployments,jobs,pods", "--all", "-n", WORK)
