"""Berth's own three processes on the sandbox, started through the real command line."""

import base64
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from berth.sandbox import objects
from berth.sandbox.control_plane import ControlPlane
from berth.sandbox.processes import HOST, Process, free_port, wait_for
from kube.annotations import WORKLOAD_CLASS
from kube.client import ApiError
from kube.objects import Json
from webhook.rules.model import AUDIT, ENABLED, INJECTION_LABEL

REGISTRATIONS = "/apis/admissionregistration.k8s.io/v1"
_PROBE_NAMESPACE = "berth-probe"


class Server(NamedTuple):
    url: str
    process: Process


def start_webhook(plane: ControlPlane, flags: Sequence[object] = ()) -> Server:
    sandbox = plane.sandbox
    tls = [f"--tls-cert-file={sandbox.cert_file}", f"--tls-key-file={sandbox.key_file}"]
    return _start(plane, "webhook", [*tls, *flags], "https")


def start_scorer(plane: ControlPlane, config: Json | Path, flags: Sequence[object] = ()) -> Server:
    if isinstance(config, dict):
        config = plane.sandbox.write("scorer.json", json.dumps(config))
    return _start(plane, "scorer", [f"--config={config}", *flags], "http")


def start_scheduler(plane: ControlPlane, scorer_url: str, flags: Sequence[object] = ()) -> Server:
    return _start(plane, "scheduler", [f"--scorer-url={scorer_url}", *flags], "http")


def register_webhook(plane: ControlPlane, url: str) -> None:
    """Returns once the API server is calling both routes."""
    creating_pods = [_rule("", ["pods"], ["CREATE"])]
    writing_workloads = [
        _rule("", ["pods"], ["CREATE", "UPDATE"]),
        _rule("apps", ["deployments", "statefulsets", "daemonsets"], ["CREATE", "UPDATE"]),
        _rule("batch", ["jobs", "cronjobs"], ["CREATE", "UPDATE"]),
    ]
    ca_bundle = base64.b64encode(plane.sandbox.authority.certificate_pem).decode()
    for kind, route, rules, more in (
        ("mutating", "mutate", creating_pods, {"reinvocationPolicy": "IfNeeded"}),
        ("validating", "validate", writing_workloads, {}),
    ):
        webhooks = [
            {
                "name": f"{mode}.{route}.berth.dev",
                "clientConfig": {"url": f"{url}/{route}", "caBundle": ca_bundle},
                "rules": rules,
                "namespaceSelector": _namespaces_in(mode),
                "failurePolicy": policy,
                "sideEffects": "None",
                "admissionReviewVersions": ["v1"],
                **more,
            }
            for mode, policy in ((ENABLED, "Fail"), (AUDIT, "Ignore"))
        ]
        registration = {"metadata": {"name": "berth"}, "webhooks": webhooks}
        plane.client.post(f"{REGISTRATIONS}/{kind}webhookconfigurations", registration)
    plane.client.post("/api/v1/namespaces", objects.namespace(_PROBE_NAMESPACE))
    wait_for(lambda: _is_called(plane), "the API server to call the webhook")


def _start(plane: ControlPlane, command: str, flags: Sequence[object], scheme: str) -> Server:
    address = f"{HOST}:{free_port()}"
    url = f"{scheme}://{address}"
    common = [f"--listen={address}", f"--kubeconfig={plane.kubeconfig}"]
    arguments = [sys.executable, "-m", "berth", command, *common, *flags]
    process = plane.sandbox.start(f"berth-{command}", arguments, ready_url=f"{url}/readyz")
    return Server(url, process)


def _rule(group: str, resources: list[str], operations: list[str]) -> Json:
    kinds = {"apiGroups": [group], "apiVersions": ["v1"], "resources": resources}
    return {**kinds, "operations": operations}


def _namespaces_in(mode: str) -> Json:
    never = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["kube-system"]}
    return {"matchLabels": {INJECTION_LABEL: mode}, "matchExpressions": [never]}


def _is_called(plane: ControlPlane) -> bool:
    def try_out(workload_class: str) -> Json:
        pod = objects.pod("probe", annotations={WORKLOAD_CLASS: workload_class})
        path = f"/api/v1/namespaces/{_PROBE_NAMESPACE}/pods"
        return plane.client.post(path, pod, {"dryRun": "All"})

    is_mutated = "affinity" in try_out("eco")["spec"]
    try:
        try_out("unknown")
    except ApiError:
        return is_mutated
    return False
