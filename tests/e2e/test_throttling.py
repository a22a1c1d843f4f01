"""Throttling against the real API server. Kubelets and power are simulated."""

import copy
import json

import pytest

from berth.restoring import restore_pods
from berth.sandbox import servers
from berth.sandbox.control_plane import ControlPlane
from berth.sandbox.core import Sandbox
from berth.sandbox.kubelets import Kubelets
from berth.sandbox.processes import wait_for
from kube.annotations import DEFAULT_SCHEDULER_NAME, THROTTLE
from kube.throttled import Record, Size, last_resized_at, record_of, sizes_of
from scheduler.cache.pods import parse_pod
from scheduler.commands import Direction, Resize, Resizes
from scheduler.writes.resizer import Resizer
from tests.support.cli import berth, kubectl
from tests.support.lab import Lab, berth_pod, log_lines
from tests.support.rig import Rig
from tests.support.specs import deployment

POWER = {"query": "drawn", "toleranceQuery": "supply", "impact": {"perRequest": {"cpu": 10}}}
BRISK = {"inFlight": {"window": "1500ms", "warmUp": "2s"}, "clusterMetrics": {"power": POWER}}
OPTED_IN = {THROTTLE: "25%"}


class Room:
    def __init__(self, lab):
        self.lab, self.supply = lab, 100
        lab.node("a")
        self.kubelets = Kubelets(lab.plane)

    @property
    def watts(self):
        return 10 * self.kubelets.cores_in_use("a")

    def samples(self):
        return [("drawn", {}, self.watts), ("supply", {}, self.supply)]

    def fill(self):
        """With a Burstable pod, a Guaranteed one and another scheduler's: 45 W."""
        sized = {"cpu": "1500m", "memory": "1Gi"}
        guaranteed = berth_pod("guaranteed", OPTED_IN, requests=sized)
        guaranteed["spec"]["containers"][0]["resources"]["limits"] = sized
        self.lab.submit(guaranteed)
        self.lab.pod("burstable", OPTED_IN, requests=sized)
        self.lab.pod("others", OPTED_IN, requests=sized, nodeName="a", schedulerName="other")
        wait_for(lambda: self.watts == 45, "the pods to run")

    def cut(self):
        self.supply = 30
        wait_for(lambda: self.watts <= 30 and len(self.throttled()) == 3, "the cut to be met")

    def throttled(self):
        return list(filter(record_of, self.lab.pods()))

    def requests(self):
        return [sizes_of(pod)["app"].request for pod in self.lab.pods()]


@pytest.fixture
def room(lab):
    room = Room(lab)
    with lab.metrics.following(room.samples):
        yield room
    room.kubelets.watch.stop()


def resize_as_a_user(lab, name, resources):
    patch = json.dumps({"spec": {"containers": [{"name": "app", "resources": resources}]}})
    kubectl(lab, "patch", "pod", name, "--subresource=resize", f"--patch={patch}")


def test_pods_are_slowed_and_shown_and_the_next_leader_restores_them(lab, room):
    scorer, first = lab.start_berth(**BRISK, onBreach="throttle")
    room.fill()

    room.cut()
    lab.wait_exported(first, "berth_scheduler_throttled_pods", 3)
    flags = ["--scorer-url", scorer.url, "--kubeconfig", lab.plane.kubeconfig]
    wait_for(lambda: "/guaranteed" in berth("status", *flags).stdout, "the status to name them")
    first.process.terminate()
    room.supply = 100
    lab.scheduler(scorer)

    wait_for(lambda: not room.throttled(), "the pods to be restored")
    assert (room.watts, room.requests()) == (45, [1500] * 3)
    assert all(map(last_resized_at, lab.pods()))

    def reasons():
        return {each["reason"] for each in lab.api.items(lab.path("events"))}

    wait_for(lambda: {"Throttled", "Restored"} <= reasons(), "the events")


@pytest.mark.parametrize(
    ("resources", "size"),
    [
        ({"requests": {"cpu": "1200m"}, "limits": {"cpu": "3"}}, Size(request=1200, limit=3000)),
        ({"limits": {"cpu": "1400m"}}, Size(request=1399, limit=1400)),
    ],
    ids=["both", "a limit below its request"],
)
def test_a_users_resize_of_a_throttled_pod_outlasts_the_restore(lab, room, resources, size):
    lab.start_berth(**BRISK, onBreach="throttle")
    room.fill()
    room.cut()

    resize_as_a_user(lab, "burstable", resources)
    room.supply = 20
    wait_for(lambda: room.watts <= 20, "the deeper cut to be met")
    room.supply = 100

    wait_for(lambda: not room.throttled(), "the pods to be restored")
    assert sizes_of(lab.get("burstable"))["app"] == size


@pytest.mark.parametrize("stores_a_record", [True, False])
def test_a_users_resize_that_berth_has_yet_to_see_is_not_overwritten(lab, room, stores_a_record):
    lab.pod("burstable", OPTED_IN, requests={"cpu": "1500m"}, nodeName="a")
    wait_for(lambda: lab.get("burstable")["status"]["phase"] == "Running", "the pod to run")
    as_last_seen = parse_pod(lab.get("burstable"), DEFAULT_SCHEDULER_NAME)
    record = Record(
        scheduler="berth", used=1500, containers={"app": Size(request=1500, limit=4000)}
    )
    cut = Resize(
        pod=as_last_seen,
        direction=Direction.CUT,
        sizes={"app": Size(request=499, limit=500)},
        new_record=record if stores_a_record else None,
    )
    shedder = Rig().engine.shedder
    posted = []
    resizer = Resizer(lab.api, shedder, reporter=None, post=lambda *call: posted.append(call))
    resize_as_a_user(lab, "burstable", {"requests": {"cpu": "2"}})

    resizer.write(Resizes(resizes=(cut,)))

    [(handler, [(resize, _why)], _when)] = wait_for(lambda: posted, "the outcome")
    assert (handler, resize) == (shedder.on_resizes_put_off, cut)
    assert sizes_of(lab.get("burstable"))["app"] == Size(request=2000, limit=0)


def test_restoring_by_hand_keeps_a_resize_that_comes_after_the_pods_are_listed(lab, room):
    _, scheduler = lab.start_berth(**BRISK, onBreach="throttle")
    room.fill()
    room.cut()
    scheduler.process.kill()
    listed = lab.pods()
    resize_as_a_user(lab, "burstable", {"requests": {"cpu": "1200m"}, "limits": {"cpu": "3"}})
    client = copy.copy(lab.api)
    client.items = lambda *_: listed

    outcomes = list(restore_pods(client, DEFAULT_SCHEDULER_NAME))

    assert ([each.failure for each in outcomes], room.throttled()) == ([None] * 3, [])
    assert sizes_of(lab.get("burstable"))["app"] == Size(request=1200, limit=3000)


def test_the_deployment_is_told_and_its_namespaces_use_falls(lab, room):
    lab.adopt(lab.plane.start_controller_manager(["deployment", "replicaset"]))
    _, scheduler = lab.start_berth(**BRISK, onBreach="throttle")
    web = deployment(berth_pod("", OPTED_IN, requests={"cpu": "2"}), replicas=2)
    lab.api.post(lab.path("deployments", group="/apis/apps/v1"), web)
    used = ("berth_scheduler_budget_used", {"budget": "power", "namespace": lab.namespace})
    lab.wait_exported(scheduler, used[0], 40, **used[1])

    room.supply = 30

    wait_for(lambda: "PodThrottled" in kubectl(lab, "describe", "deploy/web"), "its event")
    wait_for(lambda: 10 < lab.exported(scheduler, used[0], **used[1]) <= 30, "its use to fall")


def test_the_restore_command_undoes_what_a_scheduler_has_left(lab, room):
    _, scheduler = lab.start_berth(**BRISK, onBreach="throttle")
    room.fill()
    room.cut()
    scheduler.process.kill()
    job = {"suspend": True, "template": berth_pod("", restartPolicy="Never")}
    jobs = lab.path("jobs", group="/apis/batch/v1")
    for name, annotations in (("berths", {"berth.dev/suspended": "why"}), ("users", {})):
        lab.api.post(jobs, {"metadata": {"name": name, "annotations": annotations}, "spec": job})

    berth("restore", "--kubeconfig", lab.plane.kubeconfig, "--scheduler-name", "another")
    assert len(room.throttled()) == 3
    result = berth("restore", "--kubeconfig", lab.plane.kubeconfig)

    assert (result.returncode, result.stdout.count("Restored pod")) == (0, 3)
    assert (room.throttled(), room.requests()) == ([], [1500] * 3)
    assert [each["spec"]["suspend"] for each in lab.api.items(jobs)] == [False, True]


def test_a_limit_range_that_refuses_a_resize_is_quoted(lab, room):
    _, scheduler = lab.start_berth(**BRISK, onBreach="throttle")
    room.fill()
    least = {"limits": [{"type": "Container", "min": {"cpu": "1500m"}}]}
    lab.api.post(lab.path("limitranges"), {"metadata": {"name": "least"}, "spec": least})

    room.supply = 30

    def details():
        return " ".join(line["detail"] for line in log_lines(scheduler, "breach"))

    wait_for(lambda: "the API server refused" in details(), "the event to say why")
    assert (room.watts, room.requests()) == (45, [1500] * 3)


def test_a_cluster_without_resize_is_told_once_and_the_next_rung_is_taken(lab):
    gates = "--feature-gates=InPlacePodVerticalScaling=false"
    with Sandbox() as sandbox:
        old = Lab(ControlPlane(sandbox, flags=[gates]), lab.metrics)
        old.plane.start_controller_manager(["deployment", "replicaset"])
        room = Room(old)
        with lab.metrics.following(room.samples):
            scorer = old.scorer(**BRISK, onBreach="evict", breachFor="300ms")
            scheduler = old.ready(servers.start_scheduler(old.plane, scorer.url))
            web = deployment(berth_pod("", OPTED_IN, requests={"cpu": "1"}), replicas=4)
            old.api.post(old.path("deployments", group="/apis/apps/v1"), web)
            wait_for(lambda: room.watts == 40, "the pods to run")

            room.supply = 25
            wait_for(lambda: room.watts == 20, "two pods to go")

        [said] = log_lines(scheduler, "throttling is off")
        assert "cannot resize pods in place" in said["reason"]
