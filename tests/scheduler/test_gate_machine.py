"""Gates and gangs under any sequence of events, with leaders that die half-way."""

import os
import random
from collections import Counter

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from scheduler.queue.queued_pod import State
from tests.support.rig import GATED
from tests.support.sites import Sites, gang
from tests.support.specs import metric

RUNS = int(os.environ.get("BERTH_STATE_MACHINE_RUNS", "40"))
# `make test` runs this at a low priority, beside the sandbox, where it may get little CPU.
pytestmark = [pytest.mark.slow, pytest.mark.timeout(900 + 2 * RUNS)]
NODES = ["a1", "a2", "b1", "b2"]
SUPPLIES = {"a": 50, "b": 40}
WATTS_FOR_A_POD = 10
SIZES = {"x": 2, "y": 3, "z": 4}
ANOTHER_GATE = {"name": "example.com/queue"}
WRITING = (State.BINDING, State.RELEASING)


class GatesAndGangs(RuleBasedStateMachine):
    """No pod starts, and the meters read 0. So all that is admitted is in flight."""

    @initialize(seed=st.integers())
    def start(self, seed):
        self.dice = random.Random(seed)
        shares = {"*": 1} if self.dice.random() < 0.5 else {}
        heat = {"heat": metric("heat", impact={})}
        self.rig = Sites(SUPPLIES, cores=4, budget={"shares": shares}, metrics=heat)
        self.rig.lands = False
        self.rig.before_write = self.a_gang_starts_whole
        self.gang_of = {}
        self.numbers = iter(range(10**6))
        self.measure()
        for _ in range(8):
            self.create_a_pod()

    @rule()
    def create_a_pod(self):
        name = f"p{next(self.numbers)}"
        own = self.gang_of[name] = self.dice.choice([None, None, *SIZES])
        behind_two = GATED | {"schedulingGates": [ANOTHER_GATE, *GATED["schedulingGates"]]}
        way = self.dice.choice([{}, GATED, GATED, behind_two])
        annotations = gang(own, SIZES[own]) if own else None
        self.rig.add(name, annotations=annotations, requests={"cpu": "1"}, **way)
        self.maybe_run()

    @precondition(lambda self: self.rig.pods)
    @rule()
    def end_a_pod(self):
        name = self.dice.choice([*self.rig.pods, *list(self.places()) * 3])
        self.rig.unlanded = [each for each in self.rig.unlanded if each.pod.name != name]
        self.rig.end(name)
        self.maybe_run()

    @rule()
    def remove_the_other_gates(self):
        for name, pod in self.rig.pods.items():
            if ANOTHER_GATE in pod["spec"].get("schedulingGates", ()):
                pod["spec"]["schedulingGates"] = GATED["schedulingGates"]
                self.rig.show(name)
        self.maybe_run()

    @rule()
    def measure(self):
        self.rig.read(heat={node: self.dice.choice([0, 0, 0, 110]) for node in NODES})
        self.maybe_run()

    @precondition(lambda self: self.rig.unlanded)
    @rule()
    def finish_writes(self):
        for entry in list(self.rig.unlanded):
            if self.dice.random() < 0.7:
                self.rig.land(entry)
            elif self.dice.random() < 0.5:
                self.rig.unlanded.remove(entry)
                self.rig.engine.pods.on_written(entry.pod, "refused")
        self.maybe_run()

    @rule()
    def bind_released_pods(self):
        for name in sorted(self.rig.released().keys() - self.rig.bound().keys()):
            self.rig.bind(name, self.dice.choice(sorted(self.rig.allowed_nodes(name))))
        self.maybe_run()

    @rule()
    def kill_the_leader(self):
        for entry in self.rig.unlanded:
            if entry.state is State.RELEASING and self.dice.random() < 0.5:
                self.rig.release(entry.pod.name)
        self.rig.fail_over(preempts=False)
        self.maybe_run()

    def maybe_run(self):
        if (seconds := self.dice.choice([None, 0, 1, 6])) is not None:
            self.rig.run(seconds)

    def places(self):
        writing = {each.pod.name: each.node for each in self.rig.unlanded}
        return writing | self.rig.admitted()

    def a_gang_starts_whole(self, entry):
        own = self.gang_of[entry.pod.name]
        if own is None:
            return
        pending = self.rig.engine.pods.pending.values()
        now = {each.pod.name for each in pending if each.state in WRITING} - self.places().keys()
        had_started = any(self.gang_of[name] == own for name in self.places())
        assert had_started or [self.gang_of[name] for name in now].count(own) >= SIZES[own]

    @invariant()
    def no_site_is_overspent_and_nothing_is_counted_twice(self):
        pods_at = Counter(node[0] for node in self.places().values())
        for line in self.rig.statement().sites:
            assert line.in_flight == pytest.approx(WATTS_FOR_A_POD * pods_at[line.site])
            assert WATTS_FOR_A_POD * pods_at[line.site] <= SUPPLIES[line.site]

    @invariant()
    def no_pod_is_lost(self):
        unbound = self.rig.pods.keys() - self.rig.bound().keys()
        assert {each.pod.name for each in self.rig.engine.pods.pending.values()} == unbound

    @invariant()
    def a_released_pod_has_somewhere_to_go_and_only_at_its_site(self):
        for name, node in self.rig.released().items():
            allowed = self.rig.allowed_nodes(name)
            assert node in allowed
            assert {each[0] for each in allowed} == {node[0]}


TestGatesAndGangs = GatesAndGangs.TestCase
TestGatesAndGangs.settings = settings(max_examples=RUNS, stateful_step_count=40)
