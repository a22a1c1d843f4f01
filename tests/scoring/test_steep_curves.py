"""A budget over nodes whose power curves are steeper above half load, or just above idle."""

import numpy as np
import pytest

from scoring.learning.bounds import CPU
from scoring.learning.meter_model import Headrooms, MeterModel
from scoring.learning.metric_model import Readings
from scoring.learning.node_load import LoadTracker, Use

NODES = list("abcdefgh")
LIGHT_GAIN, HEAVY_GAIN, FOOT_GAIN = 40, 120, 140
ALL_ALIKE = np.zeros(len(NODES), dtype=np.int64)


def steeper_when_heavy(shares):
    return 100 + LIGHT_GAIN * shares + (HEAVY_GAIN - LIGHT_GAIN) * np.maximum(shares - 0.5, 0)


def steeper_in_the_foot(shares):
    return 100 + LIGHT_GAIN * shares + (FOOT_GAIN - LIGHT_GAIN) * np.minimum(shares, 0.1)


def straight(shares):
    return 100 + LIGHT_GAIN * shares


def learner(curve, *, headroom):
    """It takes the nodes' loads and their meters' errors, and gives the estimate."""
    tracker = LoadTracker(4, ranges=[0, 0], are_rates=[False, False])
    model = MeterModel(tracker.pace)

    def step(shares, noise):
        use = Use(np.array([shares, 0 * shares]), is_measured=np.ones((2, len(NODES)), dtype=bool))
        readings = Readings(
            keys=NODES,
            values=curve(shares) + noise,
            spans=np.full(len(NODES), 2000.0),
            guess=np.array([[200.0, 10.0]]),
            share=1 / len(NODES),
        )
        headrooms = Headrooms(by_site=np.array([headroom]), site_of=ALL_ALIKE)
        return model.observe_under(headrooms, readings, tracker.observe(NODES, ALL_ALIKE, use))

    return step


def after_wandering(step, *, lowest, by):
    """Half the nodes' loads wander up from each of the two lowest."""
    rng = np.random.default_rng(0)
    for _ in range(60):
        shares = np.repeat(lowest, len(NODES) // 2) + rng.uniform(0, by, len(NODES))
        estimate = step(shares, noise=rng.normal(0, 0.1, len(NODES)))
    return estimate


def cautious_gain(*, load, headroom):
    step = learner(steeper_when_heavy, headroom=headroom)
    after_wandering(step, lowest=[0.05, 0.6], by=0.3)
    # With no reading, since this move crosses both parts of the curve.
    return step(np.full(len(NODES), load), noise=np.nan).gains.most[0, CPU]


@pytest.mark.parametrize(
    ("load", "headroom", "gain"),
    [
        pytest.param(0.1, 20.0, LIGHT_GAIN, id="no wave could reach the steep part"),
        pytest.param(0.1, 500.0, 0.4 * LIGHT_GAIN + 0.6 * HEAVY_GAIN, id="a large one could"),
        pytest.param(0.5, 20.0, HEAVY_GAIN, id="any would"),
        pytest.param(0.1, np.nan, HEAVY_GAIN, id="the headroom is not known"),
    ],
)
def test_the_steep_part_is_charged_as_far_as_a_wave_could_reach_it(load, headroom, gain):
    assert cautious_gain(load=load, headroom=headroom) == pytest.approx(gain, rel=0.1)


@pytest.mark.parametrize(
    ("curve", "lowest", "in_the_foot", "past_it"),
    [
        pytest.param(steeper_in_the_foot, [0, 0.2], 90, LIGHT_GAIN, id="both have been seen"),
        pytest.param(steeper_in_the_foot, [0, 0], FOOT_GAIN, FOOT_GAIN, id="only the foot has"),
        pytest.param(straight, [0, 0.2], LIGHT_GAIN, LIGHT_GAIN, id="it has no foot"),
    ],
)
def test_a_node_past_the_foot_is_charged_less_only_where_that_has_been_seen(
    curve, lowest, in_the_foot, past_it
):
    estimate = after_wandering(learner(curve, headroom=20.0), lowest=lowest, by=0.1)
    [gain] = estimate.gains.most[:, CPU]
    [flattening] = estimate.flattening
    assert gain == pytest.approx(in_the_foot, rel=0.15)
    assert gain * flattening == pytest.approx(past_it, rel=0.1)
