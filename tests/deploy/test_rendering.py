import json
import re
from contextlib import nullcontext

import pytest
import yaml

from runtime.errors import InputError
from scoring.config.json_schema import with_scorer_config
from scoring.config.loading import parse_config
from tests.support.chart import CHART, documents, helm, render
from tests.support.paths import EXAMPLES, ROOT
from tests.support.snapshots import URL, happyedge
from tests.support.specs import metric
from webhook.config import parse_settings

VARIANTS = [
    {},
    {"scheduler": {"engine": "kube-scheduler", "listenAddress": "::"}, "verbose": True},
    {"certificates": {"source": "certManager"}, "webhook": {"hostNetwork": True}},
    {
        "certificates": {"source": "existingSecret", "secretName": "mine"},
        "scheduler": {"enabled": False},
    },
    {
        "monitoring": {
            "serviceMonitor": True,
            "alerts": True,
            "dashboard": True,
            "labels": {"a": "b"},
        }
    },
]


def config_of(rendered, name):
    return next(each for each in rendered if each["metadata"]["name"] == name and "data" in each)[
        "data"
    ]["config.yaml"]


def test_the_plain_manifest_is_current(sandbox):
    rendered = helm(sandbox, "template", "berth", CHART, "--no-hooks").stdout

    assert (ROOT / "deploy/berth.yaml").read_text() == rendered, "make manifests"


@pytest.mark.parametrize("values", VARIANTS)
def test_it_renders_the_same_every_time_with_no_key_and_narrow_rights(sandbox, values):
    rendered = render(sandbox, **values)

    assert rendered == render(sandbox, **values)
    assert not re.search("caBundle|BEGIN", json.dumps(rendered))
    assert not any("data" in each for each in rendered if each["kind"] == "Secret")
    rules = [(each["kind"], rule) for each in rendered for rule in each.get("rules", ())]
    assert rules
    for kind, rule in rules:
        assert "*" not in json.dumps(rule)
        assert "secrets" not in rule["resources"] or (kind == "Role" and rule["resourceNames"])
    for deployment in (each for each in rendered if each["kind"] == "Deployment"):
        for container in deployment["spec"]["template"]["spec"]["containers"]:
            assert container["securityContext"]["readOnlyRootFilesystem"]
            assert container["resources"]["requests"]
            assert all(isinstance(argument, str) for argument in container["args"])


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"webhok": {}}, "webhok"),
        ({"scheduler": {"engine": "heavy"}}, "engine"),
        ({"scheduler": {"engine": "kube-scheduler", "gate": False}}, "works through the gate"),
        ({"prometheusURL": "prometheus:9090"}, "prometheusURL"),
        ({"certificates": {"source": "existingSecret"}}, "set certificates.secretName"),
    ],
)
def test_mistaken_values_are_refused(sandbox, values, words):
    with pytest.raises(AssertionError, match=words):
        helm(sandbox, "template", "berth", CHART, values=values)


def test_values_reach_the_configs(sandbox):
    metrics = {"temp": {"query": "t", "ideal": 0, "worst": 1, "weight": 1}}
    profiles = {"gpu": {"tolerations": [{"key": "gpu", "value": "true"}]}}

    rendered = render(
        sandbox,
        schedulerName="mine",
        scorer={"config": {"metrics": metrics}},
        webhook={"profiles": profiles},
    )

    settings = parse_settings(config_of(rendered, "berth-webhook"), "chart")
    args = parse_config(config_of(rendered, "berth-scorer"), "chart").args
    assert (settings.scheduler_name, list(settings.profiles)) == ("mine", ["gpu"])
    assert list(args.metrics) == ["temp"]
    assert "happy-edge-scheduler" not in json.dumps(rendered)


def test_only_the_charts_own_metrics_fail_open(sandbox):
    def args_with(**config):
        rendered = render(sandbox, scorer={"config": config})
        return parse_config(config_of(rendered, "berth-scorer"), "chart").args

    own = args_with()
    with_a_limit = args_with(metrics={"heat": metric("heat")})

    assert [own.holds_without(each) for each in own.metrics.values()] == [False, False]
    assert with_a_limit.holds_without(with_a_limit.metrics["heat"])
    assert with_a_limit.on_missing == "reject"


@pytest.mark.parametrize(("value", "preempts"), [(True, True), (None, True), (False, False)])
def test_switching_preemption_off_drops_its_rights(sandbox, value, preempts):
    text = json.dumps(render(sandbox, scheduler={"preemption": value}))

    assert ['"delete"' in text, "poddisruptionbudgets" in text] == [preempts] * 2
    assert ("--no-preemption" in text) != preempts


@pytest.mark.parametrize(
    ("values", "evicts"),
    [
        ({}, False),
        ({"scorer": {"config": {"onBreach": "report"}}}, False),
        ({"scorer": {"config": {"onBreach": "evict"}}}, True),
        ({"scorer": {"config": {"groups": {"pi": {"t": metric("t", onBreach="evict")}}}}}, True),
        ({"scorer": {"existingConfigMap": "mine"}, "scheduler": {"eviction": True}}, True),
    ],
)
def test_the_rights_to_evict_come_only_when_asked_for(sandbox, values, evicts):
    text = json.dumps(render(sandbox, **values))

    assert ["pods/eviction" in text, "scheduler-relief" in text] == [evicts] * 2


@pytest.mark.parametrize(
    ("values", "throttles"),
    [
        ({}, False),
        ({"scorer": {"config": {"onBreach": "throttle"}}}, True),
        ({"scorer": {"config": {"onBreach": "evict"}}}, True),
        ({"scorer": {"existingConfigMap": "mine"}, "scheduler": {"throttling": True}}, True),
        ({"scheduler": {"throttling": True, "shadow": True}}, False),
    ],
)
def test_the_right_to_resize_comes_only_when_asked_for_and_with_a_hook(sandbox, values, throttles):
    text = json.dumps(render(sandbox, **values))

    assert ["pods/resize" in text, '["berth", "restore"]' in text] == [throttles] * 2


@pytest.mark.parametrize(
    ("scheduler", "gates"),
    [({}, True), ({"gate": False}, False), ({"shadow": True}, False), ({"enabled": False}, False)],
)
def test_pods_are_gated_only_where_a_scheduler_and_a_hook_can_ungate_them(
    sandbox, scheduler, gates
):
    rendered = render(sandbox, scheduler=scheduler)

    text = json.dumps(rendered)
    assert parse_settings(config_of(rendered, "berth-webhook"), "chart").has_gate == gates
    assert ['["pods"], "verbs": ["patch"]' in text, '["berth", "ungate"]' in text] == [gates] * 2


def test_values_that_were_stored_for_the_second_kube_scheduler_now_gate_pods(sandbox):
    stored = {"engine": "kube-scheduler", "kubeSchedulerImage": "example.com/kube-scheduler:1"}

    rendered = render(sandbox, scheduler=stored)

    assert parse_settings(config_of(rendered, "berth-webhook"), "chart").leaves_binding
    assert "example.com/kube-scheduler" not in json.dumps(rendered)


def test_the_schema_is_the_models():
    schema = (CHART / "values.schema.json").read_text()

    assert json.loads(schema) == with_scorer_config(json.loads(schema)), "make manifests"


BUDGET = {"query": "q", "tolerance": 1}


@pytest.mark.parametrize(
    ("config", "mistake"),
    [
        (yaml.safe_load((EXAMPLES / "scorer-config.yaml").read_text()), None),
        (happyedge({"prometheusURL": URL}, {}), None),
        ({"postBindDelay": 0, "maxAge": " 1m30s", "groups": {"pi": None}}, None),
        ({"clusterMetrics": {"b": {**BUDGET, "impact": "auto", "maxWait": None}}}, None),
        ({"metrics": {"m": metric("q", impact={"perRequest": {"a.io/gpu": 1}})}}, None),
        ({"metrics": {"cpu": {**metric("q"), "wieght": 1}}}, "wieght"),
        ({"metrics": {"cpu": {**metric("q"), "wieght": None}}}, None),
        ({"metrics": {"cpu": {"weight": 2}}}, "query"),
        ({"metrics": {"m": metric("q", weight="heavy")}}, "weight"),
        ({"metrics": {"m": metric("q", "30", "80 °C", weight="2")}}, None),
        ({"clusterMetrics": {"b": {"query": "q", "tolerance": "1.5 MW"}}}, None),
        ({"clusterMetrics": {"b": {"query": "q", "tolerance": "0,5kW"}}}, "tolerance"),
        ({"metrics": {"m": metric("q", impact={"perRequest": {"cpus": 1}})}}, "cpus"),
        ({"groups": {"pi": {"m": metric("q", impact="atuo")}}}, "impact"),
        ({"clusterMetrics": {"b": {"query": "q"}}}, "tolerance"),
        ({"clusterMetrics": {"b": {**BUDGET, "impact": {"perNodeShare": {}}}}}, "perNodeShare"),
        ({"scrapeInterval": 15}, "scrapeInterval"),
        ({"inFlight": {"window": "1d"}}, "window"),
        ({"onBreach": "evcit"}, "onBreach"),
    ],
)
def test_helm_and_the_scorer_agree_on_a_config(sandbox, config, mistake):
    for read in (
        lambda: parse_config(json.dumps({"prometheusURL": URL, **config}), "config"),
        lambda: render(sandbox, scorer={"config": config}),
    ):
        with (
            pytest.raises((InputError, AssertionError), match=mistake) if mistake else nullcontext()
        ):
            assert read()


@pytest.mark.parametrize(
    ("values", "names"),
    [
        ({}, ["cpu", "memory"]),
        ({"scorer": {"config": {"groups": {"pi": {"t": metric("t")}}}}}, ["cpu", "memory", "t"]),
        ({"scorer": {"existingConfigMap": "mine", "config": {"unused": 1}}}, None),
        ({"scorer": {"config": None}}, ["cpu", "memory"]),
        ({"scorer": {"existingConfigMap": "mine"}, "webhook": {"metrics": ["t"]}}, ["t"]),
    ],
)
def test_the_webhook_is_told_the_metrics_where_they_are_known(sandbox, values, names):
    assert (
        parse_settings(config_of(render(sandbox, **values), "berth-webhook"), "").metrics == names
    )


def test_a_shadow_has_no_right_to_write(sandbox):
    rendered = render(sandbox, scheduler={"shadow": True}, scorer={"config": {"onBreach": "evict"}})

    own = [each for each in rendered if each["metadata"]["name"] == "berth-scheduler"]
    verbs = {verb for each in own for rule in each.get("rules") or () for verb in rule["verbs"]}
    assert (verbs, "--shadow" in json.dumps(own)) == ({"list", "watch"}, True)


def test_the_network_policy_admits_only_the_peers_named(sandbox):
    peers = [{"namespaceSelector": {"matchLabels": {"name": "monitoring"}}}]

    def ingress(**policy):
        rendered = render(sandbox, scorer={"networkPolicy": policy})
        return [e["spec"].get("ingress") for e in rendered if e["kind"] == "NetworkPolicy"]

    assert (ingress(), ingress(enabled=True)) == ([], [None])
    assert ingress(enabled=True, **{"from": peers}) == [[{"from": peers}]]


def pod_specs(sandbox, *flags, **values):
    rendered = documents(helm(sandbox, "template", "berth", CHART, *flags, values=values).stdout)
    found = (each for each in rendered if each["kind"] == "Deployment")
    return {each["metadata"]["name"][6:]: each["spec"]["template"]["spec"] for each in found}


def test_on_openshift_no_user_is_named(sandbox):
    plain, openshift = (
        pod_specs(sandbox, *flags) for flags in ([], ["--api-versions=security.openshift.io/v1"])
    )

    assert [each["securityContext"]["runAsUser"] for each in plain.values()] == [65532] * 2
    assert [set(e["securityContext"]) for e in openshift.values()] == [
        {"runAsNonRoot", "seccompProfile"}
    ] * 2


@pytest.mark.parametrize(
    ("version", "webhook", "port"),
    [
        ("1.34.1", {}, 8443),
        ("1.33.5-gke.1080000", {}, 10250),
        ("1.35.0-gke.1", {"port": 8443}, 8443),
        ("1.31.2-gke.1", {"hostNetwork": True}, 8443),
        ("1.36.2+k3s1", {}, 8443),
    ],
)
def test_the_port_follows_the_cluster(sandbox, version, webhook, port):
    specs = pod_specs(sandbox, f"--kube-version={version}", webhook=webhook)

    [container] = specs["webhook"]["containers"]
    assert (container["ports"][0]["containerPort"], container["args"][0][-len(str(port)) :]) == (
        port,
        str(port),
    )


def test_users_own_settings_reach_both_pods(sandbox):
    own = {
        "affinity": {"podAntiAffinity": {}},
        "podAnnotations": {"on": "pod"},
        "serviceAccountAnnotations": {"on": "account"},
        "podSecurityContext": {"runAsUser": 7, "runAsGroup": None},
        "securityContext": {"readOnlyRootFilesystem": False},
        "extraContainers": [{"name": "proxy", "image": "proxy"}],
        "extraVolumes": [{"name": "mine", "emptyDir": {}}],
    }

    text = json.dumps(render(sandbox, webhook=own, scheduler=own))

    assert [text.count(f'"on": "{each}"') for each in ("pod", "account")] == [2, 2]
    assert text.count('"admissions.enforcer/disabled": "true"') == 2
    for spec in pod_specs(sandbox, webhook=own, scheduler=own).values():
        *ours, extra = spec["containers"]
        assert ([extra], spec["volumes"][:1]) == (own["extraContainers"], own["extraVolumes"])
        assert (spec["securityContext"]["runAsUser"], spec["affinity"]) == (7, own["affinity"])
        assert "runAsGroup" not in spec["securityContext"]
        assert not any(each["securityContext"]["readOnlyRootFilesystem"] for each in ours)
