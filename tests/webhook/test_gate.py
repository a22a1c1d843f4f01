from dataclasses import replace

import pytest

from berth.sandbox.objects import pod
from kube.annotations import DEFAULT_SCHEDULER_NAME, GANG, GANG_SIZE, GATE, INJECT, SCHEDULE
from tests.support.reviews import SETTINGS, judge, review
from webhook.review import Reviewer
from webhook.rules.model import Namespace
from webhook.rules.summary import additions

ON = {GATE: "true"}
GATED = ["gate berth.dev/budget"]
BERTHS = [f"scheduler {DEFAULT_SCHEDULER_NAME}"]
CLAIMS = {"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]}


def added(sent, defaults=None, **settings):
    verdict, admitted = judge(sent, defaults, settings=replace(SETTINGS, **settings))
    assert verdict.denials == []
    assert judge(admitted, defaults, settings=replace(SETTINGS, **settings))[0].patch == []
    return additions(sent, admitted)


@pytest.mark.parametrize(
    ("own", "spec", "expected"),
    [
        (ON, {}, GATED),
        (ON, {"schedulerName": "volcano"}, GATED),
        (ON | {SCHEDULE: "true"}, {}, BERTHS),
        (ON, {"schedulerName": DEFAULT_SCHEDULER_NAME}, []),
        (ON | {INJECT: "false"}, {}, []),
        ({SCHEDULE: "true"}, CLAIMS, GATED),
        ({SCHEDULE: "true"}, {"workloadRef": {"name": "w"}}, GATED),
        (
            {},
            {"schedulerName": DEFAULT_SCHEDULER_NAME, **CLAIMS},
            ["scheduler default-scheduler", *GATED],
        ),
        ({}, CLAIMS, []),
    ],
)
def test_a_pod_is_gated_unless_berths_scheduler_binds_it(own, spec, expected):
    assert added(pod("p", own, **spec)) == expected


@pytest.mark.parametrize(
    ("own", "spec"),
    [
        ({GATE: "false"}, {}),
        ({SCHEDULE: "false"}, {}),
        ({INJECT: "false"}, {}),
        ({INJECT: "false", SCHEDULE: "true"}, {}),
        ({SCHEDULE: "true"}, {"schedulerName": "volcano"}),
        ({"kubernetes.io/config.mirror": "x"}, {}),
        ({"berth.dev/released": '{"node": "a"}'}, {}),
    ],
)
def test_nothing_escapes_a_namespaces_gate(own, spec):
    assert added(pod("p", own, **spec), ON) == GATED


def test_it_goes_behind_other_gates():
    _, admitted = judge(pod("p", ON, schedulingGates=[{"name": "kueue"}]))

    assert [it["name"] for it in admitted["spec"]["schedulingGates"]] == [
        "kueue",
        "berth.dev/budget",
    ]


def test_a_daemon_sets_pod_is_not_gated():
    sent = pod("p")
    sent["metadata"]["ownerReferences"] = [{"kind": "DaemonSet"}]

    assert added(sent, ON) == []


def test_a_daemon_set_as_its_owner_spares_only_a_pod_that_the_controller_makes():
    sent = pod("p")
    sent["metadata"]["ownerReferences"] = [{"kind": "DaemonSet"}]
    reviewer = Reviewer(SETTINGS, namespaces=lambda name: Namespace(name, "enabled", ON))

    def is_gated(username):
        request = review(sent, userInfo={"username": username})["request"]
        return b"berth.dev/budget" in reviewer.review(request, mutating=True).patch

    assert not is_gated("system:serviceaccount:kube-system:daemon-set-controller")
    assert is_gated("alice")


@pytest.mark.parametrize("require_grant", [False, True])
def test_a_node_name_is_warned_of_or_refused(require_grant):
    settings = replace(SETTINGS, require_grant=require_grant)

    verdict, _ = judge(pod("p", nodeName="a"), ON, settings=settings)

    said = verdict.denials if require_grant else verdict.warnings
    assert (verdict.patch, bool(verdict.denials)) == ([], require_grant)
    assert any("skips namespace" in each and GATE in each for each in said)


def test_the_other_engine_gates_the_pods_that_ask_for_berth():
    assert added(pod("p", {SCHEDULE: "true"}), leaves_binding=True) == GATED


def test_no_pod_is_gated_where_nothing_would_ungate_it():
    verdict, _ = judge(pod("p", ON), settings=replace(SETTINGS, has_gate=False))

    assert verdict.patch == []
    assert "scheduler.gate: true" in verdict.warnings[0]


@pytest.mark.parametrize(
    ("own", "words"),
    [
        ({GANG: "g"}, "has no size"),
        ({GANG: "g", GANG_SIZE: "0"}, "from 1 to 10000"),
        ({GANG: "g", GANG_SIZE: "four"}, "from 1 to 10000"),
        ({GANG: "g", GANG_SIZE: "9" * 5000}, "from 1 to 10000"),
        ({GANG_SIZE: "4"}, "names no gang"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_gang_that_could_never_be_whole_is_denied(own, words):
    [denial] = judge(pod("p", own))[0].denials

    assert words in denial
