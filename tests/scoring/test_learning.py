"""The learner on made-up plants whose true figures are known."""

import math
from collections import deque

import numpy as np
import pytest

from berth.sandbox import objects
from kube.objects import workload_of
from runtime.errors import InputError
from scoring.learning.estimator import Estimator
from scoring.learning.report import impact_report
from scoring.model.fleet import Node
from scoring.model.hardware import MOST_CLASSES
from tests.support.rig import Rig
from tests.support.snapshots import config_of, demand, pod_info, result_of, snapshot_of, state_of
from tests.support.specs import metric

GPU = "example.com/gpu"
NODES = [f"n{number}" for number in range(6)]
BUDGET = {"power": {"query": "power", "tolerance": 900}}


def machine(name, group):
    return objects.node(name, {"happyedge.io/group": group}, allocatable={GPU: "4"})


class Plant:
    """Two kinds of eight-core node. `temp` follows `response(cores)` with a lag."""

    def __init__(self, *, seed=0, pace=1, lag=60, temp=None, usage=None, **args):
        self.usage = usage or {"cpu": "cores"}
        config = config_of(
            scrapeInterval=f"{15 / pace}s",
            inFlight={"impact": "auto", "window": f"{60 / pace}s", "usage": self.usage},
            **{"metrics": {"temp": temp or metric("temp", 30, 80)}, **args},
        )
        self.state = state_of(config, map(machine, NODES, "aaabbb"))
        self.estimator, self.rng = Estimator(self.state.view), np.random.default_rng(seed)
        self.gains, self.kept = np.repeat([5.0, 2.0], 3), math.exp(-15 / lag) if lag else 0
        self.steps, self.cores, self.temp = 0, np.ones(6), None
        self.response = lambda cores: 30 + self.gains * cores
        self.sensor = lambda temp: temp + self.rng.normal(0, 0.2, 6)
        self.more, self.meter = dict, float

    def wander(self, low=0, high=4):
        return np.where(self.rng.random(6) < 0.15, self.rng.uniform(low, high, 6), self.cores)

    def run(self, steps, load=None):
        for _ in range(steps):
            self.cores = (load or self.wander)()
            steady = self.response(self.cores)
            self.temp = steady if self.temp is None else steady + self.kept * (self.temp - steady)
            readings = {
                "temp": self.sensor(self.temp),
                self.usage["cpu"]: self.cores,
                **self.more(),
            }
            results = {q: result_of(dict(zip(NODES, v, strict=True))) for q, v in readings.items()}
            watts = self.meter(100 + 3 * self.gains @ self.cores + self.rng.normal(0, 0.5))
            self.state.set_results(self.state.config, {**results, "power": result_of(watts)})
            self.steps += 1
            now = self.steps * self.estimator.step
            self.state.learnt = self.state.estimate(self.estimator, now, self.state.ledger)()
        return self

    def learnt(self, name="temp", section="metrics"):
        report = impact_report(self.state.view, self.estimator.knowledge)
        return [entry for _, entry in sorted(report[section][name].items())]

    def watts_charged(self):
        return 1000 * self.state.publication(0).impact.on_budgets[1, 0]

    def charges(self, requests=None):
        """What a pod adds to `temp`, by node."""
        snapshot = snapshot_of(self.state)
        amounts = demand(snapshot, {"memory": 0, **(requests or {"cpu": 1000})}).requests
        return amounts @ snapshot.impact.on_metrics[:, 0]


@pytest.mark.parametrize("pace", [1, 10])
@pytest.mark.parametrize("lag", [0, 30, 90])
def test_each_kinds_gain_and_lag_are_found_at_any_pace(pace, lag):
    plant = Plant(pace=pace, lag=lag, clusterMetrics=BUDGET).run(80)

    for heat, power, gain in zip(
        plant.learnt(), plant.learnt("power", "clusterMetrics"), (5, 2), strict=True
    ):
        assert heat["perRequest"]["cpu"]["likely"] == pytest.approx(gain, rel=0.05)
        assert power["perRequest"]["cpu"]["likely"] == pytest.approx(3 * gain, rel=0.05)
        assert (heat["lagSeconds"], power["lagSeconds"]) == (lag / pace, 0)
        assert heat["perRequest"]["cpu"]["sure"]
    assert plant.state.publication(0).impact.windows[0, 0] == max(60, 30 + 2.5 * lag) / pace


@pytest.mark.parametrize("seed", range(4))
def test_it_errs_high_at_every_step_and_then_comes_close(seed):
    plant = Plant(seed=seed, lag=90)

    charges = np.array([plant.run(1).charges() for _ in range(60)]) / plant.gains

    assert (charges.min() > 0.95, charges[-1].max() < 1.3) == (True, True), charges


def test_usage_that_is_an_average_does_not_hide_an_instant_gain():
    plant, past = Plant(lag=0, usage={"cpu": "rate(busy[2m])"}), []

    def averaged():
        past.append(plant.cores + plant.rng.uniform(0, 1e-3, 6))  # No real counter is steady.
        return {"rate(busy[2m])": np.mean(past[-7:], axis=0)}  # Eight samples span seven scrapes.

    plant.more = averaged
    [first, _] = plant.run(60).learnt()

    assert (round(first["perRequest"]["cpu"]["likely"], 1), first["lagSeconds"]) == (5, 0)


@pytest.mark.parametrize("behind", ["usage", "meter"])
@pytest.mark.parametrize("share_of_steps", [0.15, 0.5, 1])
@pytest.mark.slow
def test_a_query_that_is_a_scrape_behind_does_not_lower_a_budgets_charge(behind, share_of_steps):
    plant = Plant(lag=0, clusterMetrics=BUDGET)
    last_two = deque(maxlen=2)

    def at_times_the_last(value):
        last_two.append(value)
        return last_two[0] if plant.rng.random() < share_of_steps else value

    if behind == "usage":
        plant.more = lambda: {"cores": at_times_the_last(plant.cores)}
    else:
        plant.meter = at_times_the_last
    plant.gains[:] = 5

    assert 15 <= plant.run(120).watts_charged().min() <= 30


@pytest.mark.parametrize(("steps_behind", "steps_in_a_scrape"), [(2, 1), (4, 1), (0, 4), (1, 4)])
@pytest.mark.slow
def test_usage_that_is_far_behind_does_not_make_load_free(steps_behind, steps_in_a_scrape):
    plant = Plant(lag=0, clusterMetrics=BUDGET)
    plant.gains[:] = 5
    past = []

    def as_last_scraped():
        past.append(plant.cores)
        step = max(len(past) - 1 - steps_behind, 0)
        return {"cores": past[step - step % steps_in_a_scrape]}

    plant.more = as_last_scraped

    assert 15 <= plant.run(120).watts_charged().min() <= 30


@pytest.mark.parametrize("seed", range(3))
def test_the_noise_of_idle_nodes_teaches_no_gain(seed):
    plant = Plant(seed=seed, lag=0, clusterMetrics=BUDGET)
    plant.meter = lambda watts: watts + plant.rng.normal(0, 3)

    plant.run(20, lambda: 1 + plant.rng.uniform(0, 1e-3, 6))

    assert not plant.state.publication(0).impact.likely_on_budgets.any()


def test_memory_and_devices_are_told_apart_from_cpu():
    plant, used = Plant(lag=0, usage={"cpu": "cores", "memory": "gib", GPU: "gpus"}), {}

    def response(cores):
        used.update(gib=plant.rng.uniform(0, 8, 6), gpus=plant.rng.integers(0, 3, 6))
        return 30 + cores + 0.5 * used["gib"] + 9 * used["gpus"]

    plant.response, plant.more = response, used.copy
    plant.run(60)

    charges = [
        plant.charges(each)[0]
        for each in ({"cpu": 1000}, {"cpu": 2, "memory": 2**30}, {"cpu": 2, GPU: 1})
    ]
    assert charges == pytest.approx([1.1, 0.55, 9.5], rel=0.06)


def test_where_higher_is_better_load_is_charged_downward():
    plant = Plant(temp=metric("temp", 80, 30))
    plant.response = lambda cores: 80 - plant.gains * cores

    assert plant.run(60).charges() == pytest.approx(-1.1 * plant.gains, rel=0.1)


@pytest.mark.parametrize("response", [lambda _: np.full(6, 50.0), lambda cores: 50 - cores])
@pytest.mark.parametrize("noise", [0, 1])
def test_a_metric_that_load_does_not_worsen_ends_with_no_impact(response, noise):
    plant = Plant()
    plant.response, plant.sensor = response, lambda temp: temp + plant.rng.normal(0, noise, 6)

    assert not plant.run(120).charges().any()


def throttle(plant):
    plant.response = lambda cores: 30 + plant.gains * np.minimum(cores, 4)
    plant.cores = np.full(6, 6.0)
    return lambda: plant.wander(5, 8)


def warm(plant):
    plant.response = lambda cores: 30 + plant.gains * cores + plant.steps / 20


def stick(plant):
    last = plant.temp.round()
    plant.sensor = lambda _: last


def jump(plant):
    plant.sensor = lambda temp: temp + plant.rng.choice([0, -20, 9999], 6, p=[0.96, 0.02, 0.02])


def drop_out(plant):
    plant.sensor = lambda temp: np.where(plant.rng.random(6) < 0.3, np.nan, temp)


def lose_usage(plant):
    plant.more = lambda: {"cores": np.where(plant.rng.random(6) < 0.3, np.nan, plant.cores)}


def idle(plant):
    return lambda: np.ones(6)


@pytest.mark.slow
@pytest.mark.parametrize("fault", [throttle, warm, stick, jump, drop_out, lose_usage, idle])
def test_an_hour_of_a_fault_neither_frees_load_nor_loses_the_figure(fault):
    plant = Plant().run(60)

    charges = plant.run(240, fault(plant)).charges() / plant.gains

    assert (charges.min() > 0.9, charges.max() < 2.5) == (True, True), charges


def test_a_node_seen_only_while_it_throttles_is_not_free_once_it_is_idle():
    plant = Plant()
    plant.run(120, throttle(plant))

    for _ in range(10):
        assert (plant.run(1, lambda: np.zeros(6)).charges() > 0.9 * plant.gains).all()


@pytest.mark.parametrize("period", [8, 20, 30])
@pytest.mark.slow
def test_a_slow_meter_does_not_make_load_free(period):
    plant, shown = Plant(clusterMetrics=BUDGET), {}
    plant.meter = lambda watts: shown.setdefault(plant.steps // period, watts)

    charges = np.array([plant.run(1).watts_charged() for _ in range(120)])

    assert (charges / (3 * plant.gains)).min() > 0.5


@pytest.mark.parametrize(
    "glitch", [{"usage": 50}, {"usage": -1e200}, {"meter": 65535}, {"meter": 1e200}]
)
@pytest.mark.slow
def test_one_absurd_reading_changes_nothing(glitch):
    plant = Plant(clusterMetrics=BUDGET).run(80)
    plant.more = lambda: {"cores": np.append(glitch.get("usage", plant.cores[0]), plant.cores[1:])}
    plant.meter = lambda watts: glitch.get("meter", watts)
    plant.run(1)
    plant.more, plant.meter = dict, float

    assert plant.run(10).watts_charged() == pytest.approx(3.3 * plant.gains, rel=0.1)


def test_nothing_is_learnt_from_a_meter_that_reads_0():
    plant = Plant(clusterMetrics=BUDGET).run(80)
    before = plant.watts_charged()

    plant.meter = lambda _: 0.0

    assert plant.run(120).watts_charged() == pytest.approx(before)


def test_memory_that_was_never_seen_to_vary_is_not_taken_to_be_free():
    charges = Plant().run(60).charges({"cpu": 2, "memory": 16 * 2**30})

    assert charges == pytest.approx([105] * 6, abs=0.02)


def test_failed_fans_raise_the_figure():
    plant = Plant().run(60)
    plant.gains = 2 * plant.gains

    assert (plant.run(240).charges() / plant.gains).min() > 0.9


def test_loads_that_move_together_leave_a_budgets_charge_high_but_bounded():
    plant = Plant(clusterMetrics=BUDGET)

    plant.run(120, lambda: np.full(6, 1.0 + 2 * (plant.steps // 8 % 2)))

    for entry, gain in zip(plant.learnt("power", "clusterMetrics"), (15, 6), strict=True):
        assert gain <= entry["perRequest"]["cpu"]["cautious"] < 23


def test_a_new_node_starts_with_its_kinds_figures_and_a_new_kind_slowly():
    plant = Plant().run(60)
    for name, group in (("o-known", "b"), ("p-strange", "c")):
        plant.state.set_node(name, Node.parse(machine(name, group)))

    before, after = plant.charges(), plant.run(5).charges()

    assert (before[6], before[7]) == (before[5], pytest.approx(1.05 * 100 / 8))
    assert after == pytest.approx(before, rel=0.1)


def test_rare_kinds_share_one_figure_so_that_the_cost_is_bounded():
    plant = Plant(clusterMetrics=BUDGET)
    for number in range(2 * MOST_CLASSES):
        plant.state.set_node(f"x{number}", Node.parse(machine(f"x{number}", f"g{number}")))

    numbers = plant.run(3).estimator.knowledge.class_numbers

    assert (len(numbers), max(numbers.values())) == (2 + 2 * MOST_CLASSES, MOST_CLASSES - 1)
    plant.state.set_node("z", Node.parse(objects.node("z", allocatable={"cpu": "128"})))
    assert len(set(plant.run(1).watts_charged()[-2:])) == 1
    for number in range(2 * MOST_CLASSES):
        plant.state.set_node(f"x{number}", None)
    assert not plant.estimator.fits(plant.state.view)


def test_requests_stand_in_where_usage_gives_nothing():
    plant = Plant(lag=30)
    plant.more = lambda: {"cores": np.full(6, np.nan)}

    def load():
        """One-core pods start and end, up to four on a node."""
        now = (plant.steps + 0.5) * 15
        cores = plant.wander(0, 4).round()
        for node, before, after in zip(NODES, plant.cores, cores, strict=True):
            for number in range(int(after), int(before)):
                plant.state.set_pod(f"{node}-{number}", None, now)
            for number in range(int(before), int(after)):
                pod = pod_info(f"{node}-{number}", node, {"cpu": 1000}, "", now, running_since=now)
                plant.state.set_pod(pod.key, pod, now)
        return cores

    plant.cores = np.zeros(6)

    charges = plant.run(120, load).charges() / plant.gains

    assert (charges.min() > 0.95, charges.max() < 1.3) == (True, True), charges


def test_a_workload_is_charged_what_it_is_seen_to_use_until_it_is_forgotten():
    plant = Plant().run(5, lambda: np.ones(6))
    for number, node in enumerate(NODES):
        now, workload = (plant.steps + 0.5) * 15, "ns/hog" if number % 2 else "ns/modest"
        requests = {} if number % 2 else {"cpu": 2000}
        pod = pod_info(node, node, requests, "", now, running_since=now, workload=workload)
        plant.state.set_pod(node, pod, now)
        plant.run(5, lambda n=number: 1 + 1.5 * (np.arange(6) <= n))
    assert plant.state.publication(0).habits.uses == {"ns/hog": {"cpu": 1500}}

    plant.state.set_pod("new", pod_info("new", "n0", {}, "", 1e6, workload="ns/hog"), 1e6)
    snapshot = snapshot_of(plant.state, 1e6)
    assert (snapshot.allocation.arriving[0, 0], demand(snapshot, {}, "ns/hog").requests[1]) == (
        1500,
        1500,
    )
    assert plant.run(250, lambda: plant.cores).state.publication(0).habits.uses == {}


@pytest.mark.parametrize(
    ("kind", "name", "workload"),
    [
        ("ReplicaSet", "web-5d4f8c9b7", "web"),
        ("Job", "sum-29051234", "sum"),
        ("Job", "a-import", "a-import"),
    ],
)
def test_a_workload_outlasts_roll_outs_and_runs(kind, name, workload):
    owner = {"kind": kind, "name": name, "controller": True}

    assert (
        workload_of({"metadata": {"namespace": "ns", "ownerReferences": [owner]}})
        == f"ns/{workload}"
    )


@pytest.mark.parametrize("section", ["metrics", "clusterMetrics"])
def test_knowing_nothing_it_lets_one_pod_in_though_small_ones_are_in_flight(section):
    source = metric("m") if section == "metrics" else {"query": "m", "tolerance": 100, "unit": "W"}
    rig = Rig("a", config=config_of(**{section: {"m": source}}), m={"a": 70})
    for number in range(5):
        rig.see(f"small{number}", requests={"cpu": "2m", "memory": "1"}, nodeName="a")

    for name in ("large", "larger"):
        rig.see(name, requests={"cpu": "3"})

    assert {"large", "larger"} & rig.bound().keys() == {"large"}


@pytest.mark.parametrize(
    ("in_flight", "impact", "is_auto"),
    [
        ({}, None, True),
        ({"impact": "none"}, None, False),
        ({"impact": "none"}, "auto", True),
        ({}, "auto", True),
        ({"impact": "auto"}, None, True),
        ({"impact": "auto"}, {}, False),
        ({"impact": "auto"}, {"perPod": 1}, False),
        ({"window": "0s"}, "auto", False),
    ],
)
def test_it_acts_only_under_auto(in_flight, impact, is_auto):
    config = config_of(inFlight=in_flight, metrics={"m": metric("m", impact=impact)})
    state = state_of(config, ["a"], m={"a": 1})
    state.learnt = (
        state.estimate(Estimator(state.view), 0, state.ledger)()
        if "window" not in in_flight
        else state.learnt
    )

    assert (state.publication(0).impact is not state.view.impact) == is_auto


def test_a_scorer_that_nobody_asks_still_remembers_how_pods_ended():
    state = state_of(config_of(metrics={"m": metric("m")}), ["a"], m={"a": 1})
    state.estimate(Estimator(state.view), 0, state.ledger)()
    for name, ends_at in (("first", 10), ("second", 12)):
        state.ledger.set(name, pod_info(name, "a", {}, running_since=0), 0)
        state.ledger.set_succeeded(name, name, ends_at)

    assert state.ledger.running(["cpu"], window_ago=0).endings.keys() == {"first", "second"}


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (
            {"metrics": {"m": metric("m", impact="atuo")}},
            'm.impact: "atuo" is no impact; write auto',
        ),
        ({"inFlight": {"impact": True}}, "inFlight.impact: true is not allowed; it must be 'auto'"),
        ({"inFlight": {"usage": {"cpus": "q"}}}, 'usage.cpus: "cpus" is not a resource; use cpu'),
    ],
)
def test_mistakes_are_named(args, words):
    with pytest.raises(InputError, match=words):
        config_of(**args)


def test_requests_count_from_the_step_at_which_history_ends():
    plant = Plant()
    plant.state.ledger.set("old", pod_info("old", "n0", {"memory": 2**33}, "", 0, 0), 0)
    ledger, plant.state.ledger = plant.state.ledger, None
    plant.run(60)
    plant.state.ledger = ledger
    guess = plant.charges({"cpu": 2, "memory": 2**30})[0]

    plant.run(1)
    ledger.set("new", pod_info("new", "n1", {"memory": 2**33}, "", 0, 0), 0)
    plant.run(1)

    assert plant.charges({"cpu": 2, "memory": 2**30})[0] < guess / 2
