"""Gangs, by either way in; and shares."""

import pytest

from kube.objects import format_time
from scheduler.accounting.accounts import PATIENCE_SECONDS
from tests.support.rig import GATED
from tests.support.shedding import READY, first_round, pass_time, said
from tests.support.sites import Sites, gang

either_way = pytest.mark.parametrize("way", [{}, GATED], ids=["own", "gated"])


def sites_of(admitted):
    return {node[0] for node in admitted.values()}


@either_way
@pytest.mark.parametrize(
    ("supply", "cores", "admitted"),
    [(40, 16, 4), (30, 16, 0), (90, 1, 0)],
    ids=["room for all", "watts for three", "nodes for two"],
)
def test_a_gang_goes_whole_or_holds_nothing(way, supply, cores, admitted):
    rig = Sites({"a": supply}, cores=cores)
    rig.several("member", 4, annotations=gang("g", 4), **way)
    rig.run(5)
    assert len(rig.admitted()) == admitted

    rig.see("loner", requests={"cpu": "1"})

    assert ("loner" in rig.bound()) == (not admitted), "in the room that the gang did not take"


@either_way
def test_an_incomplete_gang_holds_nothing_and_says_so(way):
    rig = Sites({"a": 40})
    rig.several("early", 3, annotations=gang("g", 4), priority=5, **way)
    rig.several("other", 2)
    rig.run(2 * PATIENCE_SECONDS)
    assert rig.admitted().keys() == {"other0", "other1"}
    assert "the rest of its gang of 4" in rig.said("early0").message

    rig.end("other0")
    rig.end("other1")
    rig.several("late", 1, annotations=gang("g", 4), priority=5, **way)
    rig.run(5)
    assert len(rig.admitted()) == 4


@either_way
def test_a_gang_goes_to_one_site_and_waits_for_one_rather_than_straddle(way):
    rig = Sites({"a": 60, "b": 60})
    for site in "ab":
        rig.add(site, requests={"cpu": "3"}, nodeName=f"{site}1")
    rig.several("member", 4, annotations=gang("g", 4), **way)
    rig.run(5)
    assert rig.admitted("member") == {}

    rig.end("b")
    rig.run(5)
    assert (len(rig.admitted("member")), sites_of(rig.admitted("member"))) == (4, {"b"})


@either_way
@pytest.mark.parametrize(("supply", "cores"), [(30, 16), (100, 1)], ids=["watts", "nodes"])
def test_a_gang_that_no_site_could_ever_hold_spans_them(way, supply, cores):
    rig = Sites({"a": supply, "b": supply}, cores=cores)
    rig.several("member", 4, annotations=gang("g", 4), **way)
    rig.run(5)

    assert (len(rig.admitted()), sites_of(rig.admitted())) == (4, {"a", "b"})


def test_a_launcher_outside_every_site_goes_with_its_workers():
    rig = Sites({"a": 30})
    rig.node("login", {"role": "login"})
    rig.add("launcher", annotations=gang("g", 4), nodeSelector={"role": "login"})
    rig.several("worker", 3, annotations=gang("g", 4), nodeSelector={"site": "a"})
    rig.run(5)

    assert len(rig.bound()) == 4


def with_a_launcher_let_through(supply):
    """No budget covers the launcher's node, so it passes the gate before its workers exist."""
    rig = Sites({"a": supply})
    rig.node("login", {"role": "login"})
    rig.see("launcher", annotations=gang("g", 4), nodeSelector={"role": "login"}, **GATED)
    assert rig.released() == {"launcher": None}
    return rig


@pytest.mark.parametrize("fails_over", [False, True])
@pytest.mark.parametrize(("supply", "released"), [(30, 3), (20, 0)])
def test_a_member_that_was_let_through_counts_before_it_is_bound(supply, released, fails_over):
    """A scheduler that knows gangs binds none of them until it has them all."""
    rig = with_a_launcher_let_through(supply)
    if fails_over:
        rig.fail_over()

    rig.several("worker", 3, annotations=gang("g", 4), nodeSelector={"site": "a"}, **GATED)
    rig.run(5)

    assert len(rig.admitted("worker")) == released


def test_a_member_that_was_let_through_and_is_deleted_counts_no_more():
    rig = with_a_launcher_let_through(30)
    rig.end("launcher")

    rig.several("worker", 3, annotations=gang("g", 4), nodeSelector={"site": "a"}, **GATED)
    rig.run(5)

    assert rig.admitted("worker") == {}


@either_way
def test_a_member_that_another_party_puts_on_a_node_wakes_the_rest(way):
    rig = Sites({"a": 40})
    rig.several("worker", 3, annotations=gang("g", 4), **way)
    rig.run(5)

    rig.add("launcher", annotations=gang("g", 4), nodeName="a1", requests={"cpu": "1"})
    rig.run(5)

    assert len(rig.admitted("worker")) == 3


@either_way
def test_two_gangs_whose_pods_come_in_turns_do_not_deadlock(way):
    rig = Sites({"a": 50})
    for number in range(4):
        for name in "xy":
            rig.see(f"{name}{number}", annotations=gang(name, 4), requests={"cpu": "1"}, **way)
    assert sorted(rig.admitted()) == ["x0", "x1", "x2", "x3"]

    for name in rig.admitted():
        rig.end(name)
    rig.run(5)
    assert len(rig.admitted("y")) == 4


@either_way
@pytest.mark.slow
def test_a_large_gang_is_not_starved_by_a_stream_of_small_pods(way):
    rig = Sites({"a": 60})
    rig.several("small", 6)
    rig.run(5)
    rig.several("member", 5, annotations=gang("g", 5), **way)

    for number in range(40):
        rig.run(30)
        if small := [name for name in rig.bound() if not name.startswith("member")]:
            rig.end(small[0])
        rig.see(f"stream{number}", requests={"cpu": "1"})

    assert len(rig.admitted("member")) == 5


def test_a_replacement_and_an_extra_pod_join_a_gang_that_runs():
    rig = Sites({"a": 100})
    rig.several("member", 3, annotations=gang("g", 3))
    rig.run(2)
    rig.end("member0")

    rig.several("more", 2, annotations=gang("g", 3))
    rig.run(2)

    assert len(rig.bound()) == 4


def pods_of_a_job(rig, name, count, annotations, way):
    rig.several(name, count, owner="Job", workload=name, annotations=annotations, **way)
    rig.run(5)


def report_on_job(rig, name, status):
    rig.store("jobs", rig.jobs[name] | {"status": status})
    rig.run(5)


OF_FOUR = {"berth.dev/gang-size": "4"}
UNCOUNTED = {"uncountedTerminatedPods": {"succeeded": ["uid"]}}


@either_way
@pytest.mark.parametrize(
    ("spec", "status", "left"),
    [
        pytest.param({"completions": 6}, {"succeeded": 4}, 2, id="the last, partial gang"),
        pytest.param({"completions": 4}, {"succeeded": 3}, 1, id="a replacement"),
        pytest.param({"completions": 4}, {"succeeded": 2, **UNCOUNTED}, 1, id="yet to be counted"),
        pytest.param({"completions": 3}, {}, 3, id="fewer than one gang"),
        pytest.param({"completions": 8}, {"succeeded": 2, "failedIndexes": "0,2-4"}, 2, id="index"),
        pytest.param({}, {"succeeded": 3, "active": 1}, 1, id="a work queue"),
        pytest.param({"completions": 9, "parallelism": 8}, {"succeeded": 3}, 4, id="two at once"),
    ],
)
def test_a_jobs_gang_waits_only_for_pods_that_the_job_will_make(way, spec, status, left):
    rig = Sites({"a": 100})
    rig.job("j", {"parallelism": 4, **spec})
    report_on_job(rig, "j", status)
    pods_of_a_job(rig, "j", left - 1, OF_FOUR, way)
    assert rig.admitted() == {}

    pods_of_a_job(rig, "j", left, OF_FOUR, way)

    assert len(rig.admitted()) == left


def test_a_jobs_last_gang_is_woken_by_the_jobs_status_and_still_goes_all_or_none():
    rig = Sites({"a": 10})
    rig.job("j", {"parallelism": 4, "completions": 6})
    pods_of_a_job(rig, "j", 2, OF_FOUR, {})
    report_on_job(rig, "j", {"succeeded": 4})
    assert rig.admitted() == {}

    rig.read(supply={"a": 20})
    rig.run(5)

    assert len(rig.admitted()) == 2


def job_in_a_gang(rig, name, pods, status=None):
    template = {"metadata": {"annotations": gang("g", 4)}}
    rig.job(name, {"parallelism": pods, "completions": pods, "template": template})
    report_on_job(rig, name, status or {})


def succeeded(rig, pods):
    return {"succeeded": pods, "completionTime": format_time(rig.now)}


def test_a_gang_of_two_jobs_waits_for_both_but_not_for_one_that_has_succeeded():
    rig = Sites({"a": 100})
    job_in_a_gang(rig, "launcher", 1)
    job_in_a_gang(rig, "workers", 3)
    pods_of_a_job(rig, "launcher", 1, gang("g", 4), {})
    assert rig.admitted() == {}

    report_on_job(rig, "workers", succeeded(rig, 3))

    assert len(rig.admitted()) == 1


def test_an_earlier_run_under_the_same_gang_name_does_not_count():
    rig = Sites({"a": 100})
    job_in_a_gang(rig, "old", 3, succeeded(rig, 3))
    job_in_a_gang(rig, "launcher", 1)
    rig.jobs["launcher"]["metadata"]["creationTimestamp"] = format_time(rig.now)
    report_on_job(rig, "launcher", {})

    pods_of_a_job(rig, "launcher", 1, gang("g", 4), {})

    assert rig.admitted() == {}


LWS = "leaderworkerset.sigs.k8s.io"
MARKS = {
    "a size alone": {"annotations": {"berth.dev/gang-size": "3"}, "owner": "Job"},
    "Kueue": {
        "labels": {"kueue.x-k8s.io/pod-group-name": "g"},
        "annotations": {"kueue.x-k8s.io/pod-group-total-count": "3"},
    },
    "LeaderWorkerSet": {"labels": {f"{LWS}/group-key": "g"}, "annotations": {f"{LWS}/size": "3"}},
    "coscheduling": {"labels": {"scheduling.x-k8s.io/pod-group": "g"}},
    "Volcano": {"annotations": {"scheduling.k8s.io/group-name": "g"}},
}


@pytest.mark.parametrize("marks", MARKS.values(), ids=MARKS)
def test_other_systems_marks_mean_the_same(marks):
    rig = Sites({"a": 20})
    rig.several("member", 3, **marks, **GATED)
    rig.run(2)
    pod_group = {"metadata": {"namespace": "ns", "name": "g"}, "spec": {"minMember": 3}}
    for version in ("v1alpha1", "v1beta1"):
        rig.store(f"{version}/podgroups", pod_group)
    rig.run(2)
    assert rig.released() == {}

    rig.read(supply={"a": 30})
    rig.run(2)
    assert len(rig.released()) == 3


@pytest.mark.parametrize(("supply", "admitted"), [(20, []), (30, ["leader"])])
def test_a_leader_whose_workers_wait_for_it_goes_alone_if_they_would_all_fit(supply, admitted):
    rig = Sites({"a": supply})
    labels = {f"{LWS}/group-key": "g", f"{LWS}/worker-index": "0"}
    rig.add("leader", labels=labels, annotations={f"{LWS}/size": "3"}, requests={"cpu": "1"})

    rig.run(20)

    assert list(rig.bound()) == admitted


def running(rig, prefix, count, node="a1", **fields):
    now = rig.now
    rig.now -= 3600
    fields = {"owner": "StatefulSet", "workload": prefix, "status": READY, **fields}
    names = rig.several(prefix, count, nodeName=node, **fields)
    rig.now = now
    return names


def shedding(supplies, **args):
    return Sites(supplies, onBreach="evict", breachFor="30s", **args)


@pytest.mark.parametrize(("drawn", "evicted"), [(115, "ss"), (130, "mmmm"), (185, "llllllllss")])
def test_shedding_takes_whole_gangs_and_as_little_as_will_do(drawn, evicted):
    rig = shedding({"a": 100}, evictionsPerMinute=2)
    for name, size in (("small", 2), ("medium", 4), ("large", 8)):
        running(rig, name, size, annotations=gang(name, size))

    rig.read(drawn={"a": drawn})

    assert "".join(sorted(name[0] for name in first_round(rig))) == evicted


def test_a_gang_goes_with_its_pods_at_other_sites():
    rig = shedding({"a": 100, "b": 100})
    running(rig, "here", 1, annotations=gang("g", 2))
    running(rig, "there", 1, "b1", annotations=gang("g", 2))

    rig.read(drawn={"a": 105, "b": 10})

    assert sorted(first_round(rig)) == ["here0", "there0"]


def test_a_gang_stays_whole_if_one_of_its_pods_must():
    rig = shedding({"a": 100})
    running(rig, "worker", 3, annotations=gang("g", 4))
    running(rig, "launcher", 1, annotations=gang("g", 4) | {"berth.dev/evict": "false"})

    rig.read(drawn={"a": 110})

    assert first_round(rig) == []
    assert "another pod of its gang must stay" in said(rig)


@either_way
def test_room_is_made_for_a_whole_gang_or_not_at_all(way):
    rig = shedding({"a": 60})
    running(rig, "batch", 6, owner="Job")
    rig.read(drawn={"a": 60})
    rig.several("huge", 7, annotations=gang("huge", 7), priority=9, **way)
    assert pass_time(rig, 100) == []

    rig.several("member", 4, annotations=gang("g", 4), priority=5, **way)
    assert len(pass_time(rig, 50)) == 4


def by_team(names):
    return "".join(sorted(name[0] for name in names))


@either_way
def test_headroom_goes_by_weight_and_what_one_leaves_others_use(way):
    rig = Sites({"a": 0}, budget={"shares": {"x": 2, "*": 1}})
    for team, count in (("x", 16), ("y", 16), ("z", 1)):
        rig.several(team, count, namespace=team, **way)
    rig.run(2)

    rig.read(supply={"a": 100})
    rig.run(2)

    assert by_team(rig.admitted()) == "xxxxxxyyyz"


def test_as_the_first_teams_pods_end_their_room_goes_to_the_next():
    rig = Sites({"a": 80}, budget={"shares": {"*": 1}})
    rig.several("x", 16, namespace="x")
    rig.run(2)
    rig.several("y", 16, namespace="y")

    for name in list(rig.bound())[:6]:
        rig.end(name)
        rig.run(2)

    assert by_team(rig.bound()) == "xxxxyyyy"


def test_priority_comes_before_shares():
    rig = Sites({"a": 40}, budget={"shares": {"*": 1}})
    rig.several("y", 4, namespace="y")
    rig.several("x", 4, namespace="x", priority=1)
    rig.run(2)

    assert by_team(rig.bound()) == "xxxx"


def test_shedding_takes_from_the_namespace_that_holds_most_for_its_weight():
    rig = shedding({"a": 60}, budget={"shares": {"x": 2}})
    for team in "xy":
        for number in range(6):
            running(rig, f"{team}{number}-", 1, owner="Job", namespace=team)

    rig.read(drawn={"a": 120})

    assert by_team(first_round(rig)) == "xxyyyy"


@pytest.mark.parametrize(
    "selector",
    [
        {"tier": "batch"},
        {"matchLabels": {"tier": "batch"}},
        {"matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["web"]}]},
    ],
    ids=["labels", "matchLabels", "matchExpressions"],
)
@pytest.mark.parametrize("kind", ["podSelector", "namespaceSelector"])
def test_a_budget_holds_only_what_its_selectors_choose(kind, selector):
    rig = Sites({"a": 0}, budget={kind: selector})
    for tier in ("batch", "web"):
        rig.store("namespaces", {"metadata": {"name": tier, "labels": {"tier": tier}}})
        rig.see(tier, namespace=tier, labels={"tier": tier}, requests={"cpu": "1"})

    assert list(rig.bound()) == ["web"]


def test_a_namespace_that_is_not_known_yet_is_held():
    rig = Sites({"a": 0}, budget={"namespaceSelector": {"tier": "batch"}})

    rig.see("p", namespace="new", requests={"cpu": "1"})

    assert rig.bound() == {}
