"""Pods' and workloads' names are for loopback, or for a caller that may list pods."""

import json

import pytest

from berth.sandbox.processes import wait_for
from kube.client import STRATEGIC_PATCH
from tests.support.cli import berth
from tests.support.gateway import Gateway
from tests.support.lab import berth_pod

RBAC = "/apis/rbac.authorization.k8s.io/v1"
# As a service mesh's proxy passes on what comes from other pods.
ELSEWHERE = {"source_address": ("127.0.0.6", 0)}
WITH_NAMES = [
    ("GET", "/v1/impact"),
    ("GET", "/internal/status"),
    ("POST", "/internal/standing"),
    ("GET", "/internal/publication"),
]
OPEN = [("GET", path) for path in ("/", "/v1/rank", "/internal/view", "/metrics", "/readyz")]


@pytest.fixture
def scorer(lab):
    """With a secret name among the pods that run, wait and back off, and their workloads."""
    lab.node("n")
    usage = ("used", {"namespace": lab.namespace, "pod": "secret-running"}, 1)
    lab.metrics.set(("power", {}, 50), usage)
    power = {"query": "power", "tolerance": 100}
    running = berth_pod("secret-running", requests={"cpu": "1"}, nodeName="n")
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "secret", "uid": "j"}
    running["metadata"]["ownerReferences"] = [{**owner, "controller": True}]
    lab.start(lab.submit(running))
    lab.pod("secret-waiting")
    lab.pod("secret-stuck", nodeName="n")
    back_off = {"name": "app", "state": {"waiting": {"reason": "ImagePullBackOff"}}}
    status = {"status": {"containerStatuses": [back_off]}}
    lab.api.patch(lab.path(name="secret-stuck/status"), status, STRATEGIC_PATCH)
    scorer = lab.scorer(clusterMetrics={"power": power}, podUsage="used", inFlight={"window": "1s"})
    wait_for(lambda: routes_that_tell(lab, scorer, {}) == WITH_NAMES, "every kind of name")
    return scorer


def routes_that_tell(lab, scorer, source, token=None):
    pool = lab.http.connection_from_url(scorer.url, source)
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    routes = [*WITH_NAMES, *OPEN]
    replies = [pool.request(method, path, headers=headers) for method, path in routes]
    assert {each.status for each in replies} == {200}
    return [route for route, each in zip(routes, replies, strict=True) if b"secret" in each.data]


def token_of(lab, name, bindings=None):
    lab.api.post(lab.path("serviceaccounts"), {"metadata": {"name": name}})
    if bindings:
        role = f"{lab.namespace}-{name}"
        rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]
        lab.api.post(f"{RBAC}/clusterroles", {"metadata": {"name": role}, "rules": rules})
        binding = {
            "metadata": {"name": role},
            "roleRef": {"kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": lab.namespace}],
        }
        lab.api.post(bindings, binding)
    return lab.api.post(lab.path("serviceaccounts", f"{name}/token"), {})["status"]["token"]


def test_names_go_only_to_loopback_and_to_those_who_may_list_every_pod(lab, scorer):
    operator = token_of(lab, "operator", f"{RBAC}/clusterrolebindings")
    tenant = token_of(lab, "tenant", lab.path("rolebindings", group=RBAC))

    for token in (None, "made-up", token_of(lab, "nobody"), tenant):
        assert routes_that_tell(lab, scorer, ELSEWHERE, token) == []
    assert routes_that_tell(lab, scorer, ELSEWHERE, operator) == WITH_NAMES


def test_through_a_proxy_status_finds_the_names_by_its_own_rights(lab, scorer):
    with Gateway(lab.plane.sandbox, scorer.url, tls=False) as proxy:
        proxy.connection = ELSEWHERE
        flags = ["--scorer-url", proxy.url, "--kubeconfig", lab.plane.kubeconfig, "-o", "json"]
        withheld = lab.http.request("POST", f"{proxy.url}/internal/standing").json()

        status = json.loads(berth("status", *flags).stdout)

    assert [each["pod"] for each in withheld["notStarted"]] == [None]
    assert [each["pod"] for each in status["notStarted"]] == [f"{lab.namespace}/secret-stuck"]


def test_a_stores_error_and_a_meters_labels_are_withheld_too(lab):
    lab.node("n")
    twins = [("twin", {"pod": f"secret-{at}"}, 1) for at in range(2)]
    lab.metrics.set(*twins, ("app_watts", {"app": "secret"}, 65535))
    budgets = {
        "failing": {"query": "vector(1) * on () twin", "tolerance": 9},
        "impossible": {"query": "app_watts", "tolerance": 9},
    }

    scorer = lab.scorer(clusterMetrics=budgets)

    assert {("GET", "/v1/rank"), ("POST", "/internal/standing")} <= {
        *routes_that_tell(lab, scorer, {})
    }
    assert routes_that_tell(lab, scorer, ELSEWHERE) == []
