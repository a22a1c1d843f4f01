"""Holding another scheduler's pods at the gate."""

import json
from collections import Counter

import pytest

from berth.explain.placement import explain_placement
from kube.selectors import REQUIRED
from scheduler.queue.queued_pod import State
from scheduler.queue.statuses import RENEW_SECONDS
from scoring.ranking.report import rank_report
from scoring.server.questions import read_question
from tests.support.rig import GATED
from tests.support.shedding import READY, first_round
from tests.support.sites import TEN_WATTS, Sites
from tests.support.specs import expression, metric, term

HEAT = {"heat": metric("heat", 30, 80, impact={"perRequest": {"cpu": 1}})}
GPU_CLASS = "deviceclass.resource.kubernetes.io/gpu"
LARGE = [{"cel": {"expression": "device.capacity['gpu.example.com'].memory > 40"}}]
TWO_GPUS = [{"name": "gpu", "resourceClaimTemplateName": "two"}]


def sites_of(admitted):
    return Counter(node[0] for node in admitted.values())


def test_a_burst_fills_each_site_and_no_more_and_each_pod_is_kept_to_its_site():
    rig = Sites({"a": 50, "b": 30})
    names = rig.several("p", 20, **GATED)
    rig.run(5)

    assert sites_of(rig.released()) == {"a": 5, "b": 3}
    for name, node in rig.released().items():
        assert rig.allowed_nodes(name) == {f"{node[0]}1", f"{node[0]}2"}
    assert rig.said(names[-1]).reason == "SchedulingGated"
    assert "cluster metric feed at a, b" in rig.said(names[-1]).message


def test_gated_pods_and_berths_own_share_one_order():
    rig = Sites({"a": 30})
    rig.add("old-gated", requests={"cpu": "1"}, **GATED)
    rig.several("own", 3)
    rig.add("urgent-gated", requests={"cpu": "1"}, priority=5, **GATED)
    rig.run(5)

    assert rig.admitted().keys() == {"urgent-gated", "old-gated", "own0"}


def test_a_released_pod_keeps_its_share_until_it_is_bound_or_gone_whoever_leads():
    rig = Sites({"a": 20})
    rig.several("p", 3, **GATED)
    rig.run(5)
    rig.now += 2000
    rig.run(5)
    rig.fail_over()
    rig.run(5)
    rig.now += 2000
    rig.run(5)
    assert rig.released().keys() == {"p0", "p1"}

    rig.end("p0")
    rig.run(5)
    assert rig.released().keys() == {"p1", "p2"}


@pytest.mark.parametrize("fails_over", [False, True])
def test_a_released_pod_keeps_its_share_when_the_node_it_was_charged_on_is_deleted(fails_over):
    rig = Sites({"a": 10})
    rig.several("p", 2, **GATED)
    rig.run(5)

    rig.delete_node(rig.released()["p0"])
    if fails_over:
        rig.fail_over()
    rig.run(5)

    assert rig.released().keys() == {"p0"}


def in_flight(rig):
    return {each.site: each.in_flight for each in rig.statement().sites}


def test_its_share_moves_to_a_node_that_the_budget_covers():
    room = {"query": "room", "tolerance": 10, "impact": TEN_WATTS, "nodeSelector": {"room": "x"}}
    rig = Sites({"a": 500}, budgets={"room": room})
    for name in ("x1", "x2"):
        rig.node(name, {"site": "a", "room": "x"})
    for name in ("a1", "a2"):
        rig.node(name, {"site": "a"}, unschedulable=True)
    rig.read(room=0)
    rig.see("first", requests={"cpu": "1"}, **GATED)
    rig.node("a1", {"site": "a"})

    rig.delete_node(rig.released()["first"])
    rig.see("second", requests={"cpu": "1"}, nodeSelector={"room": "x"}, **GATED)

    assert rig.released().keys() == {"first"}


@pytest.mark.parametrize("fails_over", [False, True])
@pytest.mark.parametrize("is_relabelled", [False, True], ids=["deleted", "relabelled"])
def test_a_pod_whose_nodes_have_all_gone_is_charged_at_no_other_site(is_relabelled, fails_over):
    rig = Sites({"a": 10, "b": 0})
    rig.see("stranded", requests={"cpu": "1"}, **GATED)
    rig.read(supply={"a": 10, "b": 10})
    for name in ("a1", "a2"):
        if is_relabelled:
            rig.node(name, {"site": "b"})
        else:
            rig.delete_node(name)
    if fails_over:
        rig.fail_over()
    rig.run(5)
    assert not any(in_flight(rig).values())

    rig.node("a3", {"site": "a"})
    rig.see("next", requests={"cpu": "1"}, nodeSelector={"site": "a"}, **GATED)

    assert (rig.released().keys(), in_flight(rig)["a"]) == ({"stranded"}, 10)


@pytest.mark.parametrize("fails_over", [False, True])
@pytest.mark.parametrize("then", ["a node returns", "it is deleted"])
def test_a_stranded_pod_keeps_its_share_of_a_site_that_is_left(then, fails_over):
    rig = Sites({"a": 10})
    rig.node("g1", {"site": "a", "pool": "g"})
    rig.see("stranded", requests={"cpu": "1"}, nodeSelector={"pool": "g"}, **GATED)
    rig.delete_node("g1")
    if fails_over:
        rig.fail_over()
    rig.see("next", requests={"cpu": "1"}, **GATED)
    rig.run(5)
    assert (rig.released().keys(), in_flight(rig)) == ({"stranded"}, {"a": 10})

    if then == "a node returns":
        rig.node("g2", {"site": "a", "pool": "g"})
    else:
        rig.end("stranded")
    rig.run(5)

    holder = "stranded" if then == "a node returns" else "next"
    assert (rig.released().keys(), in_flight(rig)) == ({holder}, {"a": 10})


def test_it_keeps_its_share_of_a_budget_that_none_of_its_other_nodes_is_under():
    room = {"query": "room", "tolerance": 10, "impact": TEN_WATTS, "nodeSelector": {"room": "x"}}
    rig = Sites({"a": 500}, budgets={"room": room})
    rig.node("inside", {"site": "a", "room": "x", "pool": "g"})
    rig.node("outside", {"site": "a", "pool": "g"}, unschedulable=True)
    rig.node("other", {"site": "a", "room": "x"})
    rig.read(room=0)
    rig.see("first", requests={"cpu": "1"}, nodeSelector={"pool": "g"}, **GATED)

    rig.delete_node("inside")
    rig.see("second", requests={"cpu": "1"}, nodeSelector={"room": "x"}, **GATED)
    rig.run(5)

    assert (rig.released().keys(), in_flight(rig)) == ({"first"}, {"a": 10, "": 10})


def test_a_kept_share_that_could_never_fit_blocks_nobody():
    rig = Sites({"a": 100})
    rig.node("g1", {"site": "a", "pool": "g"}, allocatable={"cpu": "16"})
    rig.see("stranded", requests={"cpu": "8"}, nodeSelector={"pool": "g"}, **GATED)
    rig.delete_node("g1")

    rig.read(supply={"a": 50})
    rig.see("next", requests={"cpu": "1"}, **GATED)

    assert (rig.released().keys(), in_flight(rig)) == ({"stranded", "next"}, {"a": 10})


def test_a_stranded_pod_says_why_in_events_and_its_condition_is_left_alone():
    rig = Sites({"a": 10, "b": 0})
    rig.see("p", requests={"cpu": "1"}, **GATED)
    rig.delete_node("a1")
    rig.delete_node("a2")
    rig.run(5)
    assert len(rig.events) == 1

    rig.now += RENEW_SECONDS
    rig.run(5)

    assert (len(rig.events), rig.conditions) == (2, [])


def test_a_cordon_does_not_free_a_released_pods_share():
    rig = Sites({"a": 10})
    rig.see("p", requests={"cpu": "1"}, **GATED)

    rig.delete_node("a1")
    rig.node("a2", {"site": "a"}, unschedulable=True)
    rig.run(5)

    assert in_flight(rig) == {"a": 10}


@pytest.mark.parametrize("lands", [True, False])
def test_a_leader_that_dies_as_it_releases_loses_no_pod_and_spends_nothing_twice(lands):
    rig = Sites({"a": 20})
    rig.lands = False
    rig.several("p", 4, **GATED)
    rig.run(1)
    if lands:
        rig.release("p0")

    rig.lands = True
    rig.fail_over()
    rig.run(5)

    assert rig.released().keys() == {"p0", "p1"}


def test_it_waits_for_every_other_gate_and_holds_nothing_meanwhile():
    rig = Sites({"a": 10})
    gates = [{"name": "kueue.x-k8s.io/admission"}, *GATED["schedulingGates"]]
    rig.see("first", requests={"cpu": "1"}, **GATED | {"schedulingGates": gates})
    rig.see("second", requests={"cpu": "1"}, **GATED)

    assert rig.released().keys() == {"second"}


def test_a_gate_that_someone_else_removes_ends_berths_interest():
    rig = Sites({"a": 5})
    rig.see("p", requests={"cpu": "1"}, **GATED)
    rig.pods["p"]["spec"]["schedulingGates"] = []
    rig.show("p")

    assert rig.engine.pods.pending == {}


def test_a_pod_of_berths_own_that_has_the_gate_is_released_and_then_bound():
    rig = Sites({"a": 10})
    rig.see("p", requests={"cpu": "1"}, schedulingGates=GATED["schedulingGates"])
    rig.run(2)

    assert rig.bound().keys() == {"p"}


def test_it_is_kept_off_nodes_past_their_limits_within_its_own_terms():
    rig = Sites({"a": 50}, metrics=HEAT)
    rig.read(heat={"a1": 90, "a2": 40})
    terms = [term(expression("site", "In", "a")), {}]
    affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}

    rig.see("p", requests={"cpu": "1"}, affinity=affinity, **GATED)

    assert rig.allowed_nodes("p") == {"a2"}
    assert rig.pods["p"]["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"][1] == {}


@pytest.mark.parametrize(("heat", "cores"), [(90, "1"), (40, "17")], ids=["all hot", "too large"])
def test_it_is_not_released_while_no_node_could_take_it(heat, cores):
    rig = Sites({"a": 500}, metrics=HEAT)
    rig.read(heat={"a1": heat, "a2": heat})

    rig.see("p", requests={"cpu": cores}, **GATED)

    assert rig.released() == {}


def test_it_is_released_if_its_own_scheduler_could_preempt_and_berth_preempts_nothing():
    rig = Sites({"a": 500}, cores=1)
    for node in ("a1", "a2"):
        rig.add(node, requests={"cpu": "1"}, nodeName=node)

    rig.see("p", requests={"cpu": "1"}, priority=5, **GATED)

    assert (list(rig.released()), rig.victims) == (["p"], [])


def test_a_pod_that_can_use_no_covered_node_goes_at_once_and_as_it_is():
    rig = Sites({"a": 0})

    rig.see("p", nodeSelector={"pool": "not-scaled-up-yet"}, **GATED)

    assert rig.released() == {"p": None}
    assert "affinity" not in rig.pods["p"]["spec"]


def test_such_a_pod_goes_when_the_scorer_returns():
    rig = Sites({"a": 0})
    rig.run(2)
    rig.is_scorer_up = False
    rig.see("p", nodeSelector={"pool": "not-scaled-up-yet"}, **GATED)
    rig.run(2)
    assert rig.released() == {}

    rig.is_scorer_up = True
    rig.run(2)

    assert rig.released() == {"p": None}


def test_one_that_is_charged_outside_a_budget_is_kept_out_of_it():
    room = {"query": "room", "tolerance": 5, "impact": TEN_WATTS, "nodeSelector": {"site": "a"}}
    rig = Sites({"a": 50}, budgets={"room": room})
    rig.node("outside")
    rig.read(room=0)

    rig.see("p", requests={"cpu": "1"}, **GATED)

    assert rig.allowed_nodes("p") == {"outside"}


def test_pods_that_replace_those_that_waited_keep_their_place():
    rig = Sites({"a": 0})
    rig.see("first-try", owner="Job", workload="patient", requests={"cpu": "1"}, **GATED)
    rig.run(100)
    rig.see("later", requests={"cpu": "1"}, **GATED)
    rig.end("first-try")
    rig.run(100)
    rig.see("second-try", owner="Job", workload="patient", requests={"cpu": "1"}, **GATED)

    rig.read(supply={"a": 10})
    rig.run(2)

    assert list(rig.released()) == ["second-try"]


def test_a_released_pod_can_be_evicted_and_one_that_slipped_past_cannot():
    rig = Sites({"a": 50}, onBreach="evict", breachFor="30s")
    rig.see("released", owner="Job", workload="one", requests={"cpu": "1"}, **GATED)
    rig.bind("released", "a1")
    rig.start("released")
    other = {"schedulerName": "other", "nodeName": "a1", "status": READY}
    rig.add("slipped", owner="Job", workload="two", requests={"cpu": "1"}, **other)
    rig.run(700)

    rig.read(drawn={"a": 100})

    assert first_round(rig) == ["released"]


def with_gpus(supplies, nodes, selectors=None, full=()):
    rig = Sites(supplies, budget={"impact": {"perRequest": {GPU_CLASS: 400}}})
    cel = {"cel": {"expression": "device.driver == 'gpu.example.com'"}}
    rig.store("deviceclasses", {"metadata": {"name": "gpu"}, "spec": {"selectors": [cel]}})
    for node in nodes:
        spec = {"driver": "gpu.example.com", "pool": {"name": node}, "nodeName": node}
        slice_ = {"metadata": {"name": node}, "spec": spec | {"devices": [{}] * 4}}
        rig.store("resourceslices", slice_)
    for node in full:
        rig.add(f"on-{node}", requests={"cpu": "16"}, nodeName=node)
    rig.several("p", 6, resourceClaims=TWO_GPUS, **GATED)
    rig.run(2)
    assert rig.released() == {}, "until the template is there"

    request = {"exactly": {"deviceClassName": "gpu", "count": 2, "selectors": selectors}}
    template = {"spec": {"devices": {"requests": [request]}}}
    metadata = {"namespace": "ns", "name": "two"}
    rig.store("resourceclaimtemplates", {"metadata": metadata, "spec": template})
    rig.run(2)
    return rig


def test_a_claim_is_charged_by_its_class_and_only_where_its_devices_are_free():
    rig = with_gpus({"a": 9000, "b": 900, "c": 9000}, ["a1", "b1", "b2"])

    assert sites_of(rig.released()) == {"a": 2, "b": 1}


def test_what_a_pod_claims_adds_to_what_it_requests_of_the_same_resource():
    rig = with_gpus({"a": 900}, ["a1"])

    rig.add("both", requests={GPU_CLASS: "1"}, resourceClaims=TWO_GPUS, **GATED)

    pod = rig.engine.pods.pending["ns/both"].pod
    assert (pod.requests[GPU_CLASS], pod.claimed) == (3, {GPU_CLASS: 2})


def test_explain_charges_a_gated_pod_for_its_claims_as_the_scheduler_does():
    rig = with_gpus({"a": 900}, ["a1", "a2"])

    def ask(_route, body):
        question = read_question(json.dumps(body).encode(), rig.now)
        snapshot = rig.leaders_snapshot(question.pod)
        return rank_report(snapshot, snapshot.cost_of(question.pod, 0), {}, question.node_names)

    report = explain_placement(rig.pods["p5"], rig.engine.cluster, ask, notes=[])

    assert report["clusterMetrics"]["feed"]["incoming"] == 800
    assert report["blocked"]


def test_a_claim_that_berth_cannot_judge_is_not_narrowed_and_is_charged_at_every_site():
    rig = with_gpus({"a": 9000, "b": 900}, ["a1", "a2", "b1"], LARGE)
    rig.fail_over()

    [name] = rig.released()
    assert rig.allowed_nodes(name) == {"a1", "a2", "b1", "b2"}
    assert rig.engine.pods.pending[f"ns/{name}"].state is State.RELEASED
    assert [each.in_flight for each in rig.statement().sites] == [800, 800]

    rig.bind(name, "a2")
    assert [each.in_flight for each in rig.statement().sites] == [800, 0]


@pytest.mark.parametrize(("nodes", "released"), [(["a1", "b1"], 1), (["a1"], 2)])
def test_it_needs_room_at_a_site_that_is_only_full_and_none_where_it_could_never_go(
    nodes, released
):
    rig = with_gpus({"a": 9000, "b": 900}, nodes, LARGE, full=["b1"])

    assert len(rig.released()) == released


def test_it_needs_no_room_at_a_site_whose_nodes_are_too_small_for_it():
    rig = with_gpus({"a": 9000, "b": 100}, ["a1", "b1"], LARGE)
    rig.node("a1", {"site": "a"}, allocatable={"cpu": "64"})
    rig.read()

    rig.several("big", 1, cores=32, priority=1, resourceClaims=TWO_GPUS, **GATED)
    rig.run(5)

    assert list(rig.released()) == ["big0"]


@pytest.mark.parametrize("fails_over", [False, True])
@pytest.mark.parametrize("deleted", ["a1", "b1"])
def test_a_pod_that_is_not_narrowed_stays_charged_at_a_site_that_loses_a_node(deleted, fails_over):
    rig = with_gpus({"a": 9000, "b": 900}, ["a1", "a2", "b1", "b2"], LARGE)

    rig.delete_node(deleted)
    if fails_over:
        rig.fail_over()
    rig.run(5)

    assert (len(rig.released()), in_flight(rig)) == (1, {"a": 800, "b": 800})
