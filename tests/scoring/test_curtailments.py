import math

import pytest

from kube.objects import format_time, parse_time
from runtime.errors import InputError
from scoring.metrics.curtailing import next_curtailments
from scoring.model.refusals import BudgetCause
from tests.support.feed import TRUE_IMPACT, Feed, Load
from tests.support.rig import EPOCH
from tests.support.snapshots import config_of, state_of

EVENINGS = {
    "tolerance": "60%",
    "for": "2h",
    "cron": "0 17 * * MON-FRI",
    "timeZone": "Europe/Berlin",
}
ONCE = {"tolerance": 400, "for": "30m", "from": "2027-01-15T18:00:00+01:00"}


def config_with(*curtailments, **budget):
    power = {"query": "power", "tolerance": 1000, "curtailments": curtailments, **budget}
    return config_of(clusterMetrics={"power": power})


def measured_at(time, config, **values):
    state = state_of(config, ["a"], power=100, **values)
    state.time_of_day = lambda _: parse_time(time)
    return state.publication(0).measurements


@pytest.mark.parametrize(
    ("time", "tolerance", "next_cut"),
    [
        ("2027-01-15T15:49:00Z", 1000, 0),
        ("2027-01-15T15:59:59Z", 1000, 400),
        ("2027-01-15T16:00:00Z", 600, 0),
        ("2027-01-15T16:55:00Z", 600, 200),
        ("2027-01-15T17:00:00Z", 400, 0),
        ("2027-01-15T17:30:00Z", 600, 0),
        ("2027-01-15T18:00:00Z", 1000, 0),
        ("2027-01-16T16:30:00Z", 1000, 0),
        ("2027-07-15T15:00:00Z", 600, 0),
    ],
)
def test_the_lowest_cut_holds_from_its_first_second_in_its_own_time_zone(time, tolerance, next_cut):
    measured = measured_at(time, config_with(EVENINGS, ONCE))

    assert (measured.tolerances[0], measured.next_cut[0]) == (tolerance, next_cut)


def test_a_cut_never_raises_a_tolerance_that_a_query_has_lowered():
    config = config_with(ONCE, tolerance=None, toleranceQuery="supply")

    assert measured_at("2027-01-15T17:10:00Z", config, supply=300).tolerances[0] == 300


def test_a_cut_opens_no_budget_whose_supply_is_unknown():
    config = config_with(ONCE, tolerance=None, toleranceQuery="supply")

    measured = measured_at("2027-01-15T17:10:00Z", config)

    assert measured.budget_is_out[0] or math.isnan(measured.tolerances[0])
    assert not measured.budget_is_fresh[0]


def test_status_has_those_in_force_and_the_next():
    args = config_with(EVENINGS, ONCE).args

    found = next_curtailments(args, parse_time("2027-01-15T16:30:00Z"))

    assert [(each["tolerance"], each["from"], each["inForce"]) for each in found] == [
        ("60%", "2027-01-15T16:00:00Z", True),
        (400, "2027-01-15T17:00:00Z", False),
    ]


def test_for_the_warm_up_ahead_of_a_cut_pods_are_admitted_against_it():
    cut = {"tolerance": 400, "for": "10m", "from": format_time(EPOCH + 500)}
    feed = Feed(budget={"impact": TRUE_IMPACT, "curtailments": [cut]})
    names = feed.add(20, Load(1))

    assert len(feed.run(200).bound()) == 10
    assert feed.causes(names[-1]) == [BudgetCause.CURTAILMENT]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"tolerance": "120%"}, 'tolerance: "120%" is no tolerance'),
        ({"tolerance": -1}, "tolerance: -1 is no tolerance"),
        ({"cron": "0 25 * * *"}, 'cron: "0 25 * * *" has a bad hour'),
        ({"cron": "@daily"}, "write five fields"),
        ({"timeZone": "Berlin"}, 'timeZone: "Berlin" is no time zone'),
        ({"timeZone": "../../etc/passwd"}, "is no time zone"),
        ({"timeZone": None}, "cron has no timeZone"),
        ({"from": "2027-01-15T18:00:00Z"}, "give just one of them"),
        ({"cron": None, "timeZone": None, "from": "2027-01-15T18:00"}, "could be in any time zone"),
        ({"for": "0s"}, "for"),
    ],
)
def test_a_mistake_names_the_field_and_the_remedy(change, words):
    with pytest.raises(InputError, match="curtailments") as caught:
        config_with(EVENINGS | change)

    assert words in str(caught.value)
