from dataclasses import replace

from bench.placement.policies import POLICIES
from bench.placement.scenarios import SCENARIOS
from bench.placement.simulation import Simulation

BY_NAME = {policy.name: policy for policy in POLICIES}


def outcome(scenario, policy, seed=0):
    return Simulation(scenario, BY_NAME[policy], seed).run()[0]


def test_a_seed_fixes_the_outcome():
    scenario = replace(SCENARIOS["budget"], horizon=200)

    first, again, other = (outcome(scenario, "Berth, right impact", seed) for seed in (0, 0, 1))

    assert first == again != other


def test_every_policy_finishes_a_burst_and_counting_pods_in_flight_beats_stale_metrics():
    outcomes = {name: outcome(SCENARIOS["burst"], name) for name in BY_NAME}

    assert {each.finished for each in outcomes.values()} == {1}
    assert outcomes["TOPSIS, 10 s cooldown"].mean_wait == 10 * (135 - 1) / 2
    past_worst = {name: each.seconds_past_worst for name, each in outcomes.items()}
    assert past_worst["Berth, right impact"] < past_worst["stale TOPSIS"] / 3
