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
from scheduler.cache.pods import Pod
from scheduler.commands import Command, Evict, Preempt, Shed

_GRACE_SECONDS = 8.0
_REPLICAS = 3
_HOUR = 3600.0
# Of a budget, or of a limit.
_OVER = 1.05


class Outcome(NamedTuple):
    seconds_over: float
    """By 5%: the budget, or without one, each node that would be cool enough with no pods."""
    longest_over: float
    """The longest spell of that, in seconds, for a budget."""
    peak_over_budget: float
    work: float
    thrown_away: float
    """Core-hours that pods have used, and of those, what victims had."""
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
        """Of replacements."""
        self._needed = 0
        self._seconds_too_hot = 0.0
        self._moves: dict[str, dict[str, float]] = defaultdict(dict)
        self._moved_twice = 0
        self._seconds_thrown_away = 0.0

    def judge(self) -> Outcome:
        outcome, trace = self.run()
        is_over = trace.watts > _OVER * trace.budget
        spells = [len(list(spell)) for over, spell in itertools.groupby(is_over) if over]
        return Outcome(
            seconds_over=STEP * sum(spells) if self.world.budget else self._seconds_too_hot,
            longest_over=STEP * max(spells, default=0),
            peak_over_budget=outcome.peak_over_budget,
            work=outcome.work,
            thrown_away=self._seconds_thrown_away / _HOUR,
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
        world = self.world
        if self._now > 0 and (is_hot := world.temperature > _OVER * WORST_TEMPERATURE).any():
            can_cool = world.settled_without(world.running)[1] <= WORST_TEMPERATURE
            self._seconds_too_hot += STEP * (is_hot & can_cool).sum()

    def _count(self, eviction: Evict) -> None:
        cause = eviction.cause
        number = int(eviction.pod.uid)
        watts, degrees = self.world.settled_without(self._evicted)
        if cause.is_site:
            self._needed += bool(watts.sum() > (self.world.budget or 0))
        else:
            self._needed += bool(degrees[int(cause.name[1:])] > WORST_TEMPERATURE)
            moves = self._moves[eviction.pod.controller]
            recent = {node: at for node, at in moves.items() if 0 < self._now - at < 600}
            goes_on = self._jobs[number].arrival < recent.get(cause.name, -np.inf)
            self._moved_twice += bool(recent) and not goes_on
            moves[cause.name] = recent[cause.name] if goes_on else self._now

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
        self._workloads[len(self._jobs)] = self._workloads.get(number, number // _REPLICAS)
        self._jobs.append(job._replace(arrival=self._now))
        self._at(self._now, partial(self._arrive, len(self._jobs) - 1))

    def _owner(self, number: int) -> str:
        return f"workload-{self._workloads.get(number, number // _REPLICAS)}"

    def _start(self, job: Job, pod: Pod) -> None:
        if int(pod.uid) not in self._evicted:
            super()._start(job, pod)

    def _show(self, pod: Pod) -> None:
        self._shown[int(pod.uid)] = pod
        super()._show(pod)
