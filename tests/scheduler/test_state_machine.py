"""The engine under any sequence of events, checked against a model that keeps nothing."""

import copy
import os
import random

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from msgspec.structs import replace

from kube.selectors import REQUIRED
from scheduler.accounting.accounts import Accounts
from scheduler.cache.cluster import Cluster
from scheduler.cache.pods import parse_pending, parse_pod
from scheduler.placement.admission import Admission, admit_pod
from scheduler.queue.queued_pod import QueuedPod, State
from scheduler.queue.waits import Cause, Wait
from scoring.model.prices import PodCost
from scoring.model.snapshot import Snapshot
from tests.support.rig import Rig
from tests.support.snapshots import config_of
from tests.support.specs import metric, pod_term, spreading

RUNS = int(os.environ.get("BERTH_STATE_MACHINE_RUNS", "40"))
# `make test` runs this at a low priority, beside the sandbox, where it may get little CPU.
pytestmark = [pytest.mark.slow, pytest.mark.timeout(900 + 2 * RUNS)]
NODES = ["a", "b", "c"]
TOLERANCE, WATTS_PER_CORE = 100, 10
CONFIG = config_of(
    metrics={"heat": metric("heat", impact={"perRequest": {"cpu": 10}})},
    clusterMetrics={
        "power": {
            "query": "power",
            "tolerance": TOLERANCE,
            "impact": {"perRequest": {"cpu": WATTS_PER_CORE}},
        }
    },
    inFlight={"window": "10s"},
)
QUEUED = (State.QUEUED, State.NOMINATED)
WEB = {"app": "web"}
EXTRAS = [
    *[{}] * 6,
    {"nodeSelector": {"disk": "ssd"}},
    {"schedulingGates": [{"name": "wait"}]},
    {"affinity": {"podAffinity": {REQUIRED: [pod_term(WEB)]}}},
    {"affinity": {"podAntiAffinity": {REQUIRED: [pod_term(WEB)]}}},
    {"topologySpreadConstraints": [spreading(WEB, "kubernetes.io/hostname")]},
]


class Scheduling(RuleBasedStateMachine):
    @initialize(seed=st.integers())
    def start_with_a_backlog(self, seed):
        # Hypothesis orders the steps. Its own values repeat so much that pods seldom compete.
        self.dice = random.Random(seed)
        self.rig = Rig(
            config=CONFIG, heat=dict.fromkeys(NODES, 0), power=self.dice.choice([0, 40, 60])
        )
        self.rig.lands, self.engine, self.uids = False, self.rig.engine, iter(range(10**6))
        self.preempts = self.dice.random() < 0.5
        self.engine.allow_preemption(self.preempts)
        self.rig.before_write = self.nobody_ahead_is_passed_over
        self.held_before, enter = {}, self.engine.pods.enter

        def enter_noting_the_nomination(entry, *arguments, **more):
            self.held_before[entry] = copy.copy(entry)
            enter(entry, *arguments, **more)

        self.engine.pods.enter = enter_noting_the_nomination
        self.extras, self.arrivals = self.dice.sample(EXTRAS, 4), {}
        for name in NODES[:2]:
            self.rig.node(name, allocatable={"cpu": self.dice.choice(["4", "16"])})
        for _ in range(12):
            self.create_or_replace_a_pod()

    @rule()
    def create_or_replace_a_pod(self):
        name, priority = f"p{self.dice.randrange(24)}", self.dice.choice([0, 0, 0, 1])
        self.arrivals[name] = next(self.uids)
        self.rig.add(
            name,
            f"uid-{self.arrivals[name]}",
            labels={"app": self.dice.choice(["web", "db"])},
            requests={"cpu": self.dice.choice("133" if priority else "1112")},
            priority=priority,
            **self.dice.choice(self.extras),
            **({"nodeName": self.dice.choice(NODES)} if self.dice.random() < 0.15 else {}),
        )
        self.maybe_run()

    @precondition(lambda self: self.rig.pods)
    @rule()
    def end_a_pod(self):
        self.rig.end(self.dice.choice([*self.rig.pods, *list(self.places()) * 5]))
        self.maybe_run()

    @precondition(lambda self: self.rig.pods)
    @rule()
    def change_a_pod(self):
        pod = self.rig.pods[name := self.dice.choice(list(self.rig.pods))]
        pod["metadata"]["labels"] = {"app": self.dice.choice(["web", "db"])}
        pod["spec"].pop("schedulingGates", None)
        self.rig.show(name)
        if "nodeName" in pod["spec"] and "status" in pod:
            self.rig.start(name)
        self.maybe_run()

    @rule()
    def change_a_node(self):
        name, cpu = self.dice.choice(NODES), self.dice.choice("0248")
        self.rig.node(name, {"disk": self.dice.choice(["ssd", "hdd"])}, allocatable={"cpu": cpu})
        if cpu == "0":
            self.rig.delete_node(name)
        self.maybe_run()

    @rule()
    def measure(self):
        heat = {name: self.dice.choice([0, 0, 0, 70, 110]) for name in NODES}
        self.rig.measure(heat=heat, power=self.dice.choice([0, 20, 30, 40, 50, 60, 110]))
        self.rig.is_scorer_up = self.dice.random() < 0.9
        self.maybe_run()

    @precondition(lambda self: self.rig.unlanded)
    @rule()
    def finish_binds(self):
        for entry in list(self.rig.unlanded):
            if self.dice.random() < 0.7:
                self.rig.land(entry)
            elif self.dice.random() < 0.5:
                self.rig.unlanded.remove(entry)
                self.engine.pods.on_written(entry.pod, "refused")
        self.maybe_run()

    def maybe_run(self):
        if (seconds := self.dice.choice([None, 0, 1, 1, 12])) is not None:
            self.rig.run(seconds)
        if seconds and not self.is_fading():
            self.nobody_waits_in_vain()

    def order(self, entry):
        return -entry.pod.priority, self.arrivals[entry.pod.name]

    def nobody_waits_in_vain(self):
        for entry in self.queued():
            assert entry.told is not None
            if isinstance(self.answer_afresh(entry), Admission):
                # Only a budget that is kept for a pod ahead may hold one that would fit.
                ahead = (each for each in self.queued() if self.order(each) < self.order(entry))
                assert entry.wait.reason.cause is Cause.BUDGET
                answers = [
                    each for each in map(self.answer_afresh, ahead) if isinstance(each, Wait)
                ]
                is_making_room = any(map(self.is_making_room, self.engine.pods.pending.values()))
                assert is_making_room or Cause.BUDGET in [each.reason.cause for each in answers]

    def nobody_ahead_is_passed_over(self, chosen):
        """Called as a pod is assumed. Those ahead of it are judged as if it had not been."""
        if chosen.state is State.PREEMPTING:
            assert all(each.priority < chosen.pod.priority for each in chosen.victims)
            return
        for entry in self.queued():
            if self.order(entry) < self.order(chosen) and not self.needs_company(entry):
                answer = self.answer_afresh(entry, without=chosen)
                assert not isinstance(answer, Admission)
                if (
                    answer.reason.cause is Cause.BUDGET
                    and self.order(entry)[0] < self.order(chosen)[0]
                ):
                    assert not self.fits_if_pods_below_end(entry, answer, chosen)

    @invariant()
    def no_pod_is_lost(self):
        unbound = {f"ns/{name}" for name in self.rig.pods.keys() - self.rig.bound().keys()}
        assert self.engine.pods.pending.keys() == unbound
        in_order = [signature_group.members[0] for signature_group in self.engine.pods.queue]
        members = [
            entry for signature_group in self.engine.pods.queue for entry in signature_group.members
        ]
        assert in_order == sorted(in_order, key=self.order)
        assert (set(members), len(members)) == (set(self.queued()), len(self.queued()))
        for entry in self.engine.pods.pending.values():
            assert (entry.state in (State.BINDING, State.PREEMPTING)) == (
                entry in self.rig.unlanded
            )
            assert (entry.state is State.GATED) == entry.pod.needs.is_gated

    @invariant()
    def no_room_is_leaked_and_the_cache_equals_one_rebuilt(self):
        assert contents(self.engine.cluster) == contents(self.rebuilt())
        self.engine.pods.ledger.set_nodes(NODES)
        cores = dict.fromkeys(NODES, 0)
        for name, node in self.places().items():
            cores[node] += cores_of(self.rig.pods[name])
        assert list(self.engine.pods.ledger.requested(["cpu"])[0] / 1000) == list(cores.values())

    def queued(self):
        return [entry for entry in self.engine.pods.pending.values() if entry.state in QUEUED]

    def is_making_room(self, entry):
        """Or would, by preemption, if the budget allowed it a node."""
        would = entry.wait and entry.wait.on_snapshot and self.preempts and entry.pod.priority
        return entry.nominated or would

    def needs_company(self, entry):
        """Another pod's arrival is no freed room, and such a pod hears of it in the next pass."""
        return entry.pod.affinity or entry.pod.needs.spread

    def is_fading(self):
        """The last pass may be half a second old."""
        ledger, publication = self.engine.pods.ledger, self.rig.scorer.publication(self.rig.now)
        now, before = (Snapshot(publication, ledger, self.rig.now - ago) for ago in (0, 1))
        return any(
            (getattr(now, kind).account.in_flight != getattr(before, kind).account.in_flight).any()
            for kind in ("budgets", "limits")
        )

    def places(self, without=None):
        assumed = {
            e.pod.name: e.node
            for e in self.engine.pods.pending.values()
            if e.state is State.BINDING and e is not without
        }
        return self.rig.bound() | assumed

    def rebuilt(self, without=None):
        cluster, table = Cluster(), self.engine.cluster.nodes
        for slot, node in table.nodes.items():
            cluster.set_node(table.names[slot], node)
        for name, node in self.places(without).items():
            cluster.set_pod(f"ns/{name}", parse_pod(self.rig.pods[name], "berth"), node)
        for entry in self.nominees(without):
            cluster.set_pod(entry.pod.key, replace(entry.pod, nominated_node=entry.node))
        return cluster

    def nominees(self, without):
        """Before `without` was assumed, it may have been one."""
        pending = self.engine.pods.pending.values()
        entries = (self.held_before[each] if each is without else each for each in pending)
        return {each for each in entries if each.nominated}

    def snapshot(self, without):
        publication, ledger = self.rig.scorer.publication(self.rig.now), self.engine.pods.ledger
        ledger.set_nodes(publication.criteria.nodes)
        with ledger.without([without.pod] if without else []):
            return Snapshot(publication, ledger, self.rig.now)

    def answer_afresh(self, entry, without=None):
        accounts = Accounts(self.snapshot(without), self.nominees(without))
        pod = parse_pending(self.rig.pods[entry.pod.name])
        fresh = QueuedPod(
            pod=pod,
            order=entry.order,
            waiting_since=entry.waiting_since,
            state=entry.state,
            node=entry.node,
        )
        return admit_pod(fresh, self.rebuilt(without), accounts if self.rig.is_scorer_up else None)

    def fits_if_pods_below_end(self, entry, answer, chosen):
        snapshot, pods = self.snapshot(chosen), self.rig.pods
        below = sum(
            cores_of(pods[name])
            for name, node in self.places(chosen).items()
            if pods[name]["spec"]["priority"] < entry.pod.priority
            and node in snapshot.criteria.nodes
        )
        rest = (
            snapshot.measured.budget_values[0]
            + snapshot.budgets.account.in_flight[0]
            - WATTS_PER_CORE * below
        )
        demand = snapshot.demand_of(entry.pod)
        has_watts = max(rest, 0) + WATTS_PER_CORE * cores_of(pods[entry.pod.name]) <= TOLERANCE
        return (
            has_watts
            and snapshot.limits.project(
                PodCost(demand), answer.on_snapshot.candidates
            ).eligible.any()
        )


def cores_of(pod):
    return int(pod["spec"]["containers"][0]["resources"]["requests"]["cpu"])


def contents(cluster):
    """All that the rules can read, by node name and not by slot."""
    table = cluster.nodes

    def named(by_slot):
        return {table.names[slot]: value for slot, value in by_slot.items() if value}

    tallies = {
        name: {key: named(by_slot) for key, by_slot in tally.by_key.items()}
        for name, tally in vars(cluster.pod_index).items()
        if hasattr(tally, "by_key")
    }
    free = named(dict(enumerate(cluster.free("cpu").tolist())))
    present = {table.names[slot] for slot in np.flatnonzero(table.present)}
    return (
        {node: set(pods) for node, pods in cluster.nominated_on.items()},
        {
            node: {k: p.footprint for k, p in pods.items()}
            for node, pods in named(cluster.pods_on).items()
        },
        named(cluster.pod_index.used),
        tallies,
        free,
        present,
        set(table.slots),
    )


TestScheduling = Scheduling.TestCase
TestScheduling.settings = settings(max_examples=RUNS, stateful_step_count=40)
