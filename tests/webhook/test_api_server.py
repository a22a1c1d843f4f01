"""Admission through the real API server."""

import json
import uuid

import pytest

from berth.sandbox.objects import container, pod
from berth.sandbox.processes import wait_for
from berth.sandbox.servers import REGISTRATIONS
from kube.annotations import POWER_PROFILE, PROFILE, PROJECT, STAGE_TYPE, WORKLOAD_CLASS
from kube.client import STRATEGIC_PATCH, ApiError
from kube.selectors import REQUIRED
from tests.support.lab import log_lines
from tests.support.specs import (
    deployment,
    expression,
    pod_term,
    preferring,
    requiring,
    term,
    terms_of,
)
from webhook.rules.model import INJECTION_LABEL

APPS, BATCH = "/apis/apps/v1", "/apis/batch/v1"
NOT_ECO = expression(POWER_PROFILE, "NotIn", "eco")
SSD, ARM = expression("ssd", "Exists"), expression("arch", "In", "arm64")
EVERYTHING = {
    WORKLOAD_CLASS: "eco",
    PROJECT: "shop",
    STAGE_TYPE: "prod",
    PROFILE: "gpu,eu-only",
    "happyedge.io/weight-cpu": "2",
}


@pytest.fixture(autouse=True)
def _opted_in(lab, webhook):
    lab.opt_in()


def create(lab, path, obj):
    """The created object, and the warnings that kubectl would print."""
    token = json.loads(lab.plane.kubeconfig.read_text())["users"][0]["user"]["token"]
    headers = {"Authorization": f"Bearer {token}"}
    reply = lab.http.request("POST", lab.plane.url + path, json=obj, headers=headers)
    assert reply.status == 201, reply.data
    return reply.json(), [json.loads(line[6:]) for line in reply.headers.getlist("Warning")]


def label(lab, mode, annotations=None):
    patch = {"metadata": {"labels": {INJECTION_LABEL: mode}, "annotations": annotations or {}}}
    lab.api.patch(f"/api/v1/namespaces/{lab.namespace}", patch)


def test_the_rule_goes_into_every_term_but_an_empty_one(lab):
    affinity = requiring(term(SSD), {}, term(ARM))

    created = lab.submit(pod("p", {WORKLOAD_CLASS: "performance"}, affinity=affinity))

    assert terms_of(created) == [term(SSD, NOT_ECO), {}, term(ARM, NOT_ECO)]


@pytest.mark.parametrize(
    "affinity",
    [
        None,
        {},
        {"nodeAffinity": {}},
        {"podAffinity": {REQUIRED: [pod_term({"app": "db"})]}},
        preferring(10, term(SSD)),
    ],
)
def test_every_shape_of_pod_is_patched(lab, affinity):
    lab.opt_in({WORKLOAD_CLASS: "performance", "happyedge.io/weight-cpu": "2"})
    bare = {"metadata": {"generateName": "p-"}, "spec": pod("", affinity=affinity)["spec"]}
    bare["spec"]["schedulerName"] = "default-scheduler"

    created = lab.submit(bare)

    assert terms_of(created) == [term(NOT_ECO)]
    assert created["metadata"]["annotations"] == {"happyedge.io/weight-cpu": "2"}
    assert created["spec"]["schedulerName"] == "happy-edge-scheduler"
    for kind, rules in (affinity or {}).items():
        assert rules.items() <= created["spec"]["affinity"][kind].items()


def test_tolerations_are_added_to_and_stage_type_gets_two(lab):
    own = {"key": STAGE_TYPE, "value": "qa", "effect": "NoSchedule"}

    created = lab.submit(pod("p", {PROJECT: "shop", STAGE_TYPE: "prod"}, tolerations=[own]))

    tolerations = created["spec"]["tolerations"]
    assert tolerations[0] == own
    assert [each["value"] for each in tolerations if each["key"] == STAGE_TYPE] == [
        "qa",
        "prod",
        "any",
    ]
    assert sum(each["key"].startswith("node.kubernetes.io") for each in tolerations) == 2


def test_a_copied_pod_is_admitted_unchanged(lab):
    lab.opt_in({PROJECT: "shop"})
    first = lab.submit(pod("first", EVERYTHING))
    metadata = {"name": "copy", "annotations": first["metadata"]["annotations"]}

    copy, warnings = create(lab, lab.path(), {"metadata": metadata, "spec": first["spec"]})

    assert (copy["spec"], warnings) == (first["spec"], [])


def test_being_called_again_for_one_pod_doubles_nothing(lab, webhook):
    expected = lab.submit(pod("p", EVERYTHING), dryRun="All")["spec"]
    path = f"{REGISTRATIONS}/mutatingwebhookconfigurations"
    webhooks = lab.api.get(f"{path}/berth")["webhooks"][:1]
    webhooks[0]["namespaceSelector"] = {
        "matchLabels": {"kubernetes.io/metadata.name": lab.namespace}
    }
    lab.api.post(path, {"metadata": {"name": lab.namespace}, "webhooks": webhooks})

    def second_passes():
        return lab.exported(
            webhook, "berth_webhook_reviews_total", route="mutate", outcome="allowed"
        )

    def called_twice():
        before, spec = second_passes(), lab.submit(pod("p", EVERYTHING), dryRun="All")["spec"]
        return spec if second_passes() > before else None

    assert wait_for(called_twice, "a second call") == expected


def test_the_zone_spread_profile_selects_each_apps_own_pods(lab):
    created = lab.submit(pod("p", {PROFILE: "zone-spread"}, labels={"app": "web"}))

    [constraint] = created["spec"]["topologySpreadConstraints"]
    assert constraint["labelSelector"] == {"matchExpressions": [expression("app", "In", "web")]}


def test_an_old_pod_with_faults_can_be_debugged_and_deleted_but_gain_no_new_fault(lab):
    lab.opt_in(mode=None)
    old = pod("old", {WORKLOAD_CLASS: "bad"}, tolerations=[{"operator": "Exists"}], nodeName="n")
    old["metadata"]["finalizers"] = ["example.com/hold"]
    lab.submit(old)
    label(lab, "enabled", {PROJECT: "shop"})
    wait_for(lambda: len(lab.submit(pod("p"), dryRun="All")["spec"]["tolerations"]) > 2, "opt-in")
    path = lab.path(name="old")

    with pytest.raises(ApiError, match='"worse" is unknown'):
        lab.api.patch(path, {"metadata": {"annotations": {WORKLOAD_CLASS: "worse"}}})
    tolerations = [{"operator": "Exists"}, {"key": PROJECT, "value": "bank"}]
    with pytest.raises(ApiError, match=f'pins {PROJECT} to "shop"'):
        lab.api.patch(path, {"spec": {"tolerations": tolerations}})
    debugger = {"spec": {"ephemeralContainers": [{"name": "debug", "image": "busybox"}]}}
    lab.api.patch(f"{path}/ephemeralcontainers", debugger, STRATEGIC_PATCH)
    lab.delete("old")
    lab.api.patch(path, {"metadata": {"finalizers": None}})

    assert lab.pods() == []


def test_a_pod_right_after_its_namespace_gets_the_defaults(lab):
    for _ in range(15):
        lab.opt_in({WORKLOAD_CLASS: "performance"})

        assert terms_of(lab.submit(pod("p"), dryRun="All")) == [term(NOT_ECO)]


def test_a_pod_right_after_a_change_of_label_gets_the_defaults(lab):
    for _ in range(15):
        lab.opt_in(mode="audit")
        lab.submit(pod("p"), dryRun="All")
        label(lab, "enabled", {WORKLOAD_CLASS: "performance"})

        assert terms_of(lab.submit(pod("p"), dryRun="All")) == [term(NOT_ECO)]


def test_audit_changes_and_denies_nothing_and_says_what_it_would(lab):
    lab.opt_in(mode="audit")

    good, would_add = create(lab, lab.path(), pod("good", {WORKLOAD_CLASS: "performance"}))
    _, would_deny = create(lab, lab.path(), pod("bad", {WORKLOAD_CLASS: "fast"}))
    template = deployment(pod("", {WORKLOAD_CLASS: "performance"}))
    _, for_template = create(lab, lab.path("deployments", group=APPS), template)

    assert "affinity" not in good["spec"]
    assert would_add == for_template == [f"Berth would add: require {POWER_PROFILE} NotIn [eco]"]
    assert len(would_deny) == 1
    assert would_deny[0].startswith("Berth would deny this: annotation joulie.io/workload-class")


def test_a_warning_about_a_value_with_a_newline_arrives(lab):
    _, warnings = create(lab, lab.path(), pod("p", {"happyedge.io/weight-cpu": "1\n2\u2028"}))

    assert len(warnings) == 1
    assert r'"1\n2\u2028" is not a weight' in warnings[0]


def workload(kind, annotations):
    obj = deployment(pod("", annotations))
    template = obj["spec"]["template"]
    if kind in ("Job", "CronJob"):
        template["spec"]["restartPolicy"] = "Never"
        job = {"template": template}
        spec = job if kind == "Job" else {"schedule": "@daily", "jobTemplate": {"spec": job}}
        return BATCH, {**obj, "apiVersion": "batch/v1", "kind": kind, "spec": spec}
    return APPS, {**obj, "kind": kind}


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob"])
def test_a_bad_template_is_denied_at_apply(lab, kind):
    group, bad = workload(kind, {WORKLOAD_CLASS: "fast"})
    path = lab.path(f"{kind.lower()}s", group=group)

    with pytest.raises(ApiError, match=r'spec\.template, annotation .* "fast" is unknown'):
        lab.api.post(path, bad)
    good = lab.api.post(path, workload(kind, {WORKLOAD_CLASS: "eco"})[1], {"dryRun": "All"})

    assert "affinity" not in json.dumps(good["spec"])


def test_a_deployment_with_an_old_fault_can_still_be_scaled_and_updated(lab):
    lab.opt_in(mode="audit")
    path = lab.path("deployments", group=APPS)
    lab.api.post(path, deployment(pod("", {WORKLOAD_CLASS: "fast"})))
    label(lab, "enabled")
    spec = {"replicas": 0, "template": {"spec": {"containers": [container("new")]}}}

    assert lab.api.patch(f"{path}/web", {"spec": spec})["spec"]["replicas"] == 0
    template = {"metadata": {"annotations": {PROFILE: "nope"}}}
    with pytest.raises(ApiError, match="unknown profile"):
        lab.api.patch(f"{path}/web", {"spec": {"template": template}})


def test_an_annotation_on_a_deployment_itself_draws_a_warning(lab):
    misplaced = deployment(pod(""))
    misplaced["metadata"]["annotations"] = {WORKLOAD_CLASS: "eco"}

    _, warnings = create(lab, lab.path("deployments", group=APPS), misplaced)

    assert warnings == [
        f'annotation "{WORKLOAD_CLASS}" has no effect on the Deployment itself. '
        "Move it to spec.template.metadata.annotations."
    ]


def test_a_denial_is_one_log_line(lab, webhook):
    name = uuid.uuid4().hex

    with pytest.raises(ApiError) as caught:
        lab.submit(pod(name, {WORKLOAD_CLASS: 'x"\n{"message": "forged"}'}))

    assert caught.value.status == 403
    [line] = [line for line in log_lines(webhook, "denied") if line["name"] == name]
    assert (line["namespace"], line["user"]) == (lab.namespace, "admin")
    assert log_lines(webhook, "forged") == []
