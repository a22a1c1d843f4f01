"""A budget over nodes whose power curves are steeper above half load, or just above idle."""

import numpy as np
import pytest

from berth.sandbox import objects
from scoring.learning.bounds import CPU, SAFETY_FACTOR, Gains
from scoring.learning.charges import Learnt
from scoring.learning.knowledge import Knowledge
from scoring.learning.meter_model import Headrooms, MeterModel
from scoring.learning.metric_model import Estimate, Readings
from scoring.learning.node_load import LoadTracker, Use
from scoring.metrics.results import Result
from scoring.model.series import Series
from tests.support.snapshots import config_of, pod_info, snapshot_of, state_of

NODES = list("abcdefgh")
LIGHT_GAIN, HEAVY_GAIN, FOOT_GAIN = 40, 120, 140
ALL_ALIKE = np.zeros(len(NODES), dtype=np.int64)


def steeper_when_heavy(shares):
    return 100 + LIGHT_GAIN * shares + (HEAVY_GAIN - LIGHT_GAIN) * np.maximum(shares - 0.5, 0)


def steeper_in_the_foot(shares):
    return 100 + LIGHT_GAIN * shares + (FOOT_GAIN - LIGHT_GAIN) * np.minimum(shares, 0.1)


def straight(shares):
    return 100 + LIGHT_GAIN * shares


def learner(curve, *, headroom, classes=ALL_ALIKE):
    """It takes the nodes' loads and their meters' errors, and gives the estimate."""
    tracker = LoadTracker(4, ranges=[0, 0], are_rates=[False, False])
    model = MeterModel(tracker.pace)

    def step(shares, noise):
        use = Use(np.array([shares, 0 * shares]), is_measured=np.ones((2, len(NODES)), dtype=bool))
        readings = Readings(
            keys=NODES,
            values=curve(shares) + noise,
            spans=np.full(len(NODES), 2000.0),
            guess=np.tile([200.0, 10.0], (classes.max() + 1, 1)),
            share=1 / len(NODES),
        )
        headrooms = Headrooms(by_site=np.array([headroom]), site_of=ALL_ALIKE)
        return model.observe_under(headrooms, readings, tracker.observe(NODES, classes, use))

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
    assert (flattening == 1) == (past_it == in_the_foot)


def test_a_class_beyond_the_first_guess_gets_no_discount_for_what_another_has_shown():
    classes = np.repeat([0, 1], len(NODES) // 2)
    gains = np.array([LIGHT_GAIN, 600])[classes]
    step = learner(lambda shares: 100 + gains * shares, headroom=20.0, classes=classes)

    estimate = after_wandering(step, lowest=[0.2, 0], by=0.09)

    assert estimate.gains.most[1, CPU] * estimate.flattening[1] == pytest.approx(600, rel=0.05)


def teach(state, *, past_the_foot):
    """A core adds 10 W, and half that on a node that is past the foot."""
    view = state.view
    gain = np.array([[100 / SAFETY_FACTOR, 0.0]])
    gains = Gains(
        likely=gain,
        most=gain,
        is_sure=gain >= 0,
        lag=np.zeros(1),
        memory_for_cpu=np.ones(1),
        observations=[100],
    )
    estimate = Estimate(gains, steepening=np.ones(1), flattening=np.array([0.5]), points=[])
    knowledge = Knowledge(
        resources=view.resources,
        class_numbers={view.hardware_classes[0]: 0},
        sizes=view.sizes.T,
        of_budgets={"feed": estimate},
        has_cpu_usage=True,
        past_the_foot=frozenset(past_the_foot),
    )
    state.learnt = Learnt(knowledge)


def test_only_a_pod_that_is_placed_past_the_foot_is_charged_less():
    config = config_of(clusterMetrics={"feed": {"query": "watts", "tolerance": 900}})
    state = state_of(config, [objects.node("a", allocatable={"cpu": "10"})])
    charged = []
    for now, past_the_foot in ((0, []), (300, ["a"])):
        teach(state, past_the_foot=past_the_foot)
        snapshot_of(state, now)
        name = f"at {now}"
        state.set_pod(
            name, pod_info(name, "a", {"cpu": 1000}, bound_at=now, running_since=now), now
        )
        state.set_results(config, {"watts": Result([Series({}, 300)], now + 200, None)})
        snapshot = snapshot_of(state, now + 200)
        charged.append(snapshot.budgets.account.in_flight[0])

    assert charged == pytest.approx([10, 10 + 5])
    # An end takes its node back down through the foot, so shedding expects no less of it.
    assert snapshot.placed.likely_draws(row=0) == pytest.approx([10, 10])
