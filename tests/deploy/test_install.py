"""`helm install` on a control plane of its own, with each container run as the chart has it."""

import base64
import json
import re
import signal
import ssl
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
import urllib3

from berth.sandbox.control_plane import ControlPlane
from berth.sandbox.core import Sandbox
from berth.sandbox.objects import namespace, pod
from berth.sandbox.processes import wait_for
from berth.sandbox.servers import REGISTRATIONS
from berth.sandbox.tools import tool
from certs.issuing import issue_authority, issue_serving
from certs.material import Material
from kube.client import STRATEGIC_PATCH, ApiError
from tests.support import volumes
from tests.support.chart import CHART, HOME, Release, is_mutating, render, steady_creation
from tests.support.cli import berth
from tests.support.lab import STORAGE, Lab, berth_pod, log_lines
from tests.support.paths import ROOT
from tests.support.specs import deployment

MUTATING = f"{REGISTRATIONS}/mutatingwebhookconfigurations/berth"
CLASS = "joulie.io/workload-class"
APPS, BATCH = "/apis/apps/v1", "/apis/batch/v1"
UNVERIFIED = urllib3.PoolManager(cert_reqs="CERT_NONE", retries=False)


@pytest.fixture(scope="module")
def own_plane():
    with Sandbox() as sandbox:
        plane = ControlPlane(sandbox)
        home = namespace(HOME)  # Opted in, to show that Berth's own namespace is never covered.
        home["metadata"]["labels"] |= {
            f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")
        }
        plane.client.post("/api/v1/namespaces", home)
        yield plane


@pytest.fixture
def lab(own_plane, metrics):
    lab = Lab(own_plane, metrics)
    lab.opt_in()
    lab.http = UNVERIFIED
    yield lab
    Release(lab).helm("uninstall", "berth", "--ignore-not-found", "--no-hooks")
    lab.clean_up()
    wait_for(lambda: is_unregistered(lab), "the API server to drop the webhook")


@pytest.fixture
def release(lab):
    return Release(lab)


def is_unregistered(lab):
    try:
        return "affinity" not in lab.submit(pod("p", {CLASS: "eco"}), dryRun="All")["spec"]
    except ApiError:
        return False


def material(release):
    data = release.get("secrets", "berth-webhook-tls")["data"]
    return Material.parse({key: base64.b64decode(text) for key, text in data.items()})


def test_pods_are_admitted_and_placed_by_the_default_metrics(lab, release):
    addresses = {"busy": "127.0.11.1", "idle": "127.0.11.2"}
    for name, address in addresses.items():
        lab.node(name)
        status = {"addresses": [{"type": "InternalIP", "address": address}]}
        lab.api.patch(f"/api/v1/nodes/{name}/status", {"status": status})
    lab.node("a-node-without-exporter")
    for step in (0, 1):  # A rate needs two scrapes.
        samples = [
            (metric, {"instance": f"{addresses[name]}:9100", **labels}, value)
            for name, idle, available in (("busy", 10, 2), ("idle", 40, 8))
            for metric, labels, value in (
                ("node_cpu_seconds_total", {"mode": "idle"}, 100 + step * idle),
                ("node_memory_MemAvailable_bytes", {}, available),
                ("node_memory_MemTotal_bytes", {}, 10),
            )
        ]
        lab.metrics.set(*samples)
    release.install(
        schedulerName="custom",
        on_service_port=True,
    )
    release.run_ready("webhook", release.cluster_ip)
    running = release.run_ready("scheduler")
    wait_for(lambda: is_mutating(lab), "the webhook to be called")
    lab.api.post(f"{STORAGE}/storageclasses", volumes.storage_class("late"))
    lab.api.post(lab.path("persistentvolumeclaims"), volumes.claim("data", "late"))
    asks = {"happyedge.io/schedule": "true"}

    lab.submit(pod("victim", requests={"cpu": "1"}, nodeName="busy"))
    lab.submit(pod("p", asks))
    lab.submit(pod("too-big", asks, requests={"cpu": "99"}))
    lab.submit(pod("with-volume", asks, volumes=[volumes.mounting("data")]))

    assert (lab.node_of("p"), lab.get("p")["spec"]["schedulerName"]) == ("idle", "custom")
    lab.waiting("too-big", "Insufficient cpu")
    wait_for(
        lambda: (
            "selected-node" in json.dumps(lab.api.get(lab.path("persistentvolumeclaims", "data")))
        ),
        "a node",
    )
    wait_for(
        lambda: "Scheduled" in {e["reason"] for e in lab.api.items(lab.path("events"))}, "an event"
    )
    lab.submit(
        pod(
            "urgent",
            asks,
            requests={"cpu": "8"},
            nodeSelector={"kubernetes.io/hostname": "busy"},
            priorityClassName="system-cluster-critical",
        )
    )
    wait_for(lambda: "deletionTimestamp" in lab.get("victim")["metadata"], "a preemption")
    for server in running.values():
        assert "forbidden" not in server.process.log.read_text()
    explained = berth("explain", "p", "-n", lab.namespace, "--kubeconfig", lab.plane.kubeconfig)
    assert re.search('"berth-scorer(:http)?"', explained.stderr), "found, but it has no endpoints"


def assert_published_bundle_verifies(lab, replica):
    bundle = base64.b64decode(lab.api.get(MUTATING)["webhooks"][0]["clientConfig"]["caBundle"])
    strict = ssl.create_default_context(cadata=bundle.decode())
    strict.verify_flags |= ssl.VERIFY_X509_STRICT
    with urllib3.PoolManager(
        ssl_context=strict, server_hostname=f"berth-webhook.{HOME}.svc"
    ) as http:
        assert http.request("GET", f"{replica.url}/readyz", retries=False).status == 200


def test_no_request_fails_through_renewals_and_a_ca_rotation(lab, release):
    release.install(certificates={"lifetime": "9s", "caLifetime": "21s"})
    replicas = [release.run("webhook")["webhook"] for _ in range(2)]
    for replica in replicas:
        lab.ready(replica)
    first = material(release)
    for replica in replicas:
        assert first.serving.certificate.not_valid_after_utc.timestamp() == lab.exported(
            replica, "berth_webhook_certificate_expiry_timestamp_seconds"
        )

    def has_outlived_the_first_ca():
        for replica in replicas:  # The API server keeps its connections, so shake hands here too.
            assert_published_bundle_verifies(lab, replica)
        return first.authority.certificate not in material(release).trusted

    with release.service(*replicas), steady_creation(lab):
        wait_for(has_outlived_the_first_ca, "the first CA to be dropped")

    assert len(log_lines(replicas[0], "serving a new certificate")) >= 3


def test_no_request_fails_through_an_upgrade_and_a_rolling_restart(lab, release):
    release.install(webhook={"shutdownDelaySeconds": 2})
    old = [release.run_ready("webhook")["webhook"] for _ in range(2)]
    before = material(release).files()

    with release.service(*old) as service, steady_creation(lab):
        release.install(
            webhook={"shutdownDelaySeconds": 2, "timeoutSeconds": 7, "requireGrant": True}
        )
        for replica in old:
            service.targets = [*service.targets, release.run_ready("webhook")["webhook"].url]
            replica.process.send_to_group(signal.SIGTERM)
            # As in a cluster, it leaves the Service only after it has been told to stop.
            wait_for(lambda url=replica.url: is_draining(url), "the drain")
            service.targets = [url for url in service.targets if url != replica.url]
            assert replica.process.terminate() == 0
        with pytest.raises(ApiError, match="does not grant"):
            lab.submit(pod("p", {"pergola.cloud/project": "a"}))

    assert material(release).files() == before


def is_draining(url):
    return UNVERIFIED.request("GET", f"{url}/healthz").headers.get("Connection") == "close"


def test_a_blanked_bundle_and_a_wiped_secret_are_restored(lab, release):
    release.install()
    replica = release.run_ready("webhook")["webhook"]
    before, registration = material(release).files(), lab.api.get(MUTATING)
    blank = {"name": registration["webhooks"][1]["name"], "clientConfig": {"caBundle": None}}

    lab.api.patch(MUTATING, {"webhooks": [blank]}, STRATEGIC_PATCH)
    lab.api.patch(f"/api/v1/namespaces/{HOME}/secrets/berth-webhook-tls", {"data": None})

    wait_for(lambda: lab.api.get(MUTATING)["webhooks"] == registration["webhooks"], "the bundle")
    wait_for(lambda: release.get("secrets", "berth-webhook-tls").get("data"), "the Secret")
    assert material(release).files() == before
    assert (
        lab.api.get(MUTATING)["metadata"]["generation"]
        == registration["metadata"]["generation"] + 2
    )
    lab.ready(replica)


def test_with_an_existing_secret_it_is_ready_only_while_the_bundle_verifies(lab, release):
    sandbox = lab.plane.sandbox

    def files(host):
        pair = issue_serving(
            sandbox.authority, [host], now=datetime.now(UTC), lifetime=timedelta(days=1)
        )
        return {
            "tls.crt": pair.certificate_pem,
            "tls.key": pair.key_pem,
            "ca.crt": sandbox.authority.certificate_pem,
        }

    data = {name: pem.decode() for name, pem in files("wrong.example.com").items()}
    lab.api.post(
        f"/api/v1/namespaces/{HOME}/secrets", {"metadata": {"name": "mine"}, "stringData": data}
    )
    release.install(
        certificates={"source": "existingSecret", "secretName": "mine"}, webhook={"workers": 1}
    )
    replica = release.run("webhook")["webhook"]
    wait_for(
        lambda: any(
            "Hostname mismatch" in each["reason"] for each in log_lines(replica, "not ready")
        ),
        "a refusal",
    )
    assert UNVERIFIED.request("GET", f"{replica.url}/readyz").status == 503

    for name, pem in files(f"berth-webhook.{HOME}.svc").items():
        (release.folders["tls"] / name).write_bytes(pem)

    with release.service(lab.ready(replica)):
        wait_for(lambda: is_mutating(lab), "the webhook to be called")


def test_with_every_replica_down_only_changes_of_placement_are_stopped(lab, release):
    held = pod("held", {CLASS: "eco"})
    held["metadata"]["finalizers"] = ["example.com/hold"]
    lab.submit(held)
    web = lab.path("deployments", "web", APPS)
    lab.api.post(lab.path("deployments", group=APPS), deployment(pod(""), replicas=3))
    job = {"spec": {"template": {"spec": pod("", restartPolicy="Never")["spec"]}}}
    lab.api.post(
        lab.path("cronjobs", group=BATCH),
        {"metadata": {"name": "c"}, "spec": {"schedule": "@daily", "jobTemplate": job}},
    )
    release.install()
    wait_for(lambda: not is_unregistered(lab), "the registration")
    new_class = {"metadata": {"annotations": {CLASS: "performance"}}}

    def is_stopped(path, patch):
        try:
            lab.api.request(
                "PATCH", path, patch, query={"dryRun": "All"}, content_type=STRATEGIC_PATCH
            )
        except ApiError as error:
            return "failed calling webhook" in str(error) or pytest.fail(str(error))
        return False

    wait_for(lambda: is_stopped(lab.path(name="held"), new_class), "validation")
    assert is_stopped(lab.path(name="held"), {"metadata": {"annotations": None}})
    assert is_stopped(web, {"spec": {"template": new_class}})
    assert is_stopped(web, {"spec": {"template": {"spec": {"tolerations": [{"key": "a"}]}}}})
    assert is_stopped(
        lab.path("cronjobs", "c", BATCH),
        {"spec": {"jobTemplate": {"spec": {"template": new_class}}}},
    )
    assert not is_stopped(lab.path("cronjobs", "c", BATCH), {"spec": {"suspend": True}})
    assert not is_stopped(
        web, {"spec": {"replicas": 0, "template": {"metadata": {"annotations": {"a": "b"}}}}}
    )
    lab.delete("held")
    lab.api.patch(lab.path(name="held"), {"metadata": {"finalizers": None}})
    for mode in (None, "audit"):
        lab.api.post(f"/api/v1/namespaces/{lab.new_namespace(mode=mode)}/pods", pod("p"))
    for name in ("berth-webhook", "berth-scheduler"):
        own = release.get("deployments", name, APPS)["spec"]["template"]
        own["metadata"]["name"] = name
        lab.api.post(f"/api/v1/namespaces/{HOME}/pods", own, {"dryRun": "All"})

    release.helm("uninstall", "berth", "--no-hooks")
    wait_for(lambda: is_unregistered(lab), "pod creation to work")


def test_the_other_engine_gates_pods_under_its_own_rights_and_without_the_webhook(lab, release):
    lab.metrics.set()
    lab.node("n")
    release.install(scheduler={"engine": "kube-scheduler"}, on_service_port=True)
    webhook = release.run_ready("webhook", release.cluster_ip)["webhook"]
    wait_for(lambda: is_mutating(lab), "the webhook to be called")
    lab.submit(pod("p", {"happyedge.io/schedule": "true"}))
    assert lab.get("p")["spec"]["schedulingGates"] == [{"name": "berth.dev/budget"}]
    webhook.process.kill()

    running = release.run_ready("scheduler")

    wait_for(lambda: "schedulingGates" not in lab.get("p")["spec"], "the release")
    assert lab.get("p")["spec"]["schedulerName"] == "default-scheduler"
    assert "forbidden" not in running["scheduler"].process.log.read_text()


def test_every_metric_named_anywhere_is_exported_and_counters_add_up(lab, release):
    lab.metrics.set()
    lab.node("n")
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": "j", "controller": True}
    victim = berth_pod("victim", nodeName="n")
    lab.start(lab.submit({**victim, "metadata": {"name": "victim", "ownerReferences": [owner]}}))
    power = {"query": "vector(3)", "tolerance": 2, "onBreach": "evict", "breachFor": "0s"}
    budgets = {"clusterMetrics": {"power": power}}
    release.install(webhook={"workers": 4}, scorer={"config": budgets})
    running = {**release.run_ready("webhook"), **release.run_ready("scheduler")}
    for _ in range(40):  # On new connections, which spread over the workers.
        headers = {"Connection": "close"}
        UNVERIFIED.request("POST", f"{running['webhook'].url}/mutate", json={}, headers=headers)
    rendered = render(lab.plane.sandbox, monitoring={"alerts": True, "dashboard": True})
    rules = next(each for each in rendered if each["kind"] == "PrometheusRule")["spec"]["groups"][
        0
    ]["rules"]
    panels = json.loads(rendered_data(rendered, "berth.json"))["panels"]
    expressions = [
        *(rule["expr"] for rule in rules),
        *(panel["targets"][0]["expr"] for panel in panels),
    ]
    manual = (ROOT / "docs/reference/metrics.md").read_text()
    named = set(re.findall(r"berth_\w+", " ".join([*expressions, manual])))

    def exported():
        pages = (UNVERIFIED.request("GET", f"{each.url}/metrics").data for each in running.values())
        text = b"".join(pages).decode()
        families = set(re.findall(r"(?m)^# TYPE (berth_\w+)(?<!_created) ", text))
        assert families <= set(re.findall(r"berth_\w+", manual)), "each must be in the manual"
        return families | set(re.findall(r"(?m)^berth_\w+", text))

    wait_for(lambda: named <= exported(), f"all of {named}")
    wait_for(lambda: "deletionTimestamp" in lab.get("victim")["metadata"], "the chart's rights")
    assert (
        lab.exported(running["webhook"], "berth_webhook_reviews_total", outcome="unreadable") == 40
    )
    for expression in expressions:
        reply = UNVERIFIED.request(
            "GET", f"{lab.metrics.url}/api/v1/query", fields={"query": expression}
        )
        assert reply.status == 200, expression


def rendered_data(rendered, key):
    return next(each["data"][key] for each in rendered if key in each.get("data", {}))


def test_the_plain_manifest_applies(lab):
    kubectl = [tool("kubectl"), "--kubeconfig", lab.plane.kubeconfig]
    flags = ["apply", "--dry-run=server", "-f", CHART.parent / "berth.yaml"]

    result = subprocess.run(
        [*kubectl, *flags], env=lab.plane.sandbox.env, capture_output=True, text=True
    )

    assert (result.returncode, result.stderr) == (0, "")


def test_replicas_that_see_different_cas_settle_on_trusting_both(lab, release):
    secrets, terms = (
        f"/api/v1/namespaces/{HOME}/secrets",
        {"now": datetime.now(UTC), "lifetime": timedelta(days=1)},
    )
    lab.api.post(secrets, {"metadata": {"name": "swapped"}})
    release.install(certificates={"source": "existingSecret", "secretName": "swapped"})
    replicas = []
    for day in (0, 1):
        authority = issue_authority(
            now=terms["now"] - timedelta(days=day), lifetime=timedelta(days=9)
        )
        pair = issue_serving(authority, [f"berth-webhook.{HOME}.svc"], **terms)
        files = {
            "tls.crt": pair.certificate_pem,
            "tls.key": pair.key_pem,
            "ca.crt": authority.certificate_pem,
        }
        lab.api.patch(
            f"{secrets}/swapped", {"stringData": {k: pem.decode() for k, pem in files.items()}}
        )
        replicas.append(release.run_ready("webhook")["webhook"])

    def trusts_both():
        bundle = lab.api.get(MUTATING)["webhooks"][0]["clientConfig"]["caBundle"]
        return base64.b64decode(bundle).count(b"BEGIN") == 2

    wait_for(trusts_both, "both CAs")
    assert lab.api.get(MUTATING)["metadata"]["generation"] < 10
