"""Pods keep coming while meters fail, with the real scorer, scheduler and Prometheus.

Each feed has three nodes that idle at 100 W, where a core adds 10 W. Power is simulated.
"""

import json
import time
from collections import Counter

import pytest

from berth.sandbox.kubelets import Kubelets
from berth.sandbox.processes import wait_for
from tests.support.cli import berth, run_check
from tests.support.lab import berth_pod, log_lines

TOLERANCE = 505
PODS_THAT_FIT = 20
FEEDS = {
    "sound": None,
    "vanished": "silent",
    "stopped": "old",
    "dark": "impossible",
    "overflowed": "impossible",
    "doubled": "doubled",
}


class Fleet:
    def __init__(self, lab):
        self.has_failed = False
        self._kubelets = Kubelets(lab.plane)
        for feed in FEEDS:
            for letter in "abc":
                lab.node(f"{feed}-{letter}", {"feed": feed}, allocatable={"cpu": "32"})

    def watts(self, feed):
        return sum(self._watts_of(f"{feed}-{letter}") for letter in "abc")

    def samples(self):
        for feed in FEEDS:
            for letter in "abc":
                yield from self._samples_of(feed, letter)

    def stop(self):
        self._kubelets.watch.stop()

    def _watts_of(self, node):
        return 100 + 10 * self._kubelets.cores_in_use(node)

    def _samples_of(self, feed, letter):
        node = f"{feed}-{letter}"
        name = f"{feed}_node_watts"
        labels = {"node": node}
        watts = self._watts_of(node)
        match feed if self.has_failed else "sound", letter:
            case "vanished", "c":
                return
            case "stopped", _:
                return
            case "dark", _:
                watts = 0
            case "overflowed", "c":
                watts = 4_294_967
            case "doubled", _:
                yield name, {**labels, "job": "again"}, watts
        # A series with its own timestamps is never marked stale.
        yield (name, labels, watts, time.time()) if feed == "stopped" else (name, labels, watts)


@pytest.fixture
def fleet(lab):
    fleet = Fleet(lab)
    with lab.metrics.following(fleet.samples):
        yield fleet
    fleet.stop()


def pods_for(feed, count, prefix):
    for number in range(count):
        name = f"{prefix}-{feed}-{number}"
        pod = berth_pod(name, requests={"cpu": "1"}, nodeSelector={"feed": feed})
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": name}
        pod["metadata"]["ownerReferences"] = [{**owner, "controller": True}]
        yield pod


def test_no_bad_meter_opens_a_budget_or_evicts_a_pod(lab, fleet):
    budgets = {
        feed: {
            "query": f"sum({feed}_node_watts)",
            "tolerance": TOLERANCE,
            "nodeSelector": {"feed": feed},
            "impact": {"perRequest": {"cpu": 10}},
        }
        for feed in FEEDS
    }
    lab.node("steady", {"feed": "steady"})
    budgets["steady"] = {
        **budgets["sound"],
        "query": "vector(300)",
        "nodeSelector": {"feed": "steady"},
    }
    config = lab.config(
        clusterMetrics=budgets,
        inFlight={"window": "3s", "warmUp": "3s"},
        scrapeInterval="500ms",
        onBreach="evict",
        breachFor="0s",
    )
    scorer = lab.scorer(config)
    scheduler = lab.scheduler(scorer)
    lab.create_all(lab.path(), [pod for feed in FEEDS for pod in pods_for(feed, 3, "first")])

    def accounts():
        return lab.rank(scorer)["clusterMetrics"]

    def has_settled(feed, watts):
        account = accounts()[feed]
        return (account["measured"], account["inFlight"]) == (watts, 0)

    wait_for(lambda: all(has_settled(feed, 330) for feed in FEEDS), "the first pods to show")

    def outlast_an_idle_pod(name):
        lab.pod(name, requests={"cpu": "1"}, nodeSelector={"feed": "steady"})
        wait_for(lambda: accounts()["steady"]["inFlight"], "an idle pod to be in flight")
        wait_for(lambda: has_settled("steady", 300), "it to fade from a steady meter")

    # A pod that is new when its meter goes silent is counted twice.
    outlast_an_idle_pod("early")
    fleet.has_failed = True
    for feed, kind in FEEDS.items():
        if kind:
            wait_for(
                lambda f=feed, k=kind: lab.exported(
                    scorer, "berth_scorer_meter_faults", metric=f, kind=k
                ),
                f"the fault of {feed}",
            )
    lab.create_all(lab.path(), [pod for feed in FEEDS for pod in pods_for(feed, 30, "more")])
    wait_for(lambda: has_settled("sound", 500) and has_settled("doubled", 500), "the pods to show")

    # Once a pod that came later has been given up on, all that could fade from a bad meter has.
    outlast_an_idle_pod("late")
    lab.create_all(lab.path(), [pod for feed in FEEDS for pod in pods_for(feed, 1, "last")])
    bound = Counter(node.split("-")[0] for node in lab.settled().elements() if node)
    assert (bound.pop("dark"), bound.pop("steady")) == (3, 2)
    assert set(bound.values()) <= {PODS_THAT_FIT - 1, PODS_THAT_FIT}, bound
    assert max(map(fleet.watts, FEEDS)) <= TOLERANCE
    assert not log_lines(scheduler, "evicted")

    flags = ["--scorer-url", scorer.url, "--kubeconfig", lab.plane.kubeconfig]
    faults = json.loads(berth("status", *flags, "-o", "json").stdout)["faults"]
    assert {each["metric"]: each["kind"] for each in faults} == {
        feed: kind for feed, kind in FEEDS.items() if kind
    }
    assert "Meters at fault" in berth("status", *flags).stdout
    checked = " ".join(run_check(lab, config).stdout.split())
    assert "problem a meter of vanished, vanished-c Its series is gone from the sum" in checked
    assert "problem a meter of overflowed, overflowed-c It reads 4294967, which no" in checked
    assert "note a meter of doubled, doubled-a It is in the sum twice" in checked
