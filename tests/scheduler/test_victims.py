"""Evictions that would do harm, or no good."""

import pytest

from kube.objects import format_time
from scheduler.cache.evictability import Protection
from scheduler.shedding import checkpoint_format
from scoring.metrics.results import Result
from scoring.model.series import Series
from tests.support.rig import Rig
from tests.support.shedding import (
    BIG,
    BREACH_FOR,
    TEN_WATTS,
    WINDOW,
    ZONE,
    cores_used,
    first_round,
    hot_rig,
    pass_time,
    relieving,
    run_on,
    said,
    site_rig,
)

GPU = "nvidia.com/gpu"
LEASE_BYTES = 256 * 1024


def rig_of(budget, nodes=("a", "b"), allocatable=BIG, **args):
    rig = Rig(config=relieving(clusterMetrics={"power": {"query": "power", **budget}}, **args))
    for name in nodes:
        rig.node(name, {ZONE: name}, allocatable=allocatable)
    return rig


def by_zone(values):
    return Result([Series({"zone": zone}, value) for zone, value in values.items()], 0.0, None)


def zoned_rig(zones, **args):
    budget = {"toleranceQuery": "supply", "impact": TEN_WATTS, "topologyKey": ZONE}
    return rig_of(budget | {"topologyLabel": "zone"}, zones, **args)


def jobs_of(rig, sizes, spec=None, **metadata):
    for name in sizes:
        rig.job(name, dict(spec or {}), **metadata)
    for number in range(max(sizes.values())):
        for name in [name for name, size in sizes.items() if number < size]:
            run_on(rig, "ab"[number % 2], f"{name}-{number}", workload=name)


def test_busy_gpu_pods_go_and_not_idle_ones():
    budget = {"toleranceQuery": "supply", "podQuery": "parts", "impact": {"perRequest": {GPU: 700}}}
    rig = rig_of(budget, allocatable={**BIG, GPU: "32"})
    watts = {f"p{number:02}": 1400 if number < 12 else 100 for number in range(18)}
    for age, name in enumerate(reversed(watts)):
        run_on(rig, "a", name, age=3600 + age, requests={GPU: "2"})
    rig.measure(power=20_000, supply=13_100, parts=cores_used(**watts))

    assert [watts[name] for name in first_round(rig)] == [1400] * 5


@pytest.mark.parametrize(
    ("volume", "evicted"),
    [({"medium": "Memory"}, 1), ({"medium": "HugePages-2Mi"}, 1), ({}, 0), ({"medium": ""}, 0)],
)
def test_an_empty_dir_is_local_data_only_on_disk(volume, evicted):
    rig = site_rig(pods=0, power=105)
    run_on(rig, "a", "training", volumes=[{"name": "shm", "emptyDir": volume}])

    assert len(first_round(rig)) == evicted


def test_last_replicas_go_before_any_pod_of_a_higher_priority():
    rig = site_rig(pods=0)
    for number in range(4):
        run_on(rig, "a", f"low{number}", "ReplicaSet", priority=-10)
        run_on(rig, "b", f"high{number}", "ReplicaSet", priority=1000, workload="high")

    assert [name[:3] for name in first_round(rig)] == ["low"] * 3


def test_a_last_replica_stays_where_that_costs_no_higher_priority_a_pod():
    rig = site_rig(pods=0)
    run_on(rig, "a", "low", "ReplicaSet", priority=-10)
    run_on(rig, "b", "high", None, priority=1000)

    assert first_round(rig) == []


def test_busy_pods_go_and_not_those_that_are_still_pulling_an_image():
    rig = site_rig(power=150)
    waiting = {"name": "app", "state": {"waiting": {"reason": "ContainerCreating"}}}
    pulling = {"phase": "Pending", "containerStatuses": [waiting]}
    for number in range(12):
        run_on(rig, "a", f"new{number}", age=20, status=pulling)

    assert [name[0] for name in first_round(rig)] == ["p"] * 5


@pytest.mark.parametrize("usage", ["podUsage", "node usage"])
def test_no_pod_goes_for_one_that_all_their_real_draw_would_not_admit(usage):
    args = {"podUsage": "used"} if usage == "podUsage" else {"inFlight": {"usage": {"cpu": "busy"}}}
    rig = rig_of({"tolerance": 1000, "impact": TEN_WATTS}, **args)
    for number in range(20):
        run_on(rig, "ab"[number % 2], f"p{number}", cpu=2)
    used = cores_used(**{f"p{number}": 0.25 for number in range(20)})
    rig.measure(power=1000, used=used, busy={"a": 2.5, "b": 2.5})
    rig.see("urgent", priority=10, requests={"cpu": "15"})

    assert pass_time(rig, 5 * WINDOW) == []


def test_room_on_a_node_and_in_a_budget_is_made_with_the_same_victims():
    nodes = "abcdef"
    rig = rig_of({"tolerance": 540, "impact": TEN_WATTS}, nodes, {"cpu": "4"})
    rig.engine.allow_preemption(True)
    for number in range(24):
        run_on(rig, nodes[number % 6], f"p{number}", age=3600 + number)
        rig.pods[f"p{number}"]["status"] = rig.pods[f"p{number}"]["status"] | {
            "startTime": format_time(rig.now - 3600 - number)
        }
        rig.show(f"p{number}")
    on = rig.bound()
    rig.measure(power=540)
    rig.see("urgent", priority=10, requests={"cpu": "4"})

    evicted = pass_time(rig, WINDOW)
    rig.measure(power=500)
    pass_time(rig, 2 * WINDOW)

    assert (len(evicted), rig.victims) == (4, [])
    assert {on[name] for name in evicted} == {rig.bound()["urgent"]}


@pytest.mark.parametrize("are_alike", [True, False])
def test_pods_that_wait_in_vain_at_one_site_keep_no_room_from_being_made_at_another(are_alike):
    rig = zoned_rig(["dark", "lit"])
    for number in range(10):
        run_on(rig, "lit", f"p{number}")
    rig.measure(power=by_zone({"dark": 0, "lit": 100}), supply=by_zone({"dark": 0, "lit": 100}))
    for number in range(16):
        requests = {"cpu": "1" if are_alike else f"{1000 + number}m"}
        rig.add(f"w{number}", priority=20, requests=requests, nodeSelector={ZONE: "dark"})
    rig.see("urgent", priority=10, requests={"cpu": "1"}, nodeSelector={ZONE: "lit"})

    assert len(pass_time(rig, WINDOW)) == 1


def many_sites(count):
    zones = [f"site-{number}" for number in range(count)]
    rig = zoned_rig(zones, evictionsPerMinute=1000)
    for zone in zones:
        for number in range(5):
            run_on(rig, zone, f"{zone}-{number}")
    rig.measure(power=by_zone(dict.fromkeys(zones, 130)), supply=by_zone(dict.fromkeys(zones, 100)))
    return rig


@pytest.mark.slow
def test_two_hundred_sites_each_lose_their_three_pods_once_though_the_leader_changes():
    rig = many_sites(200)

    assert len(pass_time(rig, BREACH_FOR + 14)) == 600
    rig.fail_over()
    assert len(pass_time(rig, BREACH_FOR + 6)) == 600


@pytest.mark.slow
def test_evictions_wait_rather_than_outgrow_the_lease():
    rig = many_sites(600)

    evicted = pass_time(rig, BREACH_FOR + 40)

    stored = checkpoint_format.decode(rig.journal).progress.values()
    assert len(rig.journal) < LEASE_BYTES
    assert sum(len(made.victims) for each in stored for made in each.rounds) == len(evicted) > 600
    assert any("its Lease is full" in note for _, note in rig.breaches)


def test_a_written_tolerance_below_idle_is_reported_and_costs_no_pod():
    rig = rig_of({"tolerance": 4000, "impact": {"perRequest": {"cpu": 1000}}})
    for number in range(20):
        run_on(rig, "a", f"p{number}")
    rig.measure(power=35_000)

    assert pass_time(rig, 10 * WINDOW) == []
    assert "over this tolerance with no pods at all" in said(rig)


def test_a_supply_below_idle_is_real():
    rig = site_rig(power=1000)

    assert len(first_round(rig)) == 10


def test_pods_that_stop_quickly_go_before_one_that_may_take_an_hour():
    rig = site_rig(pods=0, power=120)
    run_on(rig, "a", "slow", cpu=2, terminationGracePeriodSeconds=3600)
    for name in ("quick1", "quick2"):
        run_on(rig, "a", name, terminationGracePeriodSeconds=1)

    assert sorted(first_round(rig)) == ["quick1", "quick2"]


def test_a_victim_that_lingers_does_not_stall_shedding():
    rig = site_rig(pods=2, power=110)
    run_on(rig, "a", "slow", priority=-1, terminationGracePeriodSeconds=3600)

    rig.run(BREACH_FOR + 4 * WINDOW)

    assert rig.evicted[0] == "slow"
    assert len(rig.evicted) == 2


def test_a_pod_stays_if_what_it_really_uses_would_overheat_every_other_node():
    rig = hot_rig(pods=1, podUsage="used")
    rig.measure(temp={"hot": 87, "cool": 72}, used=cores_used(p0=10))

    assert first_round(rig) == []
    assert Protection.NOWHERE_TO_GO.value in said(rig)


def test_a_few_jobs_are_stopped_whole_and_at_most_one_is_wounded():
    rig = site_rig(pods=0, power=195)
    jobs_of(rig, dict.fromkeys("wxyz", 4))

    evicted = first_round(rig)

    assert len(evicted) == 10
    assert (len(rig.suspended), len({name[0] for name in evicted})) == (2, 3)


def test_a_job_larger_than_its_backoff_limit_goes_whole_and_counts_once_in_the_rate():
    rig = rig_of({"tolerance": 100, "impact": TEN_WATTS}, evictionsPerMinute=1)
    jobs_of(rig, {"big": 10}, {"backoffLimit": 1})
    rig.measure(power=200)

    assert (len(first_round(rig)), rig.suspended) == (10, ["big"])


def test_a_suspended_job_is_resumed_once_its_pods_are_going_by_whoever_leads():
    rig = site_rig(pods=0, power=90)
    jobs_of(rig, {"job": 2})
    rig.job("job", {"suspend": True}, annotations={"berth.dev/suspended": "why"})
    rig.fail_over()

    rig.run(20)
    assert rig.jobs["job"]["spec"]["suspend"]
    rig.end("job-0")
    rig.end("job-1")
    rig.run(5)
    assert not rig.jobs["job"]["spec"]["suspend"]


@pytest.mark.parametrize(
    ("spec", "metadata"),
    [
        ({}, {"labels": {"kueue.x-k8s.io/queue-name": "batch"}}),
        ({"managedBy": "kueue.x-k8s.io/multikueue"}, {}),
        ({}, {"ownerReferences": [{"kind": "JobSet", "controller": True}]}),
    ],
)
def test_a_job_that_a_queue_manager_owns_is_never_suspended(spec, metadata):
    rig = site_rig(pods=0, power=120)
    jobs_of(rig, {"job": 2}, spec, **metadata)

    assert (len(first_round(rig)), rig.suspended) == (2, [])


def test_each_index_of_a_job_has_its_own_limit():
    rig = site_rig(pods=0, power=200)
    rig.job("job", {"backoffLimitPerIndex": 1})
    for number in range(4):
        failures = {"batch.kubernetes.io/job-index-failure-count": str(number // 3)}
        run_on(rig, "a", f"i{number}", workload="job", annotations=failures)

    assert sorted(first_round(rig)) == ["i0", "i1", "i2"]


def test_a_pod_that_is_not_safe_for_the_autoscaler_to_evict_stays():
    rig = site_rig(pods=0)
    run_on(rig, "a", "p", annotations={"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"})

    assert first_round(rig) == []
    assert 'safe-to-evict: "false"' in said(rig)


@pytest.mark.parametrize(("policy", "evicted"), [("AlwaysAllow", ["unready"]), (None, [])])
def test_a_disruption_budget_may_let_its_unready_pods_go(policy, evicted):
    rig = site_rig(pods=0)
    spec = {"selector": {}, "unhealthyPodEvictionPolicy": policy}
    status = {"disruptionsAllowed": 0, "currentHealthy": 1, "desiredHealthy": 2}
    metadata = {"namespace": "ns", "name": "all"}
    rig.store("poddisruptionbudgets", {"metadata": metadata, "spec": spec, "status": status})
    run_on(rig, "a", "ready")
    run_on(rig, "a", "unready", status={"phase": "Running"})

    assert first_round(rig) == evicted


def test_a_volcano_job_is_not_taken_for_a_batch_job_of_the_same_name():
    rig = site_rig(pods=0)
    jobs_of(rig, {"job": 1})
    rig.pods["job-0"]["metadata"]["ownerReferences"][0]["apiVersion"] = "batch.volcano.sh/v1alpha1"
    rig.show("job-0")

    assert first_round(rig) == []
    assert Protection.UNKNOWN_CONTROLLER.value in said(rig)


def test_the_event_names_the_untouchable_pods_that_draw_the_most():
    rig = site_rig(pods=0, power=400)
    for number in range(8):
        run_on(rig, "a", f"small{number}", schedulerName="default-scheduler")
    run_on(rig, "a", "training", cpu=30, schedulerName="default-scheduler")

    first_round(rig)

    assert "Spared: ns/training, " in said(rig)
