import json
import re

import pytest

from scoring.config.schema import parse_config
from tests.support.chart import CHART, documents, helm, render
from tests.support.paths import ROOT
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
    assert documents((ROOT / "deploy/berth.yaml").read_text()) == render(sandbox), "make manifests"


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
        ({"scheduler": {"engine": "kube-scheduler", "eviction": True}}, "only the lightweight"),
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
    assert (list(args.metrics), args.on_outage) == (["temp"], "schedule")
    assert "happy-edge-scheduler" not in json.dumps(rendered)


@pytest.mark.parametrize(("value", "preempts"), [(True, True), (None, True), (False, False)])
def test_switching_preemption_off_drops_its_rights(sandbox, value, preempts):
    text = json.dumps(render(sandbox, scheduler={"preemption": value}))
    stock = json.dumps(render(sandbox, scheduler={"preemption": value, "engine": "kube-scheduler"}))

    assert ['"delete"' in text, "poddisruptionbudgets" in text] == [preempts] * 2
    assert ["--no-preemption" in text, "DefaultPreemption" in stock] == [not preempts] * 2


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
