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

from bench.placement.jobs import Job
from bench.placement.meters import Meters
from bench.placement.monitoring import Monitoring
from bench.placement.policies import GPU, Past, Policy
from bench.placement.scenarios import FIRST_ARRIVAL, Scenario
from bench.placement.streams import Stream, generator
from bench.placement.world import SCRAPE_SECONDS, STEP, Running, World
from bench.units import HOUR, MINUTE
from berth.sandbox import objects
from kube.annotations import DEFAULT_SCHEDULER_NAME, GROUP_LABEL
from scheduler.cache import nodes
from scheduler.cache.pods import Pod, parse_pending
from scheduler.commands import Bind, Command
from scheduler.engine import Engine, take_turn
from scoring.learning.estimator import Estimator
from scoring.model import fleet
from scoring.model.arrays import Floats
from scoring.server.state import State

# The scorer polls just before the next scrape, so its values are 4 to 12 s old.
_POLL_OFFSET = SCRAPE_SECONDS - STEP
_MOST_QUEUED = 100
# A window is a minute by default.
_FIRST_WINDOWS_END = FIRST_ARRIVAL + 15 * MINUTE
# Nodes and pods have the same ratio, so memory never fills before CPU.
_GIB_FOR_A_CORE = 2

# With the time until the first arrival, these make three idle minutes.
_IDLE_SECONDS = 128.0
# The hour before has pods starting for this long, so the last is gone in time to cool down.
_BUSY_SECONDS = 2800.0
# The last is gone 320 s before the run, so this reaches seven windows into their load.
_SHORT_HISTORY_SECONDS = 740.0
# The history's pods request this share of the fleet on average.
_HISTORY_LOAD = 0.4
_USUAL_REQUEST_CORES = 0.56
_USUAL_LIFE_SECONDS = 360.0
# Above the number of any job in the run itself.
_FIRST_JOB_OF_HISTORY = 10**6


class Outcome(NamedTuple):
    seconds_too_hot: float
    peak_over_budget: float
    work: float
    """Core-hours that pods have used, or GPU-hours."""
    first_work: float
    """The same, in the first 15 windows."""
    watt_hours: float
    budget_used: float
    """The share of the budget above idle, on average."""


class Trace(NamedTuple):
    """By step."""

    seconds: Floats
    watts: Floats
    hottest: Floats
    budget: Floats
    over_budget: Floats
    nodes_too_hot: Floats
    work: Floats
    """So far, in the hours of Outcome.work."""


class _Event(NamedTuple):
    at: float
    order: int
    """Events of one moment happen in the order in which they were planned."""
    action: Callable[[], object]


class Simulation:
    def __init__(self, scenario: Scenario, policy: Policy, seed: int) -> None:
        """A seed gives every policy the same fleet, hidden load and pods."""
        structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
        self._scenario = scenario
        self._policy = policy
        self._seed = seed
        self._now = 0.0
        self._events: list[_Event] = []
        self._order = itertools.count()
        self._jobs = scenario.jobs(generator(seed, Stream.JOBS))
        self._arrived = 0

        self.world = World(scenario, seed)
        self._names = [f"n{index:04}" for index in range(scenario.nodes)]
        meters = Meters(scenario.nodes, scenario.meter_fault, generator(seed, Stream.METERS))
        self._engine = Engine(DEFAULT_SCHEDULER_NAME, clock=lambda: self._now)
        self.scorer = State(policy.config(self.world), self._engine.pods.ledger)
        self._monitoring = Monitoring(self.world, self._names, meters, self.scorer.config)
        self._commands: list[Command] = []
        self._add_nodes()
        self.estimator = Estimator(self.scorer.view)
        self._next_estimate = self._scorer_starts_at()

    def run(self) -> tuple[Outcome, Trace]:
        world = self.world
        self._now = -_IDLE_SECONDS
        if self._policy.past not in (Past.NONE, Past.IDLE):
            self._now = -HOUR
            self._plan_history()
        while self._now < 0:
            self._step()

        world.work = 0.0
        rows = []
        while self._now < self._scenario.horizon:
            self._place_waiting()
            self._step()
            observed = self._observe()
            rows.append([observed[name] for name in Trace._fields])
        trace = Trace(*np.array(rows).T)
        return _outcome(trace, world.idle_watts), trace

    def _observe(self) -> dict[str, float]:
        world = self.world
        return {
            "seconds": self._now,
            "watts": world.watts.sum(),
            "hottest": world.temperature.max(),
            "budget": world.budget or np.nan,
            "over_budget": world.over_budget,
            "nodes_too_hot": world.nodes_too_hot,
            "work": world.work / HOUR,
        }

    def _add_nodes(self) -> None:
        for at, name in enumerate(self._names):
            hardware = self.world.hardware[at]
            labels = {GROUP_LABEL: hardware.name, "site": str(self.world.site_of[at])}
            room = {"cpu": str(hardware.cores), "memory": f"{_GIB_FOR_A_CORE * hardware.cores}Gi"}
            if hardware.gpus:
                room[GPU] = str(hardware.gpus)
            node = objects.node(name, labels, allocatable=room)
            self._engine.cluster.set_node(name, nodes.Node.parse(node))
            self.scorer.set_node(name, fleet.Node.parse(node))
        self._engine.pods.ledger.set_nodes(self.scorer.view.criteria.nodes)

    def _scorer_starts_at(self) -> float:
        if self._policy.past is Past.NONE:
            # So the first burst comes at any moment of its first window.
            return float(generator(self._seed, Stream.SCORER_START).uniform(0, FIRST_ARRIVAL))
        if self._policy.past is Past.SHORT_HISTORY:
            return -_SHORT_HISTORY_SECONDS
        return -np.inf

    def _plan_history(self) -> None:
        """Pods come and go on nodes chosen at random."""
        rng = generator(self._seed, Stream.HISTORY)
        cores = self.world.cores
        load = self._scenario.earlier_load or self._scenario.load
        earlier = replace(self._scenario, load=load, lives=Scenario.lives)
        usual_cores = _USUAL_REQUEST_CORES
        if self._scenario.has_gpus:
            usual_cores = cores.mean() / 2  # A training job takes about half a server's GPUs.
        core_seconds = _HISTORY_LOAD * cores.sum() * _BUSY_SECONDS
        count = round(core_seconds / (usual_cores * _USUAL_LIFE_SECONDS))

        starts = rng.uniform(0, _BUSY_SECONDS, count) - HOUR
        for number, start in enumerate(starts.tolist(), _FIRST_JOB_OF_HISTORY):
            node = int(rng.choice(len(cores), p=cores / cores.sum()))
            job = earlier.job(rng, start)
            if self._policy.past is Past.WATCHED:
                pod = self._pod(number, job, job.workload)
                pod = structs.replace(pod, node=self._names[node], bound_at=start, is_own=False)
                self._at(start, partial(self._start, job, pod))
            else:
                self._plan_unseen(number, Running(node=node, start=start, job=job))

    def _plan_unseen(self, number: int, unseen: Running) -> None:
        """Its load shows in the metrics, but Berth hears of no pod."""
        running = self.world.running
        self._at(unseen.start, partial(running.update, {number: unseen}))
        self._at(unseen.start + unseen.job.duration, partial(running.pop, number))

    def _step(self) -> None:
        while self._events and self._events[0].at <= self._now:
            heapq.heappop(self._events).action()
        self.world.advance(self._now)
        if self._now % SCRAPE_SECONDS == 0:
            self._monitoring.scrape(self._now)
        elif self._now % SCRAPE_SECONDS == _POLL_OFFSET:
            self._poll()
        if self._now >= self._next_estimate:
            self._learn()
        self._now += STEP

    def _learn(self) -> None:
        was_due = max(self._next_estimate, self._now - STEP)
        self._next_estimate = was_due + self.estimator.step
        sees_pods = self._now >= 0 or self._policy.past is Past.WATCHED
        ledger = self._engine.pods.ledger if sees_pods else None
        fit = self.scorer.estimate(self.estimator, self._now, ledger)
        self.scorer.learnt = fit()

    def _at(self, time: float, action: Callable[[], object]) -> None:
        heapq.heappush(self._events, _Event(at=time, order=next(self._order), action=action))

    def _poll(self) -> None:
        config = self.scorer.config
        self.scorer.set_results(config, self._monitoring.results(self._now))

    def _admit(self) -> bool:
        """A long queue is shown a part at a time, which only saves the simulation's CPU."""
        if self._arrived >= self._scenario.pods or self._jobs[self._arrived].arrival > self._now:
            return False
        if len(self._engine.pods.pending) >= _MOST_QUEUED:
            return False
        self._arrive(self._arrived)
        self._arrived += 1
        return True

    def _arrive(self, number: int) -> None:
        pod = self._pod(number, self._jobs[number], self._owner(number))
        self._engine.pods.on_pod(pod.key, pod)

    def _owner(self, number: int) -> str:
        return self._jobs[number].workload

    def _pod(self, number: int, job: Job, owner: str) -> Pod:
        cores = job.request
        if self._policy.impact == "by hand":
            cores = job.true_request or cores
        requests = {}
        if cores:
            requests["cpu"] = f"{cores:g}"
            requests["memory"] = f"{_GIB_FOR_A_CORE * cores:g}Gi"
        if job.gpus:
            requests[GPU] = str(job.gpus)
        pod = objects.pod(str(number), requests=requests or None)
        pod["spec"] |= {"priority": job.priority, "schedulerName": DEFAULT_SCHEDULER_NAME}
        pod["spec"]["containers"][0]["image"] = job.image or job.workload
        reference = {"kind": "Job", "name": job.workload, "uid": owner, "controller": True}
        pod["metadata"] |= {
            "namespace": "default",
            "uid": str(number),
            "ownerReferences": [reference],
        }
        return structs.replace(parse_pending(pod), created=job.arrival)

    def _place_waiting(self) -> None:
        """Until no pod is due, and the engine would rest. Each write is seen at once."""
        while self._admit() or self._take_turn() <= 0 or self._commands:
            commands = self._commands.copy()
            self._commands.clear()
            for command in commands:
                self._carry_out(command)

    def _take_turn(self) -> float:
        """Returns the seconds for which the engine would then rest."""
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
        start = self._now + job.start_delay
        if start < job.backs_off_until:
            self._at(start, partial(self._show, structs.replace(pod, is_stalled=True)))
            start = job.backs_off_until + job.start_delay
        self._at(start, partial(self._start, job, pod))

    def _start(self, job: Job, pod: Pod) -> None:
        node = self._names.index(str(pod.node))
        self.world.running[int(pod.uid)] = Running(node=node, start=self._now, job=job)
        self._show(structs.replace(pod, running_since=self._now, started=self._now))
        self._at(self._scenario.end_of(job, self._now), partial(self._finish, pod))

    def _finish(self, pod: Pod) -> None:
        self.world.running.pop(int(pod.uid), None)
        self._engine.pods.ledger.set_succeeded(pod.key, pod.uid, self._now)
        self._engine.pods.on_pod(pod.key, None)

    def _show(self, pod: Pod) -> None:
        self._engine.pods.on_pod(pod.key, pod)


def _outcome(trace: Trace, idle_watts: float) -> Outcome:
    used = np.minimum(trace.watts, trace.budget) - idle_watts
    is_busy = trace.seconds >= FIRST_ARRIVAL
    return Outcome(
        seconds_too_hot=trace.nodes_too_hot.sum() * STEP,
        peak_over_budget=trace.over_budget.max(),
        work=trace.work[-1],
        first_work=float(np.interp(_FIRST_WINDOWS_END, trace.seconds, trace.work)),
        watt_hours=trace.watts.sum() * STEP / HOUR,
        budget_used=(used / (trace.budget - idle_watts))[is_busy].mean(),
    )
