"""One run: Berth's real engine, queue and learner, placing simulated pods on a simulated fleet."""

import heapq
import itertools
import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import structlog
from msgspec import structs

from bench.placement.policies import Policy
from bench.placement.scenarios import Job, Scenario
from bench.placement.world import SCRAPE_SECONDS, STEP, World
from berth.sandbox import objects
from kube.annotations import DEFAULT_SCHEDULER_NAME, GROUP_LABEL
from scheduler.cache import nodes
from scheduler.cache.pods import Pod, parse_pending
from scheduler.commands import Bind, Command
from scheduler.engine import Engine, take_turn
from scoring.learning.estimator import Estimator
from scoring.metrics.results import Result
from scoring.model import fleet
from scoring.model.arrays import Floats
from scoring.server.state import State

# The scorer polls just before the next scrape, so its values are 4 to 12 s old.
_POLL_OFFSET = SCRAPE_SECONDS - STEP
_MOST_QUEUED = 100
# With no history, the scorer has still seen the fleet stand idle for this long.
_IDLE_SECONDS = 128.0
_HISTORY_SECONDS = 3600.0
# In the hour before, pods request this share of the fleet on average.
_HISTORY_LOAD = 0.4


class Outcome(NamedTuple):
    seconds_too_hot: float
    peak_over_budget: float
    work: float
    """Core-hours that pods have used."""
    watt_hours: float


class Trace(NamedTuple):
    seconds: Floats
    watts: Floats
    hottest: Floats
    budget: Floats


class Simulation:
    def __init__(self, scenario: Scenario, policy: Policy, seed: int) -> None:
        """A seed gives every policy the same fleet, hidden load and pods."""
        self._scenario, self._policy, self._seed = scenario, policy, seed
        structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
        self.world = World(scenario, seed)
        self._jobs = scenario.jobs(np.random.default_rng([seed, 1]))
        self.scorer, self._now = State(policy.config(self.world)), 0.0
        self._commands: list[Command] = []
        self._engine = Engine(DEFAULT_SCHEDULER_NAME, clock=lambda: self._now)
        self._names = [f"n{index:04}" for index in range(scenario.nodes)]
        for at, name in enumerate(self._names):
            hardware = self.world.hardware[at]
            labels = {GROUP_LABEL: hardware.name, "site": str(self.world.site_of[at])}
            room = {"cpu": str(hardware.cores), "memory": f"{2 * hardware.cores}Gi"}
            node = objects.node(name, labels, allocatable=room)
            self._engine.cluster.set_node(name, nodes.Node.parse(node))
            self.scorer.set_node(name, fleet.Node.parse(node))
        self._engine.pods.ledger.set_nodes(self.scorer.view.criteria.nodes)
        self.estimator, self._next_estimate = Estimator(self.scorer.view), -np.inf
        self._events: list[tuple[float, int, Callable[[], object]]] = []
        self._order, self._arrived = itertools.count(), 0
        self._scraped = self._idle = self.world.scrape()

    def run(self) -> tuple[Outcome, Trace]:
        world, rows = self.world, []
        if self._policy.has_history:
            self._plan_history()
        self._now = -_HISTORY_SECONDS if self._policy.has_history else -_IDLE_SECONDS
        while self._now < 0:
            self._step()
        world.work = 0.0
        while self._now < self._scenario.horizon:
            self._place_waiting()
            self._step()
            rows.append(
                (
                    self._now,
                    world.watts.sum(),
                    world.temperature.max(),
                    world.budget or np.nan,
                    world.nodes_too_hot,
                )
            )
        seconds, watts, hottest, budget, too_hot = np.array(rows).T
        over = (watts / budget).max() - 1
        outcome = Outcome(too_hot.sum() * STEP, over, world.work / 3600, watts.sum() * STEP / 3600)
        return outcome, Trace(seconds, watts, hottest, budget)

    def _plan_history(self) -> None:
        """Pods come and go on nodes chosen at random, and the last is gone in time to cool down."""
        rng, world = np.random.default_rng([self._seed, 2]), self.world
        count = round(_HISTORY_LOAD * world.cores.sum() * 2800 / (0.56 * 360))
        for number, start in enumerate(rng.uniform(0, 2800, count) - _HISTORY_SECONDS, 10**6):
            node = rng.choice(len(world.cores), p=world.cores / world.cores.sum())
            job = replace(self._scenario, lives=Scenario.lives).job(rng, start)
            self._at(start, partial(world.running.__setitem__, number, (node, start, job)))
            self._at(start + job.duration, partial(world.running.pop, number))

    def _step(self) -> None:
        while self._events and self._events[0][0] <= self._now:
            heapq.heappop(self._events)[2]()
        self.world.advance(self._now)
        if self._now % SCRAPE_SECONDS == 0:
            self._scraped = self.world.scrape()
        elif self._now % SCRAPE_SECONDS == _POLL_OFFSET:
            self._poll()
        if self._policy.impact == "auto" and self._now >= self._next_estimate:
            self._next_estimate = max(self._next_estimate, self._now - STEP) + self.estimator.step
            ledger = self._engine.pods.ledger if self._now >= 0 else None
            self.scorer.learnt = self.scorer.estimate(self.estimator, self._now, ledger)()
        self._now += STEP

    def _at(self, time: float, action: Callable[[], object]) -> None:
        heapq.heappush(self._events, (time, next(self._order), action))

    def _poll(self) -> None:
        scraped, config = self._scraped, self.scorer.config
        by_node = {
            **scraped,
            config.args.in_flight.usage["cpu"]: scraped["cores"],
            "watts_over_idle": scraped["watts"] - self._idle["watts"],
        }
        series = {
            query: [
                fleet.Series({"node": n}, v)
                for n, v in zip(self._names, values.tolist(), strict=True)
            ]
            for query, values in by_node.items()
        }
        by_site = {
            "total_watts": np.bincount(self.world.site_of, scraped["watts"]),
            "supply": (self.world.budget or 0) * self.world.site_shares,
        }
        for name, values in by_site.items():
            series[name] = [
                fleet.Series({"site": str(site)}, value)
                for site, value in enumerate(values.tolist())
            ]
        if query := config.args.pod_usage_query():
            series[query] = [
                fleet.Series({"namespace": "default", "pod": str(number)}, cores)
                for number, cores in self.world.cores_by_job().items()
            ]
        self.scorer.set_results(
            config, {q: Result(found, self._now, None) for q, found in series.items()}
        )

    def _admit(self) -> bool:
        """A long queue is shown a part at a time, which only saves the simulation's CPU."""
        is_due = (
            self._arrived < self._scenario.pods and self._jobs[self._arrived].arrival <= self._now
        )
        if is_due := is_due and len(self._engine.pods.pending) < _MOST_QUEUED:
            self._arrive(self._arrived)
            self._arrived += 1
        return is_due

    def _arrive(self, number: int) -> None:
        job = self._jobs[number]
        requests = {"cpu": str(job.request), "memory": f"{2 * job.request}Gi"}
        pod = objects.pod(str(number), requests=requests if self._scenario.has_requests else None)
        pod["spec"]["priority"] = job.priority
        owner = {
            "kind": "Job",
            "name": f"cores-{job.request}",
            "uid": self._owner(number),
            "controller": True,
        }
        pod["metadata"] |= {"namespace": "default", "uid": str(number), "ownerReferences": [owner]}
        pod["spec"]["schedulerName"] = DEFAULT_SCHEDULER_NAME
        pending = structs.replace(parse_pending(pod), created=job.arrival)
        self._engine.pods.on_pod(pending.key, pending)

    def _owner(self, number: int) -> str:
        return f"cores-{self._jobs[number].request}"

    def _place_waiting(self) -> None:
        """Each write is seen at once."""
        while self._admit() or self._take_turn() <= 0 or self._commands:
            commands, self._commands = self._commands, []
            for command in commands:
                self._carry_out(command)

    def _take_turn(self) -> float:
        publish = partial(self.scorer.publication, self._now)
        return take_turn(self._engine, publish, self._commands.append)

    def _carry_out(self, command: Command) -> None:
        """No simulated pod has a status or events."""
        if isinstance(command, Bind):
            self._bind(command.pod, command.node)

    def _bind(self, pending: Pod, node: str) -> None:
        job = self._jobs[int(pending.uid)]
        pod = structs.replace(pending, node=node, bound_at=self._now)
        self._show(pod)
        self._at(self._now + job.start_delay, partial(self._start, job, pod))

    def _start(self, job: Job, pod: Pod) -> None:
        self.world.running[int(pod.uid)] = self._names.index(str(pod.node)), self._now, job
        self._show(structs.replace(pod, running_since=self._now, started=self._now))
        self._at(self._now + job.duration, partial(self._finish, pod))

    def _finish(self, pod: Pod) -> None:
        self.world.running.pop(int(pod.uid), None)
        self._engine.pods.on_pod(pod.key, None)

    def _show(self, pod: Pod) -> None:
        self._engine.pods.on_pod(pod.key, pod)
