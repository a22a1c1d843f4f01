"""The soak's verdicts: each passes a sound record, and fails one with the fault that it is for."""

import itertools
import json
from collections import Counter

import pytest

from bench.soak import fleet, verdicts
from bench.soak.diary import Diary
from bench.soak.health import is_an_error
from bench.soak.jobs import Jobs
from bench.soak.loads import Load
from bench.soak.plan import Fault, Kind, make_plan
from bench.soak.pods import Pods
from bench.soak.power import new_budgets
from bench.soak.record import Budget, Draw, Footprint, Grant, Happening, Life, Record, Stall
from bench.soak.verdicts import NOTICE_SECONDS, SHEDDING_SECONDS, Outcome
from berth.sandbox import objects
from kube.annotations import THROTTLED
from kube.gate import BUDGET_GATE

SECONDS = 300
LEADER = Life("scheduler", pid=1, is_leading=True)
STANDBY = Life("scheduler", pid=2, is_leading=False)


def budget(watts, supply, grants=(0,)):
    """Watts and supply are given by the seconds at which they change."""

    def at(changes, second):
        return changes[max(each for each in changes if each <= second)]

    return Budget(
        nodes=frozenset("a"),
        draws=[Draw(second, at(watts, second), at(supply, second)) for second in range(SECONDS)],
        grants=[Grant(decided_at=each, effective_at=each) for each in grants],
    )


def footprints(megabytes_at, seconds=SECONDS):
    return [Footprint(second, megabytes_at(second)) for second in range(seconds)]


def sound(feed=None, **changes):
    fields = {
        "budgets": {"feed": feed or budget({0: 500}, {0: 500})},
        "counts": Counter(Happening),
        "faults": [Fault(kind, start=1, end=2) for kind in Kind],
        "memory": {LEADER: footprints(lambda _: 50)},
    }
    return Record(**fields | changes)


def outcomes(record):
    return Counter(each.outcome for each in verdicts.judge(record))


def test_a_sound_record_passes():
    assert set(outcomes(sound())) == {Outcome.PASSED}


@pytest.mark.parametrize(
    "record",
    [
        sound(budget({0: 400, 100: 501, 101: 400}, {0: 500})),
        sound(budget({0: 500}, {0: 500, 100: 400})),
        sound(leftovers=["pod p is gated"]),
        sound(failed_jobs={"j"}),
        sound(errors=["Traceback"]),
        sound(memory={LEADER: footprints(lambda second: 50 + second / 50)}),
        sound(faults=[]),
        *(sound(counts=Counter(set(Happening) - {each})) for each in Happening),
    ],
)
def test_each_fault_fails_one_verdict(record):
    assert outcomes(record)[Outcome.FAILED] == 1


FALL = {0: 500, 100: 300}
AFTER_NOTICE = 100 + NOTICE_SECONDS + 1


@pytest.mark.parametrize(
    ("feed", "expected"),
    [
        (budget({0: 450}, FALL), Outcome.PASSED),
        (budget({0: 250, 110: 450}, FALL, grants=[99]), Outcome.PASSED),
        (budget({0: 250, 110: 450}, FALL, grants=[102]), Outcome.PASSED),
        (budget({0: 250, 120: 310}, FALL, grants=[AFTER_NOTICE]), Outcome.FAILED),
        (budget({0: 450}, FALL, grants=[0, AFTER_NOTICE]), Outcome.FAILED),
        (budget({0: 250, 110: 510}, FALL, grants=[99]), Outcome.FAILED),
    ],
    ids=[
        "a fall",
        "a late load that was let in before it",
        "a pod let in before it could be seen",
        "a pod let in once it could",
        "a pod let into a site that is over",
        "more than even the old supply",
    ],
)
def test_a_fall_excuses_only_what_was_granted_before_it_could_be_seen(feed, expected):
    assert verdicts.budgets_are_kept(sound(feed)).outcome is expected


def test_an_excess_after_a_stall_is_told_apart_and_is_no_pass():
    once = budget({0: 400, 100: 510, 105: 400}, {0: 500})
    twice = budget({0: 400, 100: 510, 105: 400, 200: 510}, {0: 500})
    stalls = [Stall(start=90, end=95)]

    assert verdicts.budgets_are_kept(sound(once, stalls=stalls)).outcome is Outcome.STARVED
    assert verdicts.budgets_are_kept(sound(twice, stalls=stalls)).outcome is Outcome.FAILED


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (Fault(Kind.PROMETHEUS_STOPPED, 110, 150), Outcome.PASSED),
        (Fault(Kind.METER_FREEZES, 110, 150, nodes=("a",)), Outcome.PASSED),
        (Fault(Kind.METER_FREEZES, 110, 150, nodes=("elsewhere",)), Outcome.FAILED),
        (Fault(Kind.PROMETHEUS_STOPPED, 110, 140), Outcome.FAILED),
    ],
)
def test_shedding_is_given_time_only_for_a_fault_that_blinds_it(fault, expected):
    feed = budget({0: 450, 150 + SHEDDING_SECONDS: 300}, FALL)

    assert verdicts.falls_are_met(sound(feed, faults=[fault])).outcome is expected


@pytest.mark.parametrize(
    ("memory", "expected"),
    [
        ({LEADER: footprints(lambda second: min(second, 50))}, Outcome.PASSED),
        ({LEADER: footprints(lambda _: 50), STANDBY: footprints(float)}, Outcome.FAILED),
        ({LEADER: footprints(lambda _: 50, 60), STANDBY: footprints(lambda _: 50)}, Outcome.FAILED),
    ],
    ids=["warming up", "a standby leaks", "no leader lives long"],
)
def test_memory_is_judged_after_warm_up_and_needs_a_lasting_leader(memory, expected):
    assert verdicts.memory_is_flat(sound(memory=memory)).outcome is expected


@pytest.mark.parametrize("seed", range(20))
def test_ten_minutes_hold_every_fault_and_a_leader_that_lasts(seed):
    plan = make_plan(600, seed)
    kills = [each for each in plan.faults if each.kind is Kind.LEADER_KILLED]
    reigns = [after.start - before.end for before, after in itertools.pairwise(kills)]

    assert plan == make_plan(600, seed)
    assert {each.kind for each in plan.faults} == set(Kind)
    assert max(reigns) > verdicts.SHORTEST_LIFE_SECONDS + fleet.LEASE_SECONDS
    assert max(each.end for each in plan.faults) < plan.seconds - verdicts.SHEDDING_SECONDS


def test_a_pod_is_left_over_until_it_runs_unthrottled_and_each_gain_is_a_grant(tmp_path):
    record = Record(budgets=new_budgets())
    pods = Pods(record, Diary(tmp_path / "diary"))

    def left_after(limit="8", annotations=(), **spec):
        pod = objects.pod("p", Load(cores=2).as_annotations() | dict(annotations), **spec)
        pod["spec"]["schedulerName"] = "default-scheduler"
        pod["spec"]["containers"][0]["resources"]["limits"] = {"cpu": limit}
        pods.on_change("p", pod | {"status": {"phase": "Running"}})
        return [each.split()[-1] for each in pods.leftovers()]

    assert left_after(schedulingGates=[{"name": BUDGET_GATE}]) == ["gated"]
    assert left_after() == ["waiting"]
    assert left_after(nodeName="east-1") == []
    assert left_after("1", nodeName="east-1") == ["throttled"]
    assert left_after(annotations={THROTTLED: "{}"}, nodeName="east-1") == ["throttled"]
    grants = {name: len(each.grants) for name, each in record.budgets.items()}
    assert grants == {"east": 2, "north": 0, "west": 0, fleet.ROOM: 2}


@pytest.mark.parametrize(
    "status", [{"failed": 1}, {"conditions": [{"type": "Failed", "status": "True"}]}]
)
def test_a_job_that_fails_or_counts_a_failure_is_noted(tmp_path, status):
    record = Record()
    jobs = Jobs(record, Diary(tmp_path / "diary"))
    jobs.expect("j")

    jobs.on_change("j", {"metadata": {"name": "j"}, "spec": {}, "status": status})

    assert record.failed_jobs == {"j"}


def test_errors_and_missing_rights_are_found_in_a_log():
    def line(level, error=""):
        return json.dumps({"level": level, "error": error})

    assert is_an_error(line("error"))
    assert is_an_error(line("info", 'pods is forbidden: User "berth" cannot list'))
    assert is_an_error("Traceback (most recent call last):")
    assert not is_an_error(line("warning", "connection refused"))
