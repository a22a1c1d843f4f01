"""Late binding with the real volume controllers. The tests play the CSI provisioner."""

import pytest

from berth.sandbox.processes import wait_for
from scheduler.cache.storage import SELECTED_NODE
from tests.support import volumes
from tests.support.lab import STORAGE
from tests.support.specs import expression, term

HOST = "kubernetes.io/hostname"
CLAIMS = "persistentvolumeclaims"


@pytest.fixture(autouse=True)
def _cluster(lab):
    for name in "abc":
        lab.node(name)
    only_b_or_c = [{"matchLabelExpressions": [{"key": HOST, "values": ["b", "c"]}]}]
    lab.api.post(
        f"{STORAGE}/storageclasses", volumes.storage_class("local", volumes.NO_PROVISIONER)
    )
    lab.api.post(
        f"{STORAGE}/storageclasses", volumes.storage_class("dynamic", allowedTopologies=only_b_or_c)
    )
    lab.adopt(lab.plane.start_controller_manager(["persistentvolume-binder", "ephemeral-volume"]))


def create_volume(lab, name, class_name, node, size="1Gi", **fields):
    volume = volumes.volume(
        name, class_name, size, terms=[term(expression(HOST, "In", node))], **fields
    )
    lab.api.post("/api/v1/persistentvolumes", volume)


def selected_node(lab, name):
    def check():
        claims = {claim["metadata"]["name"]: claim for claim in lab.api.items(lab.path(CLAIMS))}
        return claims.get(name, {}).get("metadata", {}).get("annotations", {}).get(SELECTED_NODE)

    return wait_for(check, "a node to be selected")


def provision(lab, name):
    node = selected_node(lab, name)
    uid = lab.api.get(lab.path(CLAIMS, name))["metadata"]["uid"]
    create_volume(
        lab, name, "dynamic", node, claimRef={"namespace": lab.namespace, "name": name, "uid": uid}
    )
    return node


def test_each_claim_of_a_burst_takes_its_own_static_volume_the_smallest_that_fits(lab):
    for name, node, size in (("tiny", "a", "1Mi"), ("small", "b", "1Gi"), ("large", "b", "9Gi")):
        create_volume(lab, name, "local", node, size)
    wait_for(
        lambda: (
            {each["status"]["phase"] for each in lab.api.items("/api/v1/persistentvolumes")}
            == {"Available"}
        ),
        "the volumes",
    )
    for name in ("p1", "p2", "p3"):
        lab.api.post(lab.path(CLAIMS), volumes.claim(name, "local"))
        lab.pod(name, volumes=[volumes.mounting(name)])

    lab.start_berth()

    assert lab.node_of("p1") == lab.node_of("p2") == "b"
    assert [each["spec"].get("volumeName") for each in lab.api.items(lab.path(CLAIMS))] == [
        "small",
        "large",
        None,
    ]
    lab.waiting("p3", "didn't find available persistent volumes to bind")
    create_volume(lab, "late", "local", "c")
    assert lab.node_of("p3") == "c"


def test_a_pod_waiting_for_its_provisioner_keeps_its_room_and_holds_up_no_other(lab):
    lab.start_berth(postBindDelay="50ms")
    scratch = volumes.ephemeral("scratch", volumes.claim_spec("dynamic"))
    lab.pod("waits", requests={"cpu": "8"}, volumes=[scratch])
    node = selected_node(lab, "waits-scratch")
    assert node in "bc"
    assert lab.waiting("waits", "waiting for the pod's volumes")["reason"] == "SchedulingPaused"
    assert lab.get("waits")["status"]["nominatedNodeName"] == node

    lab.pod("other")
    lab.pod("rival", requests={"cpu": "1"}, nodeSelector={HOST: node})
    lab.node_of("other")
    lab.waiting("rival", "Insufficient cpu")
    provision(lab, "waits-scratch")

    assert lab.node_of("waits") == node
    assert lab.overcommitted() == []


def test_when_the_provisioner_gives_up_another_node_is_tried(lab):
    lab.start_berth()
    lab.api.post(lab.path(CLAIMS), volumes.claim("data", "dynamic"))
    lab.pod("p", volumes=[volumes.mounting("data")])
    first = selected_node(lab, "data")
    lab.api.patch(f"/api/v1/nodes/{first}", {"spec": {"unschedulable": True}})

    lab.api.patch(lab.path(CLAIMS, "data"), {"metadata": {"annotations": {SELECTED_NODE: None}}})

    second = provision(lab, "data")
    assert {first, second} == {"b", "c"}
    assert lab.node_of("p") == second


def test_a_pod_that_is_paused_once_its_volume_is_ready_still_keeps_its_room(lab):
    lab.metrics.set(("power", {}, 1))
    power = {"query": "power", "tolerance": 1, "impact": {}}
    scorer, _ = lab.start_berth(clusterMetrics={"power": power})
    lab.pod("older", requests={"cpu": "8"}, schedulingGates=[{"name": "wait"}])
    lab.api.post(lab.path(CLAIMS), volumes.claim("data", "dynamic"))
    lab.pod("waits", requests={"cpu": "8"}, volumes=[volumes.mounting("data")])
    node = selected_node(lab, "data")
    lab.api.patch(
        lab.path(name="older"), {"spec": {"schedulingGates": None, "nodeSelector": {HOST: node}}}
    )
    lab.metrics.set(("power", {}, 2))
    lab.rank(scorer, lambda ranking: ranking["blocked"])

    provision(lab, "data")
    lab.waiting("waits", "above its tolerance")
    lab.metrics.set(("power", {}, 1))

    assert lab.node_of("waits") == node
    lab.waiting("older", "Insufficient cpu")
