"""The manual's budget recipes, as written, on the real scorer, scheduler and Prometheus."""

import re
import time

from berth.sandbox.priorities import create_priority_class
from runtime.yaml_reader import parse_yaml
from tests.support.lab import names
from tests.support.paths import ROOT

PAGE = (ROOT / "docs/budgets.md").read_text()
ZONE = "topology.kubernetes.io/zone"


def recipe(heading):
    text = re.search(rf"(?s)## {heading}\n.*?```yaml\n(.*?)```", PAGE)[1]
    return parse_yaml(text, heading).value["clusterMetrics"]


def at(site, cpu):
    return {"nodeSelector": {ZONE: site}, "requests": {"cpu": cpu}}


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
