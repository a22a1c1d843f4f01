import json
import subprocess
import sys
import time

import pytest
import yaml

from berth import chart
from berth.sandbox.priorities import create_priority_class
from tests.support.chart import CHART
from tests.support.cli import berth, check
from tests.support.gateway import Gateway
from tests.support.lab import berth_pod
from tests.support.paths import EXAMPLES
from tests.support.snapshots import enabling, happyedge
from tests.support.specs import metric


def test_one_run_tells_all_that_is_wrong(lab):
    lab.node("a", {"happyedge.io/group": "embeded"})
    lab.node("b")
    lab.metrics.set(("power", {}, 9), temp={"a": 40, "b": 120}, cpu={"a": 5, "gone": 5})
    queries = {
        "temp": "temp",
        "cpu": "cpu",
        "broken": "sum(",
        "none": "nothing",
        "summed": "sum(temp)",
    }
    args = lab.config(
        metrics={name: metric(query) for name, query in queries.items()},
        groups={"embedded": {"fan": metric("temp")}},
        clusterMetrics={"power": {"query": "power", "tolerance": 5, "impact": {"window": "150ms"}}},
        postBindDelay="1s",
    )
    plugins = {**enabling("preFilter", "filter"), "score": {"disabled": [{"name": "NodeAffinity"}]}}

    code, output = check(lab, happyedge(args, plugins))

    assert code == 1
    for words in [
        "ok metrics.temp Matched 2 nodes: a, b.",
        "problem metrics.cpu Matched 1 node: a. Missed 1 node: b. Each has no series",
        "problem metrics.broken The query failed: Prometheus says:",
        "problem metrics.none Matched no node. Missed 2 nodes: a, b. The query returned nothing",
        "1 series name no node, such as {}",
        "note groups.embedded.fan 2 series, but it applies to no node.",
        "It is 9, and its tolerance is 5. All pods wait.",
        "problem happyedge.io/group=embeded",
        'Did you mean "embedded"?',
        "problem node b It gets no pods: temp is 120, past its worst of 100",
        "soft preferences are ignored for NodeAffinity",
        "postBindDelay has no effect",
        "note the window of power Pods fade from it before the next poll",
        "7 problems.",
    ]:
        assert words in output


def test_an_unreachable_prometheus_and_a_mistaken_config(lab):
    code, output = check(lab, {"prometheusURL": "http://127.0.0.1:1"})
    assert (code, "Connection refused" in output) == (1, True)

    code, output = check(lab, {"prometheusUrl": "http://127.0.0.1:1"})
    assert (code, "did you mean prometheusURL?" in output) == (2, True)


def test_the_example_config_passes(lab):
    lab.node("a", {"happyedge.io/group": "fanless"})
    flags = ["--prometheus-url", lab.metrics.url, "--kubeconfig", lab.plane.kubeconfig]

    def samples():
        return [
            ("node_cpu_seconds_total", {"instance": "a:9100", "mode": "idle"}, time.monotonic()),
            ("node_thermal_zone_temp", {"instance": "a:9100"}, 60),
            ("node_hwmon_power_average_watt", {}, 60),
        ]

    with lab.metrics.following(samples):
        lab.metrics.set()  # A rate needs two scrapes.
        result = berth("check", "--config", EXAMPLES / "scorer-config.yaml", *flags)

    assert result.returncode == 0, result.stdout
    assert "No problems." in result.stdout


def test_each_site_and_each_doubt_about_a_budget(lab):
    for name in ("east", "west", "north"):
        lab.node(name, {"zone": name})
    lab.node("unlabelled")
    lab.metrics.set(
        ("watts", {"zone": "east"}, 9),
        ("watts", {"zone": "west"}, 1),
        ("stuck_watts", {}, 1, time.time() - 200),
    )
    budget = {"query": "sum by (zone) (watts)", "tolerance": 5}
    budgets = {
        "feed": {**budget, "topologyKey": "zone"},
        "unsplit": {**budget, "tolerance": 10, "onOutage": "schedule"},
        "frozen": {**budget, "query": 'sum(stuck_watts{job="nodes"})', "nodeSelector": {"a": "b"}},
    }

    code, output = check(lab, lab.config(clusterMetrics=budgets))

    assert code == 1
    for words in [
        "problem clusterMetrics.feed at east It is 9 W, and its tolerance is 5 W.",
        "ok clusterMetrics.feed at west It is 1 W,",
        'problem clusterMetrics.feed at north The query has no value with zone="north"',
        "lack the label zone. 1 node: unlabelled.",
        "note clusterMetrics.unsplit The query gives 2 series",
        "note clusterMetrics.unsplit It fails open",
        "note clusterMetrics.frozen Its nodeSelector matches no node",
        "problem a meter of frozen Its newest sample is 2",
        "4 problems.",
    ]:
        assert words in output
    assert (output.count("fails open"), output.count("a meter of")) == (1, 1)


def test_offline_needs_only_the_file(tmp_path):
    file, budget = tmp_path / "config.yaml", {"query": "q", "tolerance": 1, "onOutage": "schedule"}
    config = {"prometheusURL": "http://127.0.0.1:1", "clusterMetrics": {"b": budget}}

    def check(config):
        file.write_text(json.dumps(config))
        return berth("check", "--offline", "--config", file, "--kubeconfig", tmp_path / "none")

    good, bad = check(config), check({**config, "onBraech": "evict"})

    assert (good.returncode, "It fails open" in good.stdout) == (0, True)
    assert (bad.returncode, "did you mean onBreach?" in bad.stderr) == (2, True)


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("used", "ok podUsage Pods whose CPU use is known: 1."),
        ("sum(used)", "note podUsage It names no pod. Pods go by their requests"),
        ("sum(", "problem podUsage Pods go by their requests for longer"),
    ],
)
def test_it_says_whether_it_knows_what_pods_use(lab, query, words):
    lab.node("a")
    lab.metrics.set(("used", {"namespace": "shop", "pod": "api"}, 1), temp={"a": 40})

    args = lab.config(metrics={"temp": metric("temp")}, onBreach="evict", podUsage=query)

    assert words in check(lab, args)[1]


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("part", "ok the podQuery of power Pods whose part is known: 1."),
        ("absent_part", "note the podQuery of power It returned nothing."),
        ("sum(part)", "problem the podQuery of power Its 1 series name no pod."),
        ("sum(", "problem the podQuery of power The query failed"),
    ],
)
def test_it_says_whether_a_pod_query_names_pods(lab, query, words):
    lab.node("a")
    exported = {"exported_namespace": "shop", "exported_pod": "api"}
    lab.metrics.set(("part", exported, 40), ("power", {}, 90))

    power = {"query": "power", "tolerance": 100, "podQuery": query}

    assert words in check(lab, lab.config(clusterMetrics={"power": power}))[1]


def test_offline_reports_promql_that_does_not_parse(tmp_path):
    file = tmp_path / "config.yaml"
    budget = {"query": "sum(watts", "toleranceQuery": "supply", "podQuery": "rate(x)"}
    file.write_text(
        json.dumps({"prometheusURL": "http://127.0.0.1:1", "clusterMetrics": {"b": budget}})
    )

    result = berth("check", "--offline", "--config", file)

    output = " ".join(result.stdout.split())
    assert "problem a query of b It is not PromQL: unclosed left parenthesis" in output
    assert "problem a query of b.podQuery It is not PromQL" in output
    assert (result.returncode, "2 problems" in output) == (1, True)


def test_it_says_what_it_cannot_judge_of_a_query(lab):
    lab.node("a")
    lab.metrics.set(("amount", {}, 90))
    budgets = {
        "dialect": {"query": "sum(amount) default 0", "tolerance": 100},
        "ratio": {"query": "sum(amount) / sum(amount)", "tolerance": 100},
    }
    with Gateway(lab.plane.sandbox, lab.metrics.url, tls=False) as store:
        store.rewrite = lambda form: form.replace(b"+default+0", b"")

        code, output = check(lab, lab.config(clusterMetrics=budgets, prometheusURL=store.url))

    assert "note a query of dialect It runs, but is not PromQL" in output
    assert "cannot judge how old its samples are" in output
    assert "note a query of ratio It is not linear" in output
    assert code == 0


def test_a_character_that_the_locale_lacks_is_escaped(tmp_path):
    file = tmp_path / "config.yaml"
    budgets = {"b": {"query": "wätts", "tolerance": 1}}
    file.write_text(json.dumps({"prometheusURL": "http://127.0.0.1:1", "clusterMetrics": budgets}))
    command = [sys.executable, "-m", "berth", "check", "--offline", "--config", file]

    result = subprocess.run(command, env={"PYTHONIOENCODING": "ascii"}, capture_output=True)

    assert (result.returncode, result.stderr) == (1, b"")
    assert b"\\xe4" in result.stdout


def test_helm_values_show_what_would_be_held_throttled_and_evicted_now(lab):
    lab.node("n")
    lab.metrics.set(("power", {}, 80))
    create_priority_class(lab.api, lab.namespace, 1000)
    core = {"requests": {"cpu": "2"}}
    for name, annotations, priority in (
        ("slowed", {"berth.dev/throttle": "50%"}, {"priorityClassName": lab.namespace}),
        ("evicted", {}, {}),
        ("kept", {}, {"priorityClassName": lab.namespace}),
    ):
        pod = berth_pod(name, annotations, nodeName="n", **core, **priority)
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": name}
        pod["metadata"]["ownerReferences"] = [owner | {"controller": True}]
        lab.start(lab.submit(pod))
    lab.pod("pending", **core)
    before = lab.pods()

    def check_under(tolerance):
        budget = {"query": "power", "tolerance": tolerance, "impact": {"perRequest": {"cpu": "10"}}}
        config = {"metrics": {}, "onBreach": "evict", "clusterMetrics": {"feed": budget}}
        output = check(lab, {"prometheusURL": lab.metrics.url, "scorer": {"config": config}})[1]
        return output.replace(f"{lab.namespace}/", "")

    over, within = check_under("55W"), check_under("1kW")

    assert "now, feed is 80 W, against a tolerance of 55 W" in over
    assert "To throttle, 1 pod: slowed." in over
    assert "To evict, 1 pod: evicted." in over
    assert "It would hold 1 pod: pending. Scheduling is paused: cluster metric feed is" in over
    assert "It would admit 1 pod: pending." in within
    assert "no pod would be throttled or evicted" in within
    assert lab.pods() == before


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"scorer": {"config": {"maxAg": "1s"}}}, "scorer.config.maxAg: unknown key"),
        ({"scorer": {"existingConfigMap": "own"}}, 'the config is in ConfigMap "own"'),
        ({"scorer": {}, "clusterMetrics": {}}, "clusterMetrics: Helm would not pass this on"),
    ],
)
def test_a_mistake_in_helm_values_is_named_by_its_path_there(tmp_path, values, words):
    (file := tmp_path / "values.yaml").write_text(json.dumps(values))

    result = berth("check", "--offline", "-f", file)

    assert (result.returncode, words in result.stderr) == (2, True)


def test_values_are_read_as_the_chart_reads_them():
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    defaults = yaml.safe_load((CHART / "scorer-defaults.yaml").read_text())

    assert values.keys() - {"prometheusURL"} == chart.ONLY_IN_VALUES
    assert values["prometheusURL"] == chart.PROMETHEUS_URL
    assert defaults == chart.scorer_defaults(), "make manifests"
