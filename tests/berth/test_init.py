"""`berth init`, on series in each exporter's shape in a real Prometheus, and on node-exporter."""

import shutil
import time

import pytest
import yaml

from berth.chart import parse_config_or_values
from berth.sandbox.processes import HOST, free_port, wait_for
from tests.support.chart import render
from tests.support.cli import berth
from tests.support.debian import is_debian, unpacked
from tests.support.lab import Metrics

NODES = ("a", "b")


def on_each_node(name, label, *readings):
    """Each reading is a value and its labels. Two jobs scrape every one."""
    return [
        (name, {label: node, "job": job, "instance": f"{node}:9100", **labels}, value)
        for node in NODES
        for job in ("one", "two")
        for value, labels in readings
    ]


def rapl(domain, *watts):
    zones = ((each, {"index": str(at), "path": f"/{domain}{at}"}) for at, each in enumerate(watts))
    return on_each_node(f"node_rapl_{domain}_joules_total", "container", *zones)


def bmc(name, watts, **labels):
    """One exporter, on node a, asks both."""
    return [(name, {"instance": f"10.9.0.{at}", "node": "a", **labels}, watts) for at in (1, 2)]


def gpus(name, node_label, device_label):
    """On each node, one idle GPU and one that two pods share."""
    own = {"pod": "gpu-exporter-x", "namespace": "monitoring"}
    users = [{"exported_namespace": "ml", "exported_pod": pod} for pod in ("p", "q")]
    return [
        (name, {node_label: node, device_label: f"{node}-{gpu}", **own, **labels}, watts)
        for node in NODES
        for gpu, watts, labels in ((0, 50, {}), (1, 300, users[0]), (1, 300, users[1]))
    ]


def kepler(*zones):
    by_zone = [(watts, {"zone": zone}) for zone, watts in zones]
    pod = {"pod_namespace": "ml", "pod_name": "p"}
    return [
        *on_each_node("kepler_node_cpu_watts", "node_name", *by_zone),
        *(("kepler_pod_cpu_watts", pod | labels, watts / 2) for watts, labels in by_zone),
    ]


def old_kepler(source, idle, dynamic):
    modes = ((idle, {"mode": "idle"}), (dynamic, {"mode": "dynamic"}))
    readings = ((watts, {"source": source, **labels}) for watts, labels in modes)
    return on_each_node("kepler_node_platform_joules_total", "container", *readings)


def hwmon(name, **by_chip):
    readings = ((value, {"chip": chip}) for chip, value in by_chip.items())
    return on_each_node(f"node_hwmon_{name}", "container", *readings)


RAPL = [*rapl("package", 40, 50), *rapl("dram", 10), *rapl("core", 30)]
DCGM = gpus("DCGM_FI_DEV_POWER_USAGE", "Hostname", "UUID")
IPMI = bmc("ipmi_dcmi_power_consumption_watts", 600)
SHARED = {"p": 300, "q": 300}
CASES = {
    "rapl": (RAPL, 200, None),
    "psys overlaps the rest": ([*RAPL, *rapl("psys", 130)], 260, None),
    "rapl and gpus add up": ([*RAPL, *DCGM], 900, None),
    "a bmc sees them all": ([*RAPL, *DCGM, *IPMI], 1200, None),
    "idrac": (bmc("idrac_power_control_consumed_watts", 250, id="0"), 500, None),
    "dcgm": (DCGM, 700, SHARED),
    "dcgm in lower case": (gpus("DCGM_FI_DEV_POWER_USAGE", "hostname", "UUID"), 700, SHARED),
    "amd": (gpus("gpu_power_usage", "hostname", "serial_number"), 700, SHARED),
    "kepler's zones": (kepler(("package", 80), ("core", 60), ("dram", 20)), 200, {"p": 50}),
    "kepler's platform": (on_each_node("kepler_platform_watts", "node_name", (400, {})), 800, None),
    "old kepler": (old_kepler("acpi", 100, 50), 300, None),
    "old kepler's zeros": ([*old_kepler("acpi", 0, 0), *RAPL], 200, None),
    "old kepler's estimate": ([*old_kepler("trained_power_model", 900, 9), *RAPL], 200, None),
    "scaphandre": (on_each_node("scaph_host_power_microwatts", "container", (7e7, {})), 140, None),
    "hwmon": (hwmon("power_average_watt", acpi000d_00=210, gpu=90, bad=4294967), 420, None),
    "hwmon that overflows": (hwmon("power_average_watt", gpu=90, bad=4294967), 180, None),
}


def counting(samples):
    """A counter's value here is its watts."""
    started = time.time()

    def now():
        # With its own time on each, a slow scrape cannot bend its rate.
        at = round(time.time(), 3)
        return [
            (name, labels, value * (at - started + 1), at)
            if name.endswith("_total")
            else (name, labels, value)
            for name, labels, value in samples
        ]

    return now


def values_of(metrics, lab, query):
    """The counters here are younger than a rate's range."""
    fields = {"query": query.replace("rate(", "irate(")}
    reply = lab.http.request("GET", f"{metrics.url}/api/v1/query", fields=fields).json()
    return [(each["metric"], float(each["value"][1])) for each in reply["data"]["result"]]


def init(lab, *flags, url=None):
    cluster = ["--kubeconfig", lab.plane.kubeconfig]
    return berth("init", "--prometheus-url", url or lab.metrics.url, *cluster, *flags)


def args_of(result):
    assert result.returncode == 0, result.stderr
    return parse_config_or_values(result.stdout, "output").config.args


@pytest.fixture(scope="module")
def store(sandbox):
    """Its own, since the counters of one case would stay in the next one's range."""
    store = Metrics(sandbox, flags=["--web.enable-admin-api"])
    yield store
    store.monitoring.process.kill()


def forget_all(lab, store):
    store.set()
    url = f"{store.url}/api/v1/admin/tsdb/delete_series"
    assert lab.http.request("POST", f'{url}?match[]={{job!=""}}').status == 204


def test_each_exporter_is_found_and_no_watt_is_counted_twice(lab, store):
    for name in NODES:
        lab.node(name)
    for case, (samples, watts, by_pod) in CASES.items():
        forget_all(lab, store)
        with store.following(counting(samples)):
            store.set()

            budget = args_of(init(lab, "--budget", "1.5kW", url=store.url)).cluster_metrics["power"]

            [(_, total)] = values_of(store, lab, budget.query)
            parts = budget.pod_query and {
                labels.get("exported_pod") or labels["pod_name"]: value
                for labels, value in values_of(store, lab, budget.pod_query)
            }
        assert total == pytest.approx(watts, rel=0.01), case
        assert (parts, budget.tolerance, budget.unit) == (by_pod, 1500, "W"), case


def test_it_says_what_is_missed_and_writes_values_that_the_chart_takes(lab, store):
    for name in (*NODES, "unmetered"):
        lab.node(name)
    forget_all(lab, store)
    store.set(*DCGM, *hwmon("temp_celsius", coretemp=61, nvme=-263, broken=255))

    result = init(lab, "--budget", "600 W", "-o", "values", url=store.url)

    heat = args_of(result).metrics["heat"]
    assert [value for _, value in values_of(store, lab, heat.query)] == [61, 61]
    assert (heat.node_label, heat.unit, heat.on_missing) == ("instance", "°C", "rankLast")
    assert result.stdout.count("It misses 1 node: unmetered.") == 2
    assert "It leaves out all but NVIDIA's GPUs" in result.stdout
    assert "new pods will wait" in result.stdout
    rendered = render(lab.plane.sandbox, **yaml.safe_load(result.stdout))
    texts = (each.get("data", {}).get("config.yaml", "") for each in rendered)
    config = next(text for text in texts if "clusterMetrics" in text)
    assert parse_config_or_values(config, "chart's").config.args == args_of(result)


def test_with_no_source_it_says_which_to_install(lab, store):
    forget_all(lab, store)

    nothing = init(lab, url=store.url)
    unreachable = init(lab, url="http://127.0.0.1:1")
    no_power = init(lab, "--budget", "16A")

    assert (nothing.returncode, nothing.stdout) == (1, "")
    assert "install ipmi_exporter" in nothing.stderr
    assert (unreachable.returncode, "Check --prometheus-url" in unreachable.stderr) == (2, True)
    assert (no_power.returncode, '"16A" is no power' in no_power.stderr) == (2, True)


def test_a_real_node_exporter_over_a_made_up_sysfs(lab, tmp_path):
    name = "prometheus-node-exporter"
    program = shutil.which(name)
    if not (program or is_debian()):
        pytest.skip("node-exporter is taken from the path, or from Debian")
    files = {
        "class/hwmon/hwmon0/name": "coretemp",
        "class/hwmon/hwmon0/temp1_input": "57000",
        "class/hwmon/hwmon0/temp2_input": "-263000",
    }
    for zone, domain in (("0", "package-0"), ("0:0", "core"), ("0:1", "dram"), ("1", "package-1")):
        contents = {"name": domain, "max_energy_range_uj": "262143328850", "energy_uj": "0"}
        files |= {f"class/powercap/intel-rapl:{zone}/{key}": it for key, it in contents.items()}
    for path, text in files.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(f"{text}\n")
    address = f"{HOST}:{free_port()}"
    command = [
        program or unpacked(name, [name]) / "usr/bin" / name,
        *("--collector.disable-defaults", "--collector.rapl", "--collector.hwmon"),
        *(f"--path.sysfs={tmp_path}", f"--web.listen-address={address}"),
    ]
    sandbox = lab.plane.sandbox
    lab.adopt(sandbox.start("node-exporter", command, ready_url=f"http://{address}/metrics"))
    metrics = Metrics(sandbox, other_targets=[address], scrape_interval="1s")
    lab.adopt(metrics.monitoring.process)
    lab.node("n", {"kubernetes.io/hostname": HOST})
    metrics.set()
    started = time.monotonic()

    def with_a_budget():
        for counter in tmp_path.glob("class/powercap/*/energy_uj"):
            new = counter.with_name("new")
            new.write_text(f"{20e6 * (time.monotonic() - started):.0f}\n")
            new.replace(counter)
        result = init(lab, "--budget", "900W", url=metrics.url)
        return result if result.returncode == 0 else None

    result = wait_for(with_a_budget, "the counters to rise")

    args = args_of(result)
    query = args.cluster_metrics["power"].query
    zones = [values_of(metrics, lab, term.removeprefix("sum")) for term in query.split(" + ")]
    assert [len(each) for each in zones] == [2, 1]
    assert [value for _, value in values_of(metrics, lab, args.metrics["heat"].query)] == [57]
    assert result.stdout.count("It misses no node.") == 2
