"""Amounts with units, and numbers in quotes."""

import pytest

from runtime.errors import InputError
from scoring.model.wording import words_for_amount
from tests.support.snapshots import config_of
from tests.support.specs import metric


def budget(**keys):
    return config_of(clusterMetrics={"b": {"query": "x", **keys}}).args.cluster_metrics["b"]


@pytest.mark.parametrize(
    ("keys", "tolerance", "unit"),
    [
        ({"tolerance": "60kW"}, 60_000, "W"),
        ({"tolerance": " 60 kW "}, 60_000, "W"),
        ({"tolerance": "60kw"}, 60_000, "W"),
        ({"tolerance": "60 KW"}, 60_000, "W"),
        ({"tolerance": "1.5MW"}, 1_500_000, "W"),
        ({"tolerance": "16 A"}, 16, "A"),
        ({"tolerance": "900"}, 900, None),
        ({"tolerance": "1.5MW", "unit": "kW"}, 1500, "kW"),
        ({"tolerance": "60", "unit": "kW"}, 60, "kW"),
        ({"tolerance": "60kW", "query": "sum(pdu_kilowatts)"}, 60, "kW"),
        ({"tolerance": "60kW", "query": "sum(pdu_watts) / 1000"}, 60, "kW"),
        ({"tolerance": "9W", "query": "sum(scaph_host_power_microwatts)"}, 9e6, "µW"),
    ],
)
def test_a_tolerance_is_put_into_its_querys_unit(keys, tolerance, unit):
    found = budget(**keys)

    assert (found.tolerance, found.known_unit) == (pytest.approx(tolerance), unit)


@pytest.mark.parametrize(
    "text", ["0,5kW", "60k", "5 min", "h", "1.5mw", "nan", "inf W", "x=5W", "60 W # 70", "9" * 400]
)
def test_what_could_be_misread_is_refused(text):
    with pytest.raises(InputError, match=r"b\.tolerance: .* is not an amount; write a number"):
        budget(tolerance=text)


def test_an_amount_in_another_unit_than_the_querys_is_refused():
    with pytest.raises(InputError, match='tolerance: it is in A, but the query gives "W"'):
        budget(tolerance="16A", query="sum(pdu_watts)")
    with pytest.raises(InputError, match="it must be greater than 0"):
        budget(tolerance="-5W")


def test_curtailments_and_limits_take_units_too():
    cut = {"from": "2027-01-15T17:00:00Z", "for": "1h"}
    cuts = [cut | {"tolerance": each} for each in ("500 W", "2", "60%")]
    heat = config_of(metrics={"heat": metric("x", "30C", "80 °C")}).args.metrics["heat"]

    found = budget(tolerance=3, unit="kW", curtailments=cuts)

    assert [each.tolerance.as_written for each in found.curtailments] == [0.5, 2, "60%"]
    assert (heat.ideal, heat.worst, heat.unit) == (30, 80, "°C")


def test_a_number_in_quotes_is_that_number():
    def config(write):
        impact = {"perPod": write(0.5), "perRequest": {"cpu": write(9)}}
        keys = {"tolerance": write(900), "exemptPriority": write(-5), "shares": {"a": write(2)}}
        return config_of(
            evictionsPerMinute=write(20),
            metrics={"m": metric("x", write(1), write(80), write(2.5))},
            clusterMetrics={"b": {"query": "x", "impact": impact, **keys}},
        )

    assert config(str) == config(lambda number: number)


@pytest.mark.parametrize(
    ("value", "unit", "words"),
    [(60_000, "W", "60 kW"), (900.01, "W", "900.01 W"), (1500, "kW", "1500 kW"), (5, "", "5")],
)
def test_an_amount_is_shown_with_its_unit(value, unit, words):
    assert words_for_amount(value, unit) == words
