"""One run: Berth's real filter, ledger and ranking, placing simulated pods on a simulated fleet."""

import heapq
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from bench.placement.policies import Policy
from bench.placement.scenarios import FIRST_ARRIVAL, Job, Scenario
from bench.placement.world import SCRAPE_SECONDS, STEP, World
from berth.sandbox import objects
from kube.annotations import DEFAULT_SCHEDULER_NAME, GROUP_LABEL
from scheduler.cache import nodes
from scheduler.cache.cluster import Cluster
from scheduler.cache.pods import PendingPod, parse_pending
from scheduler.filtering import find_feasible
from scheduler.placing import Choice, choose
from scoring.metrics.results import Result
from scoring.model import fleet
from scoring.model.arrays import Floats
from scoring.model.board import Board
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


class Simulation:
    def __init__(self, scenario: Scenario, policy: Policy, seed: int) -> None:
        """A seed gives every policy the same fleet, hidden load and pods."""
        self._scenario, self._policy = scenario, policy
        self._world = World(scenario.nodes, np.random.default_rng([seed, 0]))
        self._jobs = scenario.jobs(np.random.default_rng([seed, 1]))
        self._cluster = Cluster()
        self._scorer = State(policy.config(scenario), scheduler_name=DEFAULT_SCHEDULER_NAME)
        self._names = [f"n{index:04}" for index in range(scenario.nodes)]
        for name, hardware in zip(self._names, self._world.hardware, strict=True):
            room = {"cpu": str(hardware.cores), "memory": f"{2 * hardware.cores}Gi"}
            node = objects.node(name, {GROUP_LABEL: hardware.name}, allocatable=room)
            self._cluster.set_node(name, nodes.Node.parse(node))
            self._scorer.set_node(name, fleet.Node.parse(node))
        self._shapes = {request: _pod_requesting(request) for request in scenario.requests}
        self._waiting: dict[float, deque[int]] = {request: deque() for request in self._shapes}
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._waits: dict[int, float] = {}
        self._finished = 0
        self._now = 0.0

    def run(self) -> tuple[Outcome, Trace]:
        world, scenario = self._world, self._scenario
        for number, job in enumerate(self._jobs):
            self._at(job.arrival, number, partial(self._waiting[job.request].append, number))
        rows = []
        scraped = world.scrape()
        while self._now < scenario.horizon and self._finished < scenario.pods:
            while self._events and self._events[0][0] <= self._now:
                heapq.heappop(self._events)[2]()
            world.advance()
            if self._now % SCRAPE_SECONDS == 0:
                scraped = world.scrape()
            elif self._now % SCRAPE_SECONDS == _POLL_OFFSET and self._policy.uses_metrics:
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
        results = {query: Result(found, self._now, None) for query, found in series.items()}
        self._scorer.set_results(self._scorer.config, results)

    def _place_waiting(self) -> None:
        """Oldest first. Once a pod fails, those of its size wait for the next step."""
        queues = [queue for queue in self._waiting.values() if queue]
        if not queues:
            return
        board = Board(self._scorer.layout, self._scorer.readings(self._now))
        while queues:
            queue = min(queues, key=lambda each: each[0])
            pod = self._shapes[self._jobs[queue[0]].request]
            node = self._pack(pod) if self._policy.packs else self._choose(pod, board)
            if node is not None:
                self._bind(queue.popleft(), pod, node)
            queues = [each for each in queues if each and (node is not None or each is not queue)]

    def _choose(self, pod: PendingPod, board: Board) -> int | None:
        choice = choose(pod, self._cluster, board)
        if not isinstance(choice, Choice):
            return None
        board.assume(choice.demand, choice.column)
        return choice.column

    def _pack(self, pod: PendingPod) -> int | None:
        slots = slice(1, len(self._names) + 1)
        feasible = find_feasible(pod, self._cluster).feasible[slots]
        left = (
            self._cluster.free("cpu")[slots] - pod.footprint.requests["cpu"]
        ) / self._world.cores
        return int(np.where(feasible, left, np.inf).argmin()) if feasible.any() else None

    def _bind(self, number: int, pod: PendingPod, node: int) -> None:
        job, key, name = self._jobs[number], str(number), self._names[node]
        resident = Resident(key, name, pod.footprint.requests, DEFAULT_SCHEDULER_NAME, self._now)
        # A pod placed at the first step after its arrival has not waited.
        self._waits[number] = (self._now - job.arrival) // STEP * STEP
        self._cluster.place(key, pod.footprint, name)
        self._scorer.set_resident(key, resident, self._now)
        self._at(self._now + job.start_delay, number, partial(self._start, job, resident, node))

    def _start(self, job: Job, resident: Resident, node: int) -> None:
        self._world.pod_cores[node] += job.usage
        self._scorer.set_resident(
            resident.uid, resident._replace(running_since=self._now), self._now
        )
        self._at(
            self._now + job.duration,
            int(resident.uid),
            partial(self._finish, job, resident.uid, node),
        )

    def _finish(self, job: Job, key: str, node: int) -> None:
        self._world.pod_cores[node] -= job.usage
        self._cluster.remove(key)
        self._scorer.set_resident(key, None, self._now)
        self._finished += 1


def _pod_requesting(cores: float) -> PendingPod:
    pod = objects.pod("job", requests={"cpu": str(cores), "memory": f"{2 * cores}Gi"})
    pod["metadata"] |= {"namespace": "default", "uid": "job"}
    return parse_pending(pod)
