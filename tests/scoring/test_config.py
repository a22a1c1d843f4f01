import json
from dataclasses import replace

import pytest

from runtime.errors import InputError
from scheduler.placement.rules.registry import SOFT_RULES
from scoring.config.differences import differences
from scoring.config.loading import parse_config, parse_written
from scoring.config.profile import Stages
from tests.support.snapshots import URL, config_of, enabling, happyedge
from tests.support.specs import metric


def written(data):
    return parse_written(json.dumps(data), "c")


def test_args_alone_switch_everything_on_with_the_defaults():
    config = config_of()
    args = config.args

    assert written({"prometheusURL": URL}).stages == Stages(True, True, True, True)
    assert (args.scrape_interval, args.max_age, args.in_flight.window) == (15, 120, 60)
    assert (args.on_missing, args.on_outage, args.post_bind_delay) == ("reject", "hold", 0)


def test_plugin_lists():
    plugins = {
        **enabling("multiPoint"),
        "postBind": {"disabled": [{"name": "*"}]},
        "score": {
            "enabled": [{"name": "HappyEdge", "weight": 2}, {"name": "NodeAffinity", "weight": 8}],
            "disabled": [{"name": "TaintToleration"}, {"name": "ImageLocality"}],
        },
    }
    weights = {
        "TaintToleration": 0,
        "NodeAffinity": 4,
        "InterPodAffinity": 1,
        "PodTopologySpread": 1,
    }

    stages = written(happyedge({"prometheusURL": URL}, plugins)).stages
    in_force = {rule.name: rule.weight_under(stages.preferences) for rule in SOFT_RULES}

    assert replace(stages, preferences=in_force) == Stages(True, True, True, False, weights)


def test_stages_that_are_off_become_plain_settings():
    config = config_of(
        enabling("score"),
        postBindDelay="10s",
        clusterMetrics={"power": {"query": "power", "tolerance": 1}},
        groups={"gpu": {"temp": metric("temp", onBreach="evict")}},
    )

    [(_, temp)] = config.args.sources()
    assert (config.args.post_bind_delay, temp.limit, temp.on_breach) == (0, False, "ignore")
    assert config.ranks_by_metrics


MISTAKEN = """\
kind: KubeSchedulerConfiguration
profiles:
- plugins:
    prefilter: {enabled: [{name: HappyEdge}]}
    score: {enabled: [{name: HappyEge}]}
  pluginConfig:
  - name: HappyEdge
    args:
      prometheusURL: prometheus:9090
      scrapeInterval: 8
      onMissing: skip
      metrics:
        cpu: {query: a, ideal: 40, worst: 40.0, wieght: 1}
        temp: {query: a, query: b, ideal: 0, worst: 80X, weight: 0}
      groups:
        gpu:
          load: {query: a, ideal: .nan, worst: 1, weight: 1, impact: {perRequests: {}}}
      clusterMetrics:
        power: {query: a, tolerance: -5, impact: {perRequest: {cpus: 1}}}
"""


def test_all_mistakes_are_reported_at_once_with_paths_and_remedies():
    with pytest.raises(InputError) as caught:
        parse_config(MISTAKEN, "c.yaml")

    assert str(caught.value).replace("profiles[0].pluginConfig[0].args", "~").split("\n  ") == [
        "c.yaml has 15 mistakes:",
        "~.metrics.temp.query: this key is given twice; keep one",
        "profiles[0].plugins.prefilter: unknown key; did you mean preFilter?",
        'profiles[0].plugins.score.enabled[0].name: "HappyEge" is unknown; use HappyEdge',
        '~.prometheusURL: "prometheus:9090" has no scheme; write "http://prometheus:9090"',
        "~.scrapeInterval: 8 has no unit; write 8s for seconds",
        "~.metrics.cpu.worst: 40 equals ideal; set it to the value that refuses a node",
        "~.metrics.cpu.weight: missing; add it",
        "~.metrics.cpu.wieght: unknown key; did you mean weight?",
        '~.metrics.temp.worst: "80X" is not an amount; write a number, bare or with a unit like '
        "900 W, 60 kW, 1.5 MW, 16 A or 80 °C",
        "~.metrics.temp.weight: 0 is not allowed; it must be greater than 0",
        "~.clusterMetrics.power.tolerance: -5 is not allowed; it must be greater than 0",
        '~.clusterMetrics.power.impact.perRequest.cpus: "cpus" is not a resource; use cpu',
        "~.groups.gpu.load.ideal: NaN is not a finite number; write one",
        "~.groups.gpu.load.impact.perRequests: unknown key; did you mean perRequest?",
        "~.onMissing: \"skip\" is not allowed; it must be 'reject' or 'rankLast'",
    ]


@pytest.mark.parametrize(
    "args",
    [
        {"prometheusURL": "admin:hunter2@prometheus"},
        {"prometheusURL": "ftp://admin:hunter2@prometheus"},
        {"prometheus": {"headers": {"X-Key": "hunter2\nmore"}}},
        {
            "prometheus": {
                "basicAuth": {"username": "a", "password": "hunter2", "passwordFile": "f"}
            }
        },
        {"prometheus": {"basicAuth": "admin:hunter2"}},
        {"prometheus": {"headers": "Authorization: hunter2"}},
    ],
)
def test_a_mistake_never_shows_a_secret(args):
    with pytest.raises(InputError) as caught:
        config_of(**args)

    assert "hunter2" not in str(caught.value)


def test_each_distinct_query_is_run_once():
    config = config_of(
        metrics={"a": metric("q"), "b": metric(" q ")}, groups={"g": {"c": metric("r")}}
    )

    assert config.args.queries() == ["q", "r"]


def test_an_edit_is_put_into_words_without_its_secrets():
    old = {"prometheusURL": "http://a:secret@b", "clusterMetrics": {"p": {"tolerance": "60kW"}}}
    new = {
        "prometheusURL": "http://a:other@b",
        "prometheus": {"headers": {"X-Key": "secret"}},
        "clusterMetrics": {"p": {"tolerance": "50kW", "impact": {}}},
    }

    assert differences(json.dumps(old), json.dumps(new)) == [
        "prometheusURL: changed",
        'clusterMetrics.p.tolerance: "60kW" -> "50kW"',
        "prometheus.headers.X-Key: changed",
        "clusterMetrics.p.impact: unset -> {}",
    ]
