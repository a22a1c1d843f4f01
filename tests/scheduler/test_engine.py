"""Sequences of events that a real cluster produces only by accident."""

import json

from scheduler.cache.storage import Claim, StorageClass, Volume
from tests.support import volumes
from tests.support.rig import Rig, stored
from tests.support.snapshots import config_of
from tests.support.specs import metric


def test_a_pod_that_moved_during_a_gap_in_the_watch_frees_its_node():
    rig, whole = Rig("a", "b"), {"cpu": "8"}
    rig.see("web-0", requests=whole, nodeName="a")
    rig.see("waits", requests=whole, nodeSelector={"kubernetes.io/hostname": "a"})
    assert rig.started == []

    rig.see("web-0", "recreated", requests=whole, nodeName="b")

    assert [reservation.node for reservation in rig.started] == ["a"]


def test_each_pod_that_shares_a_claim_plans_to_write_its_volume():
    rig = Rig("a")
    storage = rig.engine.cluster.storage
    storage.classes["local"] = StorageClass.parse(
        volumes.storage_class("local", volumes.NO_PROVISIONER)
    )
    storage.claims["ns/data"] = Claim.parse(stored(volumes.claim("data", "local")))
    available = {**stored(volumes.volume("disk", "local")), "status": {"phase": "Available"}}
    storage.volumes["disk"] = Volume.parse(available)

    for name in ("first", "second"):
        rig.see(name, volumes=[volumes.mounting("data")])

    assert [each.plan[0].volume for each in rig.started] == [storage.volumes["disk"]] * 2


def test_a_decision_stays_within_a_kilobyte():
    metrics = {f"{number}-{'m' * 60}": metric("m") for number in range(30)}
    rig = Rig(
        "a" * 253, "b" * 253, config=config_of(metrics=metrics), m={"a" * 253: 1, "b" * 253: 2}
    )

    rig.see("p")

    [text] = rig.decisions
    decision = json.loads(text)
    assert (len(text) <= 1024, len(decision["values"]) + decision["omitted"]) == (True, 30)
    assert decision["runnerUp"]["node"] == "b" * 253
