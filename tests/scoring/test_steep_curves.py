"""A budget over nodes whose power curve is three times as steep above half load."""

import numpy as np
import pytest

from scoring.learning.bounds import CPU
from scoring.learning.metric_models import Headrooms, MeterModel, Readings
from scoring.learning.node_load import LoadTracker, Use

NODES = list("abcdefgh")
LIGHT_GAIN, HEAVY_GAIN = 40, 120
ALL_ALIKE = np.zeros(len(NODES), dtype=np.int64)


def cautious_gain(*, load, headroom):
    """After loads of both kinds have been seen."""
    rng = np.random.default_rng(0)
    tracker = LoadTracker(4, ranges=[0, 0], are_rates=[False, False])
    model = MeterModel(tracker.pace)

    def step(shares, noise):
        use = Use(np.array([shares, 0 * shares]), is_measured=np.ones((2, len(NODES)), dtype=bool))
        watts = 100 + LIGHT_GAIN * shares + (HEAVY_GAIN - LIGHT_GAIN) * np.maximum(shares - 0.5, 0)
        readings = Readings(
            keys=NODES,
            values=watts + noise,
            spans=np.full(len(NODES), 2000.0),
            guess=np.array([[200.0, 10.0]]),
            share=1 / len(NODES),
        )
        headrooms = Headrooms(by_site=np.array([headroom]), site_of=ALL_ALIKE)
        return model.observe_under(headrooms, readings, tracker.observe(NODES, ALL_ALIKE, use))

    lowest = np.repeat([0.05, 0.6], len(NODES) // 2)
    for _ in range(60):
        step(lowest + rng.uniform(0, 0.3, len(NODES)), noise=rng.normal(0, 0.1, len(NODES)))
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
