"""Rules from after Kubernetes 1.34. No server here stores such fields, so they go in directly."""

import pytest

from berth.sandbox.objects import container, pod
from kube.resources import pod_requests
from tests.support import volumes
from tests.support.rig import Rig, stored
from tests.support.snapshots import config_of
from tests.support.specs import metric

RESTARTS_ALL = container("c", restartPolicyRules=[{"action": "RestartAllContainers"}])
NO_EXEC = container(volumeMounts=[{"name": "v", "mountPath": "/v", "bindMountOptions": ["noexec"]}])


@pytest.mark.parametrize(
    ("spec", "feature"),
    [
        ({"containers": [RESTARTS_ALL]}, "RestartAllContainersOnContainerExits"),
        ({"initContainers": [RESTARTS_ALL]}, "RestartAllContainersOnContainerExits"),
        ({"hostNetwork": True, "hostUsers": False}, "UserNamespacesHostNetworkSupport"),
        ({"containers": [NO_EXEC]}, "VolumeBindMountOptions"),
    ],
)
def test_a_node_must_declare_what_a_pod_relies_on(spec, feature):
    rig = Rig("old")
    rig.see(
        "plain",
        hostNetwork=True,
        containers=[container(restartPolicyRules=[{"action": "Restart"}])],
    )
    rig.see("p", **spec)
    assert "1 node(s) didn't match Pod's required features" in rig.said("p").message

    rig.node("old", status={"declaredFeatures": ["Another", feature]})
    rig.run(1)

    assert rig.bound() == {"plain": "old", "p": "old"}


@pytest.mark.parametrize(
    ("wanted", "reason", "millicores"),
    [("1", "", 3000), ("9", "Deferred", 9000), ("9", "Infeasible", 3000)],
)
def test_a_pod_being_resized_as_a_whole_holds_the_larger_size(wanted, reason, millicores):
    resizing = pod("p", resources={"requests": {"cpu": wanted}})
    resizing["status"] = {
        "resources": {"requests": {"cpu": "2"}},
        "allocatedResources": {"cpu": "3"},
        "conditions": [{"type": "PodResizePending", "reason": reason}],
    }

    assert pod_requests(resizing) == {"cpu": millicores}


@pytest.mark.parametrize("insists", [True, False])
def test_a_driver_may_keep_pods_off_nodes_that_lack_it(insists):
    rig, storage_class = Rig("a"), volumes.storage_class("dynamic")
    driver = storage_class["provisioner"]
    rig.store("storageclasses", storage_class)
    rig.store("persistentvolumeclaims", stored(volumes.claim("data", "dynamic")))
    rig.store(
        "csidrivers",
        {"metadata": {"name": driver}, "spec": {"preventPodSchedulingIfMissing": insists}},
    )
    rig.see("p", volumes=[volumes.mounting("data")])
    assert (f"{driver} CSI driver is not installed" in rig.said("p").message) == insists

    rig.store("csinodes", {"metadata": {"name": "a"}, "spec": {"drivers": [{"name": driver}]}})
    rig.run(1)

    assert [each.node for each in rig.started] == ["a"]


@pytest.mark.parametrize(
    "spec",
    [
        {"schedulingGroup": {"podGroupName": "gang"}},
        {"workloadRef": {"name": "w", "podGroup": "gang"}},
        {"requests": {"example.com/gpu": "1"}},
        {"requests": {"deviceclass.resource.kubernetes.io/gpu": "1"}},
    ],
)
def test_gangs_and_resources_from_dra_stay_pending_and_name_the_gate(spec):
    rig = Rig("a", preempts=True)
    rig.add("lesser", nodeName="a")
    rig.see("p", priority=9, **spec)

    rig.store(
        "deviceclasses",
        {"metadata": {"name": "gpu"}, "spec": {"extendedResourceName": "example.com/gpu"}},
    )
    rig.run(1)

    assert 'berth.dev/gate: "true"' in rig.said("p").message
    assert rig.started == []


def test_where_a_device_plugin_advertises_such_a_resource_it_is_an_ordinary_one():
    rig = Rig("dra")
    rig.node("plugin", allocatable={"example.com/gpu": "1"})
    rig.store(
        "deviceclasses",
        {"metadata": {"name": "gpu"}, "spec": {"extendedResourceName": "example.com/gpu"}},
    )

    rig.see("p", requests={"example.com/gpu": "1"})

    assert rig.bound() == {"p": "plugin"}


@pytest.mark.parametrize(
    ("reason", "later", "other_fits", "node"),
    [
        ("OutOfcpu", 0, True, "other"),
        ("UnexpectedAdmissionError", 0, False, "best"),
        ("OutOfcpu", 301, True, "best"),
        (None, 0, True, "best"),
    ],
)
def test_a_node_that_has_just_rejected_a_pod_is_not_given_its_replacement(
    reason, later, other_fits, node
):
    config = config_of(metrics={"m": metric("m", limit=False)})
    rig = Rig("best", config=config, m={"best": 0, "other": 90})
    rig.node("other", unschedulable=not other_fits)
    rig.see("first", owner="Job")
    rig.pods["first"]["status"] |= {"phase": "Failed", "reason": reason}
    rig.show("first")
    rig.run(later)

    rig.see("replacement", owner="Job")
    rig.see("stranger")

    assert rig.bound() == {"first": "best", "replacement": node, "stranger": "best"}
