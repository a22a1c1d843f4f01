import pytest

from berth.sandbox.objects import pod
from kube.annotations import THROTTLE
from tests.support.reviews import judge


def requests_of(admitted):
    return [
        (each.get("resources") or {}).get("requests") or None
        for each in admitted["spec"]["containers"]
    ]


@pytest.mark.parametrize("value", ["25", "0%", "101%", "-5%", "a quarter", "true", "", "nan%"])
def test_what_is_no_share_is_denied_with_the_remedy(value):
    verdict, _ = judge(pod("p", {THROTTLE: value}))

    [denial] = verdict.denials
    assert THROTTLE in denial
    assert 'like "25%", or "false"' in denial


@pytest.mark.parametrize(
    ("own", "defaults", "expected"),
    [
        ({}, {THROTTLE: " 25% "}, "25%"),
        ({THROTTLE: "50%"}, {THROTTLE: "25%"}, "50%"),
        ({THROTTLE: "false"}, {THROTTLE: "25%"}, "false"),
    ],
)
def test_a_namespaces_default_is_copied_unless_the_pod_has_its_own(own, defaults, expected):
    _, admitted = judge(pod("p", own), defaults)

    assert admitted["metadata"]["annotations"][THROTTLE] == expected


@pytest.mark.parametrize(
    ("value", "requests", "expected"),
    [
        ("25%", None, {"cpu": "1m"}),
        ("25%", {"memory": "1Gi"}, {"memory": "1Gi"}),
        ("false", None, None),
    ],
)
def test_only_a_best_effort_pod_that_opts_in_is_given_a_request(value, requests, expected):
    _, admitted = judge(pod("p", {THROTTLE: value}, requests=requests))

    assert requests_of(admitted) == [expected]
    assert judge(admitted)[0].patch == []


def test_a_pod_that_a_resize_would_restart_is_warned():
    sent = pod("p", {THROTTLE: "25%"}, requests={"cpu": "1"})
    policy = {"resourceName": "cpu", "restartPolicy": "RestartContainer"}
    sent["spec"]["containers"][0]["resizePolicy"] = [policy]

    verdict, _ = judge(sent)

    assert any("has no effect, since the pod has a resizePolicy" in it for it in verdict.warnings)
