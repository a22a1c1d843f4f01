"""The simulated machines: load, power and heat, and what Prometheus would see of them."""

from collections import deque
from collections.abc import Container
from typing import NamedTuple

import numpy as np

from bench.placement import faults
from bench.placement.hardware import LOADS, SUN_SECONDS, USE_SECONDS
from bench.placement.jobs import Job
from bench.placement.scenarios import WORST_TEMPERATURE, Scenario
from bench.placement.streams import Stream, generator
from scoring.model.arrays import Floats, Mask

STEP = 4.0
"""Seconds by which the clock moves."""
SCRAPE_SECONDS = 8.0
_BEFORE_THE_FIRST_STEP = -np.inf

# No two machines of a kind are alike, and the scheduler is told only the kind's figures.
_POWER_FACTOR = (0.95, 1.05)
_COOLING_FACTOR = (0.85, 1.15)
_AMBIENT_DEGREES = (20, 30)

# Load that no request shows, in shares of a node. Some nodes run things outside Kubernetes.
_CHANCE_OF_OUTSIDE_WORK = 0.3
_HIDDEN_WITH_OUTSIDE_WORK = (0.1, 0.3)
_HIDDEN_OTHERWISE = (0.02, 0.08)
# It drifts as an Ornstein-Uhlenbeck process, with this time constant and relative deviation.
_DRIFT_SECONDS = 300.0
_DRIFT_DEVIATION = 0.1

# Standard deviations.
_SENSOR_ERROR_DEGREES = 0.3
_METER_ERROR_SHARE = 0.01
# The ranges of the queries for use in cores, and for CPU in percent.
_USAGE_RANGE_SECONDS = 120
_CPU_RANGE_SECONDS = 30
_SCRAPES_FOR_A_RATE = 2

# Times the idle fleet's watts: the supply with no sun at all.
_SUNLESS_SUPPLY = 1.05
_TOO_HOT_DEGREES = WORST_TEMPERATURE + 2


class Running(NamedTuple):
    node: int
    start: float
    job: Job


class Settled(NamedTuple):
    """Where a load would end up, by node."""

    watts: Floats
    temperature: Floats


class _CpuLimit(NamedTuple):
    since: float
    cores: float


class World:
    """Arrays are by node, unless they are named for sites."""

    def __init__(self, scenario: Scenario, seed: int) -> None:
        self._rng = generator(seed, Stream.FLEET)
        self._fault = scenario.fault
        self._is_faulty: Mask = np.arange(scenario.nodes) % faults.STRIKES_ONE_NODE_IN == 0
        self._draw_machines(scenario)
        self._draw_hidden_load()

        self.running: dict[int, Running] = {}
        """By the job's number."""
        self._limits: dict[int, list[_CpuLimit]] = {}
        """Of throttled jobs, with the oldest first."""
        self._now = _BEFORE_THE_FIRST_STEP
        self.work = 0.0
        """Seconds of CPU that pods have used, or of GPUs in a fleet that has them."""
        self._measure_load()
        self.temperature = self._steady_temperature(self.watts)
        self._sensed = self.temperature
        self._can_be_cool = self.temperature <= WORST_TEMPERATURE
        steps = round(_USAGE_RANGE_SECONDS / STEP)
        self._recently_busy = deque([self._busy] * steps, maxlen=steps)

        self.idle_watts = self.watts.sum()
        self._set_budgets(scenario)
        self._sky = scenario.sky
        self._sun = scenario.traits.sun(generator(seed, Stream.SUN))
        self._sunless_budget = _SUNLESS_SUPPLY * self.idle_watts
        self._clear_sky_budget = self.budget or 0

    def _draw_machines(self, scenario: Scenario) -> None:
        rng = self._rng
        traits = scenario.traits
        self.kinds = traits.gpu_servers(rng) if scenario.has_gpus else traits.hardware(rng)
        self.hardware = [self.kinds[index % len(self.kinds)] for index in range(scenario.nodes)]
        self.cores = np.array([each.cores for each in self.hardware], float)
        self.gpus = np.array([each.gpus for each in self.hardware], float)
        self._watts_per_gpu = np.array([each.watts_per_gpu for each in self.hardware])
        self._settling = 1 - np.exp([-STEP / each.thermal_seconds for each in self.hardware])
        """The share of the way to its steady temperature that a node goes in a step."""
        self._curves = np.array(
            [each.watts * rng.uniform(*_POWER_FACTOR) for each in self.hardware]
        )
        """Watts, by node and by each of LOADS."""
        self._degrees_per_watt = np.array(
            [each.degrees_per_watt * rng.uniform(*_COOLING_FACTOR) for each in self.hardware]
        )
        self._ambient = rng.uniform(*_AMBIENT_DEGREES, scenario.nodes)

    def _draw_hidden_load(self) -> None:
        size = len(self.cores)
        has_outside_work = self._rng.random(size) < _CHANCE_OF_OUTSIDE_WORK
        heavy = self._rng.uniform(*_HIDDEN_WITH_OUTSIDE_WORK, size)
        light = self._rng.uniform(*_HIDDEN_OTHERWISE, size)
        self._usual_hidden_cores = np.where(has_outside_work, heavy, light) * self.cores
        self._drift = np.zeros(size)

    def _set_budgets(self, scenario: Scenario) -> None:
        most_watts = self._curves[:, -1] + self.gpus * self._watts_per_gpu
        self.budget: float | None = None
        """In watts, for the whole fleet."""
        if scenario.budget_share:
            above_idle = most_watts.sum() - self.idle_watts
            self.budget = round(self.idle_watts + scenario.budget_share * above_idle)

        self.site_of = np.arange(scenario.nodes) * scenario.sites // scenario.nodes
        self.site_shares = np.bincount(self.site_of, most_watts) / most_watts.sum()
        self.site_budgets = None
        """Where sites have one beside the whole fleet's."""
        if scenario.site_share:
            watts = self.watts + scenario.site_share * (most_watts - self.watts)
            self.site_budgets = np.bincount(self.site_of, watts)

    def advance(self, now: float) -> None:
        self._now = now
        pull = STEP / _DRIFT_SECONDS
        noise = self._rng.normal(0, _DRIFT_DEVIATION * np.sqrt(2 * pull), len(self.cores))
        self._drift += noise - pull * self._drift
        self._measure_load()
        degrees_to_go = self._steady_temperature(self.watts) - self.temperature
        self.temperature = self.temperature + degrees_to_go * self._settling
        self._recently_busy.append(self._busy)
        if self._sky:
            at = now // SUN_SECONDS if self._sky == "sudden" else now / SUN_SECONDS
            sun = float(np.interp(at, range(len(self._sun)), self._sun))
            full_sun_watts = max(self._clear_sky_budget - self._sunless_budget, 0)
            self.budget = self._sunless_budget + sun * full_sun_watts

    def throttle(self, number: int, cores: float) -> None:
        self._limits.setdefault(number, []).append(_CpuLimit(since=self._now, cores=cores))

    def cores_of(self, number: int, at: float) -> float:
        """What a running job used then."""
        _, start, job = self.running[number]
        wanted = job.use_after(at - start)
        for limit in reversed(self._limits.get(number, ())):
            if limit.since < at:
                return min(wanted, limit.cores)
        return wanted

    def settled_without(self, gone: Container[int]) -> Settled:
        """Where the present load would end up, less these jobs."""
        busy = np.minimum(self._pods_use(gone) + self._hidden_cores, self.cores)
        watts = self._watts_at(busy) + self._gpu_use(gone) * self._watts_per_gpu
        return Settled(watts=watts, temperature=self._steady_temperature(watts))

    def scrape(self) -> dict[str, Floats]:
        temperature = self._read_sensors()
        watts = self.watts * self._rng.normal(1, _METER_ERROR_SHARE, len(self.cores))
        steps = round(_CPU_RANGE_SECONDS / STEP)
        lately_busy = np.mean(list(self._recently_busy)[-steps:], axis=0)
        return {
            "cpu": 100 * lately_busy / self.cores,
            "gpus": self._busy_gpus,
            "cores": np.mean(self._recently_busy, axis=0),
            "temperature": temperature,
            "watts": watts,
        }

    def _read_sensors(self) -> Floats:
        """In whole degrees."""
        rng = self._rng
        size = len(self.cores)
        sensed = np.round(self.temperature + rng.normal(0, _SENSOR_ERROR_DEGREES, size))
        self._sensed = np.where(self._has("stuck"), self._sensed, sensed)
        jumps = self._has("jumps") & (rng.random(size) < faults.JUMP_CHANCE)
        drops_out = self._has("dropouts") & (rng.random(size) < faults.DROPOUT_CHANCE)
        temperature = self._sensed + np.where(jumps, faults.JUMP_DEGREES, 0)
        return np.where(drops_out, np.nan, temperature)

    def cores_by_job(self) -> dict[int, float]:
        """As rate() has it: a young job reads low, and a new one not at all."""
        ages = np.arange(0, _USAGE_RANGE_SECONDS, USE_SECONDS)
        times = (self._now - SCRAPE_SECONDS - ages).tolist()
        return {
            number: sum(self.cores_of(number, at) for at in times if at >= start) / len(times)
            for number, (_, start, _) in self.running.items()
            if self._now - start >= _SCRAPES_FOR_A_RATE * SCRAPE_SECONDS
        }

    def watts_by_job(self, metered: Floats) -> dict[int, float]:
        """A node's watts above idle are shared out by use, as Kepler does, errors and all."""
        per_core = (self._watts_at(self._busy) - self._curves[:, 0]) / self._busy
        error = metered / self.watts
        watts = {}
        for number, (node, start, job) in self.running.items():
            age = self._now - start
            if age >= SCRAPE_SECONDS:
                of_cores = self.cores_of(number, self._now) * per_core[node]
                of_gpus = job.gpu_use_after(age) * self._watts_per_gpu[node]
                watts[number] = (of_cores + of_gpus) * error[node]
        return watts

    @property
    def over_budget(self) -> float:
        """As a share of the budget that is furthest over. NaN without one."""
        shares = [self.watts.sum() / (self.budget or np.nan)]
        if self.site_budgets is not None:
            shares += list(np.bincount(self.site_of, self.watts) / self.site_budgets)
        return float(max(shares) - 1)

    @property
    def nodes_too_hot(self) -> int:
        """By the true values. Not those that are too hot idle."""
        is_too_hot = self.temperature > _TOO_HOT_DEGREES
        return int(np.count_nonzero(is_too_hot & self._can_be_cool))

    def _has(self, fault: str) -> Mask:
        """For a fault that strikes only some nodes."""
        has_struck = self._fault == fault and self._now >= faults.STRIKES_AT
        return self._is_faulty & has_struck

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
                gpus[node] += job.gpu_use_after(self._now - start)
        return gpus

    def _watts_at(self, busy: Floats) -> Floats:
        loads = zip(busy / self.cores, self._curves, strict=True)
        return np.array([np.interp(load, LOADS, curve) for load, curve in loads])

    def _measure_load(self) -> None:
        if self._fault == "lockstep" and self._now < 0:
            pods = np.zeros_like(self.cores)
            hidden = self.cores * self._lockstep_share()
        else:
            pods = self._pods_use()
            outside = np.where(self._has("outside"), faults.OUTSIDE_LOAD * self.cores, 0)
            hidden = self._usual_hidden_cores * (1 + self._drift) + outside
        self._hidden_cores = hidden
        self._busy: Floats = np.minimum(pods + hidden, self.cores)
        self._busy_gpus = self._gpu_use()
        self.watts = self._watts_at(self._busy) + self._busy_gpus * self._watts_per_gpu

        # On a saturated node, the pods and the hidden load are slowed alike.
        pods_cores = pods * self._busy / (pods + hidden)
        working = self._busy_gpus if self.gpus.any() else pods_cores
        self.work += STEP * working.sum()

    def _lockstep_share(self) -> float:
        if self._now == _BEFORE_THE_FIRST_STEP:
            return faults.LOCKSTEP_HIGH
        is_high = self._now % faults.LOCKSTEP_PERIOD < faults.LOCKSTEP_PERIOD / 2
        return faults.LOCKSTEP_HIGH if is_high else faults.LOCKSTEP_LOW

    def _steady_temperature(self, watts: Floats) -> Floats:
        air = self._ambient
        if self._fault == "warming":
            warming_for = max(self._now - faults.WARMING_BEGINS, 0)
            air = air + warming_for / faults.SECONDS_TO_WARM_A_DEGREE
        extra_heat = np.where(self._has("fan"), faults.FAN_EXTRA_HEAT, 0)
        steady: Floats = air + self._degrees_per_watt * (1 + extra_heat) * watts
        if self._fault == "throttling":
            rise = (steady - faults.THROTTLES_FROM_DEGREES) / faults.THROTTLING_DIVIDES_THE_RISE_BY
            return np.minimum(steady, faults.THROTTLES_FROM_DEGREES + rise)
        return steady
