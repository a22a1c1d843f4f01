"""Throttling in a closed loop. Twenty one-core pods fill 500 W, over 300 W of idle."""

import copy
import weakref

import pytest

from kube.objects import format_time
from kube.throttled import Size, sizes_of
from scheduler.commands import Direction
from scheduler.shedding.overloads import Overloads
from scheduler.shedding.throttling.feedback import Feedback
from scoring.metrics.results import Result
from scoring.model.refusals import BudgetCause
from tests.support.feed import GPU, POLL, STEP, TRUE_IMPACT, WINDOW, Feed, Load, made_once
from tests.support.rig import EPOCH
from tests.support.snapshots import config_of
from tests.support.specs import metric

OPTED_IN = {"berth.dev/throttle": "25%"}
SETTLED = 900

pytestmark = pytest.mark.slow


def site(on_breach="throttle", impact=TRUE_IMPACT, budget=None, **args):
    power = {"toleranceQuery": "supply", "impact": impact, **(budget or {})}
    return Feed(budget=power, onBreach=on_breach, **args)


def running(feed, count, cores=1, annotations=OPTED_IN, **fields):
    """Bound by some scheduler, spread over the nodes."""
    names = []
    for number in range(count):
        node = feed.nodes[number % len(feed.nodes)]
        names += feed.add(1, Load(cores), annotations=annotations, nodeName=node, **fields)
    return names


@made_once
def full_site(**args):
    feed = site(**args)
    running(feed, 20)
    return feed.run(SETTLED)


def watts_over(feed, seconds):
    return [feed.run(STEP).watts() for _ in range(seconds // STEP)]


def seconds_over(watts, supply):
    return STEP * len([each for each in watts if each > supply])


def said(feed):
    return feed.rig.breaches[-1][1]


def test_a_cut_is_met_after_two_readings_evenly_and_no_pod_goes():
    feed = full_site(on_breach="evict")
    feed.supply = 430

    watts = watts_over(feed, 1200)

    assert seconds_over(watts, 430) <= 3 * POLL
    assert 410 <= watts[-1] <= 430
    assert len({feed.limit_of(name) for name in feed.loads}) == 1
    assert (feed.rig.evicted, len(feed.throttled())) == ([], 20)


def test_one_reading_over_slows_nothing():
    feed = full_site()
    feed.supply = 430
    feed.run(POLL).supply = 500

    assert feed.run(300).rig.resizes == []


def test_the_lowest_priority_is_slowed_first_and_restored_last():
    feed = site()
    low = running(feed, 10, priority=-1, workload="low")
    high = running(feed, 10, priority=5, workload="high")

    feed.run(SETTLED).supply = 450
    assert feed.run(300).throttled() == set(low)

    feed.supply = 380
    assert feed.run(300).throttled() == {*low, *high}
    assert {feed.limit_of(name) for name in low} == {0.25}

    feed.supply = 450
    assert feed.run(600).throttled() == set(low)


@pytest.mark.parametrize("watts_for_a_core", [None, 2, 20, 50])
@pytest.mark.parametrize(("requests", "uses"), [(1, 1), (2, 1), (0.5, 1)])
def test_it_converges_and_stays_however_wrong_the_impact_is(watts_for_a_core, requests, uses):
    feed = site(impact=watts_for_a_core and {"perRequest": {"cpu": watts_for_a_core}})
    running(feed, 20, uses, requests={"cpu": str(requests)})
    feed.run(SETTLED).supply = 430

    early = watts_over(feed, 1200)
    writes = len(feed.rig.resizes)
    late = watts_over(feed, 900)

    assert seconds_over(early, 430) <= 4 * WINDOW
    assert 405 <= min(late) <= max(late) <= 430
    assert len(feed.rig.resizes) == writes

    feed.supply = 500
    assert feed.run(600).throttled() == set()
    assert feed.watts() == 500


def test_pods_that_grew_busier_while_throttled_are_not_let_go_all_at_once():
    feed = site(on_breach="evict", sees=["usage"])
    names = running(feed, 20, 0.5, requests={"cpu": "1"})
    feed.supply = 400
    feed.run(SETTLED).supply = 370
    feed.run(300).loads |= dict.fromkeys(names, Load(1))
    feed.supply = 405

    assert max(watts_over(feed, 1200)) <= 1.05 * 405
    assert feed.rig.evicted == []


@pytest.mark.parametrize("after", [POLL, WINDOW])
def test_a_pod_that_ends_beside_a_raise_does_not_make_raises_look_free(after):
    feed = site()
    running(feed, 16)
    others = running(feed, 2, 2, annotations={}, workload="other")
    feed.run(SETTLED).supply = 390
    feed.run(600).supply = 415

    feed.run(after).end(others[0])

    assert max(watts_over(feed, 900)) <= 415


@pytest.mark.parametrize("supply", [430, 470])
def test_a_silent_meter_makes_no_room_for_throttled_pods(supply):
    feed = full_site(sees=["meters"])
    feed.supply = 430
    feed.run(600).silent = {"c"}
    feed.supply = supply

    assert max(watts_over(feed, 900)) <= supply

    feed.silent = set()
    feed.supply = 500
    assert feed.run(600).throttled() == set()


@pytest.mark.parametrize("supply", [475, 495])
def test_a_new_leader_does_not_restore_pods_that_only_nearly_fit(supply):
    feed = full_site()
    feed.supply = 430
    feed.run(600).supply = supply
    feed.rig.fail_over()

    assert max(watts_over(feed, 900)) <= supply


def test_neither_a_meter_that_returns_nor_an_early_rise_is_taken_for_a_raise_that_has_shown():
    rig = site().rig
    sound = Overloads(rig.scorer.publication(rig.now)).at_site(0)._replace(window=WINDOW)
    feedback = Feedback()

    feedback.note_raise({"pod": 10}, sound._replace(value=200, surplus=100), room=20, now=0)

    risen = sound._replace(value=310)
    assert feedback.rise_to_come(sound._replace(value=300)) == 10
    assert feedback.rise_to_come(risen) == 0
    assert [feedback.newest_rise(risen, now) for now in (POLL, WINDOW)] == [10, 0]


def test_a_meter_that_freezes_as_pods_are_raised_does_not_make_raises_look_free():
    feed = full_site(sees=["meters"])
    feed.supply = 400
    feed.run(600).supply = 440
    feed.frozen = set(feed.nodes)

    assert max(watts_over(feed, 600)) <= 440


@pytest.mark.parametrize("has_a_new_leader", [False, True])
def test_a_raise_behind_a_meter_that_has_just_frozen_is_not_given_away_again(has_a_new_leader):
    feed = full_site(sees=["meters"])
    feed.supply = 400
    feed.run(600).frozen = {"a"}
    feed.supply = 600
    feed.run(WINDOW)
    if has_a_new_leader:
        feed.rig.fail_over()
    feed.add(20, Load(1), workload="later")

    watts = watts_over(feed, 1200)

    assert 540 <= max(watts) <= 600


def test_pods_do_not_fit_as_before_once_another_has_come():
    feed = full_site()
    feed.supply = 430
    feed.run(600).add(1, Load(0.5), workload="urgent", priority=10)
    feed.run(600).supply = 500

    assert len(feed.bound("urgent")) == 1
    assert max(watts_over(feed, 900)) <= 500


def test_pods_are_restored_in_steps_to_their_own_requests():
    feed = full_site()
    feed.supply = 360
    feed.run(300).supply = 500

    watts = watts_over(feed, 300)

    assert len(set(watts)) > 2
    assert watts == sorted(watts)
    assert feed.throttled() == set()
    for pod in feed.rig.pods.values():
        assert sizes_of(pod) == {"app": Size(request=1000, limit=64_000)}
        assert pod["metadata"]["annotations"] == OPTED_IN


def test_room_goes_to_throttled_pods_before_waiting_ones_of_their_priority():
    feed = full_site()
    feed.supply = 400
    feed.run(300)
    waiting = feed.add(5, Load(1), workload="new")
    feed.supply = 470
    feed.run(600)
    assert feed.bound("new") == {}
    assert BudgetCause.THROTTLED in feed.causes(waiting[0])

    feed.supply = 530
    assert max(watts_over(feed, 900)) <= 530
    assert (feed.throttled(), len(feed.bound("new"))) == (set(), 3)


def test_room_that_a_lowered_request_frees_on_a_node_is_not_given_away():
    feed = site(nodes="a", room={"cpu": "20"}, budget={"exemptPriority": 100})
    running(feed, 20)
    feed.run(SETTLED).supply = 400
    feed.run(300).add(1, Load(1), workload="exempt", priority=100)

    assert feed.run(60).bound("exempt") == {}


def test_a_waiting_pod_of_higher_priority_gets_its_room_by_throttling():
    feed = full_site(on_breach="evict")
    feed.add(1, Load(4), workload="urgent", priority=10)

    assert max(watts_over(feed, 900)) <= 500
    assert (len(feed.bound("urgent")), feed.rig.evicted) == (1, [])


def test_no_pod_is_slowed_for_a_waiting_pod_that_would_still_not_fit():
    feed = full_site()
    feed.add(1, Load(18), workload="urgent", priority=10)

    assert feed.run(600).rig.resizes == []


def test_eviction_takes_only_what_throttling_cannot_bring():
    feed = site("evict")
    running(feed, 8)
    running(feed, 12, annotations={}, workload="fixed")
    feed.run(SETTLED).supply = 410

    watts = watts_over(feed, 600)

    assert 3 <= len(feed.rig.evicted) <= 4
    assert 390 <= watts[-1] <= 410


@pytest.mark.parametrize("supply", [352, 365, 375])
def test_no_pod_goes_for_a_fall_that_throttling_only_just_meets(supply):
    feed = full_site(on_breach="evict", breachFor="0s")
    feed.supply = supply

    assert watts_over(feed, 600)[-1] <= supply
    assert feed.rig.evicted == []


def test_small_pods_are_slowed_though_each_has_little_to_give():
    feed = site("evict", idle=1, budget={"tolerance": 52})
    running(feed, 250, 0.02, annotations={"berth.dev/throttle": "10%"})
    feed.run(SETTLED).supply = 50.9

    assert watts_over(feed, 600)[-1] <= 50.9
    assert feed.rig.evicted == []


def test_a_sidecar_at_the_least_limit_does_not_hold_up_eviction():
    feed = site("evict")
    sidecar = {"name": "proxy", "resources": {"requests": {"cpu": "20m"}}}
    for name in running(feed, 19):
        feed.rig.pods[name]["spec"]["containers"].append(copy.deepcopy(sidecar))
        feed.rig.show(name)
    feed.run(SETTLED).supply = 335

    assert watts_over(feed, 900)[-1] <= 335


def test_under_throttle_nothing_is_evicted_even_when_it_is_not_enough():
    feed = full_site()
    feed.supply = 320

    assert feed.run(600).watts() == 350
    assert feed.rig.evicted == []
    assert "onBreach: evict would take" in said(feed)


def test_a_report_says_what_throttling_would_do():
    feed = full_site(on_breach="report")
    feed.supply = 430

    assert feed.run(600).rig.resizes == []
    assert "onBreach: throttle would slow ns/work-000" in said(feed)


def test_a_hot_node_is_cooled_and_only_its_pods_are_slowed():
    limit = {"degrees": metric("degrees", 40, 70, impact={"perRequest": {"cpu": 4}})}
    feed = site(metrics=limit, nodes="ab")
    hot = feed.add(10, Load(1), annotations=OPTED_IN, nodeName="a")
    feed.add(2, Load(1), annotations=OPTED_IN, nodeName="b")

    assert feed.run(SETTLED).throttled() == set(hot)
    assert 68 <= 40 + 4 * sum(map(feed.limit_of, hot)) <= 70

    for name in hot[:4]:
        feed.end(name)
    assert feed.run(600).throttled() == set()


def test_a_new_leader_keeps_pods_throttled_while_the_cut_lasts_and_then_restores_them():
    feed = full_site()
    feed.supply = 430
    feed.run(300).rig.fail_over()

    assert max(watts_over(feed, 600)) <= 430
    feed.supply = 500
    assert feed.run(300).throttled() == set()


def test_a_config_that_no_longer_throttles_restores_every_pod():
    feed = full_site()
    feed.supply = 430
    feed.run(300)

    power = {"query": "drawn", "toleranceQuery": "supply", "impact": TRUE_IMPACT}
    feed.reconfigure(config_of(clusterMetrics={"power": power}))

    assert feed.run(120).throttled() == set()
    assert feed.watts() == 500


def test_a_pod_that_withdraws_its_consent_is_restored():
    feed = full_site()
    feed.supply = 430
    feed.run(300).rig.pods["work-000"]["metadata"]["annotations"]["berth.dev/throttle"] = "false"
    feed.rig.show("work-000")

    assert "work-000" not in feed.run(120).throttled()


def test_with_no_fresh_reading_pods_are_neither_slowed_further_nor_restored():
    feed = full_site()
    feed.supply = 430
    rig = feed.run(600).rig
    writes = len(rig.resizes)

    failed = Result(error="Prometheus is down")
    rig.scorer.set_results(rig.scorer.config, {"drawn": failed, "supply": failed})
    rig.run(900)

    assert len(rig.resizes) == writes


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"resources": {}}, "a resize cannot change its QoS class"),
        (
            {"resizePolicy": [{"resourceName": "cpu", "restartPolicy": "RestartContainer"}]},
            "has a resizePolicy that restarts a container",
        ),
    ],
)
def test_a_pod_that_cannot_be_resized_safely_is_left_alone_and_says_why(change, words):
    feed = full_site()
    feed.rig.pods["work-000"]["spec"]["containers"][0].update(change)
    feed.rig.show("work-000")
    feed.supply = 430

    assert "work-000" not in feed.run(300).throttled()
    assert any("Not throttled: ns/work-000" in it and words in it for _, it in feed.rig.breaches)
    assert feed.watts() <= 430


def test_a_pod_whose_gpu_is_what_draws_is_not_slowed():
    feed = site(impact={"perRequest": {GPU: 400}}, room={GPU: "8"})
    feed.add(1, Load(1, gpus=1), annotations=OPTED_IN, nodeName="a")

    assert feed.run(SETTLED).throttled() == set()


def test_the_others_make_up_for_pods_whose_resize_is_refused():
    feed = full_site()
    feed.rig.refuses = {"work-000", "work-001", "work-002", "work-003", "work-004", "work-005"}
    feed.supply = 430

    assert seconds_over(watts_over(feed, 600), 430) <= 4 * POLL


def test_a_cut_that_meets_a_conflict_is_made_again_by_what_its_pods_were_measured_to_use():
    feed = site(on_breach="evict", sees=["usage"])
    running(feed, 10, cores=2, requests={"cpu": "4"})
    feed.run(3 * WINDOW)
    feed.rig.changes_unseen = set(feed.loads)
    feed.supply = 430
    feed.run(4 * POLL)
    assert feed.watts() == 500

    feed.rig.changes_unseen = set()

    assert 400 <= feed.run(2 * STEP).watts() <= 430
    assert feed.rig.evicted == []


def test_a_pod_whose_resizes_always_meet_a_conflict_does_not_hold_up_eviction():
    feed = full_site(on_breach="evict")
    feed.rig.changes_unseen = {"work-000"}
    feed.supply = 330

    assert seconds_over(watts_over(feed, 600), 330) <= 4 * WINDOW


def test_where_no_pod_can_be_resized_the_next_rung_is_taken():
    feed = full_site(on_breach="evict")
    feed.rig.engine.shedder.throttling.obstacle = "this cluster cannot."
    feed.supply = 435

    assert len(feed.run(600).rig.evicted) == 7
    assert any(
        "Nothing can be throttled: this cluster cannot." in it for _, it in feed.rig.breaches
    )


def test_a_guaranteed_pod_stays_guaranteed_and_a_burstable_one_burstable():
    feed = site()
    sized = {"cpu": "1500m", "memory": "1Gi"}
    [guaranteed, burstable] = running(feed, 2, 1.5, requests=sized)
    feed.rig.pods[guaranteed]["spec"]["containers"][0]["resources"]["limits"] = sized
    feed.run(STEP * 2).rig.pods[guaranteed]["status"]["qosClass"] = "Guaranteed"
    feed.rig.show(guaranteed)
    feed.run(SETTLED).supply = 300
    feed.run(300)

    assert sizes_of(feed.rig.pods[guaranteed]) == {"app": Size(request=375, limit=375)}
    assert sizes_of(feed.rig.pods[burstable]) == {"app": Size(request=374, limit=375)}
    feed.supply = 500
    feed.run(300)
    assert sizes_of(feed.rig.pods[guaranteed]) == {"app": Size(request=1500, limit=1500)}


def test_shedding_leaves_no_publication_for_the_garbage_collector():
    feed = site()
    overloads = Overloads(feed.rig.scorer.publication(feed.rig.now))
    overloads.at_site(0)
    reference = weakref.ref(overloads)

    del overloads

    assert reference() is None


def test_a_load_that_comes_and_goes_does_not_make_it_chatter():
    feed = site()
    running(feed, 16)
    restless = Load(8, shape=lambda age: float(age % 240 < 120))
    feed.add(1, restless, workload="restless", nodeName="a")
    feed.run(3600)

    cuts = {at for at, _, direction in feed.rig.resizes if direction is Direction.CUT}
    assert len(cuts) <= 3600 // 240


@pytest.mark.parametrize(
    ("on_breach", "annotations", "evicted"),
    [("throttle", OPTED_IN, 0), ("evict", OPTED_IN, 0), ("evict", {}, 10)],
)
def test_a_curtailment_is_met_from_its_first_second(on_breach, annotations, evicted):
    cut = {"tolerance": "80%", "from": format_time(EPOCH + 1800), "for": "10m"}
    feed = site(on_breach, budget={"curtailments": [cut]})
    running(feed, 20, annotations=annotations)

    assert feed.run(1500).watts() == 500
    feed.run(300 - STEP)
    assert max(watts_over(feed, 600)) <= 400
    assert len(feed.rig.evicted) == evicted
    assert feed.run(300).throttled() == set()


def test_a_dip_in_supply_ahead_of_a_curtailment_must_last_like_any_other():
    cut = {"tolerance": "80%", "from": format_time(EPOCH + 1800), "for": "10m"}
    feed = site("evict", budget={"curtailments": [cut]})
    running(feed, 20, annotations={})
    feed.run(1300).supply = 450
    feed.run(POLL).supply = 500

    assert feed.run(2 * POLL).rig.evicted == []
