"""The simulated fleets and their workloads."""

import itertools
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from bench.placement import loads
from bench.placement.hardware import Traits
from bench.placement.jobs import Job
from scoring.model.arrays import Floats

WORST_CPU = 90.0
"""In percent."""
WORST_TEMPERATURE = 80.0
"""In °C."""
FIRST_ARRIVAL = 60.0
"""In seconds into the run."""
# In cores. Each is as likely as the next.
_REQUESTS = (0.25, 0.5, 0.5, 1.0)
# From a pod's bind to its start, at the least and the most.
_START_SECONDS = (2, 15)


@dataclass(frozen=True)
class Scenario:
    name: str
    pods: int
    nodes: int = 21
    horizon: float = 1860
    """The run's seconds: half an hour from the first arrival."""
    has_gpus: bool = False
    arrivals_per_second: float | None = None
    """None for bursts."""
    bursts: int = 1
    """Any after the first come at random moments."""
    budget_share: float | None = None
    """How far the budget lies from the idle fleet's watts toward the full fleet's."""
    fault: str | None = None
    """One of FAULTS."""
    meter_fault: str | None = None
    """One of METER_FAULTS."""
    load: loads.Load = loads.ordinary
    earlier_load: loads.Load | None = None
    """That of the hour before, where it was another."""
    lives: tuple[float, float] = (240, 480)
    """The shortest and the longest that a pod runs, in seconds."""
    drains_at: float | None = None
    """Every pod that runs then ends at once, as when a batch is cancelled."""
    sky: Literal["gradual", "sudden"] | None = None
    """The budget above idle follows the sun, whose readings are joined by lines or by steps."""
    sites: int = 1
    """Each has an equal run of the nodes, and a part of the budget in proportion to its size."""
    site_share: float | None = None
    """With this the sites have a budget beside the whole fleet's, that far from idle to full."""
    priorities: tuple[int, ...] = (0,)
    """Pods take these in turn."""
    traits: Traits = field(default_factory=Traits)

    def jobs(self, rng: np.random.Generator) -> list[Job]:
        arrivals = FIRST_ARRIVAL + self._arrivals(rng)
        jobs = [self.job(rng, arrival) for arrival in arrivals.tolist()]
        priorities = itertools.cycle(self.priorities)
        return [job._replace(priority=next(priorities)) for job in jobs]

    def job(self, rng: np.random.Generator, arrival: float) -> Job:
        request = float(rng.choice(_REQUESTS))
        duration = rng.uniform(*self.lives)
        ordinary = Job(
            arrival=arrival,
            request=request,
            use=request * self.traits.use(rng, duration),
            start_delay=rng.uniform(*_START_SECONDS),
            duration=duration,
            workload=f"cores-{request}",
        )
        return self.load(ordinary, rng)

    def end_of(self, job: Job, start: float) -> float:
        end = start + job.duration
        if self.drains_at and start < self.drains_at:
            return min(end, self.drains_at)
        return end

    def _arrivals(self, rng: np.random.Generator) -> Floats:
        if self.arrivals_per_second:
            return rng.exponential(1 / self.arrivals_per_second, self.pods).cumsum()
        later = np.sort(rng.uniform(0, self.horizon, self.bursts - 1))
        return np.repeat([0.0, *later], self.pods // self.bursts)


def by_name(*scenarios: Scenario) -> dict[str, Scenario]:
    return {each.name: each for each in scenarios}


_BACKLOG = Scenario("budget", pods=2000, budget_share=0.3)
_LONGER = replace(_BACKLOG, lives=(600, 1200))
_GPU_ROOM = replace(_BACKLOG, nodes=16, has_gpus=True, lives=(900, 2400))

SCENARIOS = by_name(
    Scenario("heat", pods=2000),
    _BACKLOG,
    Scenario("steady", pods=900, arrivals_per_second=0.5),
    replace(_BACKLOG, name="busy-pods", load=loads.busy),
    replace(_BACKLOG, name="two-budgets", nodes=12, sites=2, site_share=0.35),
)
"""Run with limits on CPU and heat, and a usage query."""

LOADS = by_name(
    replace(_BACKLOG, name="ordinary"),
    replace(_LONGER, name="late", load=loads.late),
    replace(_LONGER, name="ramping", load=loads.ramping),
    replace(_LONGER, name="rising", load=loads.rising),
    replace(_LONGER, name="stepping", load=loads.stepping),
    replace(_LONGER, name="pausing", load=loads.pausing),
    replace(_GPU_ROOM, name="gpu-room", load=loads.training),
    replace(_GPU_ROOM, name="gpu-mixed", load=loads.mixed_training),
    replace(_GPU_ROOM, name="gpu-stepping", load=loads.stepping_training),
    replace(_GPU_ROOM, name="gpu-newcomer", load=loads.training, earlier_load=loads.notebook),
    replace(_BACKLOG, name="no-requests", load=loads.without_requests),
    replace(_BACKLOG, name="far-more", load=loads.far_more),
    replace(_BACKLOG, name="some-far-more", load=loads.some_far_more),
    replace(_BACKLOG, name="newcomer", load=loads.far_more, earlier_load=loads.ordinary),
    replace(_LONGER, name="late-newcomer", load=loads.late, earlier_load=loads.idling),
    replace(_BACKLOG, name="separate", load=loads.separate),
    replace(_BACKLOG, name="far-less", load=loads.far_less, budget_share=0.06),
    replace(_BACKLOG, name="back-off", load=loads.backing_off),
    replace(_BACKLOG, name="bursts", load=loads.busy, pods=600, bursts=4),
    replace(_LONGER, name="drained", load=loads.busy, drains_at=1200),
)
"""Run with a budget's query and its tolerance, and nothing else."""
