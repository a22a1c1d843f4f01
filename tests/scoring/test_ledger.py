"""Pods in flight, on a clock that the test controls."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from berth.sandbox.objects import container, pod
from kube.objects import format_time
from scoring.model.pod_info import parse_bound_pod
from scoring.model.prices import PodCost
from scoring.ranking.ranker import Ranker
from tests.support.snapshots import (
    config_of,
    demand,
    pod_info,
    report_of,
    result_of,
    scores_of,
    snapshot_of,
    state_of,
)
from tests.support.specs import metric

GIB = 2**30


def counting(impact, *, limit=False, **args):
    """By default the metric is only ranked, so no pod is waited for beyond its window."""
    config = config_of(metrics={"m": metric("m", worst=1000, impact=impact, limit=limit)}, **args)
    return state_of(config, "a", m={"a": 0})


def in_flight(state, now):
    return report_of(state, now)["nodes"][0]["metrics"]["m"]["inFlight"]


def resident(uid="p", node="a", requests=None, running_since=None):
    return pod_info(uid, node, requests or {}, "any", 0.0, running_since)


@pytest.mark.parametrize(
    ("impact", "requests", "added"),
    [
        ({"perPod": 0.5}, {}, 0.5),
        (
            {"perRequest": {"cpu": 7, "memory": 2, "a.io/gpu": 250}},
            {"cpu": 1500, "memory": 3 * GIB, "a.io/gpu": 2},
            516.5,
        ),
        ({"perNodeShare": {"cpu": 100, "a.io/gpu": 9}}, {"cpu": 2000, "a.io/gpu": 1}, 25),
        ({"perRequest": {"cpu": 10, "memory": -1024}}, {}, 1 - 200),
    ],
)
def test_impact_units(impact, requests, added):
    state = counting(impact)
    state.set_pod("p", resident(requests=requests), 0)

    assert in_flight(state, 0) == pytest.approx(added)


@pytest.mark.parametrize(
    ("running_since", "shares"),
    [
        (100, {100: 1, 130: 1, 145: 0.5, 160: 0, 9999: 0}),
        (None, {0: 1, 600: 1, 615: 0.5, 630: 0}),
    ],
)
def test_a_pod_counts_in_full_for_half_the_window_and_then_fades(running_since, shares):
    state = counting({"perPod": 1})
    state.set_pod("p", resident(running_since=running_since), running_since or 0)

    assert {now: in_flight(state, now) for now in shares} == shares


def test_a_metric_has_its_own_window_and_zero_turns_everything_off():
    own, off = (
        counting({"perPod": 1, "window": "10s"}),
        counting({"perPod": 2000, "window": "10s"}, limit=True, inFlight={"window": "0s"}),
    )
    for state in (own, off):
        state.set_pod("p", resident(running_since=0), 0)

    assert in_flight(own, 7.5) == 0.5
    assert (in_flight(off, 0), report_of(off, requests={})["rejected"]) == (0, [])


def test_nothing_fades_while_the_query_is_failing():
    state = counting({"perPod": 1})
    state.set_pod("p", resident(running_since=0), 0)
    state.set_results(state.config, {"m": result_of({"a": 0}).failing("down")})

    assert in_flight(state, 119) == 1


@pytest.mark.parametrize("node_clock", [-3600, 3600])
def test_a_nodes_wrong_clock_does_not_change_how_long_a_pod_counts(node_clock):
    running = pod("p", nodeName="a")
    running["metadata"] |= {"uid": "p", "creationTimestamp": format_time(10_000)}
    running["status"] = {"phase": "Running", "startTime": format_time(10_000 + node_clock)}
    state = counting({"perPod": 1})

    for now in (10_000, 10_040):
        state.set_pod("p", parse_bound_pod(running), now)

    assert in_flight(state, 10_045) == 0.5


def test_without_impact_closeness_drops_by_the_share_in_flight_times_those_metrics_weight():
    metrics = {"m": metric("m", weight=3, limit=False), "n": metric("m", impact={"perPod": 0})}
    state = state_of(config_of(metrics=metrics), "ab", m={"a": 20, "b": 30})
    untouched = state_of(
        config_of(metrics=metrics, inFlight={"window": "0s"}), "ab", m={"a": 20, "b": 30}
    )
    state.set_pod("p", resident(requests={"cpu": 1000, "memory": 8 * GIB}, running_since=0), 0)

    closeness = {node["name"]: node["closeness"] for node in report_of(state)["nodes"]}

    assert closeness == pytest.approx({"a": 0.8 - 0.5 * 0.75, "b": 0.7})
    assert (
        report_of(state, 60)["nodes"][0]["closeness"]
        == report_of(untouched)["nodes"][0]["closeness"]
    )
    assert scores_of(state, 60) == scores_of(untouched)


placements = st.lists(
    st.tuples(st.integers(0, 2), st.integers(1, 4000), st.booleans()), max_size=150
)


@given(placements)
def test_the_schedulers_marks_on_a_snapshot_equal_the_scorers_next_one(choices):
    impact = {"perPod": 1, "perNodeShare": {"cpu": 3}}
    budget = {"query": "total", "tolerance": 9, "impact": {"perRequest": {"cpu": 7}}}
    config = config_of(
        metrics={"m": metric("m", 0, 1e4, impact=impact), "n": metric("m")},
        clusterMetrics={"w": budget},
    )
    state = state_of(config, "abc", m={"a": 1, "b": 2, "c": 3}, total=5)
    marked = snapshot_of(state)

    for number, (node, cpu, stays) in enumerate(choices):
        state.set_pod(str(number), resident(str(number), "abc"[node], {"cpu": cpu}), 0)
        if stays:
            marked.assume(demand(marked, {"cpu": cpu}), node)
    for number, (*_, stays) in enumerate(choices):
        if not stays:
            state.set_pod(str(number), None, 0)

    drawn, everywhere = snapshot_of(state), np.ones(3, dtype=bool)
    assert Ranker(marked).rank(
        marked.limits.project(PodCost(), everywhere), {}
    ).closeness == pytest.approx(
        Ranker(drawn).rank(drawn.limits.project(PodCost(), everywhere), {}).closeness
    )
    assert marked.budgets.account.in_flight == pytest.approx(drawn.budgets.account.in_flight)
    assert marked.allocation.requested == pytest.approx(drawn.allocation.requested)


DAY = 86_400


def observed(status, *, bound_at=0, **spec):
    each = pod("p", requests={"cpu": "16"}, nodeName="a", **spec)
    each["metadata"] |= {"uid": "p", "creationTimestamp": format_time(bound_at)}
    return parse_bound_pod({**each, "status": status})


def running(name, since):
    return {"name": name, "state": {"running": {"startedAt": format_time(since)}}}


def waiting(name, reason):
    return {"name": name, "state": {"waiting": {"reason": reason}}}


@pytest.mark.parametrize("is_seen_before", [True, False])
@pytest.mark.parametrize("is_native", [True, False])
@pytest.mark.parametrize(("restarted", "added"), [("tiny", 0.1), ("app", 16 + 1000), (None, 0)])
def test_only_the_container_that_restarts_is_in_flight(restarted, added, is_native, is_seen_before):
    def at(restarted):
        app, tiny = (running(name, DAY * (name == restarted)) for name in ("app", "tiny"))
        sidecar = container("tiny", {"cpu": "100m"}, restartPolicy="Always")
        if is_native:
            statuses = {"containerStatuses": [app], "initContainerStatuses": [tiny]}
            return observed({"phase": "Running", **statuses}, initContainers=[sidecar])
        both = [sidecar, container("app", {"cpu": "16"})]
        return observed({"phase": "Running", "containerStatuses": [tiny, app]}, containers=both)

    budget = {"query": "w", "tolerance": 1, "impact": {"perPod": 1000, "perRequest": {"cpu": 1}}}
    state = state_of(config_of(clusterMetrics={"w": budget}), "a", w=0)
    if is_seen_before:
        state.set_pod("p", at(None), DAY - 5)
    state.set_pod("p", at(restarted), DAY)

    assert report_of(state, DAY)["clusterMetrics"]["w"]["inFlight"] == pytest.approx(added)


@pytest.mark.parametrize(
    ("reason", "limit", "share"),
    [("CrashLoopBackOff", False, 0), ("CrashLoopBackOff", True, 1), ("PodInitializing", False, 1)],
)
def test_a_pod_whose_init_container_crash_loops_counts_only_toward_a_limit(reason, limit, share):
    statuses = {
        "initContainerStatuses": [waiting("init", reason)],
        "containerStatuses": [waiting("app", "PodInitializing")],
    }
    state = counting({"perPod": 1}, limit=limit)
    state.set_pod("p", observed(statuses, initContainers=[container("init")]), 0)

    assert in_flight(state, 1) == share


@pytest.mark.parametrize("ahead", [90, -90, DAY])
def test_berths_own_clock_does_not_change_how_long_a_pod_counts(ahead):
    state = counting({"perPod": 1})
    started = observed({"phase": "Running", "containerStatuses": [running("app", 0)]})

    state.set_pod("p", started, 10 + ahead, clock_offset=-ahead)

    assert [in_flight(state, now + ahead) for now in (10, 45, 60)] == [1, 0.5, 0]


@pytest.mark.parametrize("containers", [(1, 2), (2, 1)])
def test_token_requests_are_not_counted_as_a_real_one_of_the_same_sum(containers):
    def in_flight_of(*counts):
        state = counting({"perRequest": {"cpu": 1}}, limit=True)
        for uid, count in zip("pqr", counts, strict=True):
            state.set_pod(uid, pod_info(uid, "a", {"cpu": 2}, containers=count), 0)
        return in_flight(state, 1)

    first, last = containers
    one_for_the_other = in_flight_of(last, last, last) - in_flight_of(first, first, first)

    added = in_flight_of(first, first, last) - in_flight_of(first, first, first)

    assert added == pytest.approx(one_for_the_other / 3)


def test_one_ledger_serves_any_impact_and_any_set_of_nodes():
    state = counting({"perPod": 1})
    state.set_pod("p", resident(node="b", requests={"a.io/gpu": 2}, running_since=0), 0)
    assert in_flight(state, 100) == 0

    impact = {"perRequest": {"a.io/gpu": 7}, "window": "10m"}
    other = state_of(config_of(metrics={"m": metric("m", impact=impact)}), "b", m={"b": 0})
    other.ledger = state.ledger

    assert in_flight(other, 100) == 14
