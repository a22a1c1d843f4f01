import json

import pytest

from berth.sandbox.objects import pod, taint
from berth.sandbox.priorities import create_priority_class
from berth.sandbox.processes import wait_for
from berth.sandbox.servers import REGISTRATIONS
from kube.client import ApiError
from kube.objects import condition
from kube.selectors import REQUIRED
from tests.support.lab import berth_pod, log_lines
from tests.support.snapshots import happyedge
from tests.support.specs import (
    deployment,
    expression,
    metric,
    pod_term,
    preferring,
    spreading,
    term,
)

ZONE = "topology.kubernetes.io/zone"


@pytest.fixture(scope="module", autouse=True)
def _urgent(plane):
    create_priority_class(plane.client, "urgent", 100)


def events(lab, reason):
    found = lab.api.items(lab.path("events"))
    return [event for event in found if event["reason"] == reason]


def test_priority_then_age_and_every_schedulers_pods_count(lab):
    lab.node("n", allocatable={"cpu": "4"})
    lab.submit(pod("theirs", requests={"cpu": "2"}, nodeName="n"))
    lab.submit(pod("theirs-pending"))
    for name, priority in (("a-old", None), ("b-new", None), ("c-urgent", "urgent")):
        lab.pod(name, requests={"cpu": "1"}, priorityClassName=priority)

    lab.start_berth()

    assert lab.waiting("b-new")["message"] == "0/1 nodes are available: 1 Insufficient cpu."
    assert lab.node_of("a-old") == lab.node_of("c-urgent") == "n"
    assert condition(lab.get("theirs-pending"), "PodScheduled") is None
    wait_for(
        lambda: len(events(lab, "Scheduled")) == 2 and events(lab, "FailedScheduling"), "events"
    )
    scheduled, failed = events(lab, "Scheduled")[0], events(lab, "FailedScheduling")[0]
    assert (scheduled["type"], scheduled["action"]) == ("Normal", "Binding")
    assert scheduled["message"] == f"Successfully assigned {lab.namespace}/a-old to n"
    assert (failed["type"], failed["action"]) == ("Warning", "Scheduling")
    assert (failed["involvedObject"]["name"], failed["message"]) == (
        "b-new",
        lab.waiting("b-new")["message"],
    )


def test_a_pending_pod_is_tried_again_after_each_kind_of_change(lab):
    lab.start_berth()

    def on(node):
        return {"nodeSelector": {"kubernetes.io/hostname": node}}

    lab.pod("needs-node", **on("new"))
    lab.waiting("needs-node", "no nodes available")
    # Nodes arrive in order, so the bind also shows that the scheduler has seen the tainted one.
    lab.node("tainted", taints=[taint("a")])
    lab.node("new")
    assert lab.node_of("needs-node") == "new"

    for name in ("gains-toleration", "loses-taint"):
        lab.pod(name, **on("tainted"))
        lab.waiting(name, "1 node(s) had untolerated taint(s)")
    tolerations = [*lab.get("gains-toleration")["spec"]["tolerations"], {"key": "a"}]
    lab.api.patch(lab.path(name="gains-toleration"), {"spec": {"tolerations": tolerations}})
    assert lab.node_of("gains-toleration") == "tainted"
    lab.api.patch("/api/v1/nodes/tainted", {"spec": {"taints": None}})
    assert lab.node_of("loses-taint") == "tainted"

    lab.pod("job", requests={"cpu": "8"}, **on("new"))
    lab.pod("needs-room", requests={"cpu": "8"}, **on("new"))
    lab.waiting("needs-room", "Insufficient cpu")
    lab.api.patch(lab.path(name="job/status"), {"status": {"phase": "Succeeded"}})
    assert lab.node_of("needs-room") == "new"

    lab.pod("needs-db", affinity={"podAffinity": {REQUIRED: [pod_term({"app": "db"})]}})
    lab.waiting("needs-db", "pod affinity rules")
    lab.submit(pod("db", labels={"app": "db"}, nodeName="tainted"))
    assert lab.node_of("needs-db") == "tainted"

    lab.pod("gated", schedulingGates=[{"name": "wait"}])
    lab.pod("after-gated")
    lab.node_of("after-gated")
    assert lab.waiting("gated")["reason"] == "SchedulingGated"
    lab.api.patch(lab.path(name="gated"), {"spec": {"schedulingGates": None}})
    assert lab.node_of("gated")


def test_a_burst_keeps_to_spread_and_anti_affinity(lab):
    for number in range(9):
        lab.node(f"{'aaaaabbbc'[number]}{number}", {ZONE: "aaaaabbbc"[number]})
    rules = {
        "labels": {"app": "web"},
        "topologySpreadConstraints": [spreading({"app": "web"}, ZONE)],
        "affinity": {"podAntiAffinity": {REQUIRED: [pod_term({"app": "web"})]}},
    }
    lab.create_all(lab.path(), [berth_pod(f"p{number}", **rules) for number in range(12)])

    lab.start_berth()

    placed = lab.settled()
    assert placed.pop(None) == 7
    assert sorted(node[0] for node in placed.elements()) == list("aabbc")
    assert set(placed.values()) == {1}


def test_soft_preferences_outweigh_the_ranking_unless_disabled(lab):
    lab.node("cool-but-shy", taints=[taint("a", effect="PreferNoSchedule")])
    lab.node("warm")
    lab.node("hot", {"disk": "ssd"})
    lab.metrics.set(temp={"cool-but-shy": 10, "warm": 50, "hot": 90})
    file = lab.plane.sandbox.write(
        "config.json", json.dumps(lab.config(metrics={"temp": metric("temp")}))
    )
    scorer = lab.scorer(file)
    lab.scheduler(scorer)
    prefers_ssd = preferring(1, term(expression("disk", "Exists")))

    lab.pod("plain")
    lab.pod("prefers", affinity=prefers_ssd)
    assert (lab.node_of("plain"), lab.node_of("prefers")) == ("warm", "hot")

    plugins = {"score": {"enabled": [{"name": "HappyEdge"}], "disabled": [{"name": "*"}]}}
    file.write_text(json.dumps(happyedge(json.loads(file.read_text()), plugins)))
    lab.rank(scorer, lambda ranking: not any(ranking["preferenceWeights"].values()))
    lab.pod("ignored", affinity=prefers_ssd)
    assert lab.node_of("ignored") == "cool-but-shy"


def test_what_is_not_implemented_stays_pending_and_names_the_gate(lab):
    lab.node("n")
    lab.submit(pod("victim", requests={"cpu": "8"}, nodeName="n"))
    lab.scheduler(lab.scorer(), ["--no-preemption"])

    lab.pod("devices", resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}])
    lab.pod("urgent", requests={"cpu": "1"}, priorityClassName="urgent")

    assert (
        "berth.dev/gate"
        in lab.waiting("devices", "does not implement spec.resourceClaims")["message"]
    )
    assert "berth.dev/gate" in lab.waiting("urgent", "does not preempt")["message"]


def test_room_is_held_for_a_nominated_pod_until_it_goes(lab):
    lab.node("n")
    lab.submit(pod("preemptor", requests={"cpu": "8"}))
    lab.api.patch(lab.path(name="preemptor/status"), {"status": {"nominatedNodeName": "n"}})
    lab.pod("p", requests={"cpu": "1"})
    lab.start_berth()

    lab.waiting("p", "room held for a nominated pod")
    lab.delete("preemptor")

    assert lab.node_of("p") == "n"


def test_a_thousand_unplaceable_pods_are_reported_once_and_then_left_alone(lab):
    lab.node("n")
    lab.create_all(lab.path(), [berth_pod(f"big-{n}", requests={"cpu": "99"}) for n in range(1000)])
    _, scheduler = lab.start_berth()

    def attempts():
        return lab.exported(scheduler, "berth_scheduler_attempts_total", result="Unschedulable")

    def versions():
        return {p["metadata"]["resourceVersion"] for p in lab.pods() if "nodeName" not in p["spec"]}

    lab.pod("small")
    assert lab.node_of("small") == "n"
    lab.settled()
    before = versions()
    for number in range(10):
        lab.pod(f"later-{number}")
        lab.node_of(f"later-{number}")
    assert attempts() == 1000
    # One change. A deletion is two, terminating and gone, and each may bring a try.
    lab.api.patch(lab.path(name="small/status"), {"status": {"phase": "Succeeded"}})
    wait_for(lambda: attempts() == 2000, "one more try for each")

    assert versions() == before
    assert len(log_lines(scheduler, "waiting")) == 1000
    wait_for(lambda: lab.exported(scheduler, "berth_scheduler_pending_pods") == 1000, "the gauge")


def deny_bindings(lab, name):
    """Has the API server refuse the binding of this pod. Returns the path that undoes it."""
    rule = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "operations": ["CREATE"],
        "resources": ["pods/binding"],
    }
    check = f"request.namespace != '{lab.namespace}' || request.name != '{name}'"
    spec = {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": check}]}
    metadata = {"name": lab.namespace}
    lab.api.post(
        f"{REGISTRATIONS}/validatingadmissionpolicies", {"metadata": metadata, "spec": spec}
    )
    bindings = f"{REGISTRATIONS}/validatingadmissionpolicybindings"
    spec = {"policyName": lab.namespace, "validationActions": ["Deny"]}
    lab.api.post(bindings, {"metadata": metadata, "spec": spec})

    def is_in_force():
        binding = {"metadata": {"name": name}, "target": {"name": "n"}}
        with pytest.raises(ApiError) as caught:
            lab.api.post(lab.path(name=f"{name}/binding"), binding)
        return caught.value.status != 404

    wait_for(is_in_force, "the policy")
    return f"{bindings}/{lab.namespace}"


def test_a_refused_bind_gives_back_its_room_and_its_share_and_is_tried_again(lab):
    lab.node("n")
    lab.metrics.set(("power", {}, 1))
    policy = deny_bindings(lab, "a-refused")
    for name in ("a-refused", "b-next"):
        lab.pod(name, requests={"cpu": "8"})

    lab.start_berth(
        clusterMetrics={"power": {"query": "power", "tolerance": 2, "impact": {"perPod": 1}}}
    )

    assert lab.node_of("b-next") == "n"
    wait_for(
        lambda: any("Binding rejected" in e["message"] for e in events(lab, "FailedScheduling")),
        "an event",
    )
    lab.api.request("DELETE", policy)
    lab.delete("b-next")
    assert lab.node_of("a-refused") == "n"


def test_surprising_objects_do_not_stop_the_loop(lab):
    lab.api.post("/api/v1/nodes", {"metadata": {"name": "bare"}})
    lab.node("vast", allocatable={"cpu": "1e30", "memory": "8Ei"})
    lab.node("n")
    for name in ("a", "b"):
        lab.submit(pod(name, requests={"memory": "8Ei", "cpu": "1e30"}, nodeName="vast"))
    lab.submit(pod("orphan", nodeName="no-such-node"))
    lab.start_berth()

    lab.pod("huge", requests={"cpu": "1e40"})
    lab.pod("x" * 253, requests={"cpu": "1n"})

    assert lab.node_of("x" * 253) == "n"
    lab.waiting("huge", "Insufficient cpu")
    wait_for(lambda: events(lab, "Scheduled"), "an event for the long name")


def test_a_deployment_and_a_job_go_through_the_webhook_and_are_placed(lab, webhook):
    lab.opt_in({"happyedge.io/schedule": "true"})
    lab.node("eco", {"joulie.io/power-profile": "eco"})
    lab.node("fast")
    lab.start_berth()
    lab.adopt(lab.plane.start_controller_manager(["deployment", "replicaset", "job"]))
    web = deployment(pod("", {"joulie.io/workload-class": "performance"}), replicas=3)
    template = pod("", {"joulie.io/workload-class": "eco"}, restartPolicy="Never")
    job = {"metadata": {"name": "job"}, "spec": {"parallelism": 2, "template": template}}

    lab.api.post(lab.path("deployments", group="/apis/apps/v1"), web)
    lab.api.post(lab.path("jobs", group="/apis/batch/v1"), job)

    lab.wait_bound(5)
    placed = sorted((each["metadata"]["name"][:3], each["spec"]["nodeName"]) for each in lab.pods())
    assert placed == [("job", "eco")] * 2 + [("web", "fast")] * 3


def test_a_job_with_fewer_completions_than_its_gangs_size_runs(lab):
    lab.node("n")
    lab.start_berth()
    lab.adopt(lab.plane.start_controller_manager(["job"]))
    template = berth_pod("", {"berth.dev/gang-size": "4"}, restartPolicy="Never")
    spec = {"parallelism": 4, "completions": 2, "template": template}
    job = {"metadata": {"name": "j"}, "spec": spec}

    lab.api.post(lab.path("jobs", group="/apis/batch/v1"), job)

    lab.wait_bound(2)


def test_each_freed_slot_goes_to_the_pod_of_higher_priority_while_others_come_and_go(lab):
    lab.node("n", allocatable={"cpu": "1"})
    lab.start_berth()
    urgent = {"requests": {"cpu": "1"}, "priorityClassName": "urgent"}
    lab.pod("p0", **urgent)
    for turn in range(1, 9):
        lab.node_of(f"p{turn - 1}")
        lab.pod(f"p{turn}", **urgent)
        lab.pod(f"rival-{turn}", requests={"cpu": "1"})
        lab.waiting(f"rival-{turn}")
        for _ in range(turn):
            lab.submit(pod("unrelated", nodeName="n"))
            lab.delete("unrelated")

        lab.delete(f"p{turn - 1}")

        assert lab.node_of(f"p{turn}") == "n"


def test_with_the_real_controller_replicas_spread_and_avoid_a_node_that_rejects_one(lab):
    busy = {"best": 2, "b": 20, "c": 21, "d": 22}
    for name in busy:
        lab.node(name)
    lab.metrics.set(cpu=busy)
    lab.start_berth(metrics={"cpu": metric("cpu")}, inFlight={"window": "0s"})
    lab.adopt(lab.plane.start_controller_manager(["deployment", "replicaset"]))
    lab.api.post(
        lab.path("deployments", group="/apis/apps/v1"), deployment(berth_pod(""), replicas=3)
    )
    lab.wait_bound(3)
    assert lab.settled() == {"best": 1, "b": 1, "c": 1}

    [name] = [each["metadata"]["name"] for each in lab.pods() if each["spec"]["nodeName"] == "best"]
    lab.api.patch(
        lab.path(name=f"{name}/status"), {"status": {"phase": "Failed", "reason": "OutOfcpu"}}
    )

    lab.wait_bound(4)
    assert lab.settled() == dict.fromkeys(busy, 1)
