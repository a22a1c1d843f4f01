"""Shedding a Job's pods, with the real Job controller. Kubelets and power are simulated."""

import contextlib
import time

import pytest

from berth.sandbox.kubelets import Kubelets
from berth.sandbox.processes import wait_for
from kube.annotations import SUSPENDED
from kube.client import ApiError
from scheduler.cache.pods import parse_pod
from scheduler.writes import evicting
from tests.support.lab import berth_pod, log_lines

BATCH = "/apis/batch/v1"
IGNORE = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}
FAIL_ON_42 = {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [42]}}


class ExitingKubelets(Kubelets):
    """Containers that are told to stop exit with one code."""

    exit_code = 143

    def _on_pod(self, key, pod):
        if pod and "deletionTimestamp" in pod["metadata"] and pod["status"]["phase"] == "Running":
            now = pod["metadata"]["creationTimestamp"]
            state = {"terminated": {"exitCode": self.exit_code, "finishedAt": now}}
            phase = "Failed" if self.exit_code else "Succeeded"
            status = {"phase": phase, "containerStatuses": [{"name": "app", "state": state}]}
            path = "/api/v1/namespaces/{namespace}/pods/{name}".format_map(pod["metadata"])
            with contextlib.suppress(ApiError):
                self._client.patch(f"{path}/status", {"status": status})
                self._client.request("DELETE", path, {"gracePeriodSeconds": 0})
        elif not (pod and "deletionTimestamp" in pod["metadata"]):
            super()._on_pod(key, pod)


class Room:
    def __init__(self, lab):
        self.lab, self.supply = lab, 100
        lab.node("a")
        self.kubelets = ExitingKubelets(lab.plane)

    def samples(self):
        return [("drawn", {}, 10 * self.kubelets.cores_in_use("a")), ("supply", {}, self.supply)]

    def start(self, **spec):
        power = {"query": "drawn", "toleranceQuery": "supply"}
        power["impact"] = {"perRequest": {"cpu": 10}}
        _, self.scheduler = self.lab.start_berth(
            onBreach="evict",
            breachFor="300ms",
            inFlight={"window": "1500ms", "warmUp": "2s"},
            clusterMetrics={"power": power},
        )
        template = berth_pod("", requests={"cpu": "1"}, restartPolicy="Never")
        spec = {"parallelism": 4, "completions": 4, "template": template, **spec}
        job = {"metadata": {"name": "j"}, "spec": spec}
        self.lab.api.post(self.lab.path("jobs", group=BATCH), job)
        self.wait_running(4)

    def job(self):
        return self.lab.api.get(self.lab.path("jobs", "j", BATCH))

    def wait_running(self, count):
        wait_for(lambda: self.kubelets.cores_in_use("a") == count, f"{count} pods to run")

    def counted(self):
        status = self.job()["status"]
        ends = [each for each in status.get("conditions", ()) if each["type"] != "Suspended"]
        return status.get("failed", 0), status.get("succeeded", 0), ends


@pytest.fixture
def room(lab):
    lab.adopt(lab.plane.start_controller_manager(["job", "disruption"]))
    room = Room(lab)
    with lab.metrics.following(room.samples):
        yield room
    room.kubelets.watch.stop()


@pytest.mark.parametrize(
    ("supply", "exit_code", "is_suspended"), [(5, 0, True), (5, 1, True), (15, 0, False)]
)
def test_a_job_neither_fails_nor_completes_and_is_back_as_soon_as_the_cut_ends(
    lab, room, supply, exit_code, is_suspended
):
    room.kubelets.exit_code = exit_code
    room.start()

    room.supply = supply
    room.wait_running(supply // 10)
    wait_for(lambda: len(lab.pods()) == 4 and lab.settled()[None], "replacements to wait")
    room.supply = 100
    since = time.monotonic()
    room.wait_running(4)

    assert time.monotonic() - since < 30
    assert room.counted() == (0, 0, [])
    job = room.job()
    assert ("conditions" in job["status"]) == is_suspended
    assert SUSPENDED not in job["metadata"].get("annotations", {})


def test_a_job_that_an_exit_code_could_fail_is_spared(room):
    room.kubelets.exit_code = 42
    room.start(podFailurePolicy={"rules": [FAIL_ON_42, IGNORE]})

    room.supply = 5

    [breach, *_] = wait_for(lambda: log_lines(room.scheduler, "breach"), "the breach")
    assert "(its Job could fail)" in breach["detail"]
    assert (room.kubelets.cores_in_use("a"), room.counted()) == (4, (0, 0, []))


def test_a_job_whose_first_rule_ignores_disruptions_is_evicted_and_not_suspended(room):
    room.kubelets.exit_code = 42
    room.start(podFailurePolicy={"rules": [IGNORE, FAIL_ON_42]})

    room.supply = 5
    room.wait_running(0)
    room.supply = 100
    room.wait_running(4)

    assert room.counted() == (0, 0, [])


def test_an_eviction_that_is_refused_leaves_the_pod_on_its_jobs_books(lab, room):
    room.start()
    budget = {"metadata": {"name": "all"}, "spec": {"selector": {}, "minAvailable": 4}}
    lab.api.post(lab.path("poddisruptionbudgets", group="/apis/policy/v1"), budget)
    pod = lab.pods()[0]

    assert "refused" in evicting.evict(lab.api, parse_pod(pod, "any"))
    assert lab.get(pod["metadata"]["name"])["metadata"]["finalizers"]


def test_an_eviction_that_comes_back_as_404_counts_as_made(lab):
    pod = parse_pod(lab.pod("p", nodeName="a"), "any")
    lab.delete("p")

    assert evicting.evict(lab.api, pod) is None
