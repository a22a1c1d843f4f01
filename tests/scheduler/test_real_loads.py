"""Budgets and limits under default settings, with loads that are late, missing or misleading."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kube.annotations import GROUP_LABEL
from scheduler.accounting.use import use_by_namespace
from scoring.learning.report import habits_report
from scoring.model.refusals import BudgetCause
from scoring.model.snapshot import Snapshot
from scoring.server.standing import standing
from tests.support.feed import (
    DEGREES_FOR_A_CORE,
    GPU,
    POLL,
    STEP,
    TRUE_IMPACT,
    WARM_UP,
    WATTS_FOR_A_CORE,
    WINDOW,
    Feed,
    Load,
    late,
    made_once,
    pausing,
    ramping,
    stepping,
)
from tests.support.specs import metric

pytestmark = pytest.mark.slow

BY_HAND = {"impact": TRUE_IMPACT}
CORE = Load(cores=1)
EIGHT_GPUS = {GPU: "8"}
EACH_WAY_OF_KNOWING = pytest.mark.parametrize(
    "knowing",
    [
        {},
        {"budget": {"unit": "W"}},
        {"sees": ["usage"]},
        {"sees": ["podQuery"]},
        {"budget": BY_HAND},
    ],
    ids=["query alone", "unit", "usage", "podQuery", "by hand"],
)


@EACH_WAY_OF_KNOWING
def test_a_burst_fills_a_budget_and_no_more(knowing):
    feed = Feed(**knowing)
    feed.add(60, CORE)

    feed.run(WARM_UP + 3 * WINDOW)

    assert 470 <= feed.peak <= 500


@pytest.mark.parametrize("moment", [0, 15, 25, 40, 55])
def test_a_burst_at_any_moment_of_the_first_window_is_held(moment):
    feed = Feed(budget={"impact": "auto"}).run(moment)
    feed.add(60, CORE)

    assert 470 <= feed.run(WARM_UP + 3 * WINDOW).peak <= 500


def test_no_figure_falls_while_nothing_is_observed():
    feed = Feed()
    before = feed.rig.scorer.publication(feed.rig.now).impact.on_budgets

    after = feed.run(20 * WINDOW).rig.scorer.publication(feed.rig.now).impact.on_budgets

    assert (after >= before).all()


def test_a_figure_has_a_new_version_only_when_it_changes():
    feed = Feed().run(POLL)

    def version():
        return feed.rig.scorer.publication(feed.rig.now).impact.version

    first = version()
    feed.run(2 * WINDOW)
    while_idle = version()
    feed.add(5, CORE)
    feed.run(2 * WINDOW)

    assert first == while_idle != version()


@EACH_WAY_OF_KNOWING
def test_pods_that_request_nothing_are_held(knowing):
    feed = Feed(**knowing)
    feed.add(60, Load(cores=2), requests={})

    assert 440 <= feed.run(20 * WINDOW).peak <= 500


@EACH_WAY_OF_KNOWING
@pytest.mark.parametrize(
    "shape",
    [late(140), ramping(300), pausing(after=200, seconds=150), stepping(300)],
    ids=["late", "ramping", "pausing", "stepping"],
)
def test_a_load_may_start_late_ramp_pause_or_step_up(knowing, shape):
    feed = Feed(**knowing)
    feed.add(60, Load(cores=1, shape=shape))

    assert 450 <= feed.run(30 * WINDOW).peak <= 500


@EACH_WAY_OF_KNOWING
def test_no_more_training_jobs_run_than_there_is_room_for(knowing):
    budget = {"tolerance": 8000 + 6.5 * 3280, **knowing.get("budget", {})}
    feed = Feed(**knowing | {"budget": budget}, idle=8000, nodes="abcdefghijkl", room=EIGHT_GPUS)
    for number, quiet in enumerate([67, 141, 100, 120, 80, 141] * 2):
        feed.add(1, Load(cores=8, gpus=8, shape=late(quiet)), workload=f"job{number}", owner="Job")

    assert len(feed.run(40 * WINDOW).bound()) == 6


@pytest.mark.parametrize("reason", ["ImagePullBackOff", "CrashLoopBackOff"])
def test_pods_in_a_back_off_stay_charged_and_status_names_them(reason):
    feed = Feed(idle=400, budget=BY_HAND)
    feed.add(100, Load(cores=1, starts_after=30 * WINDOW, backs_off=reason))

    named = standing(feed.run(25 * WINDOW).rig.leaders_snapshot())["notStarted"]

    assert len(feed.bound()) == 10
    assert {each["pod"]: each["node"] for each in named} == {
        f"ns/{name}": node for name, node in feed.bound().items()
    }
    assert all(each["backingOff"] for each in named)
    assert feed.run(10 * WINDOW).peak == 500


@pytest.mark.parametrize("reason", ["ImagePullBackOff", None])
def test_pods_that_start_late_and_together_are_held_with_nothing_known(reason):
    feed = Feed()
    feed.add(100, Load(cores=1, starts_after=15 * WINDOW, backs_off=reason))

    assert 300 < feed.run(20 * WINDOW).peak <= 500


@pytest.mark.parametrize("fault", ["frozen", "silent"])
def test_late_pods_stay_charged_if_their_meters_stop_before_they_show(fault):
    feed = Feed(sees=["meters"], budget=BY_HAND).run(WARM_UP)
    feed.add(60, Load(cores=1, shape=late(3 * WINDOW)))

    setattr(feed.run(2 * WINDOW), fault, {"a", "b"})

    assert feed.run(2 * WARM_UP).peak == 500


def test_a_first_pod_that_never_starts_does_not_keep_the_rest_out():
    feed = Feed()
    feed.add(1, Load(cores=0.01, starts_after=10**9), workload="stuck", nodeName="a")
    feed.add(10, CORE)

    assert len(feed.run(WARM_UP).bound("work")) == 10


@made_once
def after_idle_pods(used, windows, **knowing):
    feed = Feed(**knowing)
    feed.add(10, Load(cores=used), workload="web-5d8f7c9b6d", requests={"cpu": "1"})
    return feed.run(windows * WINDOW)


@EACH_WAY_OF_KNOWING
@pytest.mark.parametrize("workload", ["batch", "web-7c6b5f4d8b"], ids=["another", "roll-out"])
@pytest.mark.parametrize("used", [0.02, 0.3])
def test_pods_that_idle_do_not_make_the_next_ones_look_cheap(knowing, workload, used):
    feed = after_idle_pods(used, windows=25, **knowing)

    feed.add(60, CORE, workload=workload)

    assert 440 <= feed.run(10 * WINDOW).peak <= 500


@pytest.mark.parametrize("sees", [[], ["meters"], ["podQuery"]], ids=str)
@pytest.mark.parametrize("workloads", [1, 30])
def test_pods_that_idle_do_not_make_late_ones_look_cheap(sees, workloads):
    feed = after_idle_pods(0.02, windows=12, sees=sees)

    for number in range(workloads):
        load = Load(cores=1, shape=late(140))
        feed.add(30 // workloads, load, workload=f"job{number}x", owner="Job")

    assert 380 <= feed.run(WARM_UP).peak <= 500


@pytest.mark.parametrize("fail_after", [60, 200, 300])
def test_pods_that_fail_before_their_work_do_not_make_a_rerun_look_cheap(fail_after):
    feed = Feed()
    load = Load(cores=1, shape=late(fail_after + WINDOW))
    for _ in range(3):
        failing = feed.add(5, load, owner="Job", nodeName="a")
        feed.run(fail_after)
        for name in failing:
            feed.fail(name)

    feed.add(60, load, owner="Job")

    assert 350 <= feed.run(WARM_UP).peak <= 500


def test_pods_that_are_deleted_and_exit_at_once_have_not_shown_all_their_load():
    feed = Feed(sees=["usage"])
    load = Load(cores=1, shape=stepping(5 * WINDOW, first_share=0.2))
    scaled_down = feed.add(3, load, nodeName="a")
    feed.run(4 * WINDOW + POLL)
    for name in scaled_down:
        feed.rig.preempt(name)
        feed.end(name)

    feed.run(POLL).add(60, load)

    assert 350 <= feed.run(WARM_UP).peak <= 500


def test_one_pod_that_found_no_work_does_not_make_its_workload_look_cheap():
    feed = Feed(sees=["usage"])
    [idler] = feed.add(1, Load(cores=0.05), owner="Job", requests={"cpu": "1"})
    feed.run(4 * WINDOW + POLL).end(idler)

    feed.run(POLL).add(60, Load(cores=1, shape=late(2 * WINDOW)), owner="Job")

    assert 380 <= feed.run(6 * WINDOW).peak <= 500


def test_a_workload_whose_pods_are_all_deleted_young_is_learnt():
    feed = Feed()
    for _ in range(4):
        runners = feed.add(5, CORE, nodeName="a")
        feed.run(4 * WINDOW)
        for name in runners:
            feed.rig.preempt(name)
        feed.run(POLL)
        for name in runners:
            feed.end(name)

    feed.run(2 * WINDOW).add(60, CORE)

    assert 440 <= feed.run(3 * WINDOW).peak <= 500


@pytest.mark.parametrize("sees", [[], ["usage"], ["podQuery"]], ids=str)
def test_separate_jobs_that_each_use_four_times_their_request_are_held(sees):
    feed = Feed(sees=sees)
    feed.add(6, Load(cores=0.5))
    feed.run(15 * WINDOW)

    for number in range(30):
        feed.add(1, Load(cores=2), workload=f"job{number}x", owner="Job", requests={"cpu": "0.5"})

    # A quiet site takes one more on its request, since nothing is known of that job.
    assert 440 <= feed.run(10 * WINDOW).peak < 500 + 2 * WATTS_FOR_A_CORE


def test_a_node_is_not_overheated_by_a_workload_that_is_busier_than_the_last():
    feed = Feed(room={"cpu": "16"}, clusterMetrics={}, metrics={"heat": metric("degrees", 30, 80)})
    feed.add(6, Load(cores=0.02), workload="web", requests={"cpu": "1"})
    feed.run(25 * WINDOW)

    feed.add(60, CORE)

    assert 60 <= feed.run(10 * WINDOW).hottest <= 80


def test_a_pod_that_fits_with_a_quarter_to_spare_starts_at_a_quiet_site():
    feed = Feed(sees=["usage"])
    feed.add(10, CORE)
    feed.run(25 * WINDOW)

    [large] = feed.add(1, Load(cores=7), workload="large")

    assert large in feed.run(STEP).bound()


@pytest.mark.parametrize(("cores_running", "bound"), [(19, 0), (16, 1)])
def test_a_pod_that_requests_nothing_is_not_tried_out_at_a_full_site(cores_running, bound):
    feed = Feed(budget={"impact": TRUE_IMPACT})
    feed.add(cores_running, Load(1), nodeName="a")
    feed.run(WARM_UP + 2 * WINDOW).add(1, Load(2), workload="unsized", requests={})

    feed.run(WINDOW)

    assert len(feed.bound("unsized")) == bound
    assert feed.peak <= 500


def test_a_pod_that_requests_nothing_starts_at_an_empty_site_with_little_to_spare():
    feed = Feed(idle=470, budget=BY_HAND)
    feed.add(1, Load(2), requests={})

    assert len(feed.run(WINDOW).bound()) == 1


def test_what_a_resize_adds_is_in_flight():
    feed = Feed(idle=400, budget=BY_HAND)
    [grown] = feed.add(1, CORE, workload="grown")
    feed.run(2 * WARM_UP)

    feed.rig.pods[grown]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "8"
    feed.rig.show(grown)
    feed.loads[grown] = Load(cores=8)
    feed.add(20, CORE)
    feed.run(5 * WINDOW)

    assert (len(feed.bound("work")), feed.peak) == (2, 500)


@pytest.mark.parametrize("sees", [[], ["usage"]], ids=["query alone", "usage"])
def test_a_replica_goes_to_no_node_that_its_workloads_real_use_would_overheat(sees):
    heat = metric("degrees", 30, 88, impact={"perRequest": {"cpu": DEGREES_FOR_A_CORE}})
    feed = Feed(nodes="abcd", sees=sees, clusterMetrics={}, metrics={"heat": heat})
    hog = {"workload": "hog", "requests": {"cpu": "1"}}
    for node in "abc":
        feed.add(1, Load(cores=10), nodeName=node, **hog)
    feed.add(1, Load(cores=10), nodeName="d", workload="honest")
    feed.run(3 * WINDOW)

    feed.add(1, Load(cores=10), **hog)
    [modest] = feed.add(1, CORE)
    feed.run(3 * WINDOW)

    assert (len(feed.bound("hog")), modest in feed.bound(), feed.hottest) == (3, True, 84)


@pytest.mark.parametrize("sees", [["usage"], ["podQuery"], []], ids=str)
def test_a_pod_that_can_never_fit_says_so_and_blocks_nobody(sees):
    feed = Feed(idle=600, sees=sees, budget={"tolerance": 900, **BY_HAND})
    for node in "abcabcabca":
        feed.add(1, Load(cores=0.25), requests={"cpu": "2"}, nodeName=node)
    feed.run(2 * WARM_UP)

    [huge] = feed.add(1, Load(cores=40), workload="huge", priority=9)
    [tiny] = feed.add(1, Load(cores=0.1), workload="tiny")
    feed.run(STEP)

    assert tiny in feed.bound()
    assert feed.causes(huge) == [BudgetCause.NEVER_FITS]
    assert "it can never fit" in feed.rig.said(huge).message


@pytest.mark.parametrize("cores_to_spare", [1, 3, 8])
@pytest.mark.parametrize("unit", [None, "W"])
def test_a_tolerance_worth_a_few_cores_holds_with_no_history(cores_to_spare, unit):
    tolerance = 12 + 10 * cores_to_spare
    feed = Feed(idle=10, budget={"tolerance": tolerance, "unit": unit})
    feed.add(60, CORE)

    assert 10 < feed.run(10 * WINDOW).peak <= tolerance


@pytest.mark.parametrize("unit", [None, "W"])
def test_a_large_pod_starts_at_once_where_there_is_no_history(unit):
    feed = Feed(idle=8000, room=EIGHT_GPUS, budget={"tolerance": 60_000, "unit": unit})
    [job] = feed.add(1, Load(cores=32, gpus=8))

    assert job in feed.run(STEP).bound()


def test_a_pod_that_waits_for_doubt_says_that_berth_is_learning():
    feed = Feed()
    *_, last = feed.add(5, CORE)

    feed.run(STEP)

    assert feed.causes(last) == [BudgetCause.LEARNING]
    assert "Berth is still learning" in feed.rig.said(last).message


@pytest.mark.parametrize("sees", [["usage"], ["podQuery"], []], ids=str)
def test_a_watched_workload_is_charged_less_than_it_requests(sees):
    feed = Feed(sees=sees, room={"cpu": "999"}, budget=BY_HAND)
    light = {"load": Load(cores=0.5), "requests": {"cpu": "4"}}
    for _ in range(4):
        feed.add(1, **light)
        feed.run(4 * WINDOW)
    feed.run(WARM_UP)

    feed.add(60, **light)
    feed.run(STEP)

    assert len(feed.bound()) >= 25
    [habit] = habits_report(feed.rig.scorer.publication(feed.rig.now))
    assert habit["clusterMetrics"]["power"]["charged"] == pytest.approx(5, rel=0.3)
    assert feed.run(5 * WINDOW).peak <= 500


def test_pods_that_exceed_their_requests_are_spread_by_what_they_draw():
    feed = Feed(sees=["usage"], budget={"tolerance": 5000})
    [first] = feed.add(1, Load(cores=8), requests={"cpu": "100m"}, workload="hog")
    feed.run(3 * WINDOW)
    feed.add(2, Load(cores=0.5), requests={"cpu": "2"}, workload="modest")
    feed.run(WINDOW)

    later = feed.add(2, Load(cores=8), requests={"cpu": "100m"}, workload="hog")
    bound = feed.run(WINDOW).bound()

    assert len({bound[name] for name in (first, *later)}) == 3


def test_a_part_that_was_measured_on_cheap_hardware_is_charged_more_on_costly_hardware():
    impact = {**TRUE_IMPACT, "groups": {"costly": {"perRequest": {"cpu": 3 * WATTS_FOR_A_CORE}}}}
    feed = Feed(nodes="a", sees=["podQuery"], budget={"impact": impact})
    rig = feed.rig
    rig.node("b", {GROUP_LABEL: "costly"})
    [*_, last] = feed.add(20, Load(cores=0.5), requests={"cpu": "2"}, nodeName="a")
    feed.run(WARM_UP + WINDOW)

    snapshot = Snapshot(rig.scorer.publication(rig.now), rig.engine.pods.ledger, rig.now)
    demand = snapshot.demand_of(rig.engine.cluster.placed(f"ns/{last}"))

    assert snapshot.budgets.prices.charge(demand).tolist() == [pytest.approx([5, 15])]


@pytest.mark.parametrize("sees", [["podQuery"], []], ids=str)
def test_light_pods_without_requests_do_not_make_their_node_look_full(sees):
    """They teach nothing of what a core costs, so their draw cannot be put in cores."""
    feed = Feed(nodes="ab", sees=sees, budget={"unit": "W", "tolerance": 9000})
    feed.add(20, Load(cores=0.5), requests={}, nodeName="a")
    feed.run(WARM_UP + WINDOW)
    feed.add(1, Load(cores=0), workload="large", requests={"cpu": "48"}, nodeName="b")

    [plain] = feed.add(1, CORE, workload="plain")
    feed.run(STEP)

    assert feed.bound()[plain] == "a"


def test_use_by_namespace_is_within_the_reading_before_anything_is_learnt():
    feed = Feed(idle=30, budget={"unit": "W"})
    feed.add(20, CORE)
    rig = feed.run(POLL + 3 * STEP).rig
    snapshot = Snapshot(rig.scorer.publication(rig.now), rig.engine.pods.ledger, rig.now)

    [used] = use_by_namespace(snapshot).values()

    assert 0 < used == pytest.approx(snapshot.measured.budget_values[0])


def test_room_is_given_again_as_soon_as_pods_end():
    feed = Feed(budget=BY_HAND)
    feed.add(40, CORE)
    for name in list(feed.run(2 * WARM_UP).bound())[:10]:
        feed.end(name)

    feed.run(2 * WINDOW)

    assert (feed.watts(), feed.peak) == (500, 500)


arrivals = st.lists(
    st.tuples(
        st.integers(0, 20).map(STEP.__mul__),  # since the last arrival
        st.integers(1, 6),  # pods
        st.sampled_from([0.5, 1, 4]),  # cores requested
        st.sampled_from([0, 0.3, 1, 1, 1]),  # the share of that which is used
        st.integers(0, 900),  # from its bind to its start
        st.integers(0, WARM_UP),  # from its start to its load
        st.sampled_from([late, ramping]),
    ),
    min_size=4,
    max_size=20,
)


@settings(max_examples=12)
@given(arrivals)
def test_pods_that_draw_no_more_than_their_charge_never_pass_the_tolerance(arrivals):
    feed = Feed(budget=BY_HAND)

    for number, (gap, pods, cores, share, pull, warm_up, shape) in enumerate(arrivals):
        load = Load(cores=share * cores, starts_after=pull, shape=shape(warm_up or 1))
        # Each pod is a workload of its own, so that each is charged its request.
        for each in range(pods):
            feed.add(1, load, workload=f"w{number}-{each}", requests={"cpu": str(cores)})
        feed.run(gap)

    assert feed.run(30 * WINDOW).peak <= 500 + 1e-6
    assert feed.bound()


@pytest.mark.parametrize("sees", [(), ("usage",)])
@pytest.mark.parametrize("warm_up", ["2m", "10m"])
def test_a_reading_that_is_prompter_than_usual_does_not_raise_a_workloads_charge(sees, warm_up):
    feed = Feed(sees=sees, steps_behind=0, podUsage="", inFlight={"warmUp": warm_up})
    feed.add(60, Load(cores=1, starts_after=2 * STEP))

    feed.run(900)

    [habit] = habits_report(feed.rig.scorer.publication(feed.rig.now))
    assert habit["clusterMetrics"]["power"]["charged"] < 13
    assert 480 <= feed.peak <= 500


def test_pods_that_are_measured_to_be_alike_get_less_margin_for_chance():
    margins = []
    for cores in ([0.5, 0.5], [0.05, 0.95]):
        feed = Feed(sees=["usage"])
        for used in cores * 19:
            feed.add(1, Load(used), requests={"cpu": "500m"})
        feed.run(2 * WARM_UP)
        # The headroom is then for a small wave, up to a level that the reading has had.
        for name in list(feed.bound())[:6]:
            feed.end(name)
        feed.run(WINDOW)
        [margin] = feed.rig.scorer.publication(feed.rig.now).impact.first_window_margins
        margins.append(margin)

    alike, unlike = margins
    assert 1 < alike < 1.2 < unlike
