"""A run in which the real shedder evicts, and a controller replaces each victim."""

from collections import defaultdict
from dataclasses import dataclass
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
from scoring.model.account import AccountKey

_GRACE_SECONDS = 8.0
_REPLICAS = 3
# Evictions at one place that are this close belong to one breach.
_EPISODE_SECONDS = 300.0


class Outcome(NamedTuple):
    seconds_over: float
    """By 5%: the budget, or without one, each node that would be cool enough with no pods."""
    budget_used: float
    peak_over_budget: float
    work: float
    evictions: int
    needed: int
    """Those made while the true value, once earlier victims had gone, would still be over."""
    fewest: int
    """To shed as much, knowing what each pod truly draws."""
    moved_twice: int
    """Within ten minutes. Further pods leaving a node, that were there before, are one move."""


@dataclass
class _Episode:
    drops: list[float]
    """What each pod's going would have brought at its start, the most first."""
    last_at: float = 0.0
    needed: int = 0
    shed: float = 0.0
    to_shed: float = 0.0
    """All that went, but for what the last needed victim took beyond the excess."""

    @property
    def fewest(self) -> int:
        return min(int(np.searchsorted(np.cumsum(self.drops), self.to_shed)) + 1, self.needed)


class SheddingSimulation(Simulation):
    def __init__(self, scenario: Scenario, policy: Policy, seed: int) -> None:
        super().__init__(scenario, policy, seed)
        self._engine.allow_preemption(True)
        self._shown: dict[int, Pod] = {}
        self._evicted: set[int] = set()
        self._workloads: dict[int, int] = {}
        """Of replacements."""
        self._episodes: dict[AccountKey, list[_Episode]] = defaultdict(list)
        self._seconds_too_hot = 0.0
        self._moves: dict[str, dict[str, float]] = defaultdict(dict)
        self._moved_twice = 0

    def judge(self) -> Outcome:
        outcome, trace = self.run()
        episodes = [each for found in self._episodes.values() for each in found]
        over = (trace.watts > 1.05 * trace.budget).sum() * STEP
        return Outcome(
            seconds_over=over if self.world.budget else self._seconds_too_hot,
            budget_used=np.minimum(trace.watts, trace.budget).sum() / trace.budget.sum(),
            peak_over_budget=outcome.peak_over_budget,
            work=outcome.work,
            evictions=len(self._evicted),
            needed=sum(each.needed for each in episodes),
            fewest=sum(each.fewest for each in episodes),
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
        if self._now > 0 and (is_hot := world.temperature > 1.05 * WORST_TEMPERATURE).any():
            can_cool = world.settled_without(world.running)[1] <= WORST_TEMPERATURE
            self._seconds_too_hot += STEP * (is_hot & can_cool).sum()

    def _count(self, eviction: Evict) -> None:
        cause = eviction.cause
        number = int(eviction.pod.uid)

        def excess(*gone: int) -> float:
            watts, degrees = self.world.settled_without({*self._evicted, *gone})
            if cause.is_site:
                return float(watts.sum() - (self.world.budget or 0))
            return float(degrees[int(cause.name[1:])] - WORST_TEMPERATURE)

        episodes = self._episodes[cause]
        before = excess()
        if not episodes or self._now - episodes[-1].last_at > _EPISODE_SECONDS:
            drops = [before - excess(each) for each in self.world.running]
            episodes.append(_Episode(sorted(drops, reverse=True)))
        episode = episodes[-1]
        drop = before - excess(number)
        if before > 0:
            episode.needed += 1
            episode.to_shed = episode.shed + min(drop, before)
        episode.last_at = self._now
        episode.shed += drop
        if not cause.is_site:
            moves = self._moves[eviction.pod.controller]
            recent = {node: at for node, at in moves.items() if 0 < self._now - at < 600}
            goes_on = self._jobs[number].arrival < recent.get(cause.name, -np.inf)
            self._moved_twice += bool(recent) and not goes_on
            moves[cause.name] = recent[cause.name] if goes_on else self._now

    def _evict(self, number: int) -> None:
        """The replacement does the rest of the victim's work."""
        self._evicted.add(number)
        pod = self._shown[number]
        job = self._jobs[number]
        self._show(structs.replace(pod, is_terminating=True))
        self._at(self._now + _GRACE_SECONDS, partial(self._finish, pod))
        left = job.duration - (self._now - (pod.running_since or self._now))
        self._workloads[len(self._jobs)] = self._workloads.get(number, number // _REPLICAS)
        self._jobs.append(job._replace(arrival=self._now, duration=left))
        self._at(self._now, partial(self._arrive, len(self._jobs) - 1))

    def _owner(self, number: int) -> str:
        return f"workload-{self._workloads.get(number, number // _REPLICAS)}"

    def _start(self, job: Job, pod: Pod) -> None:
        if int(pod.uid) not in self._evicted:
            super()._start(job, pod)

    def _show(self, pod: Pod) -> None:
        self._shown[int(pod.uid)] = pod
        super()._show(pod)
