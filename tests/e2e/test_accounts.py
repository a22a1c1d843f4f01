"""Two replicas on the real API server. Whichever is asked shows the leader's accounts."""

import json
import re

import pytest

from berth.sandbox.processes import wait_for
from tests.support.cli import berth
from tests.support.lab import berth_pod, log_lines
from tests.support.specs import PROMPT_LOADS

TERMS = ("tolerance", "measured", "inFlight", "reserved", "holdback", "headroom")
GAUGES = ("tolerance", "measured", "in_flight", "reserved", "holdback", "headroom")
CORE = {"cpu": "1"}


def config(lab, query="power"):
    budget = {"query": query, "tolerance": 100, "impact": {"perRequest": {"cpu": 10}}}
    return lab.config(
        clusterMetrics={"power": budget}, inFlight=PROMPT_LOADS, onBreach="evict", breachFor="0s"
    )


def standing(lab, scorer):
    return lab.http.request("POST", f"{scorer.url}/internal/standing", json={}).json()


def shows(lab, scorer, *figures):
    def check():
        [budget] = standing(lab, scorer)["budgets"]
        return tuple(budget[name] for name in TERMS) == figures

    wait_for(check, f"the account to be {figures}")


@pytest.fixture
def evict_one(lab):
    def evict(scheduler):
        pod = berth_pod("victim", {"berth.dev/evict": "true"}, requests=CORE, nodeName="n")
        owner = {"apiVersion": "v1", "kind": "Job", "name": "j", "uid": "j", "controller": True}
        pod["metadata"]["ownerReferences"] = [owner]
        lab.start(lab.submit(pod))
        lab.metrics.set(("power", {}, 105))
        wait_for(lambda: log_lines(scheduler, "evicted"), "the eviction")
        lab.metrics.set(("power", {}, 70))

    lab.node("n")
    lab.metrics.set(("power", {}, 70))
    return evict


def test_both_replicas_show_the_leaders_holdback_everywhere(lab, evict_one):
    flags = ["--lease-namespace", lab.namespace, "--lease-duration", "4s"]
    leaders = lab.scorer(config(lab))
    leader = lab.scheduler(leaders, flags)
    wait_for(lambda: log_lines(leader, "leading"), "a leader")
    # The standby's scorer reads another value, which must not be the one that it shows.
    standbys = lab.scorer(config(lab, "power / 2"))
    lab.scheduler(standbys, flags)

    evict_one(leader)
    for scorer in (leaders, standbys):
        shows(lab, scorer, 100, 70, 0, 0, 30, 0)
    pod = lab.pod("new", requests=CORE)

    lab.waiting("new", "power keeps its room empty after shedding, as a holdback")
    for scorer in (leaders, standbys):
        reach = ["--scorer-url", scorer.url, "--kubeconfig", lab.plane.kubeconfig]
        ranking = lab.http.request("POST", f"{scorer.url}/v1/rank", json={"pod": pod}).json()
        gauges = [lab.exported(scorer, f"berth_scorer_budget_{name}") for name in GAUGES]
        explained = berth("explain", "new", "-n", lab.namespace, *reach).stdout
        assert "as a holdback" in ranking["blocked"]
        assert gauges == [100, 70, 0, 0, 30, 0]
        assert re.search(r"power +70 +0 +100 +0 +0 +30", berth("status", *reach).stdout)
        assert "power 70 +30 holdback +10 this pod, tolerance 100, headroom 0" in explained


def test_without_a_lease_too_and_without_a_leader_the_scorer_says_so(lab, evict_one):
    scorer = lab.scorer(config(lab))
    reach = ["--scorer-url", scorer.url, "--kubeconfig", lab.plane.kubeconfig]
    assert "the scorer's own counts" in berth("status", *reach).stdout
    scheduler = lab.scheduler(scorer, ["--no-leader-elect"])

    evict_one(scheduler)

    shows(lab, scorer, 100, 70, 0, 0, 30, 0)
    assert json.loads(berth("status", *reach, "-o", "json").stdout)["leader"]["ageSeconds"] < 10
    scheduler.process.kill()
    shows(lab, scorer, 100, 70, 0, 0, 0, 30)
    assert standing(lab, scorer)["leader"] is None


def test_only_the_scheduler_beside_it_may_tell_a_scorer_the_accounts(lab):
    lab.metrics.set(("power", {}, 70))
    scorer = lab.scorer(config(lab))
    path = "/internal/statement?goodFor=60"
    url = scorer.url + path
    statement = {
        "leader": "forged",
        "made_at": lab.api.now(),
        "sites": [],
        "nodes": [],
        "assumed": {},
    }
    elsewhere = lab.http.connection_from_url(url, {"source_address": ("127.0.0.6", 0)})

    assert elsewhere.request("PUT", path, json=statement).status == 403
    assert lab.http.request("PUT", url, json={"leader": 1}).status == 400
    assert standing(lab, scorer)["leader"] is None
