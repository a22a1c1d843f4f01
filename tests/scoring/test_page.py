"""The scorer's page, in headless Chromium."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.specs import metric

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    found = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=next(filter(None, found), None))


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
