"""The simulated fleets and workloads. All numbers are invented, to resemble small edge hardware."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

WORST_CPU = 90.0
WORST_TEMPERATURE = 80.0
FIRST_ARRIVAL = 60.0


class Hardware(NamedTuple):
    name: str
    cores: int
    idle_watts: float
    watts_per_core: float
    degrees_per_watt: float
    thermal_seconds: float


HARDWARE = (
    Hardware("fanless", 4, 3.0, 2.0, 5.0, 90.0),
    Hardware("mini", 8, 8.0, 5.0, 1.1, 60.0),
    Hardware("old-server", 12, 30.0, 11.0, 0.35, 60.0),
)


class Job(NamedTuple):
    arrival: float
    request: float
    usage: float
    """Cores really used, which on average is what was requested."""
    start_delay: float
    duration: float


@dataclass(frozen=True)
class Scenario:
    name: str
    nodes: int
    pods: int
    requests: tuple[float, ...]
    durations: tuple[float, float]
    horizon: float
    """The run ends here, or when the last pod does."""
    arrivals_per_second: float | None = None
    """None for one burst."""
    budget_watts: float | None = None
    usage_spread: float = 0.3
    """How far one pod's usage strays from its request: the sigma of a log-normal."""

    def jobs(self, rng: np.random.Generator) -> list[Job]:
        rate = self.arrivals_per_second
        gaps = rng.exponential(1 / rate, self.pods) if rate else np.zeros(self.pods)
        requests = rng.choice(self.requests, self.pods)
        columns = (
            FIRST_ARRIVAL + gaps.cumsum(),
            requests,
            requests * rng.lognormal(-(self.usage_spread**2) / 2, self.usage_spread, self.pods),
            rng.uniform(2, 15, self.pods),
            rng.uniform(*self.durations, self.pods),
        )
        return [Job(*row) for row in np.column_stack(columns).tolist()]


_SMALL = (0.25, 0.5, 0.5, 1.0)
SCENARIOS = {
    scenario.name: scenario
    for scenario in (
        Scenario("burst", 20, 135, _SMALL, (300, 600), 2400),
        Scenario("steady", 20, 300, (1.0, 1.0, 2.0), (60, 240), 3600, arrivals_per_second=0.3),
        Scenario("budget", 20, 700, _SMALL, (240, 480), 1260, budget_watts=900),
        Scenario("large", 1000, 6750, _SMALL, (300, 600), 900),
    )
}
