"""The simulated workloads."""

import itertools
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from bench.placement.hardware import USE_SECONDS, Traits
from scoring.model.arrays import Floats

WORST_CPU = 90.0
WORST_TEMPERATURE = 80.0
FIRST_ARRIVAL = 60.0


class Job(NamedTuple):
    arrival: float
    request: float
    use: Floats
    """In cores, as it runs."""
    start_delay: float
    duration: float
    priority: int = 0

    def use_after(self, seconds: float) -> float:
        return float(self.use[min(int(seconds // USE_SECONDS), len(self.use) - 1)])


@dataclass(frozen=True)
class Scenario:
    name: str
    pods: int
    nodes: int = 21
    horizon: float = 1860
    arrivals_per_second: float | None = None
    """None for one burst."""
    budget_share: float | None = None
    """How far the budget lies from the idle fleet's watts toward the full fleet's."""
    fault: str | None = None
    has_requests: bool = True
    uses_all: bool = False
    """Every pod uses its whole request."""
    lives: tuple[float, float] = (240, 480)
    """The shortest and the longest time that a pod runs."""
    sky: Literal["gradual", "sudden"] | None = None
    """The budget above idle follows the sun, whose readings are joined by lines or by steps."""
    sites: int = 1
    """Each has an equal run of the nodes, and a part of the budget in proportion to its size."""
    priorities: tuple[int, ...] = (0,)
    """Pods take these in turn."""
    traits: Traits = field(default_factory=Traits)

    def jobs(self, rng: np.random.Generator) -> list[Job]:
        rate = self.arrivals_per_second
        gaps = rng.exponential(1 / rate, self.pods) if rate else np.zeros(self.pods)
        jobs = [self.job(rng, FIRST_ARRIVAL + gap) for gap in gaps.cumsum().tolist()]
        priorities = itertools.cycle(self.priorities)
        return [job._replace(priority=next(priorities)) for job in jobs]

    def job(self, rng: np.random.Generator, arrival: float) -> Job:
        request = float(rng.choice((0.25, 0.5, 0.5, 1.0))) if self.has_requests else 0.75
        duration = rng.uniform(*self.lives)
        shares = self.traits.use(rng, duration)
        use = request * (np.ones_like(shares) if self.uses_all else shares)
        return Job(arrival, request, use, rng.uniform(2, 15), duration)


SCENARIOS = {
    scenario.name: scenario
    for scenario in (
        Scenario("heat", 2000),
        Scenario("budget", 2000, budget_share=0.3),
        Scenario("steady", 900, arrivals_per_second=0.5),
        Scenario("busy-pods", 2000, budget_share=0.3, uses_all=True),
        Scenario("no-requests", 2000, budget_share=0.3, uses_all=True, has_requests=False),
    )
}
