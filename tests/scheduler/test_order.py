"""Who goes first, and what waiting costs. The real engine, on a clock that the test controls."""

from unittest.mock import patch

import pytest

from kube.selectors import REQUIRED
from scheduler import cycle
from tests.support.rig import Rig
from tests.support.snapshots import config_of
from tests.support.specs import metric, pod_term

URGENT = 1_000_000
POWER = {"power": {"query": "power", "tolerance": 100, "impact": {"perRequest": {"cpu": 10}}}}


def cores(count):
    return {"requests": {"cpu": str(count)}}


@pytest.fixture
def judged():
    """Counts the times that the rules are asked about a pod."""
    with patch.object(cycle, "admit_pod", wraps=cycle.admit_pod) as spy:
        yield spy


def full_budget(idle=60, *, priority=0):
    """Running one-core pods fill the budget, and more wait behind them."""
    rig = Rig(config=config_of(clusterMetrics=POWER), power=idle)
    rig.node("n", allocatable={"cpu": "99"})
    for number in range(40):
        rig.see(f"batch-{number:02}", priority=priority, **cores(1))
    for name in rig.bound():
        rig.start(name)
    rig.measure(power=100)
    rig.run(61)
    return rig


def end_one(rig, idle=60, lag=2):
    rig.end(min(rig.bound()))
    rig.run(lag)
    rig.measure(power=idle + 10 * len(rig.bound()))
    rig.run(1)


@pytest.mark.parametrize("slot", ["resources", "limit", "budget"])
@pytest.mark.parametrize("pause", [0.1, 0.7, 3])
def test_a_freed_slot_goes_to_the_first_in_order_however_often_each_was_tried(slot, pause):
    impact = {"perRequest": {"cpu": 60 if slot != "resources" else 0}}
    limit = {"metrics": {"m": metric("m", impact=impact)}}
    budget = {"clusterMetrics": {"m": {"query": "m", "tolerance": 100, "impact": impact}}}
    rig = Rig(config=config_of(**(budget if slot == "budget" else limit)), m={"n": 0})
    rig.node("n", allocatable={"cpu": "1" if slot == "resources" else "9"})
    rig.see("holder", **cores(1))
    for name, priority in (("older-urgent", 1000), ("newer", 0), ("newest", 0)):
        rig.see(name, priority=priority, **cores(1 if priority else 0.9))
        for number in range(4):
            rig.see(f"unrelated-{number}", nodeName="elsewhere")
            rig.end(f"unrelated-{number}")
            rig.run(pause)

    for leaving, next_in in (("holder", "older-urgent"), ("older-urgent", "newer")):
        rig.end(leaving)
        rig.run(0.5)
        assert list(rig.bound()) == [next_in]


def test_a_newcomer_does_not_take_room_that_freed_since_the_last_look():
    rig = full_budget()
    rig.end("batch-00")
    rig.measure(power=90)

    rig.see("newcomer", **cores(0.5))

    assert max(rig.bound()) == "batch-04"


def test_freed_watts_are_kept_for_a_pod_of_higher_priority():
    rig = full_budget()
    rig.see("urgent", priority=URGENT, **cores(2))

    end_one(rig)
    assert (len(rig.bound()), rig.said("urgent").reason) == (3, "SchedulingPaused")
    rig.see("small", **cores(0.1))
    assert "counting a pod that goes first" in rig.said("small").message
    end_one(rig)

    assert sorted(rig.bound()) == ["batch-02", "batch-03", "urgent"]


def test_they_stay_kept_while_the_measurement_lags_behind_the_last_pod_below():
    rig = full_budget(idle=80)
    rig.see("urgent", priority=URGENT, **cores(2))

    for _ in range(2):
        end_one(rig, idle=80, lag=20)

    assert list(rig.bound()) == ["urgent"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("batch_priority", "waiter"),
    [
        pytest.param(0, cores(5), id="more than idle power leaves"),
        pytest.param(0, {**cores(2), "nodeSelector": {"no": "where"}}, id="no node"),
        pytest.param(URGENT + 1, cores(2), id="the budget is held by pods above it"),
    ],
)
def test_a_pod_that_could_never_fit_blocks_nobody(batch_priority, waiter):
    rig = full_budget(priority=batch_priority)
    for name in set(rig.pods) - set(rig.bound()):
        rig.end(name)
    rig.see("hopeless", priority=URGENT, **waiter)
    rig.see("small", **cores(1))
    rig.run(400)

    end_one(rig)

    assert "small" in rig.bound()


def test_a_pod_whose_only_node_is_hot_blocks_nobody():
    config = config_of(metrics={"temp": metric("temp")}, clusterMetrics=POWER)
    rig = Rig("hot", "cool", config=config, temp={"hot": 101, "cool": 0}, power=70)
    rig.see("batch", **cores(2))
    rig.see("urgent", priority=URGENT, nodeSelector={"kubernetes.io/hostname": "hot"}, **cores(2))

    rig.see("small", **cores(1))

    assert rig.bound() == {"batch": "cool", "small": "cool"}


def test_a_pod_that_takes_nothing_from_a_kept_budget_passes():
    gpus = {"power": {**POWER["power"], "impact": {"perRequest": {"a.io/gpu": 40}}}}
    rig = Rig(config=config_of(clusterMetrics=gpus), power=1)
    rig.node("n", allocatable={"a.io/gpu": "9"})
    for name, priority, count in (
        ("batch", 0, 1),
        ("urgent", URGENT, 2),
        ("gpu", 0, 1),
        ("cpu", 0, 0),
    ):
        rig.see(name, priority=priority, requests={"a.io/gpu": str(count)})

    assert list(rig.bound()) == ["batch", "cpu"]


def test_equals_pass_a_pod_for_five_minutes_and_then_the_room_is_kept():
    rig = Rig("n", config=config_of(clusterMetrics=POWER), power=70)
    rig.see("first", **cores(2))
    rig.see("big", **cores(3))
    rig.end("first")
    rig.add("earlier", nodeName="n", **cores(1))
    rig.run(299)
    rig.see("passes", **cores(1))
    rig.run(2)
    rig.see("held", **cores(1))
    assert list(rig.bound()) == ["earlier", "passes"]

    for name in ("earlier", "passes"):
        rig.end(name)
        rig.run(1)

    assert list(rig.bound()) == ["big"]


@pytest.mark.parametrize("hold", [{"clusterMetrics": POWER}, {"postBindDelay": "1h"}])
def test_a_paused_pod_whose_only_node_goes_is_unschedulable(hold):
    rig = Rig("n", config=config_of(**hold), power=90)
    for name in ("first", "paused"):
        rig.see(name, **cores(1))
    assert rig.said("paused").reason == "SchedulingPaused"

    rig.delete_node("n")
    rig.run(0.5)

    assert rig.said("paused").reason == "Unschedulable"


@pytest.mark.parametrize(("sizes", "most"), [(1, 101), (100, 199)])
def test_under_the_cooldown_a_pod_is_told_once_and_then_tried_in_its_turn(judged, sizes, most):
    rig = Rig("n", config=config_of(postBindDelay="2s"))
    for number in range(100):
        rig.add(f"p{number:02}", requests={"memory": str(1 + number % sizes)})

    rig.run(200)

    assert [each.pod.name for each in rig.started] == sorted(rig.pods)
    assert (judged.call_count, len(rig.conditions)) == (most, 99)


def test_a_backlog_past_a_limit_costs_nothing_while_readings_wobble(judged):
    metrics = {"temp": metric("temp"), "cpu": metric("cpu")}
    rig = Rig(
        "a",
        "b",
        config=config_of(metrics=metrics),
        temp={"a": 101, "b": 101},
        cpu={"a": 0, "b": 101},
    )
    for number in range(6000):
        rig.add(f"p{number}", labels={"job-index": str(number)}, **cores(1 + number % 3))
    rig.run()
    assert (judged.call_count, len(rig.conditions)) == (3, 6000)

    def wobble(seconds):
        for step in range(seconds):
            rig.measure(temp={"a": 101 + step, "b": 99 + step % 3}, cpu={"a": 0, "b": 101})
            rig.run(1)

    wobble(59)
    assert (judged.call_count, len(rig.conditions)) == (3, 6000)
    wobble(20)
    assert judged.call_count == 6
    assert 6000 < len(rig.conditions) <= 6020


def test_a_new_reason_is_written_at_once_and_a_new_count_after_a_minute():
    rig = Rig("a")
    rig.see("p", **cores(9))
    rig.node("b")
    rig.run(58)
    assert rig.said("p").message == "0/1 nodes are available: 1 Insufficient cpu."
    rig.run(3)
    assert rig.said("p").message == "0/2 nodes are available: 2 Insufficient cpu."

    rig.is_scorer_up = False
    rig.node("c", allocatable={"cpu": "9"})
    rig.run(0.5)

    assert rig.said("p").reason == "SchedulingPaused"


def test_a_waiting_pod_always_has_an_event_under_an_hour_old(judged):
    rig = Rig("n")
    rig.see("p", **cores(9))

    rig.run(7200)

    assert [round(time - rig.events[0][1]) for _, time in rig.events] == [0, 1500, 3000, 4500, 6000]
    assert (judged.call_count, len(rig.conditions)) == (1, 1)


def test_labels_part_pods_once_a_rule_selects_by_them():
    rig = Rig("n")
    rig.see("filler", nodeName="n", **cores(8))
    for name in ("web", "db"):
        rig.see(name, labels={"app": name}, **cores(1))
    rig.see(
        "shy", nodeName="n", affinity={"podAntiAffinity": {REQUIRED: [pod_term({"app": "web"})]}}
    )

    rig.end("filler")
    rig.run(0.5)

    assert set(rig.bound()) == {"shy", "db"}


def test_a_budget_that_comes_and_goes_does_not_change_why_a_pod_waits():
    config = config_of(metrics={"temp": metric("temp")}, clusterMetrics=POWER)
    rig = Rig("n", config=config, temp={"n": 101}, power=89)
    rig.see("p", **cores(1))

    for second in range(130):
        rig.measure(temp={"n": 101}, power=89 + second % 2 * 2)
        rig.run(1)

    assert [condition.reason for _, condition in rig.conditions] == ["Unschedulable"]


def test_a_pod_that_needs_two_budgets_is_not_starved_by_turns():
    def budget(device):
        return {"query": "zero", "tolerance": 2, "impact": {"perRequest": {device: 1}}}

    rig = Rig(config=config_of(clusterMetrics={d: budget(f"x.io/{d}") for d in "ab"}), zero=0)
    rig.node("n", allocatable={"x.io/a": "9", "x.io/b": "9"})
    for name in ("a0", "a1", "a2", "b0", "b1", "b2"):
        rig.see(name, requests={f"x.io/{name[0]}": "1"})
    rig.see("both", priority=URGENT, requests={"x.io/a": "1", "x.io/b": "1"})

    for name in ("a0", "b0"):
        rig.end(name)
        rig.run(1)

    assert set(rig.bound()) == {"a1", "b1", "both"}


def test_pods_that_only_the_rules_tell_apart_share_each_look_at_the_snapshot(judged):
    rig = Rig("n", config=config_of(clusterMetrics=POWER), power=101)
    for number in range(500):
        rig.add(f"p{number}", requests={"cpu": "1", "memory": str(number + 1)})
    rig.run()

    with patch.object(cycle, "still_stands", wraps=cycle.still_stands) as looks:
        rig.run(10)

    assert (judged.call_count, looks.call_count) == (500, 20)


def test_a_paused_pod_whose_node_fills_up_is_unschedulable():
    rig = Rig("n", config=config_of(clusterMetrics=POWER), power=101)
    rig.see("paused", **cores(1))

    rig.see("theirs", nodeName="n", **cores(8))
    rig.run(0.5)

    assert rig.said("paused").reason == "Unschedulable"


def test_a_pod_whose_bind_is_always_refused_has_its_event_renewed():
    rig = Rig("n")
    rig.lands = False
    rig.see("p")
    rig.pods["p"]["status"] = {"conditions": [{"type": "PodScheduled", "status": "False"}]}

    for _ in range(400):
        rig.engine.pods.on_written(rig.unlanded.pop().pod, "refused")
        rig.pods["p"]["status"]["conditions"][0] |= rig.said("p")._asdict()
        rig.show("p")
        rig.run(6)

    assert len(rig.events) == 2


@pytest.mark.parametrize("preempts", [True, False])
@pytest.mark.parametrize("nodes", ["", "a", "b"])
def test_a_missing_claim_is_no_error_for_a_pod_that_could_preempt(nodes, preempts):
    rig = Rig(*nodes, preempts=preempts)
    rig.add("low", nodeName="a")
    words = 'persistentvolumeclaim "c" not found' if nodes else "no nodes available"

    rig.see("p", priority=5, volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}])

    assert words in rig.engine.pods.pending["ns/p"].told.message
    assert not rig.victims
