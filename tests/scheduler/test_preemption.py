"""Preemption's writes and rights, on the real API server."""

import pytest

from berth.sandbox.objects import pod
from berth.sandbox.processes import wait_for
from kube.objects import condition
from tests.support.lab import log_lines

URGENT = {"priorityClassName": "system-cluster-critical"}


def fill(lab):
    lab.node("n")
    for name in ("guarded", "plain"):
        lab.submit(pod(name, labels={"app": name}, requests={"cpu": "4"}, nodeName="n"))
    budget = {"selector": {"matchLabels": {"app": "guarded"}}, "minAvailable": 1}
    path = lab.path("poddisruptionbudgets", group="/apis/policy/v1")
    lab.api.post(path, {"metadata": {"name": "b"}, "spec": budget})


def terminating(lab):
    return [
        each["metadata"]["name"] for each in lab.pods() if "deletionTimestamp" in each["metadata"]
    ]


def test_a_victim_is_marked_and_deleted_and_a_new_leader_finishes_the_job(lab):
    fill(lab)
    scorer, first = lab.start_berth()

    lab.pod("urgent", requests={"cpu": "4"}, **URGENT)

    assert wait_for(lambda: terminating(lab), "a victim") == ["plain"]
    mark = condition(lab.get("plain"), "DisruptionTarget")
    assert (mark["status"], mark["reason"]) == ("True", "PreemptionByScheduler")
    assert lab.waiting("urgent", "being preempted on n")["reason"] == "Unschedulable"
    assert lab.get("urgent")["status"]["nominatedNodeName"] == "n"
    wait_for(
        lambda: "Preempted" in {e["reason"] for e in lab.api.items(lab.path("events"))}, "an event"
    )
    assert lab.exported(first, "berth_scheduler_preemption_victims_total") == 1

    first.process.terminate()
    lab.scheduler(scorer)
    lab.pod("lesser", requests={"cpu": "4"})
    lab.waiting("lesser")
    lab.delete("plain")

    assert (lab.node_of("urgent"), terminating(lab), lab.overcommitted()) == ("n", [], [])


def test_a_nomination_that_cannot_be_met_is_taken_back(lab):
    fill(lab)
    lab.start_berth()
    lab.pod("urgent", requests={"cpu": "4"}, **URGENT)
    wait_for(lambda: terminating(lab), "a victim")

    lab.api.patch("/api/v1/nodes/n", {"spec": {"unschedulable": True}})

    lab.waiting("urgent", "were unschedulable")
    assert "nominatedNodeName" not in lab.get("urgent")["status"]


@pytest.mark.parametrize(
    "more",
    [
        pytest.param([], id="the first release's rights"),
        pytest.param([("", "pods", "delete")], id="no budgets"),
        pytest.param([("policy", "*", "list,watch")], id="no deleting"),
    ],
)
def test_without_the_rights_it_says_so_once_and_schedules_as_before(lab, more):
    fill(lab)
    core = "pods,nodes,namespaces,persistentvolumes,persistentvolumeclaims,pods/binding,pods/status"
    others = "storage.k8s.io,coordination.k8s.io,events.k8s.io"
    kubeconfig, _ = lab.account(
        ("", core, "get,list,watch,create,patch"), (others, "*", "*"), *more
    )
    scheduler = lab.scheduler(lab.scorer(), [f"--kubeconfig={kubeconfig}"])

    for name in ("urgent", "another"):
        lab.pod(name, requests={"cpu": "4"}, **URGENT)
        lab.waiting(name, "does not preempt")
    lab.pod("small")

    assert (lab.node_of("small"), terminating(lab)) == ("n", [])
    assert not any(condition(each, "DisruptionTarget") for each in lab.pods())
    assert len(log_lines(scheduler, "preemption is off")) == 1
    assert lab.http.request("GET", f"{scheduler.url}/healthz").status == 200
