"""Bursts on the sandbox. The samples stand still, as they do between two scrapes."""

import re
from collections import Counter

from berth.sandbox.kubelets import running_status
from berth.sandbox.objects import pod
from berth.sandbox.processes import wait_for
from kube.client import STRATEGIC_PATCH
from tests.support.cli import berth
from tests.support.lab import berth_pod
from tests.support.relay import Relay
from tests.support.specs import metric

ONE_CORE = {"cpu": "1"}
BUDGET = {"power": {"query": "power", "tolerance": 100, "impact": {"perRequest": {"cpu": 10}}}}


def burst(lab, count, prefix="p", requests=ONE_CORE):
    lab.create_all(lab.path(), [berth_pod(f"{prefix}{n}", requests=requests) for n in range(count)])


def with_budget(lab, measured=40):
    lab.node("n", allocatable={"cpu": "100"})
    lab.metrics.set(("power", {}, measured))


def bound(lab):
    return [each for each in lab.pods() if "nodeName" in each["spec"]]


def set_status(lab, each, patch):
    lab.api.patch(lab.path(name=f"{each['metadata']['name']}/status"), patch, STRATEGIC_PATCH)


def test_a_burst_fills_each_node_to_worst_and_the_rest_follow_when_there_is_room(lab):
    cpu = {"a": 0, "b": 45, "c": 70}
    for name in cpu:
        lab.node(name, allocatable={"cpu": "10"})
    lab.metrics.set(cpu=cpu)
    impact = {"perNodeShare": {"cpu": 100}, "window": "2s"}
    lab.start_berth(metrics={"cpu": metric("cpu", 0, 80, impact=impact)}, inFlight={"warmUp": "2s"})

    burst(lab, 15)
    assert lab.settled() == {"a": 8, "b": 3, "c": 1, None: 3}

    for each in bound(lab):  # They turn out to be idle, so the samples stay as they are.
        set_status(lab, each, running_status(each))
    lab.wait_bound(15)


def test_a_burst_stops_exactly_at_the_tolerance_and_a_smaller_pod_passes(lab):
    with_budget(lab, measured=35)
    scorer, _ = lab.start_berth(clusterMetrics=BUDGET)

    burst(lab, 40)
    assert lab.settled() == {"n": 6, None: 34}
    lab.pod("too-big", requests={"cpu": "501m"})
    waiting = lab.waiting("too-big", "this pod would take cluster metric power above its tolerance")
    lab.pod("just-fits", requests={"cpu": "500m"})

    assert (waiting["reason"], lab.node_of("just-fits")) == ("SchedulingPaused", "n")
    lab.rank(scorer, lambda ranking: round(ranking["clusterMetrics"]["power"]["inFlight"], 6) == 65)
    lab.metrics.set(("power", {}, 15))
    lab.wait_bound(9)
    assert lab.settled()["n"] == 9


def test_without_impact_a_burst_still_spreads(lab):
    temps = {"a": 40, "b": 41, "c": 42, "d": 43}
    for name in temps:
        lab.node(name)
    lab.metrics.set(temp=temps)
    scorer, _ = lab.start_berth(metrics={"temp": metric("temp", limit=False)})
    before = lab.rank(scorer)["nodes"]

    burst(lab, 12)
    assert lab.settled() == Counter(a=3, b=3, c=3, d=3)

    for each in lab.pods():
        lab.delete(each["metadata"]["name"])
    lab.rank(scorer, lambda ranking: ranking["nodes"] == before)


def test_other_schedulers_pods_count_and_the_budget_survives_restarts_and_a_new_leader(lab):
    with_budget(lab)
    lab.submit(pod("theirs", requests={"cpu": "2"}, nodeName="n"))
    scorer, leader = lab.start_berth(clusterMetrics=BUDGET)
    burst(lab, 10)
    assert lab.settled() == {"n": 5, None: 6}

    scorer.process.restart()
    lab.pod("after-restart", requests=ONE_CORE)
    lab.waiting("after-restart", "above its tolerance")

    standby = lab.scheduler(lab.scorer(clusterMetrics=BUDGET))
    leader.process.terminate()
    scorer.process.kill()
    wait_for(lambda: lab.exported(standby, "berth_scheduler_leader"), "the new leader")
    lab.pod("after-takeover", requests=ONE_CORE)
    lab.waiting("after-takeover", "above its tolerance")
    assert len(bound(lab)) == 5


def test_a_finished_job_and_a_deleted_pod_give_their_shares_back_and_a_failed_pull_does_not(lab):
    with_budget(lab, measured=70)
    scorer, _ = lab.start_berth(clusterMetrics=BUDGET)
    burst(lab, 10)
    assert lab.settled()["n"] == 3
    job, unpullable, deleted = bound(lab)
    back_off = {"name": "app", "state": {"waiting": {"reason": "ImagePullBackOff"}}}

    set_status(lab, unpullable, {"status": {"containerStatuses": [back_off]}})
    set_status(lab, job, {"status": {"phase": "Succeeded"}})
    lab.wait_bound(4)
    lab.api.request("DELETE", lab.path(name=deleted["metadata"]["name"]))
    lab.wait_bound(5)

    lab.pod("last", requests=ONE_CORE)
    lab.waiting("last", "above its tolerance")
    assert len(bound(lab)) == 5
    status = berth("status", "--scorer-url", scorer.url, "--kubeconfig", lab.plane.kubeconfig)
    assert re.search(rf"/{unpullable['metadata']['name']} +n +backing off", status.stdout)


def test_the_budget_holds_while_the_scorer_has_lost_the_api_server(lab):
    with_budget(lab)
    with Relay(lab.plane.url) as relay:
        kubeconfig = lab.plane.write_kubeconfig(lab.user, url=relay.url)
        scorer = lab.scorer(flags=[f"--kubeconfig={kubeconfig}"], clusterMetrics=BUDGET)
        lab.scheduler(scorer)
        relay.cut()
        lab.rank(scorer, lambda ranking: "lost the API server" in str(ranking["blocked"]))

        lab.submit(pod("theirs", requests={"cpu": "2"}, nodeName="n"))
        burst(lab, 10)

        assert lab.settled() == {"n": 5, None: 6}
        assert lab.http.request("GET", f"{scorer.url}/readyz").status == 503
        assert lab.rank(scorer)["blocked"]
        relay.is_down = False
        scorer.process.wait_ready()
        assert lab.rank(scorer)["clusterMetrics"]["power"]["inFlight"] == 60


def test_with_berths_clock_ahead_new_pods_count_in_full(lab, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(
        "import time\ntime.time = lambda true=time.time: true() + 90\n"
    )
    monkeypatch.setitem(lab.plane.sandbox.env, "PYTHONPATH", str(tmp_path))
    with_budget(lab)
    earlier = lab.submit(pod("earlier", requests={"cpu": "2"}, nodeName="n"))
    set_status(lab, earlier, running_status(earlier))
    scorer, _ = lab.start_berth(clusterMetrics=BUDGET)

    burst(lab, 4)
    lab.wait_bound(5)
    for each in bound(lab):
        set_status(lab, each, running_status(each))
    lab.pod("one-more", requests=ONE_CORE)

    lab.waiting("one-more", "above its tolerance")
    assert lab.rank(scorer)["clusterMetrics"]["power"]["inFlight"] == 60


def test_freed_watts_are_kept_for_an_urgent_pod(lab):
    with_budget(lab, measured=70)
    lab.start_berth(clusterMetrics=BUDGET)
    burst(lab, 10)
    assert lab.settled()["n"] == 3
    first, second, _ = (each["metadata"]["name"] for each in bound(lab))
    lab.pod("urgent", requests={"cpu": "2"}, priorityClassName="system-cluster-critical")
    lab.waiting("urgent", "above its tolerance")

    lab.delete(first)
    lab.pod("small", requests={"cpu": "100m"})
    lab.waiting("small", "counting a pod that goes first")
    lab.delete(second)

    assert (lab.node_of("urgent"), len(bound(lab))) == ("n", 2)
