"""Limits, groups, stages, missing data and outages."""

import math

import pytest

from berth.sandbox.objects import node
from scoring.metrics.results import Result
from scoring.model.series import Series
from tests.support.lab import names
from tests.support.snapshots import (
    config_of,
    enabling,
    pod_info,
    report_of,
    result_of,
    scores_of,
    state_of,
)
from tests.support.specs import metric

TEMP = {"temp": metric("temp", 30, 80)}
POWER = {"power": {"query": "power", "tolerance": 500}}


def reasons(state, **weights):
    return {each["name"]: each["reason"] for each in report_of(state, **weights)["rejected"]}


def test_higher_can_be_better_and_equal_passes():
    config = config_of(metrics={"npu": metric("npu", 80, 10)})
    state = state_of(config, "abcd", npu={"a": 10, "b": 80, "c": 9.99, "d": 45})

    assert scores_of(state) == {"b": 100, "d": 50, "a": 0}
    assert reasons(state) == {"c": "npu is 9.99, past its worst of 10"}


def test_weight_zero_leaves_the_limit_in_force():
    state = state_of(config_of(metrics=TEMP), "abc", temp={"a": 40, "b": 70, "c": 90})

    assert scores_of(state, temp=0) == {"a": 100, "b": 100}


def test_a_group_overrides_and_adds_metrics():
    groups = {"small": {"temp": metric("temp", 20, 50)}, "gpu": {"gpu": metric("gpu")}}
    nodes = [node(group, {"happyedge.io/group": group}) for group in ("small", "gpu", "unknown")]
    temps = dict.fromkeys(["small", "gpu", "unknown", "plain"], 60)
    config = config_of(metrics=TEMP, groups=groups)

    report = report_of(
        state_of(config, [*nodes, "plain"], temp=temps, gpu={"gpu": 0, "plain": 999})
    )

    assert names(report["rejected"]) == ["small"]
    assert [(each["name"], list(each["metrics"])) for each in report["nodes"]] == [
        ("gpu", ["temp", "gpu"]),
        ("plain", ["temp"]),
        ("unknown", ["temp"]),
    ]


@pytest.mark.parametrize("bad", [{}, {"c": math.nan}, {"c": math.inf}, {"c": -math.inf}])
def test_a_missing_sample_costs_that_node_alone(bad):
    temps = {"a": 79, "b": 40, **bad}

    rejecting = state_of(config_of(metrics=TEMP), "abc", temp=temps)
    lenient = state_of(config_of(metrics=TEMP, onMissing="rankLast"), "abc", temp=temps)

    assert reasons(rejecting) == {"c": "temp has no usable sample"}
    assert scores_of(rejecting) == {"b": 100, "a": 0}
    assert list(scores_of(lenient).items()) == [("b", 100), ("a", 0), ("c", 0)]


def test_an_absurd_value_does_not_spoil_the_others_scores():
    config = config_of(metrics={"m": metric("m", 300, 800)})
    state = state_of(config, "abc", m={"a": -1e308, "b": 300, "c": 800})

    assert scores_of(state) == pytest.approx({"b": 100, "a": 50, "c": 0})


def test_series_name_nodes_by_name_hostname_or_address():
    nodes = [node(name, {"kubernetes.io/hostname": f"Host-{name}"}) for name in "abcdef"]
    for each, address in zip(nodes[2:], ["10.0.0.3", "fd00::4", "1.1.1.1", "1.1.1.1"], strict=True):
        each["status"]["addresses"] = [{"type": "InternalIP", "address": address}]
    series = [
        Series({"node": "a", "instance": "10.0.0.3:9100"}, 31),
        Series({"instance": "host-b:9100"}, 32),
        Series({"instance": "10.0.0.3"}, 33),
        Series({"instance": "[fd00::4]:9100"}, 34),
        Series({"instance": "1.1.1.1:9100"}, 35),
        Series({"node": "gone", "instance": "10.0.0.3:9100"}, 99),
    ]

    report = report_of(state_of(config_of(metrics=TEMP), nodes, temp=series))

    assert [each["metrics"]["temp"]["value"] for each in report["nodes"]] == [31, 32, 33, 34]
    assert names(report["rejected"]) == ["e", "f"]


def test_node_label_and_the_worst_of_several_series_in_either_direction():
    metrics = {"low": metric("q", 0, 100), "high": metric("q", 100, 0)}
    series = [Series({"host": "a", "node": "b"}, value) for value in (20, 70, 50)]

    [only] = report_of(state_of(config_of(metrics=metrics, nodeLabel="host"), "ab", q=series))[
        "nodes"
    ]

    assert (only["name"], only["metrics"]["low"]["value"], only["metrics"]["high"]["value"]) == (
        "a",
        70,
        20,
    )


@pytest.mark.parametrize(
    ("power", "on_outage", "blocked"),
    [
        (500, "hold", None),
        (500.01, "hold", "cluster metric power is above its tolerance of 500"),
        ([], "hold", "cluster metric power has no value (onOutage: hold)"),
        (math.nan, "hold", "cluster metric power has no value (onOutage: hold)"),
        ([], "schedule", None),
    ],
)
def test_the_breaker(power, on_outage, blocked):
    budgets = {"power": {**POWER["power"], "onOutage": on_outage}}
    config = config_of(metrics=TEMP, clusterMetrics=budgets)

    report = report_of(state_of(config, "a", temp={"a": 40}, power=power))

    assert (report["blocked"], names(report["nodes"])) == (blocked, ["a"])


def test_a_budget_holds_in_an_outage_though_the_top_level_says_schedule():
    config = config_of(clusterMetrics=POWER, onOutage="schedule")

    report = report_of(state_of(config, "a", power=[]))

    assert report["blocked"] == "cluster metric power has no value (onOutage: hold)"


def resident(node, scheduler="other", bound_at=-1000.0):
    return pod_info("uid", node, {"cpu": 4000}, scheduler, bound_at, running_since=bound_at)


@pytest.mark.parametrize("on_outage", ["hold", "schedule"])
def test_last_values_serve_for_max_age_and_then_the_outage_policy_applies(on_outage):
    config = config_of(metrics={**TEMP, "cpu": metric("cpu")}, onOutage=on_outage)
    failing = result_of({"a": 30, "b": 70, "c": 30}).failing("refused")
    state = state_of(config, "abc", temp=failing, cpu={"a": 0, "b": 0, "c": 101})
    state.set_pod("ns/p", resident("a"), 0)

    before, after = report_of(state, 120), report_of(state, 121)

    assert (before["blocked"], names(before["nodes"])) == (None, ["a", "b"])
    assert (after["rankedBy"], names(after["nodes"])) == ("leastAllocated", ["b", "a"])
    assert bool(after["blocked"]) == (on_outage == "hold")


def test_a_failing_query_that_judges_no_node_holds_nothing():
    config = config_of(metrics=TEMP, groups={"gpu": {"gpu": metric("gpu")}})

    assert report_of(state_of(config, "a", temp={"a": 40}, gpu=Result()))["blocked"] is None


@pytest.mark.parametrize("point", ["preFilter", "filter", "score", "postBind"])
def test_each_stage_switches_on_by_itself(point):
    config = config_of(enabling(point), metrics=TEMP, clusterMetrics=POWER, postBindDelay="10s")
    state = state_of(config, "abc", temp={"a": 30, "b": 70, "c": 90}, power=600)
    state.set_pod("ns/p", resident("a", "berth", bound_at=0), 0)

    report = report_of(state, 5)

    assert ("tolerance" in str(report["blocked"])) == (point == "preFilter")
    assert ("cooling down" in str(report["blocked"])) == (point == "postBind")
    assert bool(report["rejected"]) == (point == "filter")
    assert report["nodes"][0]["name"] == ("a" if point == "score" else "b")


@pytest.mark.parametrize(
    ("scheduler", "now", "is_held"),
    [("berth", 9.9, True), ("berth", 10, False), ("other", 1, False)],
)
def test_the_cooldown_follows_this_schedulers_binds(scheduler, now, is_held):
    state = state_of(config_of(postBindDelay="10s"), "a")
    state.set_pod("ns/p", resident("a", scheduler, bound_at=0), 0)

    assert bool(report_of(state, now)["blocked"]) == is_held
