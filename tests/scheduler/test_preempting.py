"""When and where to preempt. The real engine, on a clock that the test controls."""

import math
from unittest.mock import patch

import pytest

from kube.selectors import REQUIRED
from scheduler.placement import trial, victims
from tests.support.rig import GATED, Rig
from tests.support.sites import gang
from tests.support.snapshots import config_of, result_of
from tests.support.specs import PROMPT_LOADS, metric, pod_term, spreading

HOST = "kubernetes.io/hostname"
TEMP = {"metrics": {"temp": metric("temp")}}
HEATING = {"metrics": {"temp": metric("temp", impact={"perRequest": {"cpu": 10}})}}
POWER = {"power": {"query": "power", "tolerance": 100, "impact": {"perRequest": {"cpu": 10}}}}


def cores(count, priority=0, **more):
    return {"requests": {"cpu": str(count)}, "priority": priority, **more}


def crowded(config=None, **values):
    """Node `a` has the cheaper victims. All have run for long enough to be in flight no more."""
    config = config_of(inFlight=PROMPT_LOADS, **config or {})
    rig = Rig("a", "b", config=config, preempts=True, **values)
    for priority, node in enumerate("ab"):
        for number in range(4):
            rig.add(
                f"{node}{number}", **cores(2, priority, nodeName=node), status={"phase": "Running"}
            )
            rig.start(f"{node}{number}")
            rig.run(1)
    rig.run(61)
    return rig


def end_victims(rig):
    for name in set(rig.victims) & set(rig.pods):
        rig.end(name)
    rig.run(1)


def finish_under_a_new_leader(rig):
    rig.fail_over()
    rig.lands = True
    for _ in range(3):
        rig.run(1)
        end_victims(rig)


def test_the_room_is_held_from_lesser_pods_while_victims_linger_and_no_more_are_taken():
    rig = crowded()
    rig.see("urgent", **cores(4, 9))
    assert (sorted(rig.victims), rig.nominations()) == (["a2", "a3"], {"urgent": "a"})

    rig.end("a2")
    rig.see("lesser", **cores(2))
    rig.run(3600)
    assert "room held for a nominated pod" in rig.said("lesser").message
    end_victims(rig)

    assert (rig.bound()["urgent"], len(rig.victims), rig.nominations()) == ("a", 2, {})


def test_a_pod_that_never_preempts_and_one_of_equal_priority_cost_no_victim():
    rig = crowded()
    rig.see("polite", **cores(2, 9, preemptionPolicy="Never"))
    rig.see("equal", **cores(2))

    assert (rig.victims, rig.said("polite").reason) == ([], "Unschedulable")


def test_identical_preemptors_each_take_their_own_victims():
    rig = crowded()
    for number in range(5):
        rig.add(f"urgent{number}", **cores(2, 9))
    rig.run()
    end_victims(rig)

    assert sorted(rig.victims) == ["a0", "a1", "a2", "a3", "b3"]
    assert rig.bound().keys() == rig.pods.keys()


@pytest.mark.parametrize("writes_done", [0, 1, 2, 3])
def test_a_failover_at_any_point_costs_no_extra_victim(writes_done):
    rig = crowded()
    rig.lands = False
    rig.see("urgent", **cores(4, 9))
    writes = [(rig.nominate, "urgent", "a"), (rig.preempt, "a2"), (rig.preempt, "a3")]
    for write, *arguments in writes[:writes_done]:
        write(*arguments)
    if writes_done:  # Going elsewhere would be cheaper now, but for what is already spent.
        rig.node("c")
        rig.add("c0", **cores(8, -1, nodeName="c"))

    finish_under_a_new_leader(rig)

    assert (sorted(rig.victims), rig.bound()["urgent"]) == (["a2", "a3"], "a")


def test_a_deleted_preemptor_leaves_its_room_and_its_replacement_needs_no_new_victim():
    rig = crowded()
    rig.see("first", **cores(4, 9))
    rig.end("first")
    assert rig.nominations() == {}
    rig.store("poddisruptionbudgets", {"metadata": {"namespace": "ns", "name": "b"}, "spec": {}})

    rig.see("second", **cores(4, 9))
    rig.end("second")
    rig.see("lesser", **cores(4))
    end_victims(rig)

    assert (sorted(rig.victims), rig.bound()["lesser"]) == (["a2", "a3"], "a")


def test_a_more_important_pod_takes_a_nomination_over():
    rig = crowded()
    rig.see("urgent", **cores(8, 5))
    rig.see("critical", **cores(8, 9))

    assert rig.nominations() == {"critical": "a", "urgent": "b"}
    assert len(rig.victims) == 8


def test_a_nomination_is_given_up_with_its_node_and_for_room_elsewhere():
    rig = crowded()
    rig.see("urgent", **cores(8, 1))
    rig.node("a", unschedulable=True)
    rig.run(1)
    assert (rig.nominations(), len(rig.victims)) == ({}, 4)

    rig.node("a")
    rig.run(1)
    assert rig.nominations() == {"urgent": "a"}
    rig.node("new")
    rig.run(1)
    assert (rig.bound()["urgent"], rig.nominations(), len(rig.victims)) == ("new", {}, 4)


def test_a_node_past_a_limit_is_passed_over_until_it_recovers():
    rig = crowded(TEMP, temp={"a": 101, "b": 101})
    rig.see("urgent", **cores(2, 9))
    assert (rig.victims, rig.said("urgent").reason) == ([], "Unschedulable")
    assert "only on nodes that a limit refuses" in rig.said("urgent").message

    rig.measure(temp={"a": 101, "b": 99})
    rig.run(0.5)

    assert rig.victims == ["b3"]


@pytest.mark.parametrize(
    ("spare", "lost"),
    [
        pytest.param(result_of({"a": 0, "b": 0, "spare": 101}), ["a3"], id="past its limit"),
        pytest.param(result_of({"a": 0, "b": 0, "spare": math.nan}), [], id="no sample"),
        pytest.param(result_of({"a": 0, "b": 0, "spare": 101}).failing("down"), [], id="stale"),
    ],
)
def test_room_on_a_refused_node_stops_preemption_unless_fresh_values_refuse_it(spare, lost):
    rig = crowded({**TEMP, "maxAge": "2000000h"}, temp=spare)
    rig.node("spare")

    rig.see("urgent", **cores(2, 9))

    assert rig.victims == lost


def test_a_spent_budget_stops_preemption_and_what_frees_of_it_is_kept():
    rig = crowded({"clusterMetrics": POWER}, power=95)
    rig.see("urgent", **cores(2, 9))
    rig.see("tiny", requests={"memory": "1"})
    assert (rig.victims, rig.said("urgent").reason) == ([], "SchedulingPaused")

    rig.measure(power=80)
    rig.run(1)
    assert (rig.victims, rig.said("tiny").reason) == (["a3"], "SchedulingPaused")
    end_victims(rig)

    assert (rig.bound()["urgent"], "tiny" in rig.bound()) == ("a", False)


def test_a_victim_is_credited_with_what_it_has_in_flight():
    config = config_of(metrics={"cpu": metric("cpu", impact={"perNodeShare": {"cpu": 100}})})
    rig = Rig("a", config=config, preempts=True, cpu={"a": 0})
    rig.see("new", **cores(8))

    rig.see("urgent", **cores(4, 9))
    end_victims(rig)

    assert rig.bound() == {"urgent": "a"}


def test_a_reading_that_lags_behind_the_victims_costs_no_more_at_once():
    rig = crowded(TEMP, temp={"a": 99, "b": 0})
    rig.see("urgent", **cores(2, 9))
    rig.measure(temp={"a": 101, "b": 0})
    end_victims(rig)

    rig.run(110)
    assert (rig.victims, rig.nominations()) == (["a3"], {"urgent": "a"})
    rig.run(80)
    assert (rig.victims, rig.nominations()) == (["a3", "b3"], {"urgent": "b"})


def test_nothing_is_preempted_while_the_scorer_is_down():
    rig = crowded()
    rig.is_scorer_up = False
    rig.see("urgent", **cores(2, 9))
    assert rig.victims == []

    rig.is_scorer_up = True
    rig.run(1)

    assert rig.victims == ["a3"]


def keeping(kind, app):
    return {"affinity": {kind: {REQUIRED: [pod_term({"app": app})]}}}


def test_two_preemptors_do_not_count_on_the_same_headroom():
    rig = crowded(HEATING, temp={"a": 70, "b": 0})

    for name in ("first", "second"):
        rig.add(name, **cores(2, 9))
    rig.run()

    assert rig.nominations() == {"first": "a", "second": "b"}


def test_a_lesser_pod_leaves_a_nominee_its_headroom():
    rig = crowded(HEATING, temp={"a": 75, "b": 101})
    rig.node("a", allocatable={"cpu": "9", "example.com/gpu": "1"})
    rig.add("holder", requests={"cpu": "1m", "example.com/gpu": "1"}, nodeName="a")
    rig.see("urgent", requests={"cpu": "500m", "example.com/gpu": "1"}, priority=9)
    rig.end("a0")

    rig.see("lesser", **cores(2.2))
    end_victims(rig)

    assert (rig.bound()["urgent"], "lesser" in rig.bound()) == ("a", False)


def test_of_two_nominees_that_no_longer_both_fit_a_budget_the_older_goes():
    rig = crowded({"clusterMetrics": POWER}, power=60)
    for name in ("older", "newer"):
        rig.see(name, **cores(2, 9))
    rig.measure(power=80)

    end_victims(rig)

    assert ("older" in rig.bound(), rig.nominations()) == (True, {"newer": "a"})


def test_a_nominee_keeps_its_share_of_a_budget_while_its_node_is_hot():
    rig = crowded({"clusterMetrics": POWER, **TEMP}, power=75, temp={"a": 0, "b": 0, "c": 0})
    rig.node("c", allocatable={"cpu": "1"})
    rig.see("urgent", **cores(2, 9))
    rig.see("lesser", **cores(1))
    rig.measure(power=75, temp={"a": 101, "b": 0, "c": 0})
    end_victims(rig)

    rig.measure(power=75, temp={"a": 0, "b": 0, "c": 0})
    rig.run(1)

    assert (rig.bound()["urgent"], "lesser" in rig.bound()) == ("a", False)


def test_patience_runs_from_when_the_victims_go_and_then_the_room_is_given_up():
    rig = crowded(TEMP, temp={"a": 99, "b": 101})
    rig.see("urgent", **cores(2, 9))
    rig.run(125)
    rig.measure(temp={"a": 101, "b": 101})
    end_victims(rig)

    rig.run(110)
    assert rig.nominations() == {"urgent": "a"}
    rig.run(20)
    assert (rig.nominations(), rig.victims) == ({}, ["a3"])


def refused_by_a_budget_after_its_victims(power):
    """The budget does not hold pods labelled `tier: free`."""
    selector = {"matchExpressions": [{"key": "tier", "operator": "DoesNotExist"}]}
    budgets = {"power": POWER["power"] | {"podSelector": selector}}
    rig = crowded({"clusterMetrics": budgets}, power=60)
    rig.see("urgent", **cores(2, 9))
    rig.measure(power=power)
    end_victims(rig)
    return rig


def test_a_preemptor_keeps_its_room_while_a_budget_is_being_saved_up_for_it():
    rig = refused_by_a_budget_after_its_victims(power=95)
    rig.see("lesser", labels={"tier": "free"}, **cores(2))
    rig.run(200)
    rig.fail_over()
    rig.run(200)

    rig.measure(power=40)
    rig.run(70)

    assert (rig.victims, rig.bound().get("urgent")) == (["a3"], "a")


def test_a_preemptor_gives_its_room_up_if_no_lesser_pods_end_would_let_it_in():
    rig = refused_by_a_budget_after_its_victims(power=500)

    rig.run(200)

    assert (rig.victims, rig.nominations()) == (["a3"], {})


def test_a_preemptor_waits_for_a_slow_reading_to_show_that_its_victims_have_gone():
    slow = {
        "metrics": {"temp": metric("temp", impact={"perRequest": {"cpu": 0.1}, "window": "5m"})}
    }
    rig = crowded(slow, temp={"a": 99, "b": 0})
    rig.now += 3600
    rig.see("urgent", **cores(2, 9))
    rig.measure(temp={"a": 101, "b": 0})
    end_victims(rig)
    rig.run(300)

    rig.measure(temp={"a": 90, "b": 0})
    rig.run(1)

    assert (rig.victims, rig.bound()["urgent"]) == (["a3"], "a")


def with_a_gang(*others, size=2, far_priority=0):
    """`near` is on node `a`, beside the others. `far` is on a node that no preemptor can use."""
    rig = Rig("a", preempts=True)
    rig.node("b", unschedulable=True)
    for name, priority in others:
        rig.add(name, **cores(4, priority, nodeName="a"))
        rig.start(name)
        rig.run(1)
    member = {"annotations": gang("g", size)}
    rig.add("near", **cores(4, nodeName="a"), **member)
    rig.add("far", labels={"app": "far"}, **cores(4, far_priority, nodeName="b"), **member)
    return rig


@pytest.mark.parametrize(
    ("others_priority", "far_priority", "lost"),
    [
        pytest.param(0, 0, ["other"], id="among equals the pod in no gang goes"),
        pytest.param(1, 0, ["far", "near"], id="priority comes first"),
        pytest.param(1, 2, ["other"], id="a gang ranks as its top member"),
        pytest.param(9, 9, [], id="a member that must stay keeps the rest"),
    ],
)
def test_a_gang_is_preempted_whole_or_not_at_all(others_priority, far_priority, lost):
    rig = with_a_gang(("other", others_priority), far_priority=far_priority)

    rig.see("urgent", **cores(4, 9))
    end_victims(rig)

    assert (rig.victims, "urgent" in rig.bound()) == (lost, bool(lost))


def test_a_gang_of_one_ties_no_pods_together():
    rig = with_a_gang(("other", 9), size=1)

    rig.see("urgent", **cores(4, 9))

    assert rig.victims == ["near"]


def test_a_node_whose_victims_are_in_no_gang_is_preferred_though_they_are_more():
    rig = with_a_gang(("other", 9))
    rig.node("c")
    for number in range(8):
        rig.add(f"c{number}", **cores(1, nodeName="c"))

    rig.see("urgent", **cores(4, 9))

    assert rig.nominations() == {"urgent": "c"}


def test_no_other_pod_goes_for_room_that_the_rest_of_a_gang_frees():
    rig = Rig("a", preempts=True)
    rig.add("loner", **cores(2, nodeName="a"))
    for name in ("first", "second"):
        rig.add(name, annotations=gang("g", 2), **cores(3, nodeName="a"))

    rig.see("urgent", **cores(5, 9))

    assert sorted(rig.victims) == ["first", "second"]


def test_a_disruption_budget_counts_a_gangs_members_on_other_nodes():
    rig = with_a_gang(("other", 9))
    spec = {"selector": {"matchLabels": {"app": "far"}}}
    rig.store("poddisruptionbudgets", {"metadata": {"namespace": "ns", "name": "b"}, "spec": spec})
    rig.node("c")
    rig.add("dearer", **cores(8, 5, nodeName="c"))

    rig.see("urgent", **cores(4, 9))

    assert rig.victims == ["dearer"]


def test_a_failover_part_of_the_way_through_a_gang_leaves_none_of_it_running():
    rig = with_a_gang(("other", 9))
    rig.lands = False
    rig.see("urgent", **cores(4, 9))
    rig.nominate("urgent", "a")
    rig.preempt(rig.unlanded[0].victims[0].name)

    finish_under_a_new_leader(rig)

    assert rig.bound().keys() == {"other", "urgent"}


def test_a_gated_pods_victims_are_those_that_its_own_scheduler_would_take():
    rig = with_a_gang(("other", 9))
    rig.add("urgent", **cores(4, 9), **GATED)
    cluster = rig.engine.cluster
    pod = rig.engine.pods.pending["ns/urgent"].pod

    [found] = victims.candidates(pod, cluster, cluster.nodes.present)

    assert [each.name for each in found.victims] == ["near"]


def test_a_victims_replacement_keeps_off_a_nominee_that_cannot_be_beside_it():
    rig = Rig("a", preempts=True)
    rig.see("victim", labels={"app": "web"})
    rig.see("urgent", priority=9, **keeping("podAntiAffinity", "web"))

    rig.see("replacement", labels={"app": "web"})
    end_victims(rig)

    assert (rig.victims, rig.bound()) == (["victim"], {"urgent": "a"})


def test_a_failover_costs_no_extra_victim_though_a_hot_node_has_room():
    rig = crowded(TEMP, temp={"a": 0, "b": 0, "c": 0, "spare": 101})
    rig.node("spare")
    rig.lands = False
    rig.see("urgent", **cores(4, 9))
    rig.nominate("urgent", "a")
    rig.preempt("a2")
    rig.node("c")
    rig.add("c0", **cores(8, -1, nodeName="c"))

    finish_under_a_new_leader(rig)

    assert (rig.victims, rig.bound()["urgent"]) == (["a2", "a3"], "a")


def test_a_refused_binding_does_not_hand_the_room_to_the_victims_replacement():
    rig = crowded()
    rig.see("urgent", **cores(2, 9))
    rig.see("replacement", **cores(2))
    rig.lands = False
    end_victims(rig)

    rig.engine.pods.on_written(rig.unlanded.pop().pod, "The API server failed.")
    rig.lands = True
    rig.run(2)

    assert (rig.victims, rig.bound()["urgent"]) == (["a3"], "a")


def test_a_pod_preempts_once_the_pod_that_it_must_be_beside_arrives():
    rig = crowded()
    rig.see("urgent", **cores(2, 9), **keeping("podAffinity", "db"))

    rig.see("db", labels={"app": "db"}, priority=10, nodeName="b")
    rig.run(1)

    assert rig.victims == ["b3"]


def test_no_victim_goes_for_a_spread_that_a_terminating_pod_only_seems_to_meet():
    rig, web = Rig("a", "b", preempts=True), {"app": "web"}
    rig.add("fills-b", **cores(8, 99, nodeName="b"))
    rig.add("stays", labels=web, **cores(2, 99, nodeName="a"))
    rig.add("filler", **cores(5, nodeName="a"))
    rig.add("ending", labels=web, **cores(1, nodeName="a"))
    rig.pods["ending"]["metadata"]["deletionTimestamp"] = "2027-01-15T08:00:00Z"
    rig.show("ending")

    rig.see("urgent", labels=web, **cores(3, 9), topologySpreadConstraints=[spreading(web, HOST)])

    assert (rig.victims, rig.nominations()) == ([], {})


def test_preemption_starts_soon_after_stale_values_turn_fresh():
    values = result_of({"a": 0, "b": 0, "spare": 101})
    rig = crowded({**TEMP, "maxAge": "2000000h"}, temp=values.failing("down"))
    rig.node("spare")
    rig.see("urgent", **cores(2, 9))

    rig.measure(temp=values)
    rig.run(6)

    assert rig.victims == ["a3"]


@pytest.mark.parametrize(("at_fault", "most_asked"), [((), 2), ((7, 40), 2 + 2 * 8)])
def test_the_rules_are_not_asked_about_each_occupant(at_fault, most_asked):
    rig = Rig("a", preempts=True)
    for number in range(64):
        labels = {"app": "web" if number in at_fault else "other"}
        rig.add(f"p{number}", labels=labels, **cores(0.125, -number, nodeName="a"))
    rig.add("urgent", **cores(0.25, 9), **keeping("podAntiAffinity", "web"))
    cluster, pod = rig.engine.cluster, rig.engine.pods.pending["ns/urgent"].pod

    with patch.object(trial, "apply_rules", wraps=trial.apply_rules) as asked:
        [found] = victims.candidates(pod, cluster, cluster.nodes.present)

    assert [each.name for each in found.victims] == [f"p{n}" for n in at_fault or (62, 63)]
    assert asked.call_count <= most_asked
