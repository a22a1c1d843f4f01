"""The scorer's page, in headless Chromium."""

import json
import re
import time

import pytest
from playwright.sync_api import expect, sync_playwright

from berth.sandbox.objects import taint
from berth.sandbox.priorities import create_priority_class
from berth.sandbox.processes import wait_for
from tests.support.browser import launch_options
from tests.support.lab import berth_pod, log_lines
from tests.support.relay import Relay
from tests.support.specs import metric

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(**launch_options())


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        page = context.new_page()
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert errors == []


def test_the_page_shows_the_ranking_and_sliders_rerank(lab, page):
    for name in ("cool", "idle", "hot"):
        lab.node(name, {"site": name})
    values = {
        "temp": {"cool": 10, "idle": 80, "hot": 101},
        "cpu": {"cool": 80, "idle": 10, "hot": 0},
    }
    lab.metrics.set(("power", {}, 600), **values)
    feed = {"query": "temp", "tolerance": 200, "topologyKey": "site", "topologyLabel": "node"}
    scorer = lab.scorer(
        metrics={"temp": metric("temp", weight=2), "cpu": metric("cpu"), MARKUP: metric("cpu * 0")},
        clusterMetrics={
            "power": {"query": "power", "tolerance": 500, "impact": {"perPod": 25}},
            "feed": feed,
        },
        inFlight={"impact": "none"},
    )
    lab.pod("arriving", nodeName="hot")
    requested = []
    page.on("request", lambda request: requested.append((request.method, request.url)))

    page.goto(scorer.url)

    expect(page.locator("#ranked .name")).to_have_text(["cool", "idle"])
    expect(page.locator("#refused .reason")).to_have_text("temp is 101, past its worst of 100")
    expect(page.locator("#status")).to_contain_text("Paused: cluster metric power is above")
    expect(page.locator("#budgets")).to_contain_text("600 measured + 25 in flight, of 500")
    for site, value in values["temp"].items():
        expect(page.locator("#budgets")).to_contain_text(
            re.compile(rf"feed at {site}\D*\d+ free{value} measured, of 200")
        )
    expect(page.locator("#age")).to_contain_text("s old")
    assert page.locator("#ranked .measured").first.evaluate("bar => bar.style.width") == "10%"
    expect(page.locator("#sliders")).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0

    page.get_by_role("slider", name="Weight of cpu").fill("9")
    expect(page.locator("#ranked .name")).to_have_text(["idle", "cool"])
    expect(page.locator("#annotations")).to_have_text(
        'annotations:\n  happyedge.io/weight-cpu: "9"'
    )
    expect(page.locator("#to-paste")).to_contain_text("berth.dev/injection: enabled")
    page.get_by_text("Reset").click()
    expect(page.locator("#ranked .name")).to_have_text(["cool", "idle"])
    assert all(method == "GET" and url.startswith(scorer.url) for method, url in requested)

    scorer.process.kill()
    expect(page.locator("#status")).to_contain_text("not answering", timeout=15_000)
    expect(page.locator("#age")).to_contain_text(re.compile(r"is ([4-9]|\d\d) s"), timeout=15_000)


def test_a_large_fleet_is_shown_from_the_top_and_can_be_searched(lab, page):
    temps = {f"n{number:03}": number / 2 for number in range(250)}
    for name in temps:
        lab.node(name)
    lab.metrics.set(temp=temps)

    page.goto(lab.scorer(metrics={"temp": metric("temp")}).url)

    expect(page.locator("#ranked-count")).to_have_text("(100 of 201)")
    page.locator("#search").fill("N200")
    expect(page.locator("#ranked tr td:nth-child(-n+2)")).to_have_text(["n200", "0.0"])


def test_learnt_impact_is_plotted_beside_the_configured_one(lab, page):
    def samples():
        cores = int(time.monotonic() * 2) % 5
        return [("page_cores", {"node": "a"}, cores), ("page_temp", {"node": "a"}, 30 + 4 * cores)]

    lab.node("a", {"happyedge.io/group": "fanless"})
    with lab.metrics.following(samples):
        scorer = lab.scorer(
            metrics={MARKUP: metric("page_temp", impact={"perRequest": {"cpu": 7}})},
            inFlight={"window": "1s", "usage": {"cpu": "page_cores"}},
        )
        url = f"{scorer.url}/v1/impact"
        wait_for(lambda: b'"sure":true' in lab.http.request("GET", url).data, "a sure figure")
        page.set_viewport_size({"width": 375, "height": 700})

        page.goto(scorer.url)

        plot = page.locator("#plots figure")
        expect(plot).to_contain_text(f"{MARKUP} on fanless, 8 cores, 16Gi")
        expect(plot).to_contain_text(re.compile(r"cpu: [34].*configured 7.*Not in use"))
        fitted, charged = (
            float(plot.locator(f"line.{name}").get_attribute("y1"))
            for name in ("fitted", "charged")
        )
        assert 7 / 5 < charged / fitted < 7 / 3
        assert (plot.locator("circle").count() > 3, page.locator("img").count()) == (True, 0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 375


@pytest.mark.parametrize("width", [320, 1280])
def test_the_page_says_who_waits_and_plots_each_budget(lab, page, width):
    lab.node("hot")
    lab.metrics.set(("power", {}, 90), temp={"hot": 120})
    budgets = {MARKUP: {"query": "power", "tolerance": 100, "impact": {"perPod": 5}}}
    scorer, _ = lab.start_berth(
        metrics={"temp": metric("temp")}, clusterMetrics=budgets, breachFor="0s"
    )
    lab.pod("arriving", nodeName="hot")
    lab.waiting(lab.pod("w" * 200)["metadata"]["name"])
    page.set_viewport_size({"width": width, "height": 700})

    page.goto(scorer.url)

    expect(page.locator("#waiting")).to_contain_text(
        re.compile(r"1 Unschedulable.*worst value.*/www")
    )
    expect(page.locator("#breaches")).to_contain_text("temp is 120, against 100")
    expect(page.locator("#hours figcaption")).to_have_text(f"{MARKUP}: peak 90, against 100")
    expect(page.locator("#budgets .headroom")).to_have_text("5 free")
    for name, height in (("tolerance", 12), ("measured", 20)):
        expect(page.locator(f"#hours path.{name}")).to_have_attribute(
            "d", re.compile(rf"^M[\d.]+ {height}")
        )
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_page_shows_what_the_leader_has_reserved(lab, page):
    create_priority_class(lab.api, lab.namespace, 1000)
    lab.node("n")
    lab.metrics.set(("power", {}, 50))
    budget = {"query": "power", "tolerance": 100, "impact": {"perRequest": {"cpu": 10}}}
    scorer, _ = lab.start_berth(clusterMetrics={"power": budget})
    lab.node_of(lab.pod("batch", requests={"cpu": "3"})["metadata"]["name"])
    lab.pod("urgent", requests={"cpu": "4"}, priorityClassName=lab.namespace)

    page.goto(scorer.url)

    expect(page.locator("#budgets")).to_contain_text(
        "50 measured + 30 in flight + 40 reserved, of 100", timeout=15_000
    )
    expect(page.locator("#budgets .headroom")).to_have_text("20 short")
    widths = page.locator("#budgets .bar div").evaluate_all(
        "parts => parts.map(part => Math.round(1.2 * parseFloat(part.style.width)))"
    )
    assert widths == [50, 30, 40, 0, 20]


def test_the_banner_tells_of_a_breach_a_fault_a_rejected_edit_and_an_outage(lab, page):
    def measure(east, temp):
        feeds = (("feed_watts", {"site": "east"}, east), ("feed_watts", {"site": "west"}, 10))
        lab.metrics.set(*feeds, temp={"east": 40, "west": 40, "other": temp})

    for name in ("east", "west", "other"):
        lab.node(name, {"site": name} if name != "other" else {})
    measure(east=100, temp=40)
    feed = {"query": "feed_watts", "tolerance": 900, "topologyKey": "site"}
    with Relay(lab.metrics.url) as relay:
        config = lab.config(metrics={"temp": metric("temp")}, clusterMetrics={"feed": feed})
        config["prometheusURL"] = relay.url.replace("https", "http")
        file = lab.plane.sandbox.write("scorer.json", json.dumps(config))
        scorer = lab.scorer(file)
        page.goto(scorer.url)
        banner = page.locator("#status")
        expect(banner).to_have_text("Open to pods that fit.")

        measure(east=900.02, temp=-263)
        file.write_text("metrics: [")

        for words in (
            "Over budget: feed at east is 900.02 W, against 900 W.",
            "Meter at fault: temp",
            "last edit is rejected",
        ):
            expect(banner).to_contain_text(words, timeout=15_000)
        expect(banner).to_have_class("bad")
    expect(banner).to_contain_text("Prometheus gives no value for feed", timeout=15_000)


def test_closed_nodes_are_set_apart_and_a_phone_keeps_names_whole(lab, page):
    name = "ip-10-0-131-17.eu-west-1.compute.internal"
    lab.node(name)
    lab.node("cordoned", unschedulable=True)
    lab.node("tainted", taints=[taint("team", "a")])
    lab.node("down")
    not_ready = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
    lab.api.patch("/api/v1/nodes/down/status", not_ready)
    lab.metrics.set(temp={name: 70, "cordoned": 1, "tainted": 2, "down": 3})
    page.set_viewport_size({"width": 320, "height": 600})

    page.goto(lab.scorer(metrics={"temp": metric("temp", worst="100°C")}).url)

    expect(page.locator("#ranked .name")).to_have_text([name])
    expect(page.locator("#ranked .caption")).to_contain_text("70 °C / 100 °C")
    expect(page.locator("#apart .hint")).to_have_text(
        ["cordoned", "tainted with team", "not ready"]
    )
    shown = page.locator("#ranked .name").evaluate("it => it.getBoundingClientRect().toJSON()")
    slider = page.get_by_role("slider", name="Weight of temp").bounding_box()
    assert (shown["height"] < 30, 0 < shown["y"] - slider["y"] < 200) == (True, True)
    assert page.evaluate("document.documentElement.scrollWidth") <= 320


def test_each_of_many_budgets_and_pods_can_be_found_and_a_selection_stays(lab, page):
    lab.node("n")
    lab.metrics.set(("power", {}, 95))
    impact = {"perPod": 10}
    budgets = {
        f"b{at:02}": {"query": "power", "tolerance": f"{100 + 10 * at}W", "impact": impact}
        for at in range(30)
    }
    scorer, _ = lab.start_berth(clusterMetrics=budgets)
    for number in range(30):
        lab.pod(f"pod-{number:02}")
    lab.settled()

    page.goto(scorer.url)

    free = [f"{5 + 10 * at} W free" for at in range(30)]
    expect(page.locator("#budgets .headroom")).to_have_text(free)
    page.locator("#budgets .name").first.dblclick()
    lab.metrics.set(("power", {}, 101))
    expect(page.locator("#status")).to_contain_text("Over budget", timeout=15_000)
    assert page.evaluate("document.getSelection().toString()").strip() == "b00"

    page.locator("#search").fill("pod-29")
    expect(page.locator("#waiting-count")).to_have_text("(1 of 30)")
    expect(page.locator("#waiting")).to_contain_text(
        re.compile(r"it needs 10 W of b00.*29 pods go before it.*pod-29")
    )


def test_the_last_hour_marks_a_breach_and_its_eviction_and_leaves_an_outage_out(lab, page):
    def last_measured():
        status = lab.http.request("GET", f"{scorer.url}/internal/status")
        return [point[1] for point in status.json()["budgets"][0]["history"]]

    lab.node("n")
    lab.metrics.set(("power", {}, 50))
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "r", "uid": "r"}
    victim = berth_pod("victim", nodeName="n")
    victim["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    lab.start(lab.submit(victim))
    budget = {"query": "power", "toleranceQuery": "vector(100)", "impact": {"perPod": 60}}
    scorer, scheduler = lab.start_berth(
        clusterMetrics={"feed": budget | {"unit": "W"}}, onBreach="evict", breachFor="0s"
    )
    wait_for(lambda: len(last_measured()) > 1, "the first points")

    lab.metrics.set(("power", {}, 130))
    wait_for(lambda: 130 in last_measured() and log_lines(scheduler, "evicted"), "the breach")
    lab.metrics.set()
    wait_for(lambda: last_measured()[-1] is None, "the outage")
    lab.metrics.set(("power", {}, 40))
    wait_for(lambda: last_measured()[-1] == 40, "the reading to be back")
    page.goto(scorer.url)

    caption = "feed: peak 130 W, against 100 W; 1 evicted"
    expect(page.locator("#hours figcaption")).to_have_text(caption, timeout=20_000)
    expect(page.locator("#hours .peak, #hours line.eviction")).to_have_count(2)
    expect(page.locator("#hours path.measured")).to_have_attribute("d", re.compile("^M.*M"))
    expect(page.locator("#hours text").first).to_have_text("0 W")
