"""A run in which the real shedder evicts, and a controller replaces each victim."""

import itertools
from collections import defaultdict
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec import structs

from bench.placement.jobs import Job
from bench.placement.policies import Policy
from bench.placement.scenarios import WORST_TEMPERATURE, Scenario
from bench.placement.simulation import Simulation
from bench.placement.world import STEP
from bench.units import HOUR, MINUTE
from scheduler.cache.pods import Pod
from scheduler.commands import Command, Evict, Preempt, Shed

_GRACE_SECONDS = 8.0
_PODS_IN_A_WORKLOAD = 3
_MOVED_TWICE_WITHIN = 10 * MINUTE
# Of a budget, or of a limit.
_OVER = 1.05


class Outcome(NamedTuple):
    seconds_over: float
    """By 5%: the budget, or without one, each node that would be cool enough with no pods."""
    longest_over: float
    """The longest spell of that, in seconds, for a budget."""
    peak_over_budget: float
    work: float
    """Core-hours that pods have used."""
    thrown_away: float
    """Of those, what victims had."""
    evictions: int
    needed: int
    """Those made while the true value, once earlier victims had gone, would still be over."""
    moved_twice: int
    """Within ten minutes. Further pods leaving a node, that were there before, are one move."""


class SheddingSimulation(Simulation):
    def __init__(self, scenario: Scenario, policy: Policy, seed: int) -> None:
        super().__init__(scenario, policy, seed)
        self._engine.allow_preemption(True)
        self._shown: dict[int, Pod] = {}
        self._evicted: set[int] = set()
        self._workloads: dict[int, int] = {}
        """Of replacements, by the job's number."""
        self._needed = 0
        self._seconds_too_hot = 0.0
        self._moves: dict[str, dict[str, float]] = defaultdict(dict)
        """When each workload last began to leave each node."""
        self._moved_twice = 0
        self._seconds_thrown_away = 0.0

    @property
    def hours_thrown_away(self) -> float:
        return self._seconds_thrown_away / HOUR

    def judge(self) -> Outcome:
        outcome, trace = self.run()
        is_over = trace.watts > _OVER * trace.budget
        spells = [len(list(spell)) for over, spell in itertools.groupby(is_over) if over]
        return Outcome(
            seconds_over=STEP * sum(spells) if self.world.budget else self._seconds_too_hot,
            longest_over=STEP * max(spells, default=0),
            peak_over_budget=outcome.peak_over_budget,
            work=outcome.work,
            thrown_away=self.hours_thrown_away,
            evictions=len(self._evicted),
            needed=self._needed,
            moved_twice=self._moved_twice,
        )

    def _carry_out(self, command: Command) -> None:
        if isinstance(command, Shed):
            for each in command.evictions:
                self._count(each)
                self._evict(int(each.pod.uid))
            self._engine.shedder.on_written([None] * len(command.evictions), self._now)
        elif isinstance(command, Preempt):
            for victim in command.victims:
                if int(victim.uid) not in self._evicted:
                    self._evict(int(victim.uid))
            self._engine.pods.on_written(command.pod, None)
        else:
            super()._carry_out(command)

    def _step(self) -> None:
        super()._step()
        if self._now <= 0:
            return
        world = self.world
        is_hot = world.temperature > _OVER * WORST_TEMPERATURE
        if is_hot.any():
            can_cool = world.settled_without(world.running).temperature <= WORST_TEMPERATURE
            self._seconds_too_hot += STEP * int(np.count_nonzero(is_hot & can_cool))

    def _count(self, eviction: Evict) -> None:
        settled = self.world.settled_without(self._evicted)
        if eviction.cause.is_site:
            is_needed = settled.watts.sum() > (self.world.budget or 0)
        else:
            node = self._names.index(eviction.cause.name)
            is_needed = settled.temperature[node] > WORST_TEMPERATURE
            self._count_move(eviction.pod, eviction.cause.name)
        if is_needed:
            self._needed += 1

    def _count_move(self, pod: Pod, node: str) -> None:
        moves = self._moves[pod.controller]
        recent = {
            name: at for name, at in moves.items() if 0 < self._now - at < _MOVED_TWICE_WITHIN
        }
        is_the_same_move = node in recent and self._jobs[int(pod.uid)].arrival < recent[node]
        if is_the_same_move:
            return
        if recent:
            self._moved_twice += 1
        moves[node] = self._now

    def _evict(self, number: int) -> None:
        """The replacement starts the victim's work again."""
        self._evicted.add(number)
        pod = self._shown[number]
        job = self._jobs[number]
        self._show(structs.replace(pod, is_terminating=True))
        self._at(self._now + _GRACE_SECONDS, partial(self._finish, pod))
        if pod.running_since is not None:
            times = np.arange(pod.running_since, self._now + _GRACE_SECONDS, STEP).tolist()
            self._seconds_thrown_away += STEP * sum(self.world.cores_of(number, at) for at in times)

        replacement = len(self._jobs)
        self._workloads[replacement] = self._workload_of(number)
        self._jobs.append(job._replace(arrival=self._now))
        self._at(self._now, partial(self._arrive, replacement))

    def _workload_of(self, number: int) -> int:
        return self._workloads.get(number, number // _PODS_IN_A_WORKLOAD)

    def _owner(self, number: int) -> str:
        return f"workload-{self._workload_of(number)}"

    def _start(self, job: Job, pod: Pod) -> None:
        if int(pod.uid) not in self._evicted:
            super()._start(job, pod)

    def _show(self, pod: Pod) -> None:
        self._shown[int(pod.uid)] = pod
        super()._show(pod)
