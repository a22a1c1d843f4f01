"""One run: Berth's real engine and queue, placing simulated pods on a simulated fleet."""

import heapq
import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import structlog

from bench.placement.policies import Policy
from bench.placement.scenarios import FIRST_ARRIVAL, Job, Scenario
from bench.placement.world import SCRAPE_SECONDS, STEP, World
from berth.sandbox import objects
from kube.annotations import DEFAULT_SCHEDULER_NAME, GROUP_LABEL
from scheduler.cache import nodes
from scheduler.cache.pods import PendingPod, Pod, parse_pending
from scheduler.engine import Engine
from scheduler.entries import Entry
from scoring.metrics.results import Result
from scoring.model import fleet
from scoring.model.arrays import Floats
from scoring.model.residents import Resident
from scoring.server.state import State

# The scorer polls just before the next scrape, so its values are 6 to 14 s old.
_POLL_OFFSET = SCRAPE_SECONDS - STEP


class Outcome(NamedTuple):
    seconds_past_worst: float
    peak_over_budget: float
    budget_used: float
    """Mean power over the budget, from a minute after the burst to the horizon."""
    mean_wait: float
    """A pod that is still waiting at the horizon counts its wait so far."""
    finished: float
    kilojoules_per_pod: float


class Trace(NamedTuple):
    seconds: Floats
    watts: Floats
    hottest: Floats


class _Unheard:
    def set_status(self, *_: object) -> None:
        """No simulated pod has a status."""

    failed_scheduling = set_status


class Simulation:
    def __init__(self, scenario: Scenario, policy: Policy, seed: int) -> None:
        """A seed gives every policy the same fleet, hidden load and pods."""
        self._scenario = scenario
        structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING))
        self._world = World(scenario.nodes, np.random.default_rng([seed, 0]))
        self._jobs = scenario.jobs(np.random.default_rng([seed, 1]))
        self._scorer = State(policy.config(scenario))
        self._chosen: list[Entry] = []
        self._engine = Engine(
            DEFAULT_SCHEDULER_NAME,
            clock=lambda: self._now,
            fetch=lambda: self._scorer.publication(self._now),
            write=lambda entry, _decision: self._chosen.append(entry),
            reports=_Unheard(),
        )
        self._names = [f"n{index:04}" for index in range(scenario.nodes)]
        for name, hardware in zip(self._names, self._world.hardware, strict=True):
            room = {"cpu": str(hardware.cores), "memory": f"{2 * hardware.cores}Gi"}
            node = objects.node(name, {GROUP_LABEL: hardware.name}, allocatable=room)
            self._engine.cluster.set_node(name, nodes.Node.parse(node))
            self._scorer.set_node(name, fleet.Node.parse(node))
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._waits: dict[int, float] = {}
        self._finished = 0
        self._now = 0.0

    def run(self) -> tuple[Outcome, Trace]:
        world, scenario = self._world, self._scenario
        for number, job in enumerate(self._jobs):
            self._at(job.arrival, number, partial(self._arrive, number))
        rows = []
        scraped = world.scrape()
        while self._now < scenario.horizon and self._finished < scenario.pods:
            while self._events and self._events[0][0] <= self._now:
                heapq.heappop(self._events)[2]()
            world.advance()
            if self._now % SCRAPE_SECONDS == 0:
                scraped = world.scrape()
            elif self._now % SCRAPE_SECONDS == _POLL_OFFSET:
                self._poll(scraped)
            self._place_waiting()
            rows.append(
                (self._now, world.watts.sum(), world.temperature.max(), world.nodes_past_worst)
            )
            self._now += STEP
        seconds, watts, hottest, past_worst = np.array(rows).T
        waits = [
            self._waits.get(n, max(self._now - job.arrival, 0)) for n, job in enumerate(self._jobs)
        ]
        budget = scenario.budget_watts or np.nan
        outcome = Outcome(
            seconds_past_worst=past_worst.sum() * STEP,
            peak_over_budget=watts.max() / budget - 1,
            budget_used=watts[seconds >= FIRST_ARRIVAL + 60].mean() / budget,
            mean_wait=float(np.mean(waits)),
            finished=self._finished / scenario.pods,
            kilojoules_per_pod=watts.sum() * STEP / 1000 / max(self._finished, 1),
        )
        return outcome, Trace(seconds, watts, hottest)

    def _at(self, time: float, number: int, action: Callable[[], None]) -> None:
        heapq.heappush(self._events, (time, number, action))

    def _poll(self, scraped: dict[str, Floats]) -> None:
        series = {
            query: [
                fleet.Series({"node": n}, v)
                for n, v in zip(self._names, values.tolist(), strict=True)
            ]
            for query, values in scraped.items()
        }
        series["total_watts"] = [fleet.Series({}, float(scraped["watts"].sum()))]
        series["zero"] = [fleet.Series({"node": name}, 0.0) for name in self._names]
        results = {query: Result(found, self._now, None) for query, found in series.items()}
        self._scorer.set_results(self._scorer.config, results)

    def _arrive(self, number: int) -> None:
        job = self._jobs[number]
        pod = objects.pod(
            str(number), requests={"cpu": str(job.request), "memory": f"{2 * job.request}Gi"}
        )
        pod["metadata"] |= {"namespace": "default", "uid": str(number)}
        pending = replace(parse_pending(pod), created=job.arrival)
        self._engine.pods.on_pod(pending.key, pending)

    def _place_waiting(self) -> None:
        """Each bind is seen at once."""
        while self._engine.run() <= 0 or self._chosen:
            chosen, self._chosen = self._chosen, []
            for entry in chosen:
                self._bind(entry.pod, str(entry.node))

    def _bind(self, pod: PendingPod, node: str) -> None:
        job = self._jobs[number := int(pod.uid)]
        # A pod placed at the first step after its arrival has not waited.
        self._waits[number] = (self._now - job.arrival) // STEP * STEP
        requests, scheduler = pod.footprint.requests, DEFAULT_SCHEDULER_NAME
        resident = Resident(pod.uid, node, requests, scheduler, self._now, created=pod.created)
        self._show(pod, resident)
        self._at(self._now + job.start_delay, number, partial(self._start, job, pod, resident))

    def _start(self, job: Job, pod: PendingPod, resident: Resident) -> None:
        self._world.pod_cores[node := int(resident.node[1:])] += job.usage
        self._show(pod, resident._replace(running_since=self._now))
        self._at(self._now + job.duration, int(pod.uid), partial(self._finish, job, pod.key, node))

    def _finish(self, job: Job, key: str, node: int) -> None:
        self._world.pod_cores[node] -= job.usage
        self._engine.pods.on_pod(key, None)
        self._finished += 1

    def _show(self, pod: PendingPod, resident: Resident) -> None:
        self._engine.pods.on_pod(
            pod.key, Pod(pod.key, pod.uid, None, None, pod.footprint, resident, None)
        )
