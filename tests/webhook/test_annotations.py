import json
from dataclasses import replace

import pytest

from berth.sandbox.objects import pod
from kube.annotations import (
    BUILD,
    EVICT,
    INJECT,
    POWER_PROFILE,
    PROFILE,
    PROJECT,
    SCHEDULE,
    STAGE,
    STAGE_TYPE,
    WORKLOAD_CLASS,
)
from tests.support.reviews import SETTINGS, judge, review
from tests.support.specs import expression, requiring, spreading, term, terms_of
from webhook.review import Reviewer
from webhook.rules.admission import admit
from webhook.rules.joulie import DRAINING
from webhook.rules.merge import MAX_TERMS
from webhook.rules.model import Namespace, Placement
from webhook.rules.summary import additions

WEIGHT = "happyedge.io/weight-cpu"
NOT_ECO = f"require {POWER_PROFILE} NotIn [eco]"
ECO = [f"require {POWER_PROFILE} In [eco]", f"require {DRAINING} NotIn [true]"]
EU = "require topology.kubernetes.io/region In [eu-central-1, eu-west-1]"
GPU = [
    "require accelerator Exists",
    "prefer gpu-vendor In [nvidia]",
    "tolerate gpu=true:NoSchedule",
]
SCHEDULER = "scheduler happy-edge-scheduler"
SHOP, ANY = f"tolerate {PROJECT}=shop", f"tolerate {STAGE_TYPE}=any"


@pytest.mark.parametrize(
    ("own", "defaults", "added"),
    [
        ({}, {}, []),
        ({WORKLOAD_CLASS: " Performance "}, {}, [NOT_ECO]),
        ({POWER_PROFILE: "eco", WORKLOAD_CLASS: "ECO"}, {}, ECO),
        ({WORKLOAD_CLASS: "best-effort"}, {}, []),
        ({}, {EVICT: " False"}, [f"{EVICT}: false"]),
        ({EVICT: "true"}, {EVICT: "false"}, []),
        ({PROJECT: "shop"}, {}, [SHOP, ANY]),
        (
            {PROJECT: "shop", STAGE: "Emea", STAGE_TYPE: "QA"},
            {},
            [SHOP, f"tolerate {STAGE}=Emea", f"tolerate {STAGE_TYPE}=qa", ANY],
        ),
        ({BUILD: "true"}, {PROJECT: "shop", STAGE: "emea"}, [SHOP, f"tolerate {BUILD}"]),
        ({BUILD: "false"}, {PROJECT: "shop", BUILD: "true"}, [SHOP, ANY]),
        ({}, {PROJECT: "shop", BUILD: "allowed"}, [SHOP, ANY]),
        ({SCHEDULE: "True"}, {}, [SCHEDULER]),
        ({WEIGHT: "0"}, {}, [SCHEDULER]),
        ({WEIGHT: "2", SCHEDULE: "false"}, {}, []),
        ({SCHEDULE: "false"}, {SCHEDULE: "true"}, []),
        ({}, {WEIGHT: "3"}, [SCHEDULER, "weight cpu=3"]),
        ({WEIGHT: "1"}, {WEIGHT: "3"}, [SCHEDULER]),
        ({}, {WORKLOAD_CLASS: "eco"}, ECO),
        ({POWER_PROFILE: "performance"}, {WORKLOAD_CLASS: "eco"}, [NOT_ECO]),
        ({WORKLOAD_CLASS: "standard"}, {POWER_PROFILE: "misspelt"}, []),
        ({PROFILE: " gpu, gpu,"}, {PROFILE: "eu-only"}, [EU, *GPU]),
        ({PROFILE: "zone-spread"}, {}, ["spread over topology.kubernetes.io/zone"]),
        ({INJECT: "false", PROFILE: "gpu", WEIGHT: "1"}, {PROFILE: "eu-only", PROJECT: "a"}, [EU]),
        ({INJECT: "true", SCHEDULE: "true"}, {INJECT: "false"}, [SCHEDULER]),
    ],
)
def test_what_is_added(own, defaults, added):
    verdict, after = judge(pod("p", own), defaults)

    assert (verdict.denials, verdict.warnings) == ([], [])
    assert additions(pod("p", own), after) == added


@pytest.mark.parametrize(
    "spec",
    [
        {"nodeSelector": {POWER_PROFILE: "eco"}},
        {"affinity": requiring(term(expression(POWER_PROFILE, "Exists")))},
    ],
)
def test_a_spelled_out_power_profile_beats_the_namespace(spec):
    verdict, _ = judge(pod("p", **spec), {WORKLOAD_CLASS: "performance"})

    assert (verdict.patch, verdict.denials) == ([], [])


@pytest.mark.parametrize(
    ("own", "defaults", "words"),
    [
        ({WORKLOAD_CLASS: "ecoo"}, {}, [WORKLOAD_CLASS, '"ecoo"', 'Did you mean "eco"?']),
        ({WORKLOAD_CLASS: ""}, {}, ["Use one of: performance, eco, standard, best-effort"]),
        ({WORKLOAD_CLASS: "fast", INJECT: "false"}, {}, ['"fast" is unknown']),
        ({}, {WORKLOAD_CLASS: "fast"}, ['namespace "team"', '"fast"']),
        ({WORKLOAD_CLASS: "eco", POWER_PROFILE: "standard"}, {}, ["differ", "keep one"]),
        ({PROJECT: "my shop"}, {}, ['"my shop" is not a valid name', "at most 63"]),
        ({PROJECT: "a", STAGE_TYPE: "any"}, {}, ["dev, qa, prod"]),
        ({PROJECT: "a", BUILD: "allowed"}, {}, ["true, false"]),
        ({STAGE: "emea"}, {}, [f"Add the annotation {PROJECT}"]),
        ({STAGE_TYPE: "dev"}, {}, ["needs a project"]),
        ({BUILD: "true"}, {}, ["needs a project"]),
        ({SCHEDULE: "yes"}, {}, [SCHEDULE, "true, false"]),
        ({INJECT: "no"}, {}, [INJECT, "true, false"]),
        ({PROFILE: "gpus"}, {}, ['"gpus" is an unknown profile', 'Did you mean "gpu"?']),
        ({PROFILE: ",".join(map(str, range(40)))}, {}, ["40 profiles", "at most 32"]),
    ],
)
def test_a_denial_names_the_field_the_value_and_the_remedy(own, defaults, words):
    verdict, _ = judge(pod("p", own), defaults)

    [denial] = verdict.denials
    assert [word for word in words if word not in denial] == []
    assert verdict.patch == []


ON_ECO, ON_SSD = term(expression(POWER_PROFILE, "In", "eco")), term(expression("ssd", "Exists"))


@pytest.mark.parametrize(
    ("spec", "is_denied"),
    [
        ({"nodeSelector": {POWER_PROFILE: "eco"}}, True),
        ({"affinity": requiring(ON_ECO)}, True),
        ({"affinity": requiring({}, ON_ECO)}, True),
        ({"affinity": requiring(ON_ECO, ON_SSD)}, False),
        ({"affinity": requiring(term(expression(POWER_PROFILE, "DoesNotExist")))}, False),
        ({"affinity": requiring(ON_ECO), "nodeSelector": {POWER_PROFILE: "other"}}, False),
    ],
)
def test_only_an_impossibility_of_berths_making_is_denied(spec, is_denied):
    verdict, _ = judge(pod("p", {WORKLOAD_CLASS: "performance"}, **spec))

    assert ["no possible node" in denial for denial in verdict.denials] == [True] * is_denied


@pytest.mark.parametrize(
    ("own", "spec", "words"),
    [
        *(({WEIGHT: text}, {}, "is not a weight") for text in ("-1", "NaN", "1e999", "1_0", "")),
        ({"joulie.io/workload_class": "eco"}, {}, f'Did you mean "{WORKLOAD_CLASS}"?'),
        ({"pergola.io/project": "a"}, {}, f'Did you mean "{PROJECT}"?'),
        ({"happy-edge.io/weights-cpu": "1"}, {}, f'Did you mean "{WEIGHT}"?'),
        ({"berth.dev/profiles": "gpu"}, {}, f'Did you mean "{PROFILE}"?'),
        ({}, {"nodeSelector": {POWER_PROFILE: "performance"}}, "NotIn [eco] instead"),
        ({}, {"affinity": requiring(term(expression(DRAINING, "In", "false")))}, "NotIn [true]"),
        ({SCHEDULE: "true"}, {"schedulerName": "volcano"}, 'schedulerName is "volcano"'),
        (
            {PROFILE: "zone-spread"},
            {
                "topologySpreadConstraints": [
                    spreading({}, "topology.kubernetes.io/zone", max_skew=3)
                ]
            },
            "the pod has its own",
        ),
    ],
)
def test_warnings(own, spec, words):
    verdict, _ = judge(pod("p", own, **spec))

    [warning] = verdict.warnings
    assert words in warning
    assert verdict.denials == []


def test_other_tools_annotations_draw_no_warning():
    keys = ["velero.io/schedule", "berth.dev/decision", "pergola.cloud/release", "project", "a/b"]

    assert judge(pod("p", dict.fromkeys(keys, "x")))[0].warnings == []


def daemon_pod(annotations):
    daemon = pod("p", annotations)
    daemon["metadata"]["ownerReferences"] = [{"kind": "DaemonSet", "name": "d"}]
    return daemon


@pytest.mark.parametrize("make", [daemon_pod, lambda own: pod("p", own, nodeName="n")])
@pytest.mark.parametrize("pod_asks", [True, False])
def test_a_pod_whose_node_is_chosen_gets_only_tolerations(make, pod_asks):
    asked = {WORKLOAD_CLASS: "eco", SCHEDULE: "true", PROFILE: "gpu"}
    before = make(asked if pod_asks else {})

    verdict, after = judge(before, {} if pod_asks else asked)

    assert additions(before, after) == ["tolerate gpu=true:NoSchedule"]
    assert len(verdict.warnings) == (3 if pod_asks else 0)


def test_inherited_weights_draw_no_warning_on_another_schedulers_pod_even_once_copied():
    _, once = judge(pod("p", schedulerName="volcano"), {WEIGHT: "2"})

    verdict, _ = judge(once, {WEIGHT: "2"})

    assert once["spec"]["schedulerName"] == "volcano"
    assert (verdict.patch, verdict.warnings) == ([], [])


def test_a_mirror_pod_is_left_alone_entirely():
    own = {"kubernetes.io/config.mirror": "x", WORKLOAD_CLASS: "unknown", PROJECT: "other"}

    verdict, _ = judge(pod("p", own, nodeName="n"), {PROJECT: "shop"}, from_node=True)

    assert (verdict.patch, verdict.denials) == ([], [])
    assert "mirror pod" in verdict.warnings[0]


@pytest.mark.parametrize(("own_terms", "is_denied"), [(MAX_TERMS // 2, False), (65, True)])
def test_multiplying_terms_is_bounded(own_terms, is_denied):
    either = Placement("either", required=[ON_ECO, ON_SSD])
    terms = [term(expression("rack", "In", str(number))) for number in range(own_terms)]

    verdict, after = judge(
        pod("p", {PROFILE: "either"}, affinity=requiring(*terms)),
        settings=replace(SETTINGS, profiles={"either": either}),
    )

    assert len(terms_of(after)) == (own_terms if is_denied else MAX_TERMS)
    assert ["130 terms, and the limit is 128" in each for each in verdict.denials] == [
        True
    ] * is_denied


def test_one_fault_does_not_hide_another():
    own = {WORKLOAD_CLASS: "performance", SCHEDULE: "ture"}

    verdict, _ = judge(pod("p", own, nodeSelector={POWER_PROFILE: "eco"}))

    assert ["no possible node" in denial for denial in verdict.denials] == [False, True]


def test_a_mistaken_value_of_evict_is_denied_and_a_mistaken_key_warned_of():
    [denial] = judge(pod("p", {EVICT: "flase"}))[0].denials
    [warning] = judge(pod("p", {"berth.dev/evcit": "false"}))[0].warnings

    assert ('Did you mean "false"?' in denial, f'Did you mean "{EVICT}"?' in warning) == (
        True,
        True,
    )


def test_adding_to_many_terms_past_what_could_be_stored_is_denied():
    long = Placement("", required=[term(expression("k", "In", *map(str, range(200))))])
    many = requiring(*(term(expression(f"key-{n}", "Exists")) for n in range(3000)))

    verdict, _ = judge(
        pod("p", {PROFILE: "long"}, affinity=many),
        settings=replace(SETTINGS, profiles={"long": long}),
    )

    assert "the limit is 3 MiB" in verdict.denials[0]


def test_multiplying_a_large_term_past_what_could_be_stored_is_denied():
    two = {
        f"p{n}": Placement("", required=[term(expression(f"k{n}", "In", v)) for v in "ab"])
        for n in range(7)
    }
    large = requiring(term(*(expression(f"key-{n}", "Exists") for n in range(9000))))

    verdict, _ = judge(
        pod("p", {PROFILE: ",".join(two)}, affinity=large), settings=replace(SETTINGS, profiles=two)
    )

    assert "MiB, and the limit is 3 MiB" in verdict.denials[0]


@pytest.mark.parametrize(
    ("metrics", "words"),
    [
        (None, None),
        (["temprature"], None),
        (["cpu", "temperature"], 'Did you mean "happyedge.io/weight-temperature"?'),
        (["cpu"], "Use one of: cpu."),
    ],
)
def test_a_weight_for_no_metric_is_warned_of(metrics, words):
    subject = pod("p", {"happyedge.io/weight-temprature": "2"})

    warnings = judge(subject, settings=replace(SETTINGS, metrics=metrics))[0].warnings

    assert [words in each for each in warnings] == [True] * bool(words)


def test_a_remembered_verdict_is_given_only_for_the_same_question():
    defaults, subject = {}, pod("p", {PROJECT: "shop"})
    reviewer = Reviewer(
        SETTINGS, namespaces=lambda name: Namespace(name, "enabled", dict(defaults))
    )

    def patch_of(subject):
        found = reviewer.review(review(subject)["request"], mutating=True).patch
        assert json.loads(found or "[]") == judge(subject, defaults)[0].patch
        return found

    patches = [patch_of(subject), patch_of(pod("another", {PROJECT: "shop"}))]
    defaults[WORKLOAD_CLASS] = "eco"
    patches += [
        patch_of(subject),
        patch_of(pod("p", {PROJECT: "shop"}, affinity={"podAffinity": {}})),
    ]

    assert (patches[0] == patches[1], len(set(patches))) == (True, 3)


def test_pods_that_differ_only_in_what_others_have_written_share_a_verdict(monkeypatch):
    judged = []
    monkeypatch.setattr("webhook.review.admit", lambda *args: judged.append(args) or admit(*args))
    reviewer = Reviewer(SETTINGS, namespaces=lambda name: Namespace(name, "enabled"))

    def warnings_of(others):
        subject = pod("p", {PROJECT: "shop", **others})
        return reviewer.review(review(subject)["request"], mutating=True).warnings

    alike = [warnings_of({"example.com/index": index}) for index in "012"]
    assert (alike, len(judged)) == ([[], [], []], 1)
    assert "Did you mean" in warnings_of({"pergola.cloud/stag": "0"})[0]
