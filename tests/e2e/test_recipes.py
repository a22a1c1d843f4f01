"""The manual's budget recipes, as written, on the real scorer, scheduler and Prometheus."""

import re
import time

import pytest

from berth.sandbox.kubelets import Kubelets
from berth.sandbox.priorities import create_priority_class
from berth.sandbox.processes import wait_for
from kube.throttled import record_of
from runtime.yaml_reader import parse_yaml
from tests.support.lab import berth_pod, log_lines, names
from tests.support.paths import ROOT

PAGE = (ROOT / "docs/how-to/budgets.md").read_text()
ZONE = "topology.kubernetes.io/zone"
BRISK = {"breachFor": "300ms", "inFlight": {"window": "1s", "warmUp": "1s"}}


def recipe(heading):
    text = re.search(rf"(?s)## {heading}\n.*?```yaml\n(.*?)```", PAGE)[1]
    return parse_yaml(text, heading).value["clusterMetrics"]


def at(site, cpu):
    return {"nodeSelector": {ZONE: site}, "requests": {"cpu": cpu}}


def test_a_demand_response_cut(lab, kubelets):
    """It comes first: Berth would take other tests' ended `pdu_watts` for silent meters."""
    grid = {"asks": 0}

    def watts():
        return 30_000 + 10 * kubelets.cores_in_use("n")

    def samples():
        return [("pdu_watts", {}, watts()), ("demand_response_watts", {}, grid["asks"])]

    with lab.metrics.following(samples):
        lab.start_berth(clusterMetrics=recipe("A demand-response cut"), **BRISK)
        lab.pod("batch", {"berth.dev/throttle": "25%"}, requests={"cpu": "1000"})
        wait_for(lambda: watts() == 40_000, "it to run")

        grid["asks"] = 24_000
        wait_for(lambda: 32_500 < watts() <= 36_000, "the cut to be met")
        grid["asks"] = 0
        wait_for(lambda: not record_of(lab.get("batch")), "it to be restored")


def test_a_feed_for_each_site(lab):
    for site in ("full", "quiet", "frozen"):
        lab.node(site, {ZONE: site})
    lab.node("pi", {ZONE: "full", "happyedge.io/group": "pi"})
    lab.metrics.set(
        ("feed_watts", {"site": "full"}, 895),
        ("feed_watts", {"site": "quiet"}, 296),
        ("feed_watts", {"site": "frozen"}, 1, time.time() - 130),
    )
    create_priority_class(lab.api, lab.namespace, 1_000_000)
    scorer, scheduler = lab.start_berth(clusterMetrics=recipe("A feed for each site"))

    lab.pod("small", **at("full", "3"))
    assert lab.node_of("small") == "pi"
    lab.pod("large", **at("full", "4"))
    assert lab.waiting("large", "feed at full above")["reason"] == "SchedulingPaused"
    lab.pod("elsewhere", **at("quiet", "4"))
    lab.pod("critical", **at("full", "8"), priorityClassName=lab.namespace)
    lab.pod("unmeasured", **at("frozen", "1"))

    assert (lab.node_of("elsewhere"), lab.node_of("critical")) == ("quiet", "full")
    assert lab.waiting("unmeasured", "feed at frozen has no value")
    ranking = lab.rank(
        scorer, lambda r: r["clusterMetrics"]["feed"]["sites"]["full"]["inFlight"] > 4
    )
    assert (ranking["blocked"], names(ranking["nodes"])) == (None, ["quiet"])
    for name, value in {"measured": 895, "in_flight": 3.6 + 72, "tolerance": 900}.items():
        assert lab.exported(scorer, f"berth_scorer_budget_{name}", site="full") == value
    waiting = "berth_scheduler_budget_waiting_pods"
    lab.wait_exported(scheduler, waiting, 1, budget="feed", site="full")
    assert lab.exported(scheduler, waiting, site="quiet") == 0


def test_solar_with_a_battery(lab):
    def weather(solar, battery):
        readings = {"inverter_load_watts": 400, "solar_watts": solar, "battery_percent": battery}
        lab.metrics.set(*((name, {}, value) for name, value in readings.items()))

    def wait_for_tolerance(watts):
        lab.rank(scorer, lambda ranking: ranking["clusterMetrics"]["solar"]["tolerance"] == watts)

    lab.node("roof", {"power": "solar"})
    lab.node("grid", allocatable={"cpu": "1"})
    weather(solar=800, battery=90)
    scorer, _ = lab.start_berth(
        clusterMetrics=recipe("Solar with a battery"), maxAge="2s", inFlight={"window": "4s"}
    )
    wait_for_tolerance(1000)

    weather(solar=200, battery=20)
    wait_for_tolerance(200)
    lab.pod("large", requests={"cpu": "4"})
    lab.pod("small", requests={"cpu": "1"})
    assert lab.waiting("large", "cluster metric solar is above its tolerance.")
    assert lab.node_of("small") == "grid"

    weather(solar=200, battery=31)
    assert lab.node_of("large") == "roof"

    lab.metrics.set(("inverter_load_watts", {}, 400), ("battery_percent", {}, 31))
    wait_for_tolerance(None)


def test_batch_that_waits_for_clean_power(lab):
    lab.node("a")
    lab.metrics.set(("grid_gco2_per_kwh", {}, 450))
    scorer, _ = lab.start_berth(clusterMetrics=recipe("Batch that waits for clean power"))

    lab.pod("batch", labels={"can-wait": "yes"})
    lab.pod("service")
    assert lab.node_of("service") == "a"
    assert lab.waiting("batch", "carbon is above its tolerance of 200")
    assert lab.rank(scorer)["blocked"] is None
    assert lab.exported(scorer, "berth_scorer_breaker_open") == 0

    lab.metrics.set(("grid_gco2_per_kwh", {}, 200))
    assert lab.node_of("batch") == "a"


@pytest.fixture
def kubelets(lab):
    lab.node("n", allocatable={"cpu": "2000"})
    kubelets = Kubelets(lab.plane)
    yield kubelets
    kubelets.watch.stop()


def test_a_ups_that_sheds_as_its_runtime_falls(lab, kubelets):
    ups = {"on mains": 1, "percent-seconds": 50 * 600}

    def samples():
        load = 10 + 2 * kubelets.cores_in_use("n")
        return [
            ("network_ups_tools_ups_load", {}, load),
            ("network_ups_tools_battery_runtime", {}, ups["percent-seconds"] / load),
            ("network_ups_tools_ups_status", {"flag": "OL"}, ups["on mains"]),
        ]

    def evicted():
        return [line["pod"].partition("/")[2] for line in log_lines(scheduler, "evicted")]

    with lab.metrics.following(samples):
        budgets = recipe("A UPS that sheds as its runtime falls")
        _, scheduler = lab.start_berth(clusterMetrics=budgets, **BRISK)
        for name, priority in (("critical", 1_000_000), ("web", 1000), ("batch", 1)):
            create_priority_class(lab.api, kind := f"{lab.namespace}-{name}", priority)
            pod = berth_pod(name, requests={"cpu": "10"}, priorityClassName=kind)
            owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": name}
            pod["metadata"]["ownerReferences"] = [owner | {"controller": True}]
            lab.submit(pod)
        wait_for(lambda: kubelets.cores_in_use("n") == 30, "all to run, on mains")

        ups |= {"on mains": 0, "percent-seconds": 55 * 1800}
        assert wait_for(evicted, "the first eviction") == ["batch"]
        ups["percent-seconds"] = 20 * 1800
        wait_for(lambda: evicted() == ["batch", "web"], "the second eviction")

    assert "deletionTimestamp" not in lab.get("critical")["metadata"]


def test_a_gpu_room_with_racks(lab):
    for rack in ("r1", "r2"):
        lab.node(rack, {"example.com/rack": rack}, allocatable={"nvidia.com/gpu": "32"})
    lab.metrics.set(("pdu_watts", {"rack": "r1"}, 12_000), ("pdu_watts", {"rack": "r2"}, 3000))
    lab.start_berth(clusterMetrics=recipe("A GPU room with racks"))

    for name in ("first", "second", "third"):
        pod = berth_pod(name)
        pod["spec"]["containers"][0]["resources"] = {"limits": {"nvidia.com/gpu": "8"}}
        lab.submit(pod)

    assert lab.settled() == {"r2": 2, None: 1}
    assert lab.waiting("third", "it needs 6.8 kW of rack at r1, which has 5 kW free")


def test_energy_by_namespace(lab, kubelets):
    query = re.search(r"(?s)```promql\n(.*?)```", PAGE)[1]
    lab.metrics.set(("pdu_watts", {}, 5000))
    room = {"query": "pdu_watts", "tolerance": "60kW", "impact": {"perRequest": {"cpu": 10}}}
    _, scheduler = lab.start_berth(clusterMetrics={"room": room})
    lab.pod("batch", requests={"cpu": "200"})
    name, labels = "berth_scheduler_budget_used", {"budget": "room", "namespace": lab.namespace}
    lab.wait_exported(scheduler, name, 2000, **labels)
    lab.metrics.set((name, labels, lab.exported(scheduler, name, **labels)))
    now = time.time()

    def kwh(minutes):
        """Prometheus takes a sample to hold for five minutes."""
        fields = {"query": query, "time": now + 60 * minutes}
        reply = lab.http.request("GET", f"{lab.metrics.url}/api/v1/query", fields=fields).json()
        found = {each["metric"]["namespace"]: each["value"][1] for each in reply["data"]["result"]}
        return float(found[lab.namespace])

    assert kwh(4) - kwh(1) == pytest.approx(2 * 3 / 60)
