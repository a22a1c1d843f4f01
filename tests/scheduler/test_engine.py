"""Sequences of events that a real cluster produces only by accident."""

import math
from unittest.mock import Mock

from berth.sandbox import objects
from scheduler.cache.nodes import Node
from scheduler.cache.pods import parse_pod
from scheduler.cache.sources import NODES
from scheduler.cache.storage import Claim, StorageClass, Volume
from scheduler.engine import Engine
from tests.support import volumes
from tests.support.boards import board_of, config_of, state_of


def stored(obj, uid="uid"):
    obj["metadata"] |= {"namespace": "ns", "uid": uid, "resourceVersion": "1"}
    return obj


class Rig:
    def __init__(self, *nodes):
        self.started = []
        self.engine = Engine(
            Mock(), carry_out=lambda reservation, _: self.started.append(reservation)
        )
        self._scorer = state_of(config_of(), nodes)
        for name in nodes:
            self.engine.on_object(NODES, name, Node.parse(objects.node(name)))

    def see(self, name, uid=None, **fields):
        pod = stored(objects.pod(name, schedulerName="berth", **fields), uid or name)
        self.engine.on_pod(f"ns/{name}", parse_pod(pod, "berth"))
        self.engine.queue.promote_due(math.inf)
        while entry := self.engine.queue.pop():
            self.engine.attempt(entry, board_of(self._scorer))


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
