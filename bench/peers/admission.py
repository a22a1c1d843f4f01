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
from bench.units import BYTES_IN_A_KB, MILLISECONDS_IN_A_SECOND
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
_MUTATING = f"{REGISTRATIONS}/mutatingwebhookconfigurations"
_VALIDATING = f"{REGISTRATIONS}/validatingwebhookconfigurations"

# These bring a review to about 5 KB.
_SETTINGS_OF_A_CONTAINER = 9
_REPEATS_IN_A_VALUE = 4
_CONNECTIONS = (1, 16, 64)
_SECONDS_A_TURN = 2
_PODS_A_ROUND = 100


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
    environment = [
        {"name": f"SETTING_{n}", "value": f"value-{n}" * _REPEATS_IN_A_VALUE}
        for n in range(_SETTINGS_OF_A_CONTAINER)
    ]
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


def _review(pod: Json) -> Json:
    request = {
        "uid": "1",
        "kind": {"kind": "Pod"},
        "operation": "CREATE",
        "namespace": "mutated",
        "object": pod,
    }
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}


def _patched_by(url: str, pod: Json, sandbox: Sandbox) -> Json:
    response = sandbox.http.request("POST", url, json=_review(pod)).json()["response"]
    return patched(pod, orjson.loads(base64.b64decode(response["patch"])))


def _compare_directly(plane: ControlPlane, berth: Server, opa: Server, rounds: int) -> None:
    pod = _create(plane, "none")
    sandbox = plane.sandbox
    berth_url = f"{berth.url}/mutate"
    by_berth = _patched_by(berth_url, pod, sandbox)
    by_opa = _patched_by(opa.url, pod, sandbox)
    require(by_berth == by_opa != pod, "Berth and OPA patch the pod differently")

    generators: dict[str, Callable[..., Load]] = {
        "Replicas": run_load,
        "No two alike": partial(run_load, varies=True),
    }
    if shutil.which("wrk"):
        generators["Replicas, by wrk"] = run_wrk
    body = orjson.dumps(_review(pod))
    rows = []
    for (name, generate), connections in itertools.product(generators.items(), _CONNECTIONS):
        take_turn = partial(
            generate, body=body, tls=sandbox.tls, connections=connections, seconds=_SECONDS_A_TURN
        )
        ours = []
        theirs = []
        for _ in range(rounds):
            ours.append(take_turn(berth_url))
            theirs.append(take_turn(opa.url))
        rows.append([name, str(connections), *_cells(ours, theirs)])
    columns = [
        "Load",
        "Connections",
        "Berth, /s",
        "OPA, /s",
        "Ratio",
        "Berth p99, ms",
        "OPA p99, ms",
    ]
    print_table(f"A {len(body) / BYTES_IN_A_KB:.1f} KB review over TLS", columns, rows)
    berth_mb = megabytes(berth.process)
    opa_mb = megabytes(opa.process)
    print(f"\nMemory: Berth with two workers {berth_mb:.0f} MB, OPA {opa_mb:.0f} MB.")


def _cells(ours: list[Load], theirs: list[Load]) -> list[str]:
    our_rates = [load.rate for load in ours]
    their_rates = [load.rate for load in theirs]
    return [
        median(our_rates),
        median(their_rates),
        ratio(our_rates, their_rates),
        median((load.p99_ms for load in ours), ".1f"),
        median((load.p99_ms for load in theirs), ".1f"),
    ]


def _register(plane: ControlPlane, berth: Server, opa: Server) -> None:
    servers.register_webhook(plane, berth.url)
    api = plane.client
    validating = api.get(f"{_VALIDATING}/berth")["webhooks"][0]
    narrowed = validating | {"namespaceSelector": _only("validated")}
    api.patch(f"{_VALIDATING}/berth", {"webhooks": [narrowed]})

    opa_validates_at = f"{opa.url}/v0/data/system/validate"
    api.post(_VALIDATING, _for_opa(validating, opa_validates_at, _only("opa-twice")))
    mutating = api.get(f"{_MUTATING}/berth")["webhooks"][0]
    api.post(_MUTATING, _for_opa(mutating, opa.url, _only("opa", "opa-twice")))

    policy = parse_yaml((_HERE / "mutation-policy.yaml").read_text(), "policy").value
    api.post(f"/apis/{_BETA}/mutatingadmissionpolicies", policy)
    binding = {"metadata": {"name": "bench"}, "spec": {"policyName": "bench"}}
    api.post(f"/apis/{_BETA}/mutatingadmissionpolicybindings", binding)

    def all_agree() -> bool:
        specs = {name: _create(plane, name)["spec"] for name in _CONTENDERS}
        untouched = specs.pop("none")
        return all(spec == specs["validated"] != untouched for spec in specs.values())

    wait_for(all_agree, "every contender to store the same pod")


def _only(*namespaces: str) -> Json:
    named = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces}
    return {"matchExpressions": [named]}


def _for_opa(berths_hook: Json, url: str, namespaces: Json) -> Json:
    """A registration with all the settings of Berth's own."""
    client = berths_hook["clientConfig"] | {"url": url}
    hook = berths_hook | {"namespaceSelector": namespaces, "clientConfig": client}
    return {"metadata": {"name": "opa"}, "webhooks": [hook]}


def _compare_creation(plane: ControlPlane, rounds: int) -> None:
    medians: dict[str, list[float]] = {name: [] for name in _CONTENDERS}
    for _ in range(rounds):
        times: dict[str, list[float]] = {name: [] for name in _CONTENDERS}
        for name in list(_CONTENDERS) * _PODS_A_ROUND:
            started = time.perf_counter()
            _create(plane, name)
            times[name].append(MILLISECONDS_IN_A_SECOND * (time.perf_counter() - started))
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
    columns = ["Admission", "Median, ms", "Of OPA's one call", "Of its two"]
    print_table("Creating a pod", columns, rows)
