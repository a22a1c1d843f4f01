"""The gate, with the real webhook, kube-scheduler and controllers. Kubelets are simulated."""

import json
from collections import Counter

import pytest

from berth.sandbox import objects
from berth.sandbox.kubelets import Kubelets
from berth.sandbox.processes import wait_for
from berth.sandbox.tools import SandboxError
from kube.annotations import GANG_SIZE, GATE
from kube.client import STRATEGIC_PATCH
from kube.gate import BUDGET_GATE, gates_of
from kube.objects import condition
from tests.support.cli import berth, kubectl
from tests.support.specs import metric

BATCH, DRA = "/apis/batch/v1", "/apis/resource.k8s.io/v1"
CORE = {"cpu": "1"}
GPUS = "deviceclass.resource.kubernetes.io/gpu.example.com"
NODES = {"a1": "a", "a2": "a", "b1": "b", "b2": "b"}


class Room:
    """Two sites of two nodes, whose meters follow the pods."""

    def __init__(self, lab):
        self.lab = lab
        self.supplies = {"a": 120, "b": 80}
        self.heat = dict.fromkeys(NODES, 40)
        self.peaks = dict.fromkeys(self.supplies, 0)
        for name, site in NODES.items():
            lab.node(name, {"site": site}, allocatable={"cpu": "64"})
        self.kubelets = Kubelets(lab.plane)

    def watts(self, site):
        return 10 * sum(self.kubelets.cores_in_use(it) for it in NODES if NODES[it] == site)

    def samples(self):
        for site, supply in self.supplies.items():
            self.peaks[site] = max(self.peaks[site], self.watts(site))
            yield "drawn", {"site": site}, self.watts(site)
            yield "supply", {"site": site}, supply
        yield from (("heat", {"node": node}, value) for node, value in self.heat.items())

    def start(self, **args):
        feed = {"query": "drawn", "toleranceQuery": "supply", "topologyKey": "site"}
        feed["impact"] = {"perRequest": {"cpu": 10, GPUS: 30}}
        self.scorer, self.scheduler = self.lab.start_berth(
            inFlight={"window": "1500ms"},
            clusterMetrics={"feed": feed},
            metrics={"heat": metric("heat", 30, 80, impact={})},
            **args,
        )

    def job(self, name, pods, annotations=None):
        template = objects.pod("", annotations, requests=CORE, restartPolicy="Never")
        spec = {"parallelism": pods, "completions": pods, "template": template}
        self.lab.api.post(
            self.lab.path("jobs", group=BATCH), {"metadata": {"name": name}, "spec": spec}
        )

    def wait_until(self, *, bound, held):
        """Those that are held have each been told why."""

        def check():
            pods = self.lab.pods()
            told = [each for each in pods if "paused" in _message_of(each)]
            on_nodes = [each for each in pods if "nodeName" in each["spec"]]
            return pods if (len(on_nodes), len(told)) == (bound, held) else None

        try:
            pods = wait_for(check, f"{bound} to be bound, and {held} held")
        except SandboxError as error:
            states = (it["spec"].get("nodeName") or _message_of(it) for it in self.lab.pods())
            error.add_note(f"The pods are: {Counter(states)}")
            raise
        return [each for each in pods if "nodeName" in each["spec"]]


def _message_of(pod):
    is_gated = BUDGET_GATE in gates_of(pod["spec"])
    return condition(pod, "PodScheduled").get("message", "") if is_gated else ""


@pytest.fixture
def room(lab, webhook):
    lab.opt_in({GATE: "true"})
    lab.adopt(lab.plane.start_kube_scheduler({}))
    lab.adopt(lab.plane.start_controller_manager(["job", "resourceclaim-controller"]))
    room = Room(lab)
    with lab.metrics.following(room.samples):
        yield room
    room.kubelets.watch.stop()


def test_a_burst_of_60_fills_each_budget_and_no_more_through_a_change_of_leader(lab, room):
    room.heat["a1"] = 90
    room.start()
    room.job("burst", 60)

    wait_for(lambda: lab.exported(room.scheduler, "berth_scheduler_releases_total"), "a release")
    room.scheduler.process.terminate()
    lab.scheduler(room.scorer)
    bound = room.wait_until(bound=20, held=40)

    wait_for(lambda: room.peaks == {"a": 120, "b": 80}, "the meters to show them")
    assert "a1" not in {each["spec"]["nodeName"] for each in bound}
    held = next(each for each in lab.pods() if _message_of(each))["metadata"]["name"]
    wait_for(lambda: "cluster metric feed" in kubectl(lab, "describe", "pod", held), "why")
    assert "SchedulingGated" in kubectl(lab, "get", "pod", held)

    flags = ["--scorer-url", room.scorer.url, "--kubeconfig", lab.plane.kubeconfig, "-o", "json"]
    assert sum(it["count"] for it in json.loads(berth("status", *flags).stdout)["waiting"]) == 40
    for name, words in ((held, "gate holds it"), (bound[0]["metadata"]["name"], "let it through")):
        assert words in berth("explain", name, "-n", lab.namespace, *flags).stdout


def test_a_gang_waits_whole_goes_to_one_site_and_is_shed_whole(lab, room):
    room.supplies = {"a": 30, "b": 0}
    room.start(onBreach="evict", breachFor="300ms", evictionsPerMinute=1)
    room.job("training", 4, {GANG_SIZE: "4"})
    room.wait_until(bound=0, held=4)

    room.supplies = {"a": 30, "b": 40}
    bound = room.wait_until(bound=4, held=0)
    assert {NODES[each["spec"]["nodeName"]] for each in bound} == {"b"}

    wait_for(lambda: room.watts("b") == 40, "it to run")
    room.supplies = {"a": 0, "b": 35}
    room.wait_until(bound=0, held=4)
    assert "failed" not in lab.api.get(lab.path("jobs", "training", BATCH))["status"]


def test_claims_are_charged_by_their_class_and_go_where_the_devices_are(lab, room):
    driver = "gpu.example.com"
    selectors = [{"cel": {"expression": f"device.driver == '{driver}'"}}]
    lab.api.post(
        f"{DRA}/deviceclasses", {"metadata": {"name": driver}, "spec": {"selectors": selectors}}
    )
    pool = {"name": "b2", "generation": 1, "resourceSliceCount": 1}
    devices = [{"name": f"gpu-{number}"} for number in range(8)]
    spec = {"driver": driver, "nodeName": "b2", "pool": pool, "devices": devices}
    lab.api.post(f"{DRA}/resourceslices", {"metadata": {"name": "b2"}, "spec": spec})
    one = {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": driver}}]}}
    template = {"metadata": {"name": "one"}, "spec": {"spec": one}}
    lab.api.post(lab.path("resourceclaimtemplates", group=DRA), template)
    room.start()

    claims = [{"name": "gpu", "resourceClaimTemplateName": "one"}]
    for number in range(4):
        wishes = {"happyedge.io/schedule": "true"}
        lab.submit(objects.pod(f"p{number}", wishes, requests=CORE, resourceClaims=claims))

    assert {each["spec"]["nodeName"] for each in room.wait_until(bound=2, held=2)} == {"b2"}


def test_a_second_gate_is_waited_for_and_what_its_owner_adds_is_kept(lab, room):
    room.start()
    lab.submit(objects.pod("queued", requests=CORE, schedulingGates=[{"name": "example.com/q"}]))
    lab.submit(objects.pod("free", requests=CORE))
    lab.node_of("free")
    assert gates_of(lab.get("queued")["spec"]) == ["example.com/q", BUDGET_GATE]

    removal = [{"name": "example.com/q", "$patch": "delete"}]
    admitted = {"schedulingGates": removal, "nodeSelector": {"kubernetes.io/hostname": "b1"}}
    lab.api.patch(lab.path(name="queued"), {"spec": admitted}, STRATEGIC_PATCH)

    assert lab.node_of("queued") == "b1"


def test_ungate_frees_every_pod_and_names_those_that_only_berth_can_bind(lab, room):
    lab.submit(objects.pod("gated"))
    lab.submit(objects.pod("twice", schedulingGates=[{"name": "example.com/q"}]))
    lab.pod("own")

    result = berth("ungate", "-n", lab.namespace, "--kubeconfig", lab.plane.kubeconfig)

    assert (result.returncode, result.stdout.count("Ungated")) == (0, 2)
    assert f"{lab.namespace}/own names happy-edge-scheduler" in result.stdout
    assert lab.node_of("gated")
    assert gates_of(lab.get("twice")["spec"]) == ["example.com/q"]
