"""Data that cannot be trusted must not open a budget or hide a hot node."""

import json
import math

import pytest

from berth.sandbox.processes import wait_for
from runtime.errors import InputError
from scoring.metrics.results import Result
from scoring.model.series import Series
from tests.support.cli import check
from tests.support.gateway import Gateway
from tests.support.lab import Metrics, log_lines, names
from tests.support.snapshots import config_of, report_of, state_of
from tests.support.specs import metric

REJECTED = "config edit rejected; the last good one stays"


def power(query="sum(power)", **more):
    return {"clusterMetrics": {"power": {"query": query, "tolerance": 500, **more}}}


def measured(ranking):
    return ranking["clusterMetrics"]["power"]["measured"]


@pytest.fixture
def write(lab, tmp_path):
    def write(**args):
        (tmp_path / "new").write_text(json.dumps(lab.config(**args)))
        return (tmp_path / "new").rename(tmp_path / "config.json")

    return write


def test_an_edit_is_tried_first_and_an_empty_result_is_logged_once(lab, write):
    lab.node("a")
    lab.metrics.set(("power", {}, 700))
    unused = {"groups": {"unused": {"late": metric("late")}}, "onOutage": "schedule"}
    scorer = lab.scorer(write(**power(), **unused))

    edits = (power("sum(power"), power(toleranceQuery="x[1m]"), power("sum(powr)"))
    for count, broken in enumerate(edits, 1):
        write(**broken, **unused)
        lab.wait_exported(scorer, "berth_scorer_config_reloads_total", count, outcome="rejected")
        assert "power is above its tolerance of 500" in lab.rank(scorer)["blocked"]
    assert lab.exported(scorer, "berth_scorer_config_current") == 0
    assert "a query of power fails: Prometheus says" in log_lines(scorer, REJECTED)[0]["error"]

    unused["groups"]["unused"]["new"] = metric("absent")
    write(**power("sum(power) / 2", onOutage="schedule"), **unused)
    assert lab.rank(scorer, lambda ranking: measured(ranking) == 350)["blocked"] is None
    lab.wait_exported(scorer, "berth_scorer_config_reloads_total", 1, outcome="applied")
    empty = log_lines(scorer, "query returned no results")
    assert [line["metric"] for line in empty] == ["late", "new"]
    lab.metrics.set(("power", {}, 700), ("late", {}, 1))
    wait_for(lambda: log_lines(scorer, "query works again"), "the change to be logged")
    assert log_lines(scorer, "a budget holds nobody while it has no value")[0]["budget"] == "power"


def test_a_partial_sum_opens_nothing_even_once_its_warning_is_accepted(lab, write):
    """Prometheus reads one rack from a second server, and warns when that is down."""
    rack = Metrics(lab.plane.sandbox)
    lab.adopt(rack.monitoring.process)
    rack.set(("power", {"rack": "b"}, 400))
    front = Metrics(lab.plane.sandbox, remote_stores=[rack.url])
    lab.adopt(front.monitoring.process)
    front.set(("power", {"rack": "a"}, 300))
    lab.node("a")
    args = {"prometheusURL": front.url, "maxAge": "1s", **power()}
    scorer = lab.scorer(write(**args))
    lab.scheduler(scorer)
    lab.pod("p")
    assert (measured(lab.rank(scorer)), lab.waiting("p")["reason"]) == (700, "SchedulingPaused")

    rack.monitoring.process.kill()

    assert lab.rank(scorer, lambda ranking: measured(ranking) != 700)["blocked"]
    assert "remote_read: error sending request" in log_lines(scorer, "query failed")[0]["error"]
    code, output = check(lab, lab.config(**args))
    assert (code, "connection refused" in output, "acceptWarnings" in output) == (1, True, True)
    assert lab.waiting("p")

    write(**args, prometheus={"acceptWarnings": ["connection refused"]})
    assert lab.rank(scorer, lambda ranking: measured(ranking) == 700)["blocked"]
    assert lab.exported(scorer, "berth_scorer_meter_faults", kind="silent") == 1
    front.set(("power", {"rack": "a"}, 50))
    assert lab.node_of("p") == "a"


def test_trickled_headers_time_out_and_hold_up_nothing_else(lab, write):
    def temp(ranking):
        return ranking["nodes"][0]["metrics"]["temp"]["value"]

    lab.node("a")
    lab.metrics.set(("power", {}, 1), temp={"a": 40})
    with Gateway(lab.plane.sandbox, lab.metrics.url, tls=False) as gateway:
        args = {"prometheusURL": gateway.url, "prometheus": {"timeout": "2s"}, "maxAge": "1s"}
        scorer = lab.scorer(write(**args, **power(), metrics={"temp": metric("temp")}))

        gateway.trickles = "power"
        lab.metrics.set(("power", {}, 1), temp={"a": 41})
        lab.rank(scorer, lambda ranking: temp(ranking) == 41)
        write(**args, **power(), metrics={"temp": metric("temp + 1")})
        lab.rank(scorer, lambda ranking: temp(ranking) == 42)
        ranking = lab.rank(scorer, lambda it: it["freshness"][0]["error"] and it["blocked"])

    assert "did not answer within 2s" in ranking["freshness"][0]["error"]
    assert "power has no value" in ranking["blocked"]


def test_values_age_though_no_error_was_seen():
    silent = Result([Series({}, 1)], fetched_at=0, error=None, due_by=26)
    state = state_of(config_of(**power("power")), ["a"], power=silent)

    assert report_of(state, now=120)["blocked"] is None
    assert "power has no value" in report_of(state, now=121)["blocked"]


@pytest.mark.parametrize("broken", [math.nan, math.inf, -math.inf])
@pytest.mark.parametrize(("ideal", "worst", "value"), [(30, 80, 95), (80, 30, 5)])
def test_the_worst_usable_series_counts(broken, ideal, worst, value):
    config = config_of(metrics={"temp": metric("temp", ideal, worst)}, onMissing="rankLast")
    sensors = [Series({"node": "a"}, each) for each in (broken, value, 50, broken)]

    [refused] = report_of(state_of(config, ["a"], temp=sensors))["rejected"]

    assert refused["reason"] == f"temp is {value}, past its worst of {worst}"


@pytest.mark.parametrize(
    ("now", "on_outage", "eligible"),
    [(1, "hold", ["fine"]), (121, "schedule", ["cools", "fine", "new"])],
)
def test_a_partial_reply_can_refuse_a_node_but_not_clear_one(now, on_outage, eligible):
    def by_node(**values):
        return [Series({"node": node}, value) for node, value in values.items()]

    last = Result(by_node(heats=50, cools=101, fine=50), 0, None)
    partial = last.failing("partial", by_node(heats=101, cools=50, new=50))
    config = config_of(metrics={"t": metric("t")}, onOutage=on_outage)
    state = state_of(config, ["heats", "cools", "fine", "new"], t=partial)

    assert sorted(names(report_of(state, now)["nodes"])) == eligible


@pytest.mark.parametrize("last", [Result([Series({}, 400)], 0, None), Result()])
def test_the_worst_partial_value_refuses_for_max_age_even_where_the_budget_fails_open(last):
    budget = {**power("power")["clusterMetrics"]["power"], "onOutage": "schedule"}
    state, blocked = state_of(config_of(clusterMetrics={"power": budget}), ["a"]), []
    for now, values in ((10, [700]), (20, [300]), (30, []), (131, [300])):
        last = last.failing("partial", [Series({}, each) for each in values], now, 120)
        state.set_results(state.config, {"power": last})
        blocked.append(bool(report_of(state, now)["blocked"]))

    assert blocked == [True, True, True, False]


def test_what_is_known_in_part_is_shown_as_unknown():
    config = config_of(**power("power", toleranceQuery="supply"))
    state = state_of(config, ["a"], power=[Series({}, 5), Series({}, math.nan)], supply=[])

    shown = report_of(state)["clusterMetrics"]["power"]

    assert (math.isnan(shown["measured"]), math.isnan(shown["tolerance"])) == (True, True)


@pytest.mark.parametrize("name", ["a\nok forged", "a\rb", "a\x1b[2K", "a\u2028b", "a\x85b"])
def test_a_name_that_could_forge_a_line_is_refused(name):
    for args in (
        {"metrics": {name: metric("q")}},
        {"groups": {name: {}}},
        {"groups": {"g": {name: metric("q")}}},
        {"clusterMetrics": {name: {"query": "q", "tolerance": 1}}},
    ):
        with pytest.raises(InputError, match="a line break or a control character") as refusal:
            config_of(**args)
        assert name not in str(refusal.value)


def test_an_edit_that_renames_a_budget_and_mistypes_its_query_is_rejected(lab, write):
    lab.node("a")
    lab.metrics.set(("power", {}, 700))
    scorer = lab.scorer(write(**power()))

    write(clusterMetrics={"feed": {"query": "sum(powr)", "tolerance": 500}})

    lab.wait_exported(scorer, "berth_scorer_config_reloads_total", 1, outcome="rejected")
    assert "a query of feed fails: it returns nothing" in log_lines(scorer, REJECTED)[0]["error"]
    assert "power is above its tolerance of 500" in lab.rank(scorer)["blocked"]
    write(clusterMetrics={"feed": {"query": "max(power)", "tolerance": 500}})
    lab.wait_exported(scorer, "berth_scorer_config_reloads_total", 1, outcome="applied")
