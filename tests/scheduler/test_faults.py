"""Faults in the middle of a burst. Afterwards every pod that fits is bound, and no more."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from berth.sandbox.control_plane import ControlPlane
from berth.sandbox.core import Sandbox
from berth.sandbox.processes import wait_for
from kube.client import ApiError
from tests.support.lab import LEASES, Lab, berth_pod

NODES, ROOM, PODS = 30, 240, 270
SHORT_LEASE = ["--lease-duration=3s"]


def fill(lab):
    for number in range(NODES):
        lab.node(f"n{number}")


def create(lab, number):
    def attempt():
        try:
            return lab.submit(berth_pod(f"p{number}", requests={"cpu": "1"}))
        except ApiError as error:
            return error.status == 409

    wait_for(attempt, "the API server to take a pod")


def burst(lab, fault):
    """The last pods are created only after the fault, so it always falls inside the burst."""
    with ThreadPoolExecutor(4) as pool:
        first = pool.map(lambda number: create(lab, number), range(PODS // 2))
        lab.wait_bound(20)
        fault()
        list(first)
        list(pool.map(lambda number: create(lab, number), range(PODS // 2, PODS)))


def assert_exactly_full(lab):
    lab.wait_bound(ROOM)
    assert lab.settled()[None] == PODS - ROOM
    assert lab.overcommitted() == []


def leader_and_standby(lab):
    leader = lab.scheduler(lab.scorer(), SHORT_LEASE)
    wait_for(lambda: lab.exported(leader, "berth_scheduler_leader"), "a leader")
    standby = lab.scheduler(lab.scorer(), SHORT_LEASE)
    assert lab.exported(standby, "berth_scheduler_leader") == 0
    return leader, standby


def lease(lab):
    return lab.api.get(f"{LEASES}/happy-edge-scheduler")["spec"]


def test_kill_the_leader_of_two(lab):
    fill(lab)
    leader, standby = leader_and_standby(lab)

    burst(lab, leader.process.kill)

    assert_exactly_full(lab)
    assert lab.exported(standby, "berth_scheduler_binds_total") > 0
    assert lease(lab)["leaseTransitions"] == 1


def test_a_leader_that_was_frozen_past_its_lease_binds_no_more(lab):
    lab.node("n")
    leader, standby = leader_and_standby(lab)
    leader.process.send_to_group(signal.SIGSTOP)
    lab.pod("first")
    lab.node_of("first")
    standby.process.send_to_group(signal.SIGSTOP)
    lab.pod("second")

    leader.process.send_to_group(signal.SIGCONT)

    wait_for(lambda: not lab.exported(leader, "berth_scheduler_leader"), "it to stand down")
    assert "nodeName" not in lab.get("second")["spec"]
    assert lab.node_of("second") == "n"
    assert lease(lab)["leaseTransitions"] == 2


def test_sigterm_releases_the_lease(lab):
    _, scheduler = lab.start_berth()
    wait_for(lambda: lab.exported(scheduler, "berth_scheduler_leader"), "a leader")

    assert scheduler.process.terminate() == 0
    assert not lease(lab).get("holderIdentity")


@pytest.fixture
def private_lab(metrics):
    with Sandbox() as sandbox:
        yield Lab(ControlPlane(sandbox), metrics)


def test_restart_the_api_server(private_lab):
    fill(private_lab)
    private_lab.start_berth()

    burst(private_lab, private_lab.plane.api_server.restart)

    assert_exactly_full(private_lab)


def test_kill_the_scorer(lab):
    fill(lab)
    scorer, _ = lab.start_berth()

    burst(lab, scorer.process.kill)
    paused = lab.waiting(f"p{PODS - 1}", "scorer is not answering")
    scorer.process.restart()

    assert paused["reason"] == "SchedulingPaused"
    assert_exactly_full(lab)


def test_delete_nodes(lab):
    fill(lab)
    lab.start_berth()

    def delete_a_third():
        for number in range(10):
            lab.api.request("DELETE", f"/api/v1/nodes/n{number}")

    burst(lab, delete_a_third)

    survivors = [f"n{number}" for number in range(10, NODES)]
    wait_for(lambda: {lab.settled()[node] for node in survivors} == {8}, "the rest to fill")
    for number in range(10):
        lab.node(f"n{number}")
    assert_exactly_full(lab)


def test_delete_and_recreate_pods_under_their_names(lab):
    fill(lab)
    lab.start_berth()

    def recreate():
        for _ in range(40):
            lab.pod("phoenix", requests={"cpu": "1"})
            lab.delete("phoenix")
        lab.pod("phoenix", requests={"cpu": "9"})
        lab.waiting("phoenix", "30 Insufficient cpu")
        lab.delete("phoenix")

    burst(lab, recreate)

    assert_exactly_full(lab)


def test_a_leader_whose_watch_fails_for_good_is_unhealthy_and_makes_way(lab):
    def health():
        return lab.http.request("GET", f"{blind.url}/healthz")

    lab.node("n")
    storage = ("storage.k8s.io", "storageclasses,csinodes,csidrivers,volumeattachments", "*")
    kubeconfig, grant = lab.account((",coordination.k8s.io,events.k8s.io", "*", "*"), storage)
    scorer = lab.scorer()
    blind = lab.scheduler(scorer, [f"--kubeconfig={kubeconfig}"])
    wait_for(lambda: lab.exported(blind, "berth_scheduler_leader"), "a leader")
    standby = lab.scheduler(scorer)

    lab.pod("p")

    assert lab.node_of("p") == "n"
    assert (health().status, b"csistoragecapacities" in health().data) == (503, True)
    assert [lab.exported(each, "berth_scheduler_watches_up") for each in (blind, standby)] == [0, 1]
    grant(("*", "*", "*"))
    wait_for(lambda: health().status == 200, "it to be a healthy standby")
    assert lab.exported(blind, "berth_scheduler_leader") == 0
