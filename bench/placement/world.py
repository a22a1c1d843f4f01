"""The simulated machines: load, power and heat, and what Prometheus would see of them."""

from collections import deque

import numpy as np

from bench.placement.scenarios import HARDWARE, WORST_CPU, WORST_TEMPERATURE
from scoring.model.arrays import Floats

STEP = 2.0
SCRAPE_SECONDS = 8.0
RATE_SECONDS = 30.0
_DRIFT_SECONDS = 300.0


class World:
    def __init__(self, size: int, rng: np.random.Generator) -> None:
        self._rng = rng
        self.hardware = [HARDWARE[index % len(HARDWARE)] for index in range(size)]
        specs = np.array([each[1:] for each in self.hardware]).T
        self.cores, self._idle_watts, watts_per_core, degrees_per_watt, self._thermal_seconds = (
            specs
        )
        # No two machines of a kind are alike, and the scheduler is told only the kind's figures.
        self._watts_per_core = watts_per_core * rng.uniform(0.95, 1.05, size)
        self._degrees_per_watt = degrees_per_watt * rng.uniform(0.85, 1.15, size)
        self._ambient = rng.uniform(20, 35, size)
        # Load that no request shows: three nodes in ten run something outside Kubernetes.
        is_busy = rng.random(size) < 0.3
        shares = np.where(is_busy, rng.uniform(0.25, 0.55, size), rng.uniform(0.02, 0.08, size))
        self._hidden_cores = shares * self.cores
        self._drift = np.zeros(size)
        self.pod_cores = np.zeros(size)
        self._measure_load()
        self.temperature = self._steady_temperature()
        self._recent_cpu = deque([self.cpu], maxlen=round(RATE_SECONDS / STEP))

    def advance(self) -> None:
        pull = STEP / _DRIFT_SECONDS
        noise = self._rng.normal(0, 0.1 * np.sqrt(2 * pull), len(self.cores))
        self._drift += noise - pull * self._drift
        self._measure_load()
        settling = 1 - np.exp(-STEP / self._thermal_seconds)
        self.temperature = (
            self.temperature + (self._steady_temperature() - self.temperature) * settling
        )
        self._recent_cpu.append(self.cpu)

    def scrape(self) -> dict[str, Floats]:
        cpu = np.mean(self._recent_cpu, axis=0)
        return {"cpu": cpu, "temperature": self.temperature, "watts": self.watts}

    @property
    def nodes_past_worst(self) -> int:
        """By the true values, not the scraped ones."""
        return int(((self.cpu > WORST_CPU) | (self.temperature > WORST_TEMPERATURE)).sum())

    def _measure_load(self) -> None:
        busy = np.minimum(self.pod_cores + self._hidden_cores * (1 + self._drift), self.cores)
        self.cpu: Floats = 100 * busy / self.cores
        self.watts: Floats = self._idle_watts + self._watts_per_core * busy

    def _steady_temperature(self) -> Floats:
        result: Floats = self._ambient + self._degrees_per_watt * self.watts
        return result
