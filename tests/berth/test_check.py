import json

from tests.support.boards import enabling, happyedge
from tests.support.cli import berth
from tests.support.paths import EXAMPLES
from tests.support.specs import metric


def check(lab, config, *flags):
    file = lab.plane.sandbox.write("config.json", json.dumps(config))
    result = berth("check", "--config", file, "--kubeconfig", lab.plane.kubeconfig, *flags)
    return result.returncode, " ".join(result.stdout.split()) + result.stderr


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
    samples = [
        ("node_cpu_seconds_total", {"instance": "a:9100", "mode": "idle"}),
        ("node_thermal_zone_temp", {"instance": "a:9100"}),
        ("node_hwmon_power_average_watt", {}),
    ]
    for value in (1, 60):  # A rate needs two scrapes.
        lab.metrics.set(*((name, labels, value) for name, labels in samples))
    flags = ["--prometheus-url", lab.metrics.url, "--kubeconfig", lab.plane.kubeconfig]

    result = berth("check", "--config", EXAMPLES / "scorer-config.yaml", *flags)

    assert result.returncode == 0, result.stdout
    assert "No problems." in result.stdout
