import json
import re

from kube.client import STRATEGIC_PATCH
from tests.support.cli import berth
from tests.support.specs import metric


def test_status_says_who_waits_and_why_even_without_the_scorer(lab):
    for name in ("hot", "cool"):
        lab.node(name)
    lab.metrics.set(("power", {}, 95), temp={"hot": 120, "cool": 30})
    power = {"query": "power", "tolerance": 100, "impact": {"perPod": 6}}
    scorer, scheduler = lab.start_berth(
        metrics={"temp": metric("temp")}, clusterMetrics={"power": power}
    )
    for name, cpu in (("a", "1"), ("b", "1"), ("huge", "99")):
        lab.pod(name, requests={"cpu": cpu})
    lab.settled()
    scheduler.process.kill()
    for name in ("untried", "forger"):
        lab.pod(name)
    forged = {"type": "PodScheduled", "status": "False", "reason": "X", "message": "a\nForged line"}
    lab.api.patch(
        lab.path(name="forger/status"), {"status": {"conditions": [forged]}}, STRATEGIC_PATCH
    )
    flags = ["--scorer-url", scorer.url, "--kubeconfig", lab.plane.kubeconfig]

    found, table = json.loads(berth("status", *flags, "-o", "json").stdout), berth("status", *flags)
    explained = berth("explain", "forger", "-n", lab.namespace, *flags)
    scorer.process.kill()
    without = berth("status", *flags)

    [budget], [past] = found["budgets"], found["pastLimits"]
    assert (budget["measured"], budget["headroom"]) == (95, 5)
    assert (past["node"], past["metric"], past["value"], past["limit"]) == ("hot", "temp", 120, 100)
    counts = {each["reason"]: each["count"] for each in found["waiting"]}
    assert counts == {"SchedulingPaused": 2, "Unschedulable": 1, "NotTried": 1, "X": 1}
    assert (table.returncode, without.returncode) == (0, 2)
    assert re.search(r"power +95 +0 +100 +5 .*hot +temp +120 +100", table.stdout, re.S)
    assert all(words in without.stdout for words in ("No scorer answers", "Insufficient cpu"))
    assert all("a\\nForged line" in each.stdout for each in (table, explained))
