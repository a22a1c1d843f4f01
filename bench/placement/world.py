"""The simulated machines: load, power and heat, and what Prometheus would see of them."""

from collections import deque
from collections.abc import Container

import numpy as np

from bench.placement.hardware import LOADS, SUN_SECONDS, USE_SECONDS
from bench.placement.jobs import Job
from bench.placement.scenarios import WORST_TEMPERATURE, Scenario
from scoring.model.arrays import Floats, Mask

STEP = 4.0
SCRAPE_SECONDS = 8.0
FAULTS = ("throttling", "warming", "fan", "outside", "stuck", "jumps", "dropouts", "lockstep")
_FAULT_BEGINS = 600.0
_DRIFT_SECONDS = 300.0


class World:
    def __init__(self, scenario: Scenario, seed: int) -> None:
        rng = np.random.default_rng([seed, 0])
        size = scenario.nodes
        self._rng = rng
        self._fault = scenario.fault
        traits = scenario.traits
        self.kinds = traits.gpu_servers(rng) if scenario.has_gpus else traits.hardware(rng)
        self.hardware = [self.kinds[index % len(self.kinds)] for index in range(size)]
        self.cores = np.array([each.cores for each in self.hardware], float)
        self.gpus = np.array([each.gpus for each in self.hardware], float)
        self._watts_per_gpu = np.array([each.watts_per_gpu for each in self.hardware])
        self._settling = 1 - np.exp([-STEP / each.thermal_seconds for each in self.hardware])
        # No two machines of a kind are alike, and the scheduler is told only the kind's figures.
        self._curves = np.array([each.watts * rng.uniform(0.95, 1.05) for each in self.hardware])
        self._cooling = np.array(
            [h.degrees_per_watt * rng.uniform(0.85, 1.15) for h in self.hardware]
        )
        self._ambient = rng.uniform(20, 30, size)
        # Load that no request shows: three nodes in ten run something outside Kubernetes.
        is_busy = rng.random(size) < 0.3
        shares = np.where(is_busy, rng.uniform(0.1, 0.3, size), rng.uniform(0.02, 0.08, size))
        self._hidden_cores = shares * self.cores
        self._drift = np.zeros(size)
        self._is_faulty: Mask = np.arange(size) % 4 == 0
        self.running: dict[int, tuple[int, float, Job]] = {}
        """Each job with its node and its start."""
        self._limits: dict[int, list[tuple[float, float]]] = {}
        """Of throttled jobs: each limit in cores, with when it was set."""
        self._now = -np.inf
        self.work = 0.0
        """Seconds of CPU that pods have used, or of GPUs in a fleet that has them."""
        self._measure_load()
        self.temperature = self._steady_temperature(self.watts)
        self._sensed = self.temperature
        self._can_be_cool = self.temperature <= WORST_TEMPERATURE
        self._recent = deque([self._busy] * round(120 / STEP), maxlen=round(120 / STEP))
        most_watts = self._curves[:, -1] + self.gpus * self._watts_per_gpu
        self.idle_watts = self.watts.sum()
        above_idle = most_watts.sum() - self.idle_watts
        share = scenario.budget_share
        self.budget = share and round(self.idle_watts + share * above_idle)
        self._sky = scenario.sky
        self._floor = 1.05 * self.idle_watts
        self._clear = self.budget or 0
        self.site_of = np.arange(size) * scenario.sites // size
        self.site_shares = np.bincount(self.site_of, most_watts) / most_watts.sum()
        self.site_budgets = None
        """Where sites have one beside the whole fleet's."""
        if scenario.site_share:
            watts = self.watts + scenario.site_share * (most_watts - self.watts)
            self.site_budgets = np.bincount(self.site_of, watts)
        self._sun = scenario.traits.sun(np.random.default_rng([seed, 3]))

    def advance(self, now: float) -> None:
        self._now = now
        pull = STEP / _DRIFT_SECONDS
        noise = self._rng.normal(0, 0.1 * np.sqrt(2 * pull), len(self.cores))
        self._drift += noise - pull * self._drift
        self._measure_load()
        self.temperature = (
            self.temperature
            + (self._steady_temperature(self.watts) - self.temperature) * self._settling
        )
        self._recent.append(self._busy)
        if self._sky:
            at = now // SUN_SECONDS if self._sky == "sudden" else now / SUN_SECONDS
            sun = float(np.interp(at, range(len(self._sun)), self._sun))
            self.budget = self._floor + sun * max(self._clear - self._floor, 0)

    def throttle(self, number: int, cores: float) -> None:
        self._limits.setdefault(number, []).append((self._now, cores))

    def cores_of(self, number: int, at: float) -> float:
        """What a running job used then."""
        _, start, job = self.running[number]
        wanted = job.use_after(at - start)
        for since, limit in reversed(self._limits.get(number, ())):
            if since < at:
                return min(wanted, limit)
        return wanted

    def settled_without(self, gone: Container[int]) -> tuple[Floats, Floats]:
        """The watts and the temperatures that today's load would end at, less these jobs."""
        watts = self._watts_at(np.minimum(self._pods_use(gone) + self._hidden, self.cores))
        watts += self._gpu_use(gone) * self._watts_per_gpu
        return watts, self._steady_temperature(watts)

    def scrape(self) -> dict[str, Floats]:
        """Temperatures come in whole degrees, and watts with an error of 1%."""
        rng = self._rng
        size = len(self.cores)
        sensed = np.round(self.temperature + rng.normal(0, 0.3, size))
        self._sensed = np.where(self._has("stuck"), self._sensed, sensed)
        glitch = rng.random(size) < 0.05
        temperature = self._sensed + np.where(self._has("jumps") & glitch, -40, 0)
        temperature = np.where(
            self._has("dropouts") & (rng.random(size) < 0.3), np.nan, temperature
        )
        return {
            "cpu": 100 * np.mean(list(self._recent)[-round(30 / STEP) :], axis=0) / self.cores,
            "gpus": self._busy_gpus,
            "cores": np.mean(self._recent, axis=0),
            "temperature": temperature,
            "watts": self.watts * rng.normal(1, 0.01, size),
        }

    def cores_by_job(self) -> dict[int, float]:
        """As a two-minute rate() has it: a young job reads low, and a new one not at all."""
        times = (self._now - SCRAPE_SECONDS - np.arange(0, 120, USE_SECONDS)).tolist()
        return {
            number: sum(self.cores_of(number, at) for at in times if at >= start) / len(times)
            for number, (_, start, _) in self.running.items()
            if self._now - start >= 2 * SCRAPE_SECONDS
        }

    def watts_by_job(self) -> dict[int, float]:
        """A node's watts above idle are shared out by use, as Kepler does."""
        per_core = (self._watts_at(self._busy) - self._curves[:, 0]) / self._busy
        return {
            number: self.cores_of(number, self._now) * per_core[node]
            + job.gpu_use * job.share_after(self._now - start) * self._watts_per_gpu[node]
            for number, (node, start, job) in self.running.items()
            if self._now - start >= SCRAPE_SECONDS
        }

    @property
    def over_budget(self) -> float:
        """As a share of the budget that is furthest over. NaN without one."""
        shares = [self.watts.sum() / (self.budget or np.nan)]
        if self.site_budgets is not None:
            shares += list(np.bincount(self.site_of, self.watts) / self.site_budgets)
        return float(max(shares) - 1)

    @property
    def nodes_too_hot(self) -> int:
        """Over 2 degrees past `worst`, by the true values. Not those that are too hot idle."""
        return int((self.temperature > WORST_TEMPERATURE + 2)[self._can_be_cool].sum())

    def _has(self, fault: str) -> Mask:
        """On every fourth node, from ten minutes in."""
        return self._is_faulty & (self._fault == fault and self._now >= _FAULT_BEGINS)

    def _pods_use(self, gone: Container[int] = ()) -> Floats:
        pods = np.zeros_like(self.cores)
        for number, (node, _, _) in self.running.items():
            if number not in gone:
                pods[node] += self.cores_of(number, self._now)
        return pods

    def _gpu_use(self, gone: Container[int] = ()) -> Floats:
        gpus = np.zeros_like(self.cores)
        for number, (node, start, job) in self.running.items():
            if job.gpus and number not in gone:
                gpus[node] += job.gpu_use * job.share_after(self._now - start)
        return gpus

    def _watts_at(self, busy: Floats) -> Floats:
        loads = zip(busy / self.cores, self._curves, strict=True)
        return np.array([np.interp(load, LOADS, curve) for load, curve in loads])

    def _measure_load(self) -> None:
        pods = self._pods_use()
        hidden = self._hidden_cores * (1 + self._drift) + 0.3 * self.cores * self._has("outside")
        if self._fault == "lockstep" and self._now < 0:
            is_high = max(self._now, -1e9) % 600 < 300
            pods = np.zeros_like(pods)
            hidden = self.cores * (0.4 if is_high else 0.1)
        self._busy: Floats = np.minimum(pods + hidden, self.cores)
        self._busy_gpus = self._gpu_use()
        working = self._busy_gpus if self.gpus.any() else pods * self._busy / (pods + hidden)
        self.work += STEP * working.sum()
        self._hidden = hidden
        self.watts = self._watts_at(self._busy) + self._busy_gpus * self._watts_per_gpu

    def _steady_temperature(self, watts: Floats) -> Floats:
        air = self._ambient + (self._fault == "warming") * np.clip(self._now + 3600, 0, None) / 600
        result: Floats = air + self._cooling * (1 + 0.6 * self._has("fan")) * watts
        if self._fault == "throttling":
            return np.minimum(result, 70 + (result - 70) / 5)
        return result
