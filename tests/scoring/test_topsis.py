from decimal import Decimal

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.support.snapshots import config_of, report_of, scores_of, state_of
from tests.support.specs import metric


def test_ideal_is_a_target_and_not_a_floor():
    state = state_of(config_of(metrics={"m": metric("m", 0, 10)}), "ab", m={"a": -3, "b": 0})

    assert scores_of(state) == {"b": 100, "a": 0}


def test_weights_of_two_and_one():
    config = config_of(metrics={"m": metric("m", 0, 10, 2), "n": metric("n", 0, 10, 1)})
    state = state_of(config, "abc", m={"a": 1, "b": 5, "c": 9}, n={"a": 9, "b": 5, "c": 1})

    assert scores_of(state) == pytest.approx({"a": 100, "b": 50, "c": 0})


SCALES = [(0, 10), (80, 0), (-5, 10)]


def plain_closeness(values, weights):
    """One node, in decimals, which cannot overflow."""
    xs = [
        Decimal(v - ideal) / (worst - ideal)
        for v, (ideal, worst) in zip(values, SCALES, strict=True)
    ]
    pairs = list(zip(map(Decimal, weights), xs, strict=True))
    from_ideal = sum((w * x) ** 2 for w, x in pairs).sqrt()
    from_worst = sum((w * (1 - x)) ** 2 for w, x in pairs).sqrt()
    return from_worst / (from_ideal + from_worst) if any(weights) else Decimal("0.5")


readings = st.tuples(st.integers(-30, 12), st.integers(-2, 200), st.integers(-30, 12))
weight = st.sampled_from([0.0, 0.1, 1.0, 2.0, 7.5, 1e-300, 1e300, 1.7e308])


@settings(max_examples=300)
@given(st.lists(readings, min_size=1, max_size=6), st.tuples(weight, weight, weight))
@example([(3, 3, 3)], (1.0, 1.0, 1.0))
@example([(3, 3, 3), (3, 3, 3)], (1.0, 2.0, 1.0))
@example([(1, 3, 3), (9, 3, 3)], (0.0, 0.0, 0.0))
@example([(1, 3, 3), (9, 70, 3)], (1.7e308, 1.7e308, 1.0))
def test_ranking_agrees_with_the_plain_formula(nodes, weights):
    config = config_of(metrics={f"m{i}": metric(f"m{i}", *scale) for i, scale in enumerate(SCALES)})
    values = {f"m{i}": {f"n{n}": node[i] for n, node in enumerate(nodes)} for i in range(3)}
    state = state_of(config, values["m0"], **values)
    closeness = {
        f"n{n}": plain_closeness(node, weights)
        for n, node in enumerate(nodes)
        if node[0] <= 10 and node[1] >= 0 and node[2] <= 10
    }
    low, high = min(closeness.values(), default=0), max(closeness.values(), default=0)

    ranked = report_of(state, **{f"m{i}": each for i, each in enumerate(weights)})["nodes"]

    assert {node["name"]: node["closeness"] for node in ranked} == pytest.approx(
        {name: float(each) for name, each in closeness.items()}
    )
    assert {node["name"]: node["score"] for node in ranked} == pytest.approx(
        {
            n: float(100 * (c - low) / (high - low)) if high - low > 1e-12 else 100
            for n, c in closeness.items()
        },
        abs=1e-6,
    )
    assert ranked == sorted(ranked, key=lambda node: -node["score"])


@pytest.mark.parametrize("limit", [True, False])
@pytest.mark.parametrize("moved", [(), (0,), (1,), (0, 2), (0, 1, 2)])
def test_a_pods_impact_counts_as_if_it_were_measured(moved, limit):
    values = {
        "m0": {"a": 1, "b": 9, "c": 4, "d": 2},
        "m1": {"a": 6, "b": 2, "c": 9, "d": 3},
        "m2": {"a": 3, "b": 4, "c": 1, "d": 11},
    }

    def report(impacts, added):
        metrics = {
            name: metric(name, 0, 10, at + 1, limit=limit, impact=impacts.get(at))
            for at, name in enumerate(values)
        }
        readings = {
            name: {node: value + 2 * (at in added) for node, value in each.items()}
            for at, (name, each) in enumerate(values.items())
        }
        state = state_of(config_of(metrics=metrics), "abcd", **readings)
        return {n["name"]: n["closeness"] for n in report_of(state, requests={})["nodes"]}

    expected = report({}, moved)

    assert report({at: {"perPod": 2} for at in moved}, ()) == pytest.approx(expected)
    assert len(expected) == 4 - limit * (1 + (0 in moved) + (1 in moved))


def test_an_absurd_request_on_an_absurd_reading_leaves_the_scores_finite():
    steep = metric("m", -1e-100, 0, impact={"perRequest": {"cpu": -1e100}})
    state = state_of(config_of(metrics={"m": steep}), "ab", m={"a": -1e308, "b": 0})

    ranked = report_of(state, requests={"cpu": 2**63 - 1})["nodes"]

    assert [node["closeness"] for node in ranked] == pytest.approx([0.5, 0.5])
