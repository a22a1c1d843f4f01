"""Berth's rules against the real kube-scheduler's, on seeded random clusters.

BERTH_DIFFERENTIAL_CLUSTERS sets the number of clusters; each has 100 pods to place.
"""

import json
import os
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from berth.sandbox.processes import wait_for
from kube.objects import condition
from scheduler.cache.pods import parse_pending
from scheduler.cache.sources import read_cluster
from scheduler.filtering import NOMINATED, find_feasible
from scheduler.placing import preferences
from scheduler.rules.registry import RULES, SOFT_RULES
from tests.support.lab import Lab
from tests.support.random_cluster import RandomCluster, create_classes

CLUSTERS = int(os.environ.get("BERTH_DIFFERENTIAL_CLUSTERS", "4"))
PEER = "peer"
PREFERENCE_WEIGHTS = {
    "TaintToleration": 3,
    "NodeAffinity": 2,
    "InterPodAffinity": 2,
    "PodTopologySpread": 2,
}


@pytest.fixture(scope="module", autouse=True)
def _classes(plane):
    create_classes(plane.client)


@pytest.fixture
def recorder():
    """An extender that notes each pod's candidates and refuses them all, so nothing is bound."""
    candidates = {}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            candidates[call["Pod"]["metadata"]["uid"]] = set(call["NodeNames"])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"NodeNames": []}')

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.handle_error = lambda *_: None  # kube-scheduler is killed in mid-call.
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    yield {"urlPrefix": url, "filterVerb": "filter", "nodeCacheCapable": True}, candidates
    server.shutdown()
    server.server_close()


def judged_by_kube_scheduler(lab, extender, count):
    # Started only now, so that it has listed the whole cluster before its first decision.
    lab.adopt(
        lab.plane.start_kube_scheduler(
            {"profiles": [{"schedulerName": PEER}], "extenders": [extender]}
        )
    )

    def judged():
        pods = lab.api.items("/api/v1/pods", {"fieldSelector": "spec.nodeName="})
        probes = [pod for pod in pods if pod["metadata"]["name"].startswith("probe")]
        done = [pod for pod in probes if condition(pod, "PodScheduled")]
        return done if len(done) == count else None

    return wait_for(judged, "kube-scheduler to try every pod")


@pytest.mark.timeout(120 + 30 * CLUSTERS)
def test_both_find_the_same_feasible_nodes(plane, metrics, recorder):
    extender, candidates = recorder
    refusals, sizes, disagreements = Counter(), Counter(), []
    for seed in range(CLUSTERS):
        lab = Lab(plane, metrics)
        try:
            world = RandomCluster(seed).build(lab, PEER)
            for number in range(3):
                world.nominate(f"nominated-{number}")
            for number in range(100):
                pod = world.pod(f"probe-{number}")
                if world.chance(0.01):
                    pod["spec"]["schedulingGates"] = [{"name": "wait"}]
                world.storage.create_ephemeral_claims(world.submit(pod))
            cluster = read_cluster(lab.api, "berth")
            for pod in judged_by_kube_scheduler(lab, extender, 100):
                feasible, causes = find_feasible(parse_pending(pod), cluster)
                ours = {cluster.nodes.names[slot] for slot in np.flatnonzero(feasible)}
                theirs = candidates.pop(pod["metadata"]["uid"], set())
                sizes[len(theirs)] += 1
                for rule in {cause.rule for cause in causes}:
                    refusals[rule.name] += int(
                        np.any([c.nodes for c in causes if c.rule == rule], axis=0).sum()
                    )
                if ours != theirs:
                    why = (
                        [cause.reason for cause in causes],
                        condition(pod, "PodScheduled")["message"],
                    )
                    disagreements.append(
                        (seed, pod["metadata"]["name"], ours - theirs, theirs - ours, why)
                    )
        finally:
            lab.clean_up()

    print(f"\n{sizes.total()} pods; by number of feasible nodes: {sorted(sizes.items())}")
    print(f"Nodes refused, by the first rule to refuse: {refusals.most_common()}")
    assert not disagreements, "\n".join(map(str, disagreements[:5]))
    assert set(refusals) == {rule.name for rule in (*RULES, NOMINATED)} - {"Unsupported"}
    assert sizes[0] < sizes.total() * 0.6


def test_kube_schedulers_choice_is_among_the_best_by_berths_preferences(lab):
    world = RandomCluster(1).build(lab, PEER, occupants=8)
    enabled = [{"name": name, "weight": weight} for name, weight in PREFERENCE_WEIGHTS.items()]
    plugins = {"score": {"disabled": [{"name": "*"}], "enabled": enabled}}
    lab.adopt(
        lab.plane.start_kube_scheduler({"profiles": [{"schedulerName": PEER, "plugins": plugins}]})
    )
    decisive = 0
    for number in range(80):
        pod = world.pod(f"p{number}", with_volumes=False)
        pod["spec"] |= {"containers": [{"name": "app", "image": "app"}], "initContainers": []}
        lab.namespace = pod["metadata"]["namespace"]
        cluster = read_cluster(lab.api, "berth")
        pending = parse_pending(lab.submit(pod, dryRun="All"))
        feasible, _ = find_feasible(pending, cluster)
        if (
            feasible.sum() < 2
            or (totals := preferences(pending, cluster, feasible, {"*": 1})) is None
        ):
            continue
        best = feasible & (totals == totals[feasible].max())
        decisive += best.sum() < feasible.sum()

        world.submit(pod)

        assert best[cluster.nodes.slots[lab.node_of(pending.name)]], pod
    assert decisive > 20


def test_every_soft_rule_has_a_default_weight():
    assert {rule.name: rule.weight for rule in SOFT_RULES} == PREFERENCE_WEIGHTS
