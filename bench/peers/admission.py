"""The webhook beside OPA: called directly, and on the path of a pod's creation."""

import base64
import itertools
import shutil
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import orjson

from bench.markdown import median, print_table, ratio
from bench.peers.load import SERIAL, Load, run_load, run_wrk
from bench.peers.measuring import megabytes, require
from berth.sandbox import objects, servers
from berth.sandbox.control_plane import ControlPlane
from berth.sandbox.core import Sandbox
from berth.sandbox.processes import HOST, free_port, wait_for
from berth.sandbox.servers import REGISTRATIONS, Server
from berth.sandbox.tools import tool
from kube.annotations import PROJECT, SCHEDULE, STAGE_TYPE, WORKLOAD_CLASS
from kube.objects import Json
from kube.selectors import REQUIRED
from runtime.yaml_reader import parse_yaml
from webhook.rules.summary import patched

_HERE = Path(__file__).parent
_BETA = "admissionregistration.k8s.io/v1beta1"
_POLICY_FLAGS = ["--feature-gates=MutatingAdmissionPolicy=true", f"--runtime-config={_BETA}=true"]
# Each contender has a namespace of its own.
_CONTENDERS = {
    "none": "No admission",
    "opa": "OPA, mutation",
    "opa-twice": "OPA, mutation and validation",
    "policy": "MutatingAdmissionPolicy",
    "mutated": "Berth, mutation",
    "validated": "Berth, mutation and validation",
}


def run(rounds: int) -> None:
    with Sandbox() as sandbox:
        plane = ControlPlane(sandbox, flags=_POLICY_FLAGS)
        for name in _CONTENDERS:
            mode = "enabled" if name in ("mutated", "validated") else None
            plane.client.post("/api/v1/namespaces", objects.namespace(name, mode=mode))
        berth = servers.start_webhook(plane)
        opa = _start_opa(sandbox)
        for server in (berth, opa):
            server.process.wait_ready()
        _compare_directly(plane, berth, opa, rounds)
        _register(plane, berth, opa)
        _compare_creation(plane, rounds)


def _pod() -> Json:
    environment = [{"name": f"SETTING_{n}", "value": f"value-{n}" * 4} for n in range(9)]
    containers = [
        objects.container(name, {"cpu": "100m"}, env=environment) for name in ("app", "proxy")
    ]
    term = {
        "matchExpressions": [{"key": "kubernetes.io/arch", "operator": "In", "values": ["arm64"]}]
    }
    asks = {WORKLOAD_CLASS: "eco", PROJECT: f"shop{SERIAL}1", STAGE_TYPE: "prod", SCHEDULE: "true"}
    affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}
    pod = objects.pod("", asks, labels={"app": "web"}, containers=containers, affinity=affinity)
    pod["metadata"]["generateName"] = "web-"
    return pod


def _create(plane: ControlPlane, namespace: str) -> Json:
    return plane.client.post(f"/api/v1/namespaces/{namespace}/pods", _pod())


def _start_opa(sandbox: Sandbox) -> Server:
    url = f"https://{HOST}:{free_port()}"
    tls = [f"--tls-cert-file={sandbox.cert_file}", f"--tls-private-key-file={sandbox.key_file}"]
    flags = ["--server", f"--addr={url}", "--skip-version-check", "--log-level=error", *tls]
    command = [tool("opa"), "run", *flags, _HERE / "mutation.rego"]
    return Server(url, sandbox.start("opa", command, ready_url=f"{url}/health"))


def _compare_directly(plane: ControlPlane, berth: Server, opa: Server, rounds: int) -> None:
    pod = _create(plane, "none")
    sandbox = plane.sandbox
    request = {
        "uid": "1",
        "kind": {"kind": "Pod"},
        "operation": "CREATE",
        "namespace": "mutated",
        "object": pod,
    }
    review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}
    body = orjson.dumps(review)
    urls = (f"{berth.url}/mutate", opa.url)
    replies = [sandbox.http.request("POST", url, json=review).json()["response"] for url in urls]
    results = [patched(pod, orjson.loads(base64.b64decode(each["patch"]))) for each in replies]
    require(results[0] == results[1] != pod, "Berth and OPA patch the pod differently")
    rows = []
    generators: dict[str, Callable[..., Load]] = {
        "Replicas": run_load,
        "No two alike": partial(run_load, varies=True),
        **({"Replicas, by wrk": run_wrk} if shutil.which("wrk") else {}),
    }
    for (name, generate), connections in itertools.product(generators.items(), (1, 16, 64)):
        runs = [
            [generate(url, body, sandbox.tls, connections=connections, seconds=2) for url in urls]
            for _ in range(rounds)
        ]
        rates = [[load.rate for load in side] for side in zip(*runs, strict=True)]
        p99s = [median((load.p99_ms for load in side), ".1f") for side in zip(*runs, strict=True)]
        rows.append([name, str(connections), *map(median, rates), ratio(*rates), *p99s])
    columns = [
        "Load",
        "Connections",
        "Berth, /s",
        "OPA, /s",
        "Ratio",
        "Berth p99, ms",
        "OPA p99, ms",
    ]
    print_table(f"A {len(body) / 1000:.1f} KB review over TLS", columns, rows)
    ours, theirs = (megabytes(server.process) for server in (berth, opa))
    print(f"\nMemory: Berth with two workers {ours:.0f} MB, OPA {theirs:.0f} MB.")


def _register(plane: ControlPlane, berth: Server, opa: Server) -> None:
    api = plane.client
    servers.register_webhook(plane, berth.url)
    mutating, validating = (
        f"{REGISTRATIONS}/{kind}webhookconfigurations" for kind in ("mutating", "validating")
    )

    def only(*namespaces: str) -> Json:
        named = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces}
        return {"matchExpressions": [named]}

    hook = api.get(f"{validating}/berth")["webhooks"][0]
    api.patch(
        f"{validating}/berth", {"webhooks": [{**hook, "namespaceSelector": only("validated")}]}
    )
    second = {**hook["clientConfig"], "url": f"{opa.url}/v0/data/system/validate"}
    hook |= {"namespaceSelector": only("opa-twice"), "clientConfig": second}
    api.post(validating, {"metadata": {"name": "opa"}, "webhooks": [hook]})
    hook = api.get(f"{mutating}/berth")["webhooks"][0]
    hook |= {
        "namespaceSelector": only("opa", "opa-twice"),
        "clientConfig": {**hook["clientConfig"], "url": opa.url},
    }
    api.post(mutating, {"metadata": {"name": "opa"}, "webhooks": [hook]})
    policy = parse_yaml((_HERE / "mutation-policy.yaml").read_text(), "policy").value
    api.post(f"/apis/{_BETA}/mutatingadmissionpolicies", policy)
    binding = {"metadata": {"name": "bench"}, "spec": {"policyName": "bench"}}
    api.post(f"/apis/{_BETA}/mutatingadmissionpolicybindings", binding)

    def all_agree() -> bool:
        specs = [_create(plane, name)["spec"] for name in _CONTENDERS]
        return all(spec == specs[-1] != specs[0] for spec in specs[1:])

    wait_for(all_agree, "every contender to store the same pod")


def _compare_creation(plane: ControlPlane, rounds: int) -> None:
    medians: dict[str, list[float]] = {name: [] for name in _CONTENDERS}
    for _ in range(rounds):
        times: dict[str, list[float]] = {name: [] for name in _CONTENDERS}
        for name in list(_CONTENDERS) * 100:
            started = time.perf_counter()
            _create(plane, name)
            times[name].append(1000 * (time.perf_counter() - started))
        for name in _CONTENDERS:
            medians[name].append(statistics.median(times[name]))
    rows = [
        [
            label,
            median(medians[name], ".1f"),
            *(ratio(medians[name], medians[peer]) for peer in ("opa", "opa-twice")),
        ]
        for name, label in _CONTENDERS.items()
    ]
    print_table(
        "Creating a pod", ["Admission", "Median, ms", "Of OPA's one call", "Of its two"], rows
    )
