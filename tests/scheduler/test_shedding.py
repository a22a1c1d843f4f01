"""Shedding, on the real engine with a clock that the test controls."""

import math
from dataclasses import replace

import pytest

from runtime.errors import InputError
from scheduler.cache.jobs import Job
from scheduler.shedding import checkpoint_format
from scheduler.shedding.checkpoint import Checkpoint
from scheduler.shedding.rounds import REST_SECONDS
from scoring.metrics.results import Result
from scoring.model.series import Series
from tests.support.shedding import (
    BIG,
    BREACH_FOR,
    FOUR_DEGREES,
    OFFERED,
    TEN_WATTS,
    WINDOW,
    cores_used,
    first_round,
    heat,
    hot_rig,
    pass_time,
    relieving,
    run_on,
    said,
    site_rig,
)
from tests.support.snapshots import config_of, result_of
from tests.support.specs import PROMPT_LOADS, metric


def test_seven_degrees_over_costs_two_pods_and_no_more_until_the_reading_has_had_time():
    rig = hot_rig()

    assert (pass_time(rig, BREACH_FOR - 2), rig.breaches) == ([], [])
    assert len(pass_time(rig, 10)) == 2
    heat(rig, 89)
    assert len(pass_time(rig, WINDOW - 10)) == 2
    heat(rig, 79)
    assert len(pass_time(rig, 1000)) == 2
    assert rig.notes == ["Evicted by Berth: temp on node hot is 87, against a limit of 80."] * 2


def heat_with_usage(rig, usage):
    results = {"temp": result_of({"hot": 87, "cool": 30}), "used": usage}
    rig.scorer.set_results(rig.scorer.config, results)


def everyone(cores, **others):
    return {**{f"p{number}": cores for number in range(6)}, **others}


@pytest.mark.parametrize(
    ("impact", "cores", "expected"),
    [
        (FOUR_DEGREES, everyone(0.01, p2=1, p4=0.9), {"p2", "p4"}),
        (FOUR_DEGREES, everyone(1, p3=2), {"p3"}),
        (FOUR_DEGREES, {"p0": 0, "p1": 0, "p2": 0, "p4": 0}, {"p3", "p5"}),
        (None, everyone(0.1, p3=0.5), {"p3"}),
    ],
)
def test_of_equal_pods_the_busiest_go_and_one_with_no_reading_counts_its_request(
    impact, cores, expected
):
    rig = hot_rig(impact, podUsage="used")
    heat_with_usage(rig, cores_used(**cores))

    assert set(first_round(rig)) == expected


def test_being_busy_puts_no_pod_before_those_of_lower_priority():
    rig = hot_rig(podUsage="used")
    run_on(rig, "hot", "urgent", priority=5)
    heat_with_usage(rig, cores_used(**everyone(1, urgent=2)))

    assert len(evicted := first_round(rig)) == 2
    assert "urgent" not in evicted


def test_idle_pods_stay_when_the_pod_that_heats_the_node_cannot_go():
    rig = hot_rig(podUsage="used")
    run_on(rig, "hot", "burner", cpu=4, annotations={"berth.dev/evict": "false"})
    heat_with_usage(rig, cores_used(**everyone(0.02, burner=4)))

    assert pass_time(rig, 1000) == []
    assert "ns/p0, ns/p1, ns/p2 and 3 more (is nearly idle)" in said(rig)


@pytest.mark.parametrize(("idle_pods", "urgent_goes"), [(6, True), (30, False)])
def test_idle_pods_go_before_a_more_important_one_only_if_they_would_do(idle_pods, urgent_goes):
    rig = hot_rig(pods=idle_pods, podUsage="used")
    run_on(rig, "hot", "urgent", priority=5)
    heat_with_usage(rig, cores_used(urgent=2, **{f"p{n}": 0.09 for n in range(idle_pods)}))

    evicted = first_round(rig)

    assert evicted == ["urgent"] if urgent_goes else (evicted and "urgent" not in evicted)


def test_idle_cores_spare_no_pod_whose_worth_is_in_its_memory():
    rig = hot_rig({"perRequest": {"cpu": 1, "memory": 8}}, pods=0, podUsage="used")
    run_on(rig, "hot", "cache", requests={"cpu": "1", "memory": "1Gi"})
    heat_with_usage(rig, cores_used(cache=0))

    assert first_round(rig) == ["cache"]


@pytest.mark.parametrize(
    ("usage", "evictions"),
    [
        (cores_used(**everyone(0.15)), 4),
        (cores_used(**everyone(0)), 0),
        (cores_used(**everyone(1e300)), 0),  # Each is too hot for any node.
        *((cores_used(**everyone(bad)), 2) for bad in (-1, math.nan, math.inf)),
        (cores_used(**everyone(0)).failing("down"), 2),
        (replace(cores_used(**everyone(0)), due_by=1.0), 2),
        (Result([Series({"pod": "p0"}, 2)], 0.0, None), 2),
    ],
)
def test_low_usage_at_most_doubles_a_round_and_bad_or_old_usage_is_ignored(usage, evictions):
    rig = hot_rig(podUsage="used")
    heat_with_usage(rig, usage)

    assert len(first_round(rig)) == evictions


@pytest.mark.parametrize(
    ("args", "is_asked"),
    [
        ({"inFlight": {"impact": "none"}}, True),
        ({"onBreach": "report"}, True),
        ({"onBreach": "report", "inFlight": {"impact": "none"}}, False),
        ({"podUsage": ""}, False),
    ],
)
def test_pods_usage_is_asked_for_only_where_something_charges_or_evicts(args, is_asked):
    config = relieving(metrics={"temp": metric("temp")}, **args)

    assert any("container_cpu" in each for each in config.args.polled_queries()) is is_asked


def test_the_wait_starts_when_the_victims_have_gone():
    rig = hot_rig()

    rig.run(BREACH_FOR + 3 * WINDOW)

    assert len(rig.evicted) == 2


def test_an_eviction_that_brings_less_than_planned_is_measured_and_followed_up():
    rig = hot_rig()
    first_round(rig)
    heat(rig, 85)

    assert len(pass_time(rig, WINDOW + 4)) == 4


def test_a_spike_shorter_than_breach_for_is_no_breach():
    rig = hot_rig()

    for temp in (87, 79) * 4:
        heat(rig, temp)
        pass_time(rig, BREACH_FOR - 6)

    assert (rig.evicted, rig.breaches) == ([], [])


def test_by_default_a_breach_is_reported_with_what_would_go_and_seldom_repeated():
    config = config_of(metrics={"temp": metric("temp", 30, 80, impact=FOUR_DEGREES)})
    rig = hot_rig(pods=2)
    rig.scorer.set_results(config, {})
    heat(rig, 87)

    assert (pass_time(rig, 110), rig.breaches) == ([], [])
    assert (pass_time(rig, 1000), rig.journal) == ([], "")
    words = (
        "temp on node hot is 87, against a limit of 80. onBreach: evict would take ns/p0, ns/p1."
    )
    assert rig.breaches == [("hot", words)]


@pytest.mark.parametrize(
    ("top", "own", "evicts"),
    [
        ("evict", {"onBreach": "ignore"}, 0),
        ("evict", {"limit": False}, 0),
        ("ignore", {"onBreach": "evict"}, 2),
    ],
)
def test_a_metrics_own_keys_come_first(top, own, evicts):
    rig = hot_rig()
    temp = metric("temp", 30, 80, impact=FOUR_DEGREES, breachFor="4s", **own)
    rig.scorer.set_results(relieving(onBreach=top, metrics={"temp": temp}), {})
    heat(rig, 87)

    assert (len(pass_time(rig, 12)), len(rig.breaches)) == (evicts, evicts // 2)


def test_where_higher_is_better_a_low_reading_is_the_breach():
    rig = hot_rig()
    charge = metric("temp", 100, 20, impact={"perRequest": {"cpu": -4}})
    rig.scorer.set_results(relieving(metrics={"charge": charge}), {})
    heat(rig, 13, 90)

    assert len(first_round(rig)) == 2
    assert "charge on node hot is 13, against a limit of 20" in said(rig)


@pytest.mark.parametrize(
    ("pods", "expected"),
    [
        ({"small": (0, 1), "fits": (0, 2), "large": (0, 5)}, {"fits"}),
        ({"low": (0, 1), "low2": (0, 1), "high": (5, 2)}, {"low", "low2"}),
        ({"low": (0, 1), "mid": (1, 1), "high": (5, 4)}, {"low", "mid"}),
        ({"crumb": (0, 0.1), "high": (5, 2)}, {"high"}),
    ],
)
def test_the_lowest_priority_goes_first_and_as_few_as_will_do(pods, expected):
    rig = hot_rig(pods=0)
    for name, (priority, cpu) in pods.items():
        run_on(rig, "hot", name, cpu=cpu, priority=priority)

    assert set(first_round(rig)) == expected


NEVER = {
    "has another scheduler": {"schedulerName": "default-scheduler"},
    "has no controller to replace it": {"owner": None},
    "belongs to its node": {"owner": "DaemonSet"},
    "is system-critical": {"priority": 2_000_000_000},
    "has karpenter.sh/do-not-disrupt": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}},
    "has descheduler.alpha": {
        "annotations": {"descheduler.alpha.kubernetes.io/prefer-no-eviction": ""}
    },
}
UNLESS_OFFERED = {
    "is the last ready replica": {"owner": "ReplicaSet"},
    "has local data": {"volumes": [{"name": "v", "emptyDir": {}}]},
    "no other node could take it": {"nodeSelector": {"kubernetes.io/hostname": "hot"}},
    "has a controller that may not replace it": {"owner": "Workflow"},
}


@pytest.mark.parametrize("is_offered", [False, True])
@pytest.mark.parametrize("why", [*NEVER, *UNLESS_OFFERED])
def test_a_spared_pod_is_named_with_the_reason(why, is_offered):
    rig, fields = hot_rig(pods=0), dict({**NEVER, **UNLESS_OFFERED}[why])
    fields["annotations"] = {**fields.get("annotations", {}), **(OFFERED if is_offered else {})}
    run_on(rig, "hot", "p", **fields)

    if is_offered and why in UNLESS_OFFERED:
        assert first_round(rig) == ["p"]
    else:
        assert first_round(rig) == []
        assert f"No pod can be evicted. Spared: ns/p ({why}" in said(rig)


@pytest.mark.parametrize("text", ["false", " False", "no", ""])
def test_only_a_plain_yes_offers_a_pod(text):
    rig = hot_rig(pods=0)
    run_on(rig, "hot", "p", annotations={"berth.dev/evict": text})

    assert (first_round(rig), 'berth.dev/evict: "false"' in said(rig)) == ([], True)


def test_one_ready_replica_always_stays():
    rig = hot_rig(pods=0, temp=99)
    for name in "abc":
        run_on(rig, "hot", name, "ReplicaSet", workload="web")
    run_on(rig, "cool", "unready", "ReplicaSet", workload="web", status={"phase": "Running"})

    assert len(pass_time(rig, 600)) == 2


def test_a_services_last_endpoint_stays_though_its_controller_has_others():
    rig = hot_rig(pods=0)
    run_on(rig, "hot", "db-0", "StatefulSet", workload="db", labels={"role": "primary"})
    run_on(rig, "cool", "db-1", "StatefulSet", workload="db", labels={"role": "standby"})
    service = {
        "metadata": {"namespace": "ns", "name": "db"},
        "spec": {"selector": {"role": "primary"}},
    }
    rig.store("services", service)

    assert first_round(rig) == []


def test_two_victims_do_not_count_on_the_same_room():
    rig = hot_rig()
    heat(rig, 87, cool=75)

    rig.run(BREACH_FOR + WINDOW)

    assert len(rig.evicted) == 1
    assert "which is not enough" in rig.breaches[0][1]


def test_a_refusal_is_respected_and_the_next_pod_tried():
    rig = hot_rig(pods=3)
    rig.refuses = {"p0", "p1"}

    assert pass_time(rig, BREACH_FOR + 20) == ["p2"]


def test_a_disruption_budget_is_not_planned_past():
    rig = hot_rig(pods=0)
    for name in "ab":
        run_on(rig, "hot", name, labels={"app": "x"})
    run_on(rig, "hot", "other", priority=1)
    budget = {
        "spec": {"selector": {"matchLabels": {"app": "x"}}},
        "status": {"disruptionsAllowed": 1},
    }
    rig.store("poddisruptionbudgets", {"metadata": {"namespace": "ns", "name": "x"}, **budget})

    assert (len(first_round(rig)), "other" in rig.evicted) == (2, True)


def rule(action, **on):
    return {"action": action, **(on or {"onPodConditions": [{"type": "DisruptionTarget"}]})}


def on_codes(operator, *values):
    return rule("FailJob", onExitCodes={"operator": operator, "values": list(values)})


@pytest.mark.parametrize(
    ("rules", "left"),
    [
        ([], 4),
        ([rule("Ignore")], math.inf),
        ([rule("Count"), rule("Ignore")], 4),
        ([rule("FailJob")], 0),
        ([on_codes("In", 42), rule("Ignore")], 0),
        ([rule("Ignore"), on_codes("In", 42)], math.inf),
        ([on_codes("NotIn", 1), rule("Ignore")], 0),
    ],
)
def test_a_job_can_lose_what_its_failure_policy_allows(rules, left):
    job = {
        "metadata": {"namespace": "ns", "name": "job", "uid": "job"},
        "spec": {"backoffLimit": 6, "podFailurePolicy": {"rules": rules}},
        "status": {"failed": 2},
    }

    assert Job.parse(job).failures_left == left


def test_a_job_is_never_failed_by_relief():
    rig = site_rig(pods=0)
    rig.job("job", {"backoffLimit": 1, "managedBy": "example.com/queue"})
    for name in "abc":
        run_on(rig, "a", name, workload="job")

    first_round(rig)
    rig.measure(power=115, supply=100)

    assert len(pass_time(rig, 3 * WINDOW)) == 1, "though the Job's status has not changed"
    assert "(its Job could fail)" in rig.breaches[0][1]


def test_the_replacement_goes_elsewhere_though_its_old_node_ranks_first():
    rig = hot_rig(temp=83)
    [victim] = first_round(rig)
    heat(rig, 30, cool=70)
    pass_time(rig, 2 * WINDOW)
    rig.fail_over()

    rig.see("replacement", owner="Job", workload=victim)
    rig.see("stranger")

    assert (rig.bound()["replacement"], rig.bound()["stranger"]) == ("cool", "hot")


def test_a_workload_that_was_moved_stays_put_for_longer_each_time():
    rig, times = hot_rig(pods=0, temp=83), []
    for number in range(3):
        run_on(rig, "hot", f"r{number}", workload="nomad", age=0, annotations=OFFERED)
        heat(rig, 83)
        while len(pass_time(rig, 10)) == number:
            assert rig.now < (times or [rig.now])[-1] + 3000
        times.append(rig.now)
        heat(rig, 79)
        pass_time(rig, 10)

    assert times[1] - times[0] == pytest.approx(REST_SECONDS, abs=20)
    assert times[2] - times[1] == pytest.approx(2 * REST_SECONDS, abs=20)


@pytest.mark.slow
@pytest.mark.parametrize("fails_over", [False, True])
@pytest.mark.parametrize(("impact", "most"), [(FOUR_DEGREES, 4), (None, 3)])
def test_when_evictions_do_not_move_the_metric_they_stop(impact, most, fails_over):
    rig = hot_rig(impact, pods=20)

    for _ in range(40):
        pass_time(rig, BREACH_FOR + 14)
        if fails_over:
            rig.fail_over()
    pass_time(rig, 2 * WINDOW)

    assert len(rig.evicted) == most
    assert "Evictions have not moved it. No more are made for an hour." in said(rig)


def test_with_no_impact_known_one_pod_a_node_goes_and_then_it_waits():
    node, site = hot_rig(None, temp=99), site_rig(None, power=300)

    assert (len(first_round(node)), len(first_round(site))) == (1, 2)
    heat(node, 95)
    assert (len(pass_time(node, WINDOW - 14)), len(pass_time(node, 14))) == (1, 2)


def test_the_rate_holds_over_all_places_and_through_a_failover():
    rig = hot_rig(temp=99, evictionsPerMinute=3, breachFor="0s")
    rig.node("warm", allocatable=BIG)
    run_on(rig, "warm", "other")
    rig.measure(temp={"hot": 99, "warm": 81, "cool": 30})

    assert len(pass_time(rig, 20)) == 3
    rig.fail_over()
    assert (len(pass_time(rig, 36)), len(pass_time(rig, 12))) == (3, 6)


def test_one_eviction_counts_toward_every_limit_that_it_relieves():
    rig = hot_rig()
    both = {name: metric("temp", 30, 80, impact=FOUR_DEGREES) for name in ("temp", "twin")}
    rig.scorer.set_results(relieving(metrics=both), {})
    heat(rig, 87)

    assert len(first_round(rig)) == 2


BAD_DATA = {
    "failing": lambda good: good.failing("down"),
    "late": lambda good: replace(good, due_by=0),
    "partial": lambda good: good.failing("partial", good.good, 0, math.inf),
    "empty": lambda good: result_of([]),
}


@pytest.mark.parametrize("max_age", ["0s", "1000000h"])
@pytest.mark.parametrize("query", ["temp", "power", "supply"])
@pytest.mark.parametrize("fault", BAD_DATA)
def test_nothing_is_evicted_on_bad_data(fault, query, max_age):
    rig = hot_rig(maxAge=max_age) if query == "temp" else site_rig(maxAge=max_age, tolerance=100)
    pass_time(rig, BREACH_FOR - 10)
    values = {"temp": {"hot": 87, "cool": 30}, "power": 125, "supply": 100}

    rig.measure(**values | {query: BAD_DATA[fault](result_of(values[query]))})

    assert pass_time(rig, 3 * BREACH_FOR) == []


def test_a_site_sheds_only_its_own_pods_and_only_those_that_its_budget_holds():
    budget = {"topologyKey": "kubernetes.io/hostname", "topologyLabel": "node", "exemptPriority": 9}
    rig = site_rig(pods=0, **budget, podSelector={"shed": "yes"})
    for node, name, priority in [("a", "batch", 5), ("a", "exempt", 9), ("b", "elsewhere", 0)]:
        run_on(rig, node, name, priority=priority, labels={"shed": "yes"})
    run_on(rig, "a", "unselected")
    rig.measure(power={"a": 150, "b": 50}, supply=100)

    assert first_round(rig) == ["batch"]
    assert "ns/exempt, ns/unselected (is not held by this budget)" in rig.breaches[0][1]


def test_a_further_fall_in_supply_is_followed_at_once():
    rig = site_rig()
    assert len(first_round(rig)) == 3

    rig.measure(power=125, supply=80)

    assert len(pass_time(rig, 6)) == 5


@pytest.mark.slow
@pytest.mark.parametrize("impact", [TEN_WATTS, None])
@pytest.mark.parametrize("true_watts", [10, 30])
def test_pods_do_not_churn_around_the_tolerance_and_return_with_the_supply(impact, true_watts):
    rig = site_rig(impact, pods=4)

    def follow(seconds, supply):
        for _ in range(seconds // 2):
            rig.measure(power=105 + true_watts * (len(rig.bound()) - 4), supply=supply)
            for name in set(pass_time(rig, 2)) - {each[1:] for each in rig.pods}:
                rig.add(f"r{name}", owner="Job", workload=name, requests={"cpu": "1"})

    follow(int(REST_SECONDS), 100)
    assert (len(rig.evicted), len(rig.bound())) == (1, 3)
    follow(4, 120)
    assert (len(rig.evicted), len(rig.bound())) == (1, 4)


def test_the_holdback_on_a_node_lapses():
    rig = hot_rig(temp=83)
    first_round(rig)
    heat(rig, 75, cool=80)
    rig.see("waiting", requests={"cpu": "1"})

    pass_time(rig, int(REST_SECONDS) - 20)
    assert "waiting" not in rig.bound()
    pass_time(rig, 30)
    assert rig.bound()["waiting"] == "hot"


@pytest.mark.parametrize(
    ("fields", "budget", "victims"),
    [
        ({"priority": 5}, {}, 2),
        ({"priority": 0}, {}, 0),
        ({"priority": 5, "preemptionPolicy": "Never"}, {}, 0),
        ({"priority": 5}, {"onBreach": "report"}, 0),
        ({"priority": 5, "requests": {"cpu": "11"}}, {}, 0),
    ],
)
def test_a_waiting_pod_gets_its_budget_from_pods_of_lower_priority(fields, budget, victims):
    rig = site_rig(power=95, **budget)
    rig.add("waiting", **{"requests": {"cpu": "2"}, **fields})

    assert len(pass_time(rig, BREACH_FOR + WINDOW - 10)) == victims
    assert "waiting" not in rig.bound()
    if victims:
        rig.add("small", requests={"cpu": "1"})
        rig.measure(power=75, supply=100)
        rig.run(1)
        assert {"waiting", "small"} & set(rig.bound()) == {"waiting"}


def test_room_that_is_taken_at_once_does_not_look_like_a_failed_eviction():
    rig = site_rig(power=100, in_flight=PROMPT_LOADS)

    for number in range(5):
        rig.add(f"urgent{number}", priority=5, requests={"cpu": "1"})
        assert len(first_round(rig)) == number + 1
        for power in (90, 100):
            rig.measure(power=power, supply=100)
            pass_time(rig, 10)
        rig.start(f"urgent{number}")
        pass_time(rig, 2 * WINDOW)


def test_the_checkpoint_survives_its_encoding_and_nonsense_is_not_fatal():
    rig = hot_rig()
    first_round(rig)

    assert checkpoint_format.decode(rig.journal) == rig.engine.shedder.checkpoint != Checkpoint()
    rig.journal = '{"some": "thing"}'
    rig.fail_over()
    assert rig.engine.shedder.checkpoint == Checkpoint()


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ({"onBreach": "evcit"}, "onBreach.*evcit.*evict"),
        ({"breachFor": 30}, "breachFor.*30s"),
        ({"evictionsPerMinute": 0}, "evictionsPerMinute"),
        ({"metrics": {"m": metric("m", limit=False, onBreach="evict")}}, "limit is false"),
    ],
)
def test_mistakes_are_named(args, words):
    with pytest.raises(InputError, match=words):
        config_of(**args)


def test_a_successor_finishes_a_batch_that_was_recorded_but_cut_short():
    rig = site_rig(power=150)
    rig.refuses = {f"p{number}" for number in range(1, 10)}
    while not rig.evicted:
        rig.run(0.5)
    rig.refuses = set()
    rig.fail_over()

    for _ in range(100):
        rig.measure(power=50 + 10 * len(rig.pods), supply=100)
        pass_time(rig, 2)

    assert len(rig.evicted) == 5


def test_of_small_pods_that_would_each_do_the_largest_goes():
    rig = site_rig(pods=0, power=101)
    for name, cpu in (("tiny", 0.1), ("modest", 0.4), ("huge", 4)):
        run_on(rig, "a", name, cpu=cpu)

    assert first_round(rig) == ["modest"]


def test_a_site_whose_pods_use_little_sheds_more_at_a_time():
    rig = site_rig(pods=20, power=130)
    first_round(rig)
    rig.measure(power=115, supply=100)

    assert len(pass_time(rig, WINDOW + 4)) == 3 + 3


def two_budgets(**other):
    budget = {"query": "power", "tolerance": 100, "impact": TEN_WATTS}
    rig = site_rig()
    both = {"power": budget, "other": {**budget, "query": "other", **other}}
    rig.scorer.set_results(relieving(clusterMetrics=both), {})
    return rig


def test_a_breach_that_begins_a_little_later_is_relieved_by_the_same_evictions():
    rig = two_budgets()
    rig.measure(power=125, other=99)
    pass_time(rig, 10)
    rig.measure(power=125, other=125)

    assert len(pass_time(rig, 50)) == 3


def test_pods_that_have_just_left_count_as_relief_for_a_while():
    rig = hot_rig()
    pass_time(rig, BREACH_FOR - 6)
    for name in ("p0", "p1"):
        rig.end(name)

    assert (len(pass_time(rig, WINDOW // 2 - 4)), len(pass_time(rig, 12))) == (0, 2)


def test_a_short_cloud_does_not_make_the_next_one_cost_more():
    rig = site_rig(pods=20)
    for cloud in (1, 2, 3):
        rig.measure(power=125, supply=100)
        assert len(first_round(rig)) == 3 * cloud
        rig.measure(power=125, supply=200)
        pass_time(rig, 2 * WINDOW)


def test_when_every_eviction_is_refused_that_stays_the_last_word():
    rig = hot_rig(pods=2)
    rig.refuses = {"p0", "p1"}

    pass_time(rig, 600)

    assert (len(rig.breaches), "ns/p0, ns/p1 (it was refused)" in said(rig)) == (2, True)


@pytest.mark.parametrize("obstacle", ["another budget", "a pod ahead", "a small tolerance"])
@pytest.mark.slow
def test_no_pod_goes_for_one_that_would_still_have_to_wait(obstacle):
    rig = two_budgets(impact=None, onBreach="report")
    rig.measure(power=95, other=400 if obstacle == "another budget" else 0)
    if obstacle == "a pod ahead":
        rig.add("ahead", priority=9, requests={"cpu": "6"}, preemptionPolicy="Never")
    if obstacle == "a small tolerance":
        rig = site_rig()
        rig.measure(power=12, supply=15)
    rig.add("waiting", priority=5, requests={"cpu": "2"})

    assert (pass_time(rig, 200), "waiting" in rig.bound()) == ([], False)


def test_a_waiting_pod_stays_with_the_site_where_room_is_being_made():
    rig = site_rig(topologyKey="kubernetes.io/hostname", topologyLabel="node")
    rig.measure(power={"a": 95, "b": 96}, supply=100)
    rig.add("waiting", priority=5, requests={"cpu": "2"})
    assert len(first_round(rig)) == 2

    rig.measure(power={"a": 96, "b": 95}, supply=100)

    assert len(pass_time(rig, 20)) == 2


@pytest.mark.slow
def test_claims_that_brought_nothing_do_not_stop_the_relief_of_a_breach():
    rig = site_rig(pods=20, power=95)
    rig.add("waiting", priority=5, requests={"cpu": "2"})
    before = len(pass_time(rig, 600))
    rig.end("waiting")

    rig.measure(power=95, supply=70)

    assert (before, len(first_round(rig))) == (4, 7)


def test_a_successor_knows_of_a_move_that_was_only_just_made():
    rig = hot_rig(temp=83)
    while not rig.evicted:
        rig.run(0.5)

    rig.fail_over()

    assert list(rig.engine.shedder.checkpoint.moves) == rig.evicted


def test_a_pod_that_has_not_started_is_no_victim():
    rig = site_rig()
    for number in range(12):
        run_on(rig, "a", f"pulling{number}", age=5, priority=-1, status={"phase": "Pending"})

    victims = first_round(rig)

    assert len(victims) == 3
    assert not [name for name in victims if name.startswith("pulling")]


def test_no_pod_is_evicted_for_the_doubt_in_a_waiting_pods_charge():
    rig = site_rig(power=90)
    rig.add("unstarted", nodeName="a", requests={"cpu": "9"})

    rig.add("no-requests", priority=5)

    assert (pass_time(rig, 300), "no-requests" in rig.bound()) == ([], False)
