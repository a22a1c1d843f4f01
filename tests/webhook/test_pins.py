from dataclasses import replace

import pytest

from berth.sandbox.objects import pod
from kube.annotations import BUILD, INJECT, PROFILE, PROJECT, STAGE, STAGE_TYPE
from tests.support.reviews import SETTINGS, judge
from tests.support.specs import deployment, expression, requiring, terms_of
from webhook.rules.admission import Context
from webhook.rules.model import Namespace, Placement
from webhook.rules.workloads import Workload

PINNED = {PROJECT: "shop", STAGE_TYPE: "Dev"}
GRANTS = replace(SETTINGS, require_grant=True)


def tolerating(**toleration):
    return pod("p", tolerations=[toleration])


@pytest.mark.parametrize(
    ("subject", "words"),
    [
        (pod("p", {PROJECT: "bank"}), f'pins {PROJECT} to "shop"'),
        (pod("p", {PROJECT: "bank", INJECT: "false"}), f'pins {PROJECT} to "shop"'),
        (pod("p", {STAGE_TYPE: "prod"}), f'pins {STAGE_TYPE} to "dev"'),
        (tolerating(key=PROJECT, value="bank"), f'{PROJECT}="bank" is not allowed'),
        (tolerating(key=PROJECT), f'{PROJECT}="" is not allowed'),
        (tolerating(key=PROJECT, operator="Exists"), "with any value"),
        (tolerating(operator="Exists"), "one with no key"),
        (tolerating(operator="Exists", effect="NoExecute"), "one with no key"),
        (pod("p", nodeName="bank-1"), 'spec.nodeName: "bank-1"'),
        (pod("p", {"kubernetes.io/config.mirror": "x"}, nodeName="bank-1"), "spec.nodeName"),
    ],
)
def test_ways_around_a_pin_are_denied(subject, words):
    assert words in " ".join(judge(subject, PINNED)[0].denials)


@pytest.mark.parametrize(
    "subject",
    [
        pod("p", {PROJECT: " shop", STAGE_TYPE: "DEV", STAGE: "any-stage", BUILD: "true"}),
        tolerating(key=STAGE_TYPE, value="any"),
        tolerating(key=PROJECT, value="shop", effect="NoExecute"),
        tolerating(key="gpu", operator="Exists"),
    ],
)
def test_what_a_pin_allows(subject):
    assert judge(subject, PINNED)[0].denials == []


def test_a_node_may_name_itself():
    assert judge(pod("p", nodeName="n"), PINNED, from_node=True)[0].denials == []


def test_a_profile_cannot_break_a_pin():
    anywhere = Placement("anywhere", tolerations=[{"operator": "Exists"}])
    settings = replace(SETTINGS, profiles={"anywhere": anywhere})

    verdict, _ = judge(pod("p", {PROFILE: "anywhere"}), PINNED, settings=settings)

    assert "one with no key" in verdict.denials[0]


@pytest.mark.parametrize(
    ("subject", "granted", "is_allowed"),
    [
        (pod("p"), {}, True),
        (pod("p"), {PROJECT: "shop"}, True),
        (pod("p", {PROJECT: "shop"}), {}, False),
        (pod("p", {STAGE: "emea"}), {PROJECT: "shop"}, False),
        (tolerating(key=STAGE_TYPE, value="any"), {}, True),
        (tolerating(key=STAGE_TYPE, value="prod"), {}, False),
        (tolerating(operator="Exists"), {}, False),
        (tolerating(key=BUILD, operator="Exists"), {PROJECT: "shop"}, False),
        (pod("p", nodeName="n"), {}, False),
        (pod("p", {BUILD: "true"}), {PROJECT: "shop"}, False),
        (pod("p", {BUILD: "true"}), {PROJECT: "shop", BUILD: "false"}, False),
        (pod("p", {BUILD: "false"}), {PROJECT: "shop"}, True),
        (pod("p", {BUILD: "true"}), {PROJECT: "shop", BUILD: "allowed"}, True),
        (pod("p"), {PROJECT: "shop", BUILD: "true"}, True),
    ],
)
def test_require_grant(subject, granted, is_allowed):
    assert (judge(subject, granted, settings=GRANTS)[0].denials == []) == is_allowed


EU_ONLY = {PROFILE: "eu-only"}


def daemon(**fields):
    owned = pod("p", **fields)
    owned["metadata"]["ownerReferences"] = [{"kind": "DaemonSet"}]
    return owned


def test_under_grants_no_pod_escapes_its_namespaces_profile():
    on_its_node = requiring({"matchFields": [expression("metadata.name", "In", "us-1")]})
    mirror = pod("p", {"kubernetes.io/config.mirror": "x"}, nodeName="us-1")

    for subject in (daemon(), daemon(affinity=on_its_node), pod("p", {INJECT: "false"})):
        [term] = terms_of(judge(subject, EU_ONLY, settings=GRANTS)[1])
        assert term["matchExpressions"][0]["key"] == "topology.kubernetes.io/region"
    for subject in (pod("p", nodeName="us-1"), daemon(nodeName="us-1"), mirror):
        assert "spec.nodeName" in judge(subject, EU_ONLY, settings=GRANTS)[0].denials[0]
    assert judge(daemon(), EU_ONLY)[0].patch == []


def test_under_grants_a_daemon_sets_template_must_spell_the_profile_out():
    def denials(template):
        workload = Workload("DaemonSet", deployment(template), ("spec", "template"))
        return workload.admit(Context(Namespace("team", "enabled", EU_ONLY), GRANTS)).denials

    assert "binds DaemonSets too" in denials(pod(""))[0]
    assert denials(judge(pod(""), EU_ONLY)[1]) == []
    assert denials(pod("", nodeSelector={"topology.kubernetes.io/region": "eu-west-1"})) == []
