"""The simulated kinds of machine and of job: drawn from a model, or from measured files.

specpower_curves.csv  watts_0, watts_10 and so on to watts_100
surf_jobs_cpu.csv     cpu_percent_every_30s, separated by spaces
solar_15min.csv       time, ac_watts; only for shedding
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench.csv_files import numbers, rows
from runtime.errors import InputError
from scoring.model.arrays import Floats

LOADS = np.linspace(0, 1, 11)
"""The shares of a machine's cores at which its power is given, as in SPECpower."""
USE_SECONDS = 30.0
SUN_SECONDS = 900.0

# A pair is the least and the most of a uniform draw.
_CORES_BY_KIND = {"small": 4, "medium": 8, "large": 16}
_IDLE_SHARE_OF_FULL_POWER = (0.15, 0.45)
# How much of the power above idle goes with the cube of the load. The rest is linear.
_BEND = (0.05, 0.65)
_FULL_WATTS_PER_CORE = (3, 14)
_DEGREES_OVER_THE_AIR_AT_FULL_LOAD = (60, 85)
_THERMAL_SECONDS = (15, 90)

_GPU_SERVER_CORES = 64
_GPU_SERVER_GPUS = 8
_GPU_SERVER_DEGREES_PER_WATT = 0.01
_WATTS_OF_ALL_IDLE_GPUS = (500, 800)
_WATTS_PER_GPU = (250, 600)

# As in measured jobs, most use next to none of their request, or nearly all of it.
_CHANCE_BY_RANGE_OF_USE = {(0.0, 0.1): 0.43, (0.1, 0.9): 0.23, (0.9, 1.0): 0.34}
# Of a new level of use, every USE_SECONDS.
_CHANCE_OF_CHANGE = 0.01

# From 10:00 to 14:00, with both ends.
_SUN_READINGS = 17
_KEEPS_ONE_DAY_IN = 4
_CHANCE_OF_A_CLOUD = 0.35
# Shares of the clearest day's output.
_SUN_BEHIND_A_CLOUD = (0.2, 0.8)
_SUN_WITHOUT_A_CLOUD = 0.9


class Hardware(NamedTuple):
    name: str
    cores: int
    watts: Floats
    """At each of LOADS."""
    degrees_per_watt: float
    thermal_seconds: float
    """The time constant with which heat follows power."""
    gpus: int = 0
    watts_per_gpu: float = 0.0
    """Above idle, at full power."""

    @property
    def watts_per_core(self) -> float:
        """As the manual has it measured: from idle to full load."""
        return float(self.watts[-1] - self.watts[0]) / self.cores


@dataclass(frozen=True)
class Traits:
    curves: tuple[Floats, ...] = ()
    """Watts at each of LOADS. Only their shapes are used."""
    jobs: tuple[Floats, ...] = ()
    """Shares of the request, every USE_SECONDS."""
    skies: tuple[Floats, ...] = ()
    """Shares of the clearest day's output, every SUN_SECONDS."""

    @classmethod
    def read(cls, folder: Path) -> "Traits":
        columns = [f"watts_{round(100 * load)}" for load in LOADS]
        curves = numbers(folder / "specpower_curves.csv", columns)
        jobs = numbers(folder / "surf_jobs_cpu.csv", ["cpu_percent_every_30s"])
        return cls(curves=tuple(curves), jobs=tuple(percent / 100 for percent in jobs))

    def with_skies(self, folder: Path) -> "Traits":
        """From 10:00 to 14:00, on the quarter of the days on which the output falls the most."""
        path = folder / "solar_15min.csv"
        watts = np.concatenate(numbers(path, ["ac_watts"]))
        starts = (at for at, [time] in enumerate(rows(path, ["time"])) if "T10:00" in time)
        days = [watts[at : at + _SUN_READINGS] for at in starts if at + _SUN_READINGS <= len(watts)]
        if not days:
            raise InputError(f"{path} has no day from T10:00 to T14:00. Add one, with ISO times.")
        days.sort(key=lambda day: np.minimum(np.diff(day), 0).sum())
        kept = len(days) // _KEEPS_ONE_DAY_IN + 1
        cloudy = np.clip(days[:kept], 0, None) / np.max(days)
        return replace(self, skies=tuple(cloudy))

    def sun(self, rng: np.random.Generator) -> Floats:
        if self.skies:
            return self.skies[rng.integers(len(self.skies))]
        is_cloudy = rng.random(_SUN_READINGS) < _CHANCE_OF_A_CLOUD
        dimmed = rng.uniform(*_SUN_BEHIND_A_CLOUD, _SUN_READINGS)
        return np.where(is_cloudy, dimmed, _SUN_WITHOUT_A_CLOUD)

    def hardware(self, rng: np.random.Generator) -> list[Hardware]:
        kinds = []
        for name, cores in _CORES_BY_KIND.items():
            shape = self._curve(rng)
            watts = shape / shape[-1] * cores * rng.uniform(*_FULL_WATTS_PER_CORE)
            rise = rng.uniform(*_DEGREES_OVER_THE_AIR_AT_FULL_LOAD)
            kind = Hardware(
                name=name,
                cores=cores,
                watts=watts,
                degrees_per_watt=rise / watts[-1],
                thermal_seconds=rng.uniform(*_THERMAL_SECONDS),
            )
            kinds.append(kind)
        return kinds

    def _curve(self, rng: np.random.Generator) -> Floats:
        """Power at each of LOADS, in any unit."""
        if self.curves:
            return self.curves[rng.integers(len(self.curves))]
        idle = rng.uniform(*_IDLE_SHARE_OF_FULL_POWER)
        bend = rng.uniform(*_BEND)
        return idle + (1 - idle) * ((1 - bend) * LOADS + bend * LOADS**3)

    def gpu_servers(self, rng: np.random.Generator) -> list[Hardware]:
        """One class. Its CPUs' curve is an ordinary server's, on top of what idle GPUs draw."""
        server = self.hardware(rng)[-1]
        cpu_watts = server.watts * _GPU_SERVER_CORES / server.cores
        gpu_server = server._replace(
            name="gpu",
            cores=_GPU_SERVER_CORES,
            watts=cpu_watts + rng.uniform(*_WATTS_OF_ALL_IDLE_GPUS),
            degrees_per_watt=_GPU_SERVER_DEGREES_PER_WATT,
            gpus=_GPU_SERVER_GPUS,
            watts_per_gpu=rng.uniform(*_WATTS_PER_GPU),
        )
        return [gpu_server]

    def use(self, rng: np.random.Generator, seconds: float) -> Floats:
        """One job's. A short measured one is repeated."""
        length = int(seconds // USE_SECONDS) + 1
        if self.jobs:
            return np.resize(self.jobs[rng.integers(len(self.jobs))], length)
        chances = list(_CHANCE_BY_RANGE_OF_USE.values())
        ranges = rng.choice(list(_CHANCE_BY_RANGE_OF_USE), length, p=chances)
        levels: Floats = rng.uniform(*ranges.T)
        changes = np.cumsum(rng.random(length) < _CHANCE_OF_CHANGE)
        return levels.take(changes, mode="clip")
