import json
import re

import pytest

from berth.sandbox.objects import pod, taint
from berth.sandbox.processes import wait_for
from berth.scorer_access import SERVICE_LABELS
from tests.support.cli import berth, kubectl
from tests.support.lab import names
from tests.support.paths import EXAMPLES
from tests.support.specs import deployment, expression, metric, preferring, term

ASKS = {"joulie.io/workload-class": "performance", "happyedge.io/schedule": "true"}
ADDED = ["require joulie.io/power-profile NotIn [eco]", "scheduler happy-edge-scheduler"]


@pytest.fixture
def scorer(lab, webhook):
    lab.opt_in()
    lab.node("eco", {"joulie.io/power-profile": "eco"})
    lab.node("reserved", taints=[taint("team", "a")])
    for name in ("cool", "warm", "hot"):
        lab.node(name, {"name": name})
    temps = {"eco": 0, "reserved": 0, "cool": 30, "warm": 60, "hot": 120}
    lab.metrics.set(temp=temps, cpu=dict.fromkeys(temps, 0))
    cpu = metric("cpu", impact={"perRequest": {"cpu": 5}})
    return lab.start_berth(metrics={"temp": metric("temp", impact={}), "cpu": cpu})[0]


def explain(lab, scorer, *arguments, manifest=None):
    flags = ["-n", lab.namespace, "--kubeconfig", lab.plane.kubeconfig]
    flags += ["--scorer-url", scorer.url] if scorer else []
    flags += ["-f", "-"] if manifest else []
    return berth("explain", *arguments, *flags, stdin=json.dumps(manifest).encode())


def test_a_bound_pod_and_a_pending_one(lab, scorer):
    lab.submit(pod("bound", ASKS, requests={"cpu": "8"}))
    lab.submit(pod("pending", ASKS, requests={"cpu": "9"}))
    lab.settled()

    bound = json.loads(explain(lab, scorer, "bound", "-o", "json").stdout)
    table = explain(lab, scorer, "pod/bound").stdout
    pending = explain(lab, scorer, "pending").stdout

    assert (bound["node"], bound["admission"]["added"]) == ("cool", ADDED)
    assert [(node["name"], node["total"]) for node in bound["nodes"]] == [
        ("cool", 100),
        ("warm", 0),
    ]
    parts = {name: each["share"] for name, each in bound["nodes"][0]["metrics"].items()}
    assert parts == pytest.approx({"temp": 0.36, "cpu": 0.64})
    assert {node["name"]: node["reason"] for node in bound["rejected"]} == {
        "hot": "temp is 120, past its worst of 100",
        "eco": "didn't match Pod's node affinity/selector",
        "reserved": "had untolerated taint(s): team=a",
    }
    assert "Bound to cool, with a score of 100.0 among 2 candidates" in table
    assert "64% cpu 0 +40 this pod (ideal 0, worst 100, weight 1)" in table
    assert "Pending: 0/5 nodes are available" in pending
    assert "cool, hot, warm: Insufficient cpu" in pending


def test_a_manifest(lab, scorer):
    lab.pod("arriving", requests={"cpu": "2"}, nodeName="cool")
    lab.rank(scorer, lambda ranking: any(node["shareInFlight"] for node in ranking["nodes"]))
    prefers_warm = preferring(1, term(expression("name", "In", "warm")))
    manifest = deployment(pod("", ASKS, requests={"cpu": "100m"}, affinity=prefers_warm))

    report = json.loads(explain(lab, scorer, "-o", "json", manifest=manifest).stdout)
    table = explain(lab, scorer, manifest=manifest).stdout
    denied = explain(lab, scorer, manifest=pod("p", {"berth.dev/profile": "gpus"}))

    assert report["admission"]["added"] == ADDED
    assert names(report["nodes"]) == ["warm", "cool"]
    assert report["nodes"][0]["preferences"] == 200
    assert "cpu 0 +10 in flight +0.5 this pod" in table
    assert (denied.returncode, 'Did you mean "gpu"?' in denied.stdout) == (1, True)
    assert [each["metadata"]["name"] for each in lab.pods()] == ["arriving"]


def test_a_pods_profiles_need_the_webhooks_config(lab, scorer):
    lab.submit(pod("p", {"berth.dev/profile": "gpu"}))

    assert "--config to see what profile gpu adds" in explain(lab, scorer, "p").stdout
    with_config = explain(lab, scorer, "p", "--config", EXAMPLES / "webhook-config.yaml").stdout
    assert "adds: require accelerator Exists" in with_config
    assert "Berth's ranking does not place it" in with_config


def test_the_scorer_is_looked_for_through_the_api_server(lab):
    """The API server will not proxy to loopback, so this goes as far as the Service's endpoints."""
    lab.pod("p")
    assert "0 Services are labelled" in explain(lab, None, "p").stderr
    assert 'pods "nope" not found' in explain(lab, None, "nope").stderr
    metadata = {"name": "berth-scorer", "labels": SERVICE_LABELS}
    lab.api.post(
        lab.path("services"),
        {"metadata": metadata, "spec": {"ports": [{"name": "http", "port": 80}]}},
    )
    lab.api.post(lab.path("endpoints"), {"metadata": metadata})

    result = explain(lab, None, "p")
    lab.api.request("DELETE", lab.path("services", "berth-scorer"))

    assert result.returncode == 2
    assert 'no endpoints available for service "berth-scorer' in result.stderr


def test_manifests_are_explained_as_their_controllers_and_the_webhook_treat_them(lab, scorer):
    def admission(kind, template, **spec):
        manifest = {**deployment(template), "kind": kind}
        manifest["spec"] |= spec
        result = explain(lab, scorer, "-o", "json", manifest=manifest)
        assert result.returncode == 0, result.stdout
        return json.loads(result.stdout)["admission"]

    mounts = pod("", {**ASKS, "happyedge.io/weight-tmep": "5"})
    mounts["spec"]["containers"][0]["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
    stateful = admission(
        "StatefulSet", mounts, volumeClaimTemplates=[{"metadata": {"name": "data"}}]
    )
    daemon = admission("DaemonSet", pod("", ASKS))
    lab.opt_in(mode="audit")
    audited = admission("Deployment", pod("", {"joulie.io/workload-class": "bogus"}))

    assert stateful["added"] == ADDED
    assert 'weight for "tmep" has no effect' in stateful["notes"][0]
    assert (daemon["added"], len(daemon["warnings"])) == ([], 2)
    assert audited["warnings"][0].startswith("Berth would deny this")


def test_each_site_is_shown(lab):
    for site in ("east", "west"):
        lab.node(site, {"site": site})
    lab.metrics.set(("watts", {"site": "east"}, 95), ("watts", {"site": "west"}, 10))
    feed = {"query": "watts", "tolerance": 100, "topologyKey": "site", "impact": {"perPod": 6}}
    scorer = lab.scorer(clusterMetrics={"feed": feed})
    lab.pod("p")

    table = explain(lab, scorer, "p").stdout

    assert "feed at east 95 W +6 W this pod, tolerance 100 W\n  feed at west 10 W +6 W" in table
    assert "east: this pod would take cluster metric feed at east above" in table


def test_a_decision_is_shown_beside_how_things_are_now(lab, scorer):
    lab.submit(pod("p", {**ASKS, "happyedge.io/weight-tmep": "1"}, requests={"cpu": "100m"}))
    lab.node_of("p")
    lab.metrics.set(temp={"cool": 90, "warm": 60, "hot": 120}, cpu={"cool": 0, "warm": 0, "hot": 0})
    lab.rank(scorer, lambda ranking: names(ranking["nodes"]) == ["warm", "cool"])

    decision = json.loads(explain(lab, scorer, "p", "-o", "json").stdout)["decision"]
    table = explain(lab, scorer, "p").stdout

    assert decision["values"]["temp"] == {"measured": 30, "inFlight": 0}
    assert decision["runnerUp"] == {"node": "warm", "score": 0, "preferences": 0}
    assert decision["refused"] == {
        "had untolerated taint(s)": 1,
        "didn't match Pod's node affinity/selector": 1,
        "are past the worst value of temp": 1,
    }
    assert re.search(r"Score of cool +100.0 +0.0 .*temp +30 +90 .*warm +0.0 +100.0", table, re.S)

    def warnings():
        return [e["message"] for e in lab.api.items(lab.path("events")) if e["type"] == "Warning"]

    assert 'Did you mean "happyedge.io/weight-temp"?' in wait_for(warnings, "an event")[0]


def test_a_workload_stands_for_its_pending_pod_or_else_its_template(lab, scorer):
    lab.api.post(lab.path("deployments", group="/apis/apps/v1"), deployment(pod("", ASKS)))

    def explained(name):
        return json.loads(explain(lab, scorer, name, "-o", "json").stdout)

    assert "has no pods" in explained("deployments.apps/web")["admission"]["notes"][0]
    for name, cpu, kind in (
        ("stuck", "9", "ReplicaSet"),
        ("fine", "1", "ReplicaSet"),
        ("a-job", "9", "Job"),
    ):
        made = pod(name, ASKS, labels={"app": "web"}, requests={"cpu": cpu})
        owner = {"apiVersion": "v1", "kind": kind, "name": "web-x", "uid": "x", "controller": True}
        made["metadata"]["ownerReferences"] = [owner]
        lab.submit(made)
    lab.settled()
    assert explained("deploy/web")["pod"].endswith("/stuck")
    assert "Use deploy" in explain(lab, scorer, "depoly/web").stderr


def test_a_tenant_is_told_what_one_namespaces_rights_can_read(lab):
    lab.node("n")
    lab.metrics.set(("power", {}, 50))
    budget = {"query": "power", "tolerance": "100W", "impact": {"perRequest": {"cpu": 10}}}
    scorer, _ = lab.start_berth(clusterMetrics={"feed": budget})
    lab.node_of(lab.pod("runs", requests={"cpu": "3"})["metadata"]["name"])
    lab.waiting(lab.pod("waits", requests={"cpu": "4"})["metadata"]["name"])
    kubectl(lab, "create", "role", "tenant", "--verb=get,list", "--resource=pods")
    kubectl(lab, "create", "rolebinding", "tenant", "--role=tenant", "--user=tenant")
    flags = ["-n", lab.namespace, "--kubeconfig"]
    flags.append(lab.plane.write_kubeconfig({**lab.user, "as": "tenant"}))
    wait_for(lambda: berth("explain", "runs", *flags).returncode == 0, "the tenant's rights")

    runs, waits = (berth("explain", name, *flags).stdout for name in ("runs", "waits"))
    ranked = berth("explain", "waits", *flags, "--scorer-url", scorer.url).stdout

    assert "Then, feed 50 W +30 W this pod, tolerance 100 W" in runs
    assert "it needs 40 W of feed, which has 20 W free; no pod goes before it." in waits
    assert "You may not reach the scorer" in waits
    assert "Kubernetes' own rules are left out" in ranked
    assert "feed 50 W +30 W in flight +40 W this pod, tolerance 100 W" in ranked
