"""When and where to preempt. The real engine, on a clock that the test controls."""

import math

import pytest

from tests.support.boards import config_of, result_of
from tests.support.rig import Rig
from tests.support.specs import metric

HOST = "kubernetes.io/hostname"
TEMP = {"metrics": {"temp": metric("temp")}}
POWER = {"power": {"query": "power", "tolerance": 100, "impact": {"perRequest": {"cpu": 10}}}}


def cores(count, priority=0, **more):
    return {"requests": {"cpu": str(count)}, "priority": priority, **more}


def crowded(config=None, **values):
    """Node `a` has the cheaper victims. All have run for long enough to be in flight no more."""
    rig = Rig("a", "b", config=config_of(**config or {}), preempts=True, **values)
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

    rig.fail_over()
    rig.lands = True
    for _ in range(3):
        rig.run(1)
        end_victims(rig)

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
    ("spare", "victims"),
    [
        pytest.param(result_of({"a": 0, "b": 0, "spare": 101}), ["a3"], id="past its limit"),
        pytest.param(result_of({"a": 0, "b": 0, "spare": math.nan}), [], id="no sample"),
        pytest.param(result_of({"a": 0, "b": 0, "spare": 101}).failing("down"), [], id="stale"),
    ],
)
def test_room_on_a_refused_node_stops_preemption_unless_fresh_values_refuse_it(spare, victims):
    rig = crowded({**TEMP, "maxAge": "2000000h"}, temp=spare)
    rig.node("spare")

    rig.see("urgent", **cores(2, 9))

    assert rig.victims == victims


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
