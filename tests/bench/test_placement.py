from dataclasses import replace

import numpy as np
import pytest

from bench.placement.hardware import LOADS, Traits
from bench.placement.policies import (
    BY_HAND,
    FROM_NOTHING,
    LEAST_ALLOCATED,
    QUERY_ALONE,
    QUERY_WITH_HISTORY,
    WITH_ONE_METER,
    WITH_POD_QUERY,
    WITH_USAGE,
)
from bench.placement.scenarios import LOADS as LOADS_BY_NAME
from bench.placement.scenarios import SCENARIOS
from bench.placement.shedding import SheddingSimulation
from bench.placement.simulation import Simulation
from runtime.errors import InputError

SMALL = replace(SCENARIOS["busy-pods"], nodes=6, pods=150, horizon=600)


def outcome(policy, seed=0, scenario=SMALL):
    return Simulation(scenario, policy, seed).run()[0]


def test_a_seed_fixes_the_outcome():
    scenario = replace(SMALL, horizon=120)

    first, again, other = (outcome(BY_HAND, seed, scenario) for seed in (0, 0, 1))

    assert first == again != other


def test_with_no_figures_berth_holds_what_least_allocated_breaks():
    plain, learnt = outcome(LEAST_ALLOCATED), outcome(FROM_NOTHING)

    assert (plain.peak_over_budget > 0.3, plain.seconds_too_hot > 500) == (True, True)
    assert (-0.15 < learnt.peak_over_budget < 0.02, learnt.seconds_too_hot) == (True, 0)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["vanishes", "overflows", "all stop"])
def test_a_meters_fault_neither_opens_the_budget_nor_evicts(fault):
    policy = BY_HAND._replace(has_limits=False, breach_for="15s")
    scenario = replace(SMALL, horizon=1200, pods=300, meter_fault=fault)
    simulation = SheddingSimulation(scenario, policy, seed=1)
    kinds = set()
    for at in range(0, 1200, 60):
        simulation._at(
            at, lambda: kinds.update(it.kind for _, it in simulation.scorer.measurer.faults())
        )

    judged = simulation.judge()

    assert kinds
    assert (judged.peak_over_budget < 0.02, judged.evictions - judged.needed) == (True, 0)


@pytest.mark.slow
def test_slow_meters_that_freeze_before_a_burst_do_not_open_the_budget():
    scenario = replace(SMALL, meter_fault="all are slow, and freeze")

    assert outcome(QUERY_WITH_HISTORY, 160, scenario).peak_over_budget < 0.02


@pytest.mark.slow
def test_a_draw_that_the_fit_puts_down_to_memory_is_still_charged():
    scenario = replace(SCENARIOS["busy-pods"], horizon=300)

    assert outcome(FROM_NOTHING, 16003, scenario).peak_over_budget < 0.02


@pytest.mark.slow
def test_a_wave_to_a_level_that_history_never_reached_is_held():
    scenario = replace(LOADS_BY_NAME["ordinary"], horizon=300)

    assert outcome(QUERY_WITH_HISTORY, 702, scenario).peak_over_budget < 0.02


@pytest.mark.slow
@pytest.mark.parametrize("seed", [804, 1001])
def test_pods_that_seem_to_exceed_the_first_guess_stay_in_doubt(seed):
    scenario = replace(LOADS_BY_NAME["far-more"], horizon=200)

    assert outcome(QUERY_ALONE, seed, scenario).peak_over_budget < 0.02


@pytest.mark.slow
@pytest.mark.parametrize(
    ("load", "policy", "seed", "horizon"),
    [
        pytest.param("far-more", QUERY_ALONE, 900, 220, id="a costly class that had no pod yet"),
        pytest.param("some-far-more", QUERY_WITH_HISTORY, 900, 240, id="a small, busy last wave"),
        pytest.param("late", QUERY_ALONE, 915, 800, id="a class that late loads make look cheap"),
        pytest.param("ramping", QUERY_ALONE, 2001, 850, id="the first pods are on cheap nodes"),
        pytest.param("ramping", QUERY_ALONE, 3000, 700, id="a ramp that passes for a small step"),
        pytest.param("late", QUERY_ALONE, 6001, 900, id="late loads on a costly class"),
        pytest.param("far-less", QUERY_WITH_HISTORY, 6003, 120, id="classes that showed no gain"),
        pytest.param("late-newcomer", QUERY_WITH_HISTORY, 6001, 900, id="late after idle pods"),
        pytest.param("pausing", QUERY_ALONE, 7004, 950, id="pods that pause in turn"),
        pytest.param("stepping", WITH_USAGE, 8002, 700, id="a second phase on a steep curve"),
        pytest.param("stepping", WITH_USAGE, 16003, 750, id="a first phase put down to memory"),
        pytest.param("late", WITH_ONE_METER, 8002, 1000, id="workloads that a meter cannot part"),
        pytest.param("rising", QUERY_ALONE, 9001, 1050, id="a first wave too faint to show a rise"),
        pytest.param("stepping", WITH_ONE_METER, 9001, 1200, id="a second wave that outnumbers it"),
        pytest.param("stepping", QUERY_ALONE, 105, 800, id="a light first phase"),
        pytest.param("back-off", QUERY_ALONE, 901, 600, id="pods that were held up start together"),
        pytest.param("back-off", QUERY_ALONE, 13000, 630, id="and take it to a new level"),
        pytest.param("late", WITH_POD_QUERY, 13001, 930, id="late parts on a steep curve"),
        pytest.param("some-far-more", WITH_POD_QUERY, 15000, 480, id="parts on a class in doubt"),
        pytest.param("gpu-stepping", QUERY_ALONE, 16003, 800, id="a second phase as it begins"),
        pytest.param("gpu-mixed", QUERY_ALONE, 915, 700, id="the first jobs are all light"),
        pytest.param("gpu-mixed", QUERY_ALONE, 10002, 1700, id="some job is always paused"),
    ],
)
def test_a_wave_that_is_unlike_the_last_is_held(load, policy, seed, horizon):
    scenario = replace(LOADS_BY_NAME[load], horizon=horizon)

    assert outcome(policy, seed, scenario).peak_over_budget < 0.02


def test_the_model_has_the_traits_of_measured_hardware_and_jobs():
    rng, traits = np.random.default_rng(0), Traits()
    curves = [kind.watts for _ in range(100) for kind in traits.hardware(rng)]
    jobs = [traits.use(rng, 480) for _ in range(1000)]

    low_by = [1 - np.polyfit(LOADS[1:5], each[1:5], 1).sum() / each[-1] for each in curves]
    starts = np.array([each[0] for each in jobs])
    assert np.median(low_by) == pytest.approx(0.2, abs=0.02)
    assert ((starts < 0.1).mean(), (starts > 0.9).mean()) == pytest.approx((0.43, 0.34), abs=0.04)
    assert 0.05 < np.mean([np.ptp(each) > 0.25 for each in jobs]) < 0.15


def test_measured_files_are_read_as_people_save_them_and_mistakes_are_named(tmp_path):
    columns = ", ".join(f"watts_{10 * step}" for step in range(11))
    curves = f"\ufeff{columns}\r\n{', '.join(map(str, range(1, 12)))}\r\n\r\n"
    (tmp_path / "specpower_curves.csv").write_text(curves)
    (jobs := tmp_path / "surf_jobs_cpu.csv").write_text("cpu_percent_every_30s\n0 50\n")

    traits = Traits.read(tmp_path)

    assert list(traits.curves[0]) == list(range(1, 12))
    assert list(traits.use(np.random.default_rng(0), 60)) == [0, 0.5, 0]
    jobs.write_text("cpu_percent_every_30s\n0 50\nhalf\n")
    with pytest.raises(InputError, match=r"surf_jobs_cpu.csv:3: .*half"):
        Traits.read(tmp_path)
    jobs.write_text("cpu_percent_every_30s\n")
    with pytest.raises(InputError, match="has no rows"):
        Traits.read(tmp_path)
