"""The chart's own service accounts and rights, for processes that run outside any pod."""

import json
import subprocess
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from bench.units import HOUR
from berth.sandbox import objects
from berth.sandbox.control_plane import ControlPlane
from berth.sandbox.tools import SandboxError, tool
from kube.objects import Json

HOME = "berth-system"
_CHART = Path(__file__).parents[2] / "deploy" / "chart"
_TEMPLATES = ("scheduler-rbac.yaml", "webhook-rbac.yaml")
# Thirty days, so that no run outlasts its tokens.
_TOKEN_SECONDS = round(30 * 24 * HOUR)
_DISPATCHED = "apiserver_flowcontrol_dispatched_requests_total"


def install(plane: ControlPlane, scorer_config: Json) -> None:
    """The chart grants only the rights that this config needs."""
    sandbox = plane.sandbox
    config = dict(scorer_config)
    values = {"prometheusURL": config.pop("prometheusURL"), "scorer": {"config": config}}
    flags = [
        f"--namespace={HOME}",
        f"--values={sandbox.write('values.json', json.dumps(values))}",
        *(f"--show-only=templates/{name}" for name in _TEMPLATES),
    ]
    manifests = sandbox.write("rbac.yaml", _run(plane, "helm", "template", "berth", _CHART, *flags))
    plane.client.post("/api/v1/namespaces", objects.namespace(HOME, mode=None))
    _kubectl(plane, "create", f"--filename={manifests}")


def kubeconfig_of(plane: ControlPlane, component: str) -> Path:
    path = f"/api/v1/namespaces/{HOME}/serviceaccounts/berth-{component}/token"
    issued = plane.client.post(path, {"spec": {"expirationSeconds": _TOKEN_SECONDS}})
    return plane.write_kubeconfig({"token": issued["status"]["token"]}, namespace=HOME)


def requests_under_fairness(plane: ControlPlane) -> int:
    """Only Berth has service accounts here. All else is in system:masters, which is exempt."""
    families = text_string_to_metric_families(_kubectl(plane, "get", "--raw=/metrics"))
    return sum(
        int(sample.value)
        for family in families
        for sample in family.samples
        if sample.name == _DISPATCHED and sample.labels["flow_schema"] == "service-accounts"
    )


def _kubectl(plane: ControlPlane, *arguments: object) -> str:
    return _run(plane, "kubectl", f"--kubeconfig={plane.kubeconfig}", *arguments)


def _run(plane: ControlPlane, name: str, *arguments: object) -> str:
    command = [str(each) for each in (tool(name), *arguments)]
    result = subprocess.run(command, env=plane.sandbox.env, capture_output=True, text=True)
    if result.returncode:
        raise SandboxError(f"{name} failed: {result.stderr.strip()}")
    return result.stdout
