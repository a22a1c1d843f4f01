"""Annotated pods go through the API server, the webhook, the scorer and the scheduler."""

import json

import pytest

from berth.sandbox import objects
from berth.sandbox.objects import taint
from tests.support.specs import metric

CLASS, PROFILE, DRAINING = (
    f"joulie.io/{k}" for k in ("workload-class", "power-profile", "draining")
)
PROJECT, STAGE, STAGE_TYPE, BUILD = (
    f"pergola.cloud/{key}" for key in ("project", "stage", "stage-type", "build")
)


@pytest.fixture(autouse=True)
def _opted_in(lab, webhook):
    lab.opt_in({"happyedge.io/schedule": "true"})


def place(lab, name, annotations=None):
    lab.submit(objects.pod(name, annotations))
    return lab.node_of(name)


def test_power_profiles_rule_out_nodes_that_the_ranking_prefers(lab):
    lab.node("draining", {PROFILE: "eco", DRAINING: "true"})
    lab.node("eco", {PROFILE: "eco"})
    lab.node("unlabelled")
    lab.node("fast", {PROFILE: "performance"})
    lab.metrics.set(temp={"draining": 10, "eco": 30, "unlabelled": 50, "fast": 70})
    lab.start_berth(metrics={"temp": metric("temp")})

    assert place(lab, "standard", {CLASS: "standard"}) == "draining"
    assert place(lab, "eco", {CLASS: "eco"}) == "eco"
    assert place(lab, "performance", {CLASS: "performance"}) == "unlabelled"


def test_each_pergola_taint_admits_exactly_its_workloads(lab):
    workloads = {
        "my-build": {PROJECT: "mine", BUILD: "true"},
        "my-emea-prod": {PROJECT: "mine", STAGE: "emea", STAGE_TYPE: "prod"},
        "my-apac-dev": {PROJECT: "mine", STAGE: "apac", STAGE_TYPE: "dev"},
        "other-build": {PROJECT: "other", BUILD: "true", STAGE: "emea", STAGE_TYPE: "prod"},
        "other-emea-prod": {PROJECT: "other", STAGE: "emea", STAGE_TYPE: "prod"},
        "other-apac-qa": {PROJECT: "other", STAGE: "apac", STAGE_TYPE: "qa"},
        "plain": {},
    }
    my_runtime, other_runtime = (
        {"my-emea-prod", "my-apac-dev"},
        {"other-emea-prod", "other-apac-qa"},
    )
    pools = {
        "builds": ({BUILD: ""}, {"my-build", "other-build"}),
        "project": ({PROJECT: "mine"}, {"my-build", *my_runtime}),
        "runtime": ({STAGE_TYPE: "any"}, my_runtime | other_runtime),
        "project-runtime": ({PROJECT: "mine", STAGE_TYPE: "any"}, my_runtime),
        "stage": ({PROJECT: "mine", STAGE: "emea"}, {"my-emea-prod"}),
        "production": ({STAGE_TYPE: "prod"}, {"my-emea-prod", "other-emea-prod"}),
    }
    expected = set()
    for effect in ("NoSchedule", "NoExecute"):
        for pool, (taints, admitted) in pools.items():
            node = f"{pool}-{effect.lower()}"
            lab.node(node, taints=[taint(key, value, effect) for key, value in taints.items()])
            expected |= {f"{workload}.{node}" for workload in admitted}
            for workload, annotations in workloads.items():
                selector = {"kubernetes.io/hostname": node}
                lab.submit(objects.pod(f"{workload}.{node}", annotations, nodeSelector=selector))

    lab.start_berth()
    lab.settled()

    assert {pod["metadata"]["name"] for pod in lab.pods() if "nodeName" in pod["spec"]} == expected


def test_a_node_past_worst_gets_nothing_until_it_recovers(lab):
    lab.node("hot")
    lab.node("small", allocatable={"pods": "1"})
    lab.metrics.set(temp={"hot": 80.5, "small": 80})
    lab.start_berth(metrics={"temp": metric("temp", 30, 80)})

    assert place(lab, "first") == "small"
    lab.submit(objects.pod("second"))
    condition = lab.waiting("second", "worst")
    assert condition["reason"] == "Unschedulable"
    assert condition["message"] == (
        "0/2 nodes are available: 1 Too many pods, 1 node(s) are past the worst value of temp."
    )

    lab.metrics.set(temp={"hot": 60, "small": 80})
    assert lab.node_of("second") == "hot"


def test_a_weight_annotation_changes_the_winner(lab):
    lab.node("cool")
    lab.node("idle")
    lab.metrics.set(temp={"cool": 10, "idle": 80}, cpu={"cool": 80, "idle": 10})
    ranked = {"temp": metric("temp", weight=2, limit=False), "cpu": metric("cpu", limit=False)}
    lab.start_berth(metrics=ranked)

    assert place(lab, "plain") == "cool"
    assert place(lab, "weighted", {"happyedge.io/weight-cpu": "5.0"}) == "idle"
    assert place(lab, "invalid", {"happyedge.io/weight-cpu": "lots"}) == "cool"
    decision = json.loads(lab.get("weighted")["metadata"]["annotations"]["berth.dev/decision"])
    assert decision == {
        "node": "idle",
        "score": 100,
        "preferences": 0,
        "candidates": 2,
        "rankedBy": "metrics",
        "values": {"temp": {"measured": 80, "inFlight": 0}, "cpu": {"measured": 10, "inFlight": 0}},
        "runnerUp": {"node": "cool", "score": 0, "preferences": 0},
        "refused": {},
    }


def test_a_namespace_without_the_label_is_untouched(lab):
    lab.opt_in(mode=None)
    annotations = {CLASS: "eco", PROJECT: "not a name", "happyedge.io/schedule": "true"}

    annotated = lab.submit(objects.pod("annotated", annotations))

    assert annotated["spec"] == lab.submit(objects.pod("plain"))["spec"]
