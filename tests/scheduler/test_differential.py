"""Berth's rules against the real kube-scheduler's, on seeded random clusters.

BERTH_DIFFERENTIAL_CLUSTERS sets the number of clusters; each has 100 pods to place.
BERTH_PREEMPTION_CLUSTERS does so for preemption, with 50 pods each. No two pods on a node share a
host port there, which kube-scheduler miscounts and no kubelet allows.
"""

import contextlib
import json
import math
import os
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from berth.sandbox.processes import wait_for
from kube.objects import condition
from scheduler.accounting.accounts import Accounts
from scheduler.cache.pods import parse_pending
from scheduler.cache.sources import read_cluster
from scheduler.placement import victims
from scheduler.placement.admission import admit_pod
from scheduler.placement.choosing import choose, preferences
from scheduler.placement.filtering import NOMINATED, find_feasible
from scheduler.placement.fit import apply_rules
from scheduler.placement.rules.registry import RULES, SOFT_RULES
from scheduler.queue.queued_pod import QueuedPod
from scheduler.queue.waits import Wait
from tests.support.chart import chart_defaults
from tests.support.lab import Lab
from tests.support.random_cluster import (
    NODES,
    CrowdedCluster,
    RandomCluster,
    create_classes,
    create_levels,
)
from tests.support.snapshots import snapshot_of, state_of

CLUSTERS = int(os.environ.get("BERTH_DIFFERENTIAL_CLUSTERS", "4"))
PREEMPTION_CLUSTERS = int(os.environ.get("BERTH_PREEMPTION_CLUSTERS", "2"))
PEER = "peer"
NOT_IN_THE_PEER = {"Unsupported", "NodeDeclaredFeatures", "DynamicResources", "CSIDriverInstalled"}
PREFERENCE_WEIGHTS = {
    "TaintToleration": 3,
    "NodeAffinity": 2,
    "InterPodAffinity": 2,
    "PodTopologySpread": 2,
}


@pytest.fixture(scope="module", autouse=True)
def _classes(plane):
    create_classes(plane.client)
    create_levels(plane.client)


@contextlib.contextmanager
def extender(verb, answer):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            reply = answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None  # kube-scheduler is killed in mid-call.
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        yield {"urlPrefix": url, f"{verb}Verb": verb, "nodeCacheCapable": True}
        server.shutdown()


@pytest.fixture
def recorder():
    """An extender that notes each pod's candidates and refuses them all, so nothing is bound."""
    candidates = {}

    def refuse(call):
        candidates[call["Pod"]["metadata"]["uid"]] = set(call["NodeNames"])
        return {"NodeNames": []}

    with extender("filter", refuse) as config:
        yield config, candidates


@pytest.fixture
def victim_recorder():
    """An extender that notes the victims that kube-scheduler finds on each node."""
    found = {}

    def agree(call):
        found.setdefault(call["Pod"]["metadata"]["uid"], call["NodeNameToMetaVictims"])
        return {"NodeNameToMetaVictims": call["NodeNameToMetaVictims"]}

    with extender("preempt", agree) as config:
        yield config, found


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
                feasible, causes, _ = find_feasible(pending := parse_pending(pod), cluster)
                plainly = apply_rules(RULES, pending, cluster, cluster.nodes.present).refusals
                # No rule reads more than it declares.
                assert [(c.rule, c.reason, list(c.nodes)) for c in plainly] == [
                    (c.rule, c.reason, list(c.nodes)) for c in causes if c.rule is not NOMINATED
                ]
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
    assert set(refusals) == {rule.name for rule in (*RULES, NOMINATED)} - NOT_IN_THE_PEER
    assert sizes[0] < sizes.total() * 0.6


def preemptions(lab, world, extender, count):
    """Pods that fit nowhere, each with the cluster and kube-scheduler's nomination for it."""
    # It may not delete pods, so that each case meets the same cluster.
    kubeconfig, _ = lab.account(("*", "*", "get,list,watch,patch,update,create"))
    connection = {"kubeconfig": str(kubeconfig), "qps": 5000, "burst": 5000}
    profiles = [{"schedulerName": PEER}]
    cluster, probes = read_cluster(lab.api, "berth"), []
    while len(probes) < count:
        pod = world.preemptor(f"probe-{len(probes)}")
        pod["spec"]["volumes"] = [
            v for v in pod["spec"].get("volumes") or () if "ephemeral" not in v
        ]
        lab.namespace = pod["metadata"]["namespace"]
        pending = parse_pending(lab.submit(pod, dryRun="All"))
        if find_feasible(pending, cluster).feasible.any():
            continue
        # Most random pods are hopeless, and a sample of those is enough.
        if any(victims.candidates(pending, cluster, cluster.nodes.present)) or world.chance(0.05):
            probes.append((pod, pending))
    settings = {"profiles": profiles, "extenders": [extender], "clientConnection": connection}
    lab.adopt(lab.plane.start_kube_scheduler(settings))
    for pod, pending in probes:
        lab.namespace = pod["metadata"]["namespace"]
        uid = lab.submit(pod)["metadata"]["uid"]

        def tried(name=pending.name):
            current = lab.get(name)
            return current if condition(current, "PodScheduled") else None

        yield (
            uid,
            pending,
            cluster,
            wait_for(tried, "its answer")["status"].get("nominatedNodeName"),
        )
        lab.delete(pending.name)


@pytest.mark.timeout(120 + 30 * PREEMPTION_CLUSTERS)
def test_both_find_the_same_victims_and_node(plane, metrics, victim_recorder):
    extender, recorded = victim_recorder
    seen, disagreements = Counter(), []
    for seed in range(PREEMPTION_CLUSTERS):
        lab = Lab(plane, metrics)
        try:
            world = CrowdedCluster(seed).build(lab, PEER)
            for number in range(2):
                world.nominate(f"nominated-{number}")
            for uid, pod, cluster, node in preemptions(lab, world, extender, 50):
                found = victims.candidates(pod, cluster, cluster.nodes.present)
                by_node = {cluster.nodes.names[each.slot]: each for each in found}
                ours = {
                    n: ({v.uid for v in c.victims}, c.cost.violations) for n, c in by_node.items()
                }
                theirs = {
                    name: ({victim["UID"] for victim in each["Pods"]}, each["NumPDBViolations"])
                    for name, each in recorded.pop(uid, {}).items()
                }
                least = min((each.cost for each in by_node.values()), default=None)
                if ours != theirs or (by_node[node].cost if node else None) != least:
                    disagreements.append((seed, pod.name, node, ours, theirs))
                seen.update(
                    cases=1,
                    preempted=bool(node),
                    with_a_choice=len(ours) > 1,
                    with_several_victims=bool(least and least.victims > 1),
                    with_violations=any(each.cost.violations for each in by_node.values()),
                )
        finally:
            lab.clean_up()

    print(f"\n{dict(seen)}")
    assert not disagreements, "\n".join(map(str, [len(disagreements), *disagreements[:8]]))
    assert min(seen.values()) > seen["cases"] / 10


def test_under_the_charts_defaults_berth_binds_whatever_kube_scheduler_would(lab, recorder):
    extender, candidates = recorder
    world = RandomCluster(7).build(lab, PEER)
    for number in range(100):
        world.storage.create_ephemeral_claims(world.submit(world.pod(f"probe-{number}")))
    cluster, pods = read_cluster(lab.api, "berth"), judged_by_kube_scheduler(lab, extender, 100)
    config, nodes = chart_defaults(), list(lab.api.items("/api/v1/nodes"))
    for readings in ([100], [100, 250, 99.9], [0, 70, 1e9, math.nan, math.inf], []):
        values = {
            q: {n: world.choice(readings) for n in NODES if readings} for q in config.args.queries()
        }
        snapshot = snapshot_of(state_of(config, nodes, **values))
        accounts = Accounts(snapshot, set())
        for pod in pods:
            queued = QueuedPod(pod=parse_pending(pod), order=(0, 0.0, 0), waiting_since=0.0)
            admission = admit_pod(queued, cluster, accounts)
            theirs = candidates.get(pod["metadata"]["uid"], set())
            is_refused = isinstance(admission, Wait)
            ours = 0 if is_refused else choose(admission, cluster).decision.summary["candidates"]
            assert ours == len(theirs)
    assert len(candidates) > 40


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
        feasible = find_feasible(pending, cluster).feasible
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
