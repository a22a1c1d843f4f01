"""The chart on the sandbox: Helm installs it, and the test plays kubelet and kube-proxy."""

import base64
import contextlib
import itertools
import json
import subprocess
import sys
import threading
from pathlib import Path

from berth.sandbox import objects
from berth.sandbox.processes import free_port, wait_for
from berth.sandbox.servers import Server
from berth.sandbox.tools import tool
from kube.client import ApiError
from runtime.yaml_reader import parse_documents, parse_yaml
from tests.support.paths import ROOT
from tests.support.relay import Relay
from tests.support.snapshots import config_of

CHART = ROOT / "deploy" / "chart"
HOME = "berth-system"
_pod_addresses = (f"127.78.0.{number}" for number in itertools.count(1))


def helm(sandbox, *arguments, values=None):
    flags = ["--namespace", HOME]
    if values is not None:
        flags += ["--values", sandbox.write("values.json", json.dumps(values))]
    command = [tool("helm"), *arguments, *flags]
    result = subprocess.run(command, env=sandbox.env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result


def documents(text):
    return [each.value for each in parse_documents(text, "rendered") if each.value]


def render(sandbox, **values):
    return documents(helm(sandbox, "template", "berth", CHART, values=values).stdout)


class Release:
    def __init__(self, lab):
        self.lab, self.api, self.sandbox = lab, lab.api, lab.plane.sandbox
        self._service_port = free_port()
        self._ports = {"scorer": free_port(), "scheduler": free_port(), "webhook": free_port()}

    def install(self, *, on_service_port=False, **values):
        """Install or upgrade. Only ports and listening addresses differ from the defaults."""
        for component, port in self._ports.items():
            values[component] = {"port": port, **values.get(component, {})}
        values["webhook"]["servicePort"] = self._service_port
        if on_service_port:
            values["webhook"]["port"] = self._service_port
        values["scheduler"]["listenAddress"] = "127.0.0.1"
        values["prometheusURL"] = self.lab.metrics.url
        result = self.helm("upgrade", "--install", "berth", CHART, values=values)
        assert "PodSecurity" not in result.stderr
        return result.stdout

    def helm(self, *arguments, values=None):
        return helm(
            self.sandbox, *arguments, "--kubeconfig", self.lab.plane.kubeconfig, values=values
        )

    def get(self, kind, name, group="/api/v1"):
        return self.api.get(f"{group}/namespaces/{HOME}/{kind}/{name}")

    @property
    def cluster_ip(self):
        return self.get("services", "berth-webhook")["spec"]["clusterIP"]

    def run(self, deployment, address=None):
        """Start each container's own command, under its service account. Returns them by name."""
        spec = self.get("deployments", f"berth-{deployment}", "/apis/apps/v1")["spec"]["template"][
            "spec"
        ]
        account = f"/api/v1/namespaces/{HOME}/serviceaccounts/{spec['serviceAccountName']}"
        token = self.api.post(f"{account}/token", {"spec": {}})["status"]["token"]
        kubeconfig = self.lab.plane.write_kubeconfig({"token": token}, namespace=HOME)
        address = address or (next(_pod_addresses) if deployment == "webhook" else "127.0.0.1")
        self.folders = {each["name"]: self._mount(each) for each in spec["volumes"]}
        return {each["name"]: self._start(each, address, kubeconfig) for each in spec["containers"]}

    def run_ready(self, deployment, address=None):
        return {
            name: self.lab.ready(server) for name, server in self.run(deployment, address).items()
        }

    @contextlib.contextmanager
    def service(self, *replicas):
        """The Service's address, spreading connections over `relay.targets`."""
        with Relay(
            *(each.url for each in replicas), listen=(self.cluster_ip, self._service_port)
        ) as relay:
            yield relay

    def _mount(self, volume):
        folder = self.sandbox.path(volume["name"])
        folder.mkdir()
        if "secret" in volume:
            for name, data in self.get("secrets", volume["secret"]["secretName"])["data"].items():
                (folder / name).write_bytes(base64.b64decode(data))
        elif "configMap" in volume:
            text = self.get("configmaps", volume["configMap"]["name"])["data"]["config.yaml"]
            (folder / "config.yaml").write_text(text)
        return folder

    def _start(self, container, address, kubeconfig):
        program, *arguments = [*container["command"], *container["args"]]
        replacements = {
            m["mountPath"]: str(self.folders[m["name"]]) for m in container["volumeMounts"]
        }
        replacements.pop("/tmp", None)
        for old, new in {**replacements, "$(POD_IP)": address}.items():
            arguments = [argument.replace(old, new) for argument in arguments]
        installed = Path(sys.executable).with_name(program)
        probe = container["readinessProbe"]["httpGet"]
        url = f"{probe['scheme'].lower()}://{address}:{container['ports'][0]['containerPort']}"
        process = self.sandbox.start(
            container["name"],
            [installed, *arguments],
            ready_url=url + probe["path"],
            env={"KUBECONFIG": str(kubeconfig)},
        )
        return Server(url, self.lab.adopt(process))


def is_mutating(lab):
    try:
        return (
            "affinity"
            in lab.submit(objects.pod("p", {"joulie.io/workload-class": "eco"}), dryRun="All")[
                "spec"
            ]
        )
    except ApiError:
        return False


@contextlib.contextmanager
def steady_creation(lab):
    """Two clients create pods without pause. Every one must succeed, and be mutated."""
    wait_for(lambda: is_mutating(lab), "the webhook to be called")
    outcomes, stop = [], threading.Event()

    def create():
        while not stop.is_set():
            try:
                pod = lab.submit(
                    objects.pod("p", {"joulie.io/workload-class": "eco"}), dryRun="All"
                )
                outcomes.append("ok" if "affinity" in pod["spec"] else "not mutated")
            except ApiError as error:
                outcomes.append(str(error))

    threads = [threading.Thread(target=create) for _ in range(2)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    assert set(outcomes) == {"ok"}
    print(f"{len(outcomes)} pod creations, none failed")


def chart_defaults():
    return config_of(**parse_yaml((CHART / "scorer-defaults.yaml").read_text(), "chart").value)
