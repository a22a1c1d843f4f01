"""One install's life, in order, on nodes with kubelets."""

import io
import json
import subprocess
import tarfile
import time
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect, sync_playwright

from berth.sandbox.processes import HOST, free_port, wait_for
from berth.sandbox.tools import tool
from certs.issuing import issue_authority, issue_serving
from kube.gate import gates_of
from kube.objects import HOSTNAME_LABEL, dig
from kube.resources import allocatable
from kube.throttled import record_of, size_of
from tests.cluster.conftest import HOME, WORK, setting
from tests.support.browser import launch_options
from tests.support.chart import CHART, is_mutating, steady_creation
from tests.support.cli import berth
from tests.support.paths import ROOT
from tests.support.specs import deployment, metric

pytestmark = pytest.mark.timeout(600)

FIRST_RELEASE = "a5327a3"
SECRETS, OWN_PODS = (f"/api/v1/namespaces/{HOME}/{kind}" for kind in ("secrets", "pods"))


def released_values():
    config = {
        "scrapeInterval": "2s",
        "metrics": {"cores": metric(setting("CORES_QUERY"), worst=64)},
    }
    return {"prometheusURL": setting("PROMETHEUS_URL"), "scorer": {"config": config}}


def values():
    found = released_values()
    # Under a limit, Berth's own new pods would be waited for, and outweigh the burner.
    found["scorer"]["config"]["metrics"]["cores"]["limit"] = False
    budget = {"query": f"sum({setting('CORES_QUERY')})", "tolerance": 0.1, "breachFor": "4s"}
    budget |= {"podSelector": {"shed": "yes"}, "onBreach": "evict"}
    found["scorer"]["config"]["clusterMetrics"] = {"busy": budget}
    return found


def ask(cluster, *arguments):
    """Through the API server's proxy to the scorer."""
    result = berth(*arguments, "-o", "json", "--kubeconfig", cluster.kubeconfig)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_an_upgrade_from_the_first_release_fails_no_admission_and_keeps_the_secret(cluster):
    archive = subprocess.check_output(["git", "archive", FIRST_RELEASE, "deploy/chart"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(cluster.folder, filter="data")
    cluster.install(cluster.folder / "deploy/chart", setting("OLD_IMAGE"), released_values())
    before = cluster.api.get(f"{SECRETS}/berth-webhook-tls")["data"]

    with steady_creation(cluster):
        cluster.install(CHART, setting("IMAGE"), released_values())

    assert cluster.api.get(f"{SECRETS}/berth-webhook-tls")["data"] == before
    cluster.run("helm", "uninstall", "berth", "-n", HOME, "--wait")


def test_after_an_install_a_pod_is_mutated_placed_and_running(cluster):
    cluster.install(CHART, setting("IMAGE"), values())
    wait_for(lambda: is_mutating(cluster), "the webhook to be called")

    cluster.submit(cluster.pod("p", {"joulie.io/workload-class": "performance"}))

    spec = cluster.ready("p")["spec"]
    assert ("affinity" in spec, spec["schedulerName"]) == (True, "happy-edge-scheduler")
    assert ask(cluster, "explain", "p", "-n", WORK)["decision"]["node"] == spec["nodeName"]


def test_a_pod_that_takes_a_budget_past_its_tolerance_is_evicted(cluster):
    template = cluster.pod("", burns=True, labels={"shed": "yes"}, restartPolicy="Never")
    job = {"metadata": {"name": "burner"}, "spec": {"template": template}}

    cluster.api.post(cluster.path("jobs", group="/apis/batch/v1"), job)

    [eviction] = wait_for(lambda: ask(cluster, "status")["evictions"], "an eviction", timeout=240)
    assert "against a tolerance of 0.1" in eviction["message"]
    wait_for(lambda: eviction["pod"].split("/")[1] not in cluster.pods(), "the pod to end")


def test_the_page_names_pods_through_a_port_forward_to_the_service(cluster):
    cluster.submit(cluster.pod("too-large", requests={"cpu": "4000"}))
    port = free_port()
    forward = [tool("kubectl"), "--kubeconfig", cluster.kubeconfig, "-n", HOME, "port-forward"]
    forward += [f"--address={HOST}", "service/berth-scorer", f"{port}:8080"]

    with subprocess.Popen(forward, stdout=subprocess.PIPE) as process, sync_playwright() as driver:
        try:
            assert b"Forwarding" in process.stdout.readline()
            page = driver.chromium.launch(**launch_options()).new_page()
            page.goto(f"http://{HOST}:{port}")

            expect(page.locator("#budgets .name")).to_have_text("busy", timeout=30_000)
            expect(page.locator("#waiting")).to_contain_text("too-large", timeout=30_000)
        finally:
            process.kill()


def burners(cluster):
    """Two of kube-scheduler's pods. They use all of their limits, which are 0.8 cores in all."""
    wishes = {"berth.dev/throttle": "25%", "happyedge.io/schedule": "false"}
    for name in ("first", "second"):
        pod = cluster.pod(name, wishes, burns=True, requests={"cpu": "300m"})
        pod["spec"]["containers"][0]["resources"]["limits"] = {"cpu": "400m"}
        cluster.submit(pod)
    return {name: cluster.ready(name)["spec"]["containers"] for name in ("first", "second")}


def statuses(cluster):
    return [pod["status"]["containerStatuses"][0] for pod in cluster.pods().values()]


def cores_allowed(cluster):
    """As the kubelets report it, once they have changed the cgroups."""
    return sum(size_of(each).limit for each in statuses(cluster)) / 1000


def as_they_run(cluster):
    pods = cluster.pods()
    is_recorded = any(map(record_of, pods.values()))
    return not is_recorded and {name: pod["spec"]["containers"] for name, pod in pods.items()}


def install_throttling(cluster, tolerance_query):
    used = f'container_cpu_usage_seconds_total{{namespace="{WORK}", container="app"}}'
    budget = {"query": f"sum(rate({used}[45s])) or vector(0)", "toleranceQuery": tolerance_query}
    budget |= {"onBreach": "throttle", "impact": {"perRequest": {"cpu": 1}}}
    found = released_values()
    found["scorer"]["config"]["clusterMetrics"] = {"cores": budget}
    cluster.install(CHART, setting("IMAGE"), found)
    wait_for(lambda: is_mutating(cluster), "the webhook to be called")


def test_a_cut_of_30_percent_is_shed_in_30_seconds_with_no_restart_and_then_undone(cluster):
    starts = time.time() + 130
    ends = starts + 90
    is_cut = f"(time() >= bool {starts}) * (time() < bool {ends})"
    install_throttling(cluster, f"vector(10 - {is_cut} * (10 - 0.55))")
    before = burners(cluster)

    def measured():
        [budget] = ask(cluster, "status")["budgets"]
        return budget["measured"] or 0

    wait_for(lambda: time.time() > starts - 5, "the cut to be near", timeout=130)
    used = measured()
    assert (used, cores_allowed(cluster)) == (pytest.approx(0.8, abs=0.1), 0.8)

    wait_for(lambda: cores_allowed(cluster) <= 0.7 * used, "30% to be shed")
    print(f"30% was shed {time.time() - starts:.1f} s after the cut began")
    assert time.time() - starts < 30
    wait_for(lambda: measured() <= 0.55, "the reading to follow", timeout=ends - time.time())

    wait_for(lambda: as_they_run(cluster) == before, "the pods to be restored", timeout=180)
    wait_for(lambda: cores_allowed(cluster) == 0.8, "the kubelets to follow")
    assert [each["restartCount"] for each in statuses(cluster)] == [0, 0]


@pytest.mark.parametrize("change", ["upgrade", "uninstall"])
def test_pods_are_restored_when_the_scheduler_loses_the_right_to_resize(cluster, change):
    install_throttling(cluster, "vector(0.65)")
    before = burners(cluster)
    wait_for(lambda: cores_allowed(cluster) < 0.8, "the pods to be throttled", timeout=180)

    if change == "upgrade":
        cluster.install(CHART, setting("IMAGE"), released_values())
    else:
        cluster.run("helm", "uninstall", "berth", "-n", HOME, "--wait")

    assert as_they_run(cluster) == before
    cluster.install(CHART, setting("IMAGE"), values())
    wait_for(lambda: is_mutating(cluster), "the webhook to be called")


def test_a_cpu_burner_steers_the_next_pod_away(cluster):
    cluster.submit(cluster.pod("scout"))
    favourite = cluster.ready("scout")["spec"]["nodeName"]
    cluster.submit(cluster.pod("burner", burns=True, nodeName=favourite))

    def is_ranked_last():
        last = ask(cluster, "explain", "scout", "-n", WORK)["nodes"][-1]
        return last["name"] == favourite and last["metrics"]["cores"]["measured"] > 0.2

    wait_for(is_ranked_last, "the load to show", timeout=240)
    cluster.submit(cluster.pod("next"))

    assert cluster.ready("next")["spec"]["nodeName"] != favourite


def test_an_important_pod_preempts(cluster):
    name, node = next(iter(cluster.nodes.items()))
    over_half = {"memory": str(allocatable(node)["memory"] * 55 // 100)}
    there = {"requests": over_half, "nodeSelector": {HOSTNAME_LABEL: name}}
    cluster.submit(cluster.pod("victim", **there))
    cluster.ready("victim")

    cluster.submit(cluster.pod("urgent", priorityClassName="system-cluster-critical", **there))

    cluster.ready("urgent")
    assert "victim" not in cluster.pods()


def test_a_drain_of_the_schedulers_node_fails_no_admission_and_moves_the_replicas(cluster):
    apps = cluster.path("deployments", group="/apis/apps/v1")
    cluster.api.post(apps, deployment(cluster.pod(""), replicas=4))
    cluster.run("kubectl", "rollout", "status", "deployment/web", "-n", WORK)
    [own] = cluster.api.items(OWN_PODS, {"labelSelector": "app.kubernetes.io/component=scheduler"})
    node = own["spec"]["nodeName"]
    assert node in {each["spec"]["nodeName"] for each in cluster.pods().values()}

    try:
        with steady_creation(cluster):
            cluster.run("kubectl", "drain", node, "--ignore-daemonsets", "--delete-emptydir-data")
            cluster.run("kubectl", "rollout", "status", "deployment/web", "-n", WORK)
    finally:
        cluster.run("kubectl", "uncordon", node)

    assert node not in {each["spec"]["nodeName"] for each in cluster.pods().values()}


def test_a_change_to_a_certificate_of_ones_own_fails_no_admission(cluster):
    terms = {"now": datetime.now(UTC), "lifetime": timedelta(days=1)}
    authority = issue_authority(**terms)
    pair = issue_serving(authority, [f"berth-webhook.{HOME}.svc"], **terms)
    files = {
        "tls.crt": pair.certificate_pem,
        "tls.key": pair.key_pem,
        "ca.crt": authority.certificate_pem,
    }
    texts = {name: pem.decode() for name, pem in files.items()}
    cluster.api.post(SECRETS, {"metadata": {"name": "mine"}, "stringData": texts})
    own = {"source": "existingSecret", "secretName": "mine"}

    with steady_creation(cluster):
        cluster.install(CHART, setting("IMAGE"), {**values(), "certificates": own})


@pytest.mark.parametrize("component", ["scheduler", "webhook"])
def test_a_server_that_is_stopped_as_it_starts_ends_without_being_killed(cluster, component):
    selector = {"labelSelector": f"app.kubernetes.io/component={component}"}

    def pods():
        return {each["metadata"]["name"]: each for each in cluster.api.items(OWN_PODS, selector)}

    def newcomer():
        fresh = (
            name
            for name, pod in pods().items()
            if name not in old and dig(pod, "status", "phase") == "Running"
        )
        return next(fresh, None)

    old = pods()
    cluster.api.request("DELETE", f"{OWN_PODS}/{next(iter(old))}")
    name, since = wait_for(newcomer, "a new replica"), time.monotonic()
    grace = cluster.api.request("DELETE", f"{OWN_PODS}/{name}")["metadata"][
        "deletionGracePeriodSeconds"
    ]

    wait_for(lambda: name not in pods(), "it to end")
    assert time.monotonic() - since < grace, "the kubelet had to kill it"


def test_after_an_uninstall_nothing_is_left_in_the_way(cluster):
    found = released_values()
    budget = {"query": "vector(0)", "tolerance": 16, "impact": {"perPod": 1}}
    found["scorer"]["config"]["clusterMetrics"] = {"slots": budget}
    cluster.install(CHART, setting("IMAGE"), found)
    wait_for(lambda: is_mutating(cluster), "the webhook to be called")
    wait_for(
        lambda: [each["name"] for each in ask(cluster, "status")["budgets"]] == ["slots"],
        "the edited ConfigMap to reach the scorer",
        timeout=180,
    )
    wishes = {"berth.dev/gate": "true", "happyedge.io/schedule": "false"}
    template = cluster.pod("", wishes)
    cluster.api.post(
        cluster.path("deployments", group="/apis/apps/v1"), deployment(template, replicas=20)
    )

    def phases():
        return Counter(
            "Gated" if gates_of(pod["spec"]) else pod["status"]["phase"]
            for pod in cluster.pods().values()
        )

    wait_for(lambda: phases().keys() == {"Running", "Gated"}, "some to run, and some to be held")

    cluster.run("helm", "uninstall", "berth", "-n", HOME, "--wait")

    wait_for(lambda: phases() == {"Running": 20}, "the gated pods to run")
    cluster.submit(cluster.pod("p", {"joulie.io/workload-class": "eco"}))

    assert cluster.ready("p")["spec"]["schedulerName"] == "default-scheduler"
    wait_for(lambda: not list(cluster.api.items(OWN_PODS)), "Berth's pods to end")
