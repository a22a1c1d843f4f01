"""The scorer's page, in headless Chromium."""

import re
import time

import pytest
from playwright.sync_api import expect, sync_playwright

from berth.sandbox.priorities import create_priority_class
from berth.sandbox.processes import wait_for
from tests.support.browser import launch_options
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
    expect(page.locator("#budgets")).to_contain_text("600 + 25 / 500")
    for site, value in values["temp"].items():
        expect(page.locator("#budgets")).to_contain_text(
            re.compile(rf"feed at {site}\D*{value} / 200")
        )
    expect(page.locator("#age")).to_contain_text("s old")
    assert page.locator("#ranked .measured").first.evaluate("bar => bar.style.width") == "10%"
    expect(page.locator("#sliders")).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0

    page.locator("input[name=cpu]").fill("9")
    expect(page.locator("#ranked .name")).to_have_text(["idle", "cool"])
    expect(page.locator("#annotations")).to_have_text(
        'annotations:\n  happyedge.io/weight-cpu: "9"'
    )
    page.get_by_text("Reset").click()
    expect(page.locator("#ranked .name")).to_have_text(["cool", "idle"])
    assert all(method == "GET" and url.startswith(scorer.url) for method, url in requested)

    scorer.process.kill()
    expect(page.locator("#status")).to_contain_text("not answering", timeout=15_000)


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
        expect(plot.locator("line.fitted")).to_have_count(1)
        assert (plot.locator("circle").count() > 3, page.locator("img").count()) == (True, 0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 375


@pytest.mark.parametrize("width", [375, 1280])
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
    expect(page.locator("#hours figcaption")).to_have_text(f"{MARKUP}: headroom 5")
    for name, height in (("tolerance", 12), ("measured", 19.6)):
        expect(page.locator(f"#hours path.{name}")).to_have_attribute(
            "d", re.compile(rf"^M0.0 {height}")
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

    expect(page.locator("#budgets")).to_contain_text("50 + 30 + 40 reserved / 100", timeout=15_000)
    expect(page.locator("#hours figcaption")).to_have_text("power: headroom -20", timeout=15_000)
