"""What the judge makes of a meter over time, on a clock that the test controls."""

import itertools
import math

import pytest

from berth.sandbox import objects
from scoring.config.promql import shape_of
from scoring.config.units import unit_of_query
from scoring.model.fleet import Fleet, Node
from scoring.model.ledger import Ledger
from scoring.model.series import Series
from scoring.readings.expectations import Expectation
from scoring.readings.faults import Kind
from scoring.readings.judge import Judge
from scoring.readings.meters import Scene
from scoring.readings.witnesses import EarlierPart, Witnesses
from tests.support.snapshots import pod_info

POLL = 15


def readings(value_at, stamp_at, seconds, pods=None):
    pods = pods or Ledger("")
    judge = Judge("watts", is_a_budget=True)
    for now in range(0, seconds, POLL):
        scene = Scene(Fleet([]), pods, window=60, poll_interval=POLL, now=now)
        witnesses = Witnesses(evaluated_at=now, stamps=[Series({}, stamp_at(now))])
        yield judge.read([Series({}, value_at(now))], witnesses, Expectation("p", 120), scene)


def kinds(found):
    return [[fault.kind for fault in each.faults] for each in found]


def test_a_quiet_steady_meter_is_not_a_frozen_one():
    assert not any(kinds(readings(lambda _: 300, lambda now: now, 3600)))


def test_a_lively_meter_that_stands_still_shows_no_new_pod_but_is_no_outage():
    *_, last = readings(lambda now: 300 + min(now, 600) % 7, lambda now: now, 900)

    [doubt] = last.doubts
    assert kinds([last]) == [[Kind.STUCK]]
    assert (last.series[0].value, doubt.unseen_since) == (305, {None: 600})
    assert doubt.is_late


def faults_of_a_part(values, earlier=()):
    """At the last poll. Values are by time, and None is a series that has vanished."""
    judge = Judge("sum(watts)", is_a_budget=True)
    for now, value in values.items():
        scene = Scene(Fleet([]), Ledger(""), window=60, poll_interval=POLL, now=now)
        parts = [] if value is None else [Series({"pdu": "a"}, value)]
        witnesses = Witnesses(evaluated_at=now, parts=parts, earlier_parts=earlier)
        reading = judge.read([Series({}, value or 0)], witnesses, Expectation("p", 120), scene)
    return [fault.kind for fault in reading.faults]


@pytest.mark.parametrize(
    ("between", "expected"),
    [
        ({}, [Kind.STUCK]),
        (dict.fromkeys(range(600, 900, POLL)), [Kind.STUCK]),
        (dict.fromkeys(range(600, 900, POLL), math.nan), [Kind.STUCK]),
        (dict.fromkeys(range(600, 900, POLL), 250), []),
    ],
    ids=["an outage", "vanished", "impossible", "seen to rest"],
)
def test_a_meter_stays_lively_through_a_time_in_which_it_cannot_be_read(between, expected):
    lively = {now: 300 + now % 7 for now in range(0, 600, POLL)}
    frozen = dict.fromkeys(range(900, 1200, POLL), 310)

    assert faults_of_a_part(lively | between | frozen) == expected


@pytest.mark.parametrize(("changes", "expected"), [(55, [Kind.STUCK]), (25, []), (0, [])])
def test_history_says_which_meters_are_lively_after_a_restart(changes, expected):
    earlier = EarlierPart({"pdu": "a"}, 310, first_seen=-3600, last_seen=0, changes=changes)

    assert faults_of_a_part(dict.fromkeys(range(0, 300, POLL), 310), [earlier]) == expected


@pytest.mark.parametrize("label", ["instance", "outlet"])
def test_a_counter_of_no_node_does_not_fade_out_of_a_sum_of_rates(label):
    judge = Judge("sum(rate(joules[5m]))", is_a_budget=True)
    stops_at = 600

    for now in range(0, 900, POLL):
        fading = 100 * min(1, 1 - (now - stops_at) / 300)
        parts = [Series({label: "a"}, 100 + now % 7), Series({label: "b"}, fading)]
        stamps = [Series({label: "a"}, now), Series({label: "b"}, min(now, stops_at))]
        scene = Scene(Fleet([]), Ledger(""), window=60, poll_interval=POLL, now=now)
        witnesses = Witnesses(evaluated_at=now, stamps=stamps, parts=parts)
        total = Series({}, sum(each.value for each in parts))
        reading = judge.read([total], witnesses, Expectation("p", 120), scene)

    assert reading.series[0].value == pytest.approx(parts[0].value + 100)


def test_an_old_meter_costs_no_other_site_behind_its_gateway():
    judge = Judge("sum by (site) (watts)", is_a_budget=True)
    x, y = ({"instance": "gateway:9100", "site": site} for site in "xy")

    for now in range(0, 390, POLL):
        parts = [Series(x, 600 + now % 7), Series(y, 100)]
        stamps = [Series(x, now), Series(y, min(now, 300))]
        scene = Scene(Fleet([]), Ledger(""), window=60, poll_interval=POLL, now=now)
        result = [Series({"site": labels["site"]}, value) for labels, value in parts]
        witnesses = Witnesses(evaluated_at=now, stamps=stamps, parts=parts)
        reading = judge.read(result, witnesses, Expectation("p", 120), scene)

    assert [doubt.labels for doubt in reading.doubts] == [{"site": "y"}]


@pytest.mark.parametrize(
    ("nodes", "seconds", "held"), [("a", 3000, 300), ("a", 4000, 0), ("ab", 9000, 300)]
)
def test_a_meter_that_fell_to_0_before_a_restart_is_held_unless_its_node_may_be_gone(
    nodes, seconds, held
):
    fleet = Fleet([Node.parse(objects.node(name)) for name in nodes])
    judge = Judge("sum(watts)", is_a_budget=True)
    fallen = EarlierPart({"pdu": "b"}, 0, -3600, last_seen=0, changes=1, last_above_0=300)
    expected = Expectation("p", 120, is_never_zero=True)

    for now in range(0, seconds, POLL):
        parts = [Series({"pdu": "a"}, 100 + now % 7), Series({"pdu": "b"}, 0)]
        scene = Scene(fleet, Ledger(""), window=60, poll_interval=POLL, now=now)
        witnesses = Witnesses(evaluated_at=now, parts=parts, earlier_parts=[fallen])
        reading = judge.read([Series({}, parts[0].value)], witnesses, expected, scene)

    assert reading.series[0].value == parts[0].value + held


def test_a_meter_that_has_settled_is_believed_in_the_end():
    *_, last = readings(lambda now: 300 + min(now, 600) % 7, lambda now: now, 4300)

    assert (last.faults, last.doubts) == ((), ())


@pytest.mark.parametrize(("started", "expected"), [(500, []), (700, [Kind.STUCK])])
def test_it_never_settles_if_a_pod_has_started_behind_it(started, expected):
    pods = Ledger("")
    pods.set("p", pod_info("p", "a", {}, bound_at=started, running_since=started), started)

    *_, last = readings(lambda now: 300 + min(now, 600) % 7, lambda now: now, 9000, pods)

    assert kinds([last]) == [expected]


@pytest.mark.parametrize(("every", "delay"), [(60, 0), (300, 0), (15, 90)])
def test_a_slow_scrape_or_a_late_federation_is_not_overdue_once_its_rhythm_is_known(every, delay):
    found = list(readings(lambda _: 300, lambda now: now // every * every - delay, 1800))

    assert not any(kinds(found[2 * every // POLL :]))
    assert (
        max(15 * at - min(d.unseen_since.values()) for at, r in enumerate(found) for d in r.doubts)
        >= 45
    )


def test_samples_that_stop_are_overdue_and_then_missing_and_an_outage_is_not_taken_for_a_rhythm():
    def stamp_at(now):
        return now if now < 300 or 1500 <= now < 1800 else 285 if now < 1500 else 1785

    found = list(readings(lambda _: 300, stamp_at, 2100))

    states = [(bool(each.faults), math.isnan(each.series[0].value)) for each in found]
    runs = [(state, len(list(run))) for state, run in itertools.groupby(states)]
    assert [state for state, _ in runs] == [(False, False), (True, False), (True, True)] * 2
    assert runs[1][1] == runs[4][1]


@pytest.mark.parametrize("delay", [0, 90])
@pytest.mark.parametrize(("last_scrape", "is_missing"), [(300, True), (900, False)])
def test_a_sample_that_was_taken_as_an_outage_began_is_old_when_it_ends(
    last_scrape, is_missing, delay
):
    judge = Judge("supply", is_a_budget=False)

    for now in (*range(0, 300, POLL), 900):
        scene = Scene(Fleet([]), Ledger(""), window=60, poll_interval=POLL, now=now)
        witnesses = Witnesses(evaluated_at=now, stamps=[Series({}, min(now, last_scrape) - delay)])
        reading = judge.read([Series({}, 500)], witnesses, Expectation("p", 120), scene)

    assert math.isnan(reading.series[0].value) == is_missing


@pytest.mark.parametrize(
    ("query", "factors"),
    [
        ("sum(a) - 2 * (sum by (x) (b) / 4)", [1, -0.5]),
        ("max_over_time(sum(a)[5m:]) and on () sum(b)", [1]),
        ("clamp_min(-sum(a), 0)", [-1]),
        ("sum(a) / sum(b)", [None, None]),
        ("sum(a) > bool 3", [None]),
        ("max(a)", []),
    ],
)
def test_what_each_summed_series_is_worth(query, factors):
    assert [each.factor for each in shape_of(query).operands] == factors


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("a - a offset 1d", ["a"]),
        ("a unless b", ["a"]),
        ("last_over_time(a[1h]) + absent(b)", []),
        ('rate(a{x="b c[1h]"}[2m])', ['a{x="b c[1h]"}']),
    ],
)
def test_only_the_selectors_that_give_its_present_value_date_a_reading(query, names):
    assert [each.text.removesuffix("{}") for each in shape_of(query).selectors] == names


@pytest.mark.parametrize(
    ("query", "unit"),
    [
        ("sum(node_power_watts)", "W"),
        ("sum by (site) (pdu_watts) / 1000", "kW"),
        ("sum(scaph_host_power_microwatts) / 1e6", "W"),
        ("sum(rate(node_rapl_package_joules_total[1m])) + sum(rate(dram_joules_total[1m]))", "W"),
        ("sum(increase(node_rapl_package_joules_total[1m]))", None),
        ("sum(node_rapl_package_joules_total)", None),
        ("sum(a_watts) / sum(b_watts)", None),
        ("sum(a_watts) + sum(b_milliwatts)", None),
        ("3 * sum(a_watts)", None),
        ("sum(battery_watt_hours)", None),
        ("sum(pdu_power_kw)", "kW"),
        ("1000 * sum(pdu_kW)", "W"),
        ("sum(fan_flow)", None),
    ],
)
def test_a_unit_of_power_is_read_from_the_series_names(query, unit):
    assert unit_of_query(query) == unit
