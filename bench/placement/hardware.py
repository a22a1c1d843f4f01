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
USE_SECONDS = 30.0
SUN_SECONDS = 900.0
_SUN_READINGS = 17
_CHANCE_OF_CHANGE = 0.01


class Hardware(NamedTuple):
    name: str
    cores: int
    watts: Floats
    """At each of LOADS."""
    degrees_per_watt: float
    thermal_seconds: float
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
        return cls(tuple(curves), tuple(each / 100 for each in jobs))

    def with_skies(self, folder: Path) -> "Traits":
        """From 10:00 to 14:00, on the quarter of the days on which the output falls the most."""
        path = folder / "solar_15min.csv"
        watts = np.concatenate(numbers(path, ["ac_watts"]))
        starts = (at for at, [time] in enumerate(rows(path, ["time"])) if "T10:00" in time)
        days = [watts[at : at + _SUN_READINGS] for at in starts if at + _SUN_READINGS <= len(watts)]
        if not days:
            raise InputError(f"{path} has no day from T10:00 to T14:00. Add one, with ISO times.")
        days.sort(key=lambda day: np.minimum(np.diff(day), 0).sum())
        cloudy = np.clip(days[: len(days) // 4 + 1], 0, None) / np.max(days)
        return replace(self, skies=tuple(cloudy))

    def sun(self, rng: np.random.Generator) -> Floats:
        if self.skies:
            return self.skies[rng.integers(len(self.skies))]
        return np.where(rng.random(_SUN_READINGS) < 0.35, rng.uniform(0.2, 0.8, _SUN_READINGS), 0.9)

    def hardware(self, rng: np.random.Generator) -> list[Hardware]:
        kinds = []
        for name, cores in (("small", 4), ("medium", 8), ("large", 16)):
            if self.curves:
                shape = self.curves[rng.integers(len(self.curves))]
            else:
                idle = rng.uniform(0.15, 0.45)
                bend = rng.uniform(0.05, 0.65)
                shape = idle + (1 - idle) * ((1 - bend) * LOADS + bend * LOADS**3)
            watts = shape / shape[-1] * cores * rng.uniform(3, 14)
            rise = rng.uniform(60, 85)
            kinds.append(Hardware(name, cores, watts, rise / watts[-1], rng.uniform(15, 90)))
        return kinds

    def gpu_servers(self, rng: np.random.Generator) -> list[Hardware]:
        """One class. Its CPUs' curve is an ordinary server's, on top of what idle GPUs draw."""
        server = self.hardware(rng)[-1]
        cores = 64
        watts = server.watts * cores / server.cores + rng.uniform(500, 800)
        gpu_server = server._replace(
            name="gpu",
            cores=cores,
            watts=watts,
            degrees_per_watt=0.01,
            gpus=8,
            watts_per_gpu=rng.uniform(250, 600),
        )
        return [gpu_server]

    def use(self, rng: np.random.Generator, seconds: float) -> Floats:
        """One job's. A short measured one is repeated."""
        length = int(seconds // USE_SECONDS) + 1
        if self.jobs:
            return np.resize(self.jobs[rng.integers(len(self.jobs))], length)
        ranges = rng.choice([(0, 0.1), (0.1, 0.9), (0.9, 1)], length, p=[0.43, 0.23, 0.34])
        levels: Floats = rng.uniform(*ranges.T)
        changes = np.cumsum(rng.random(length) < _CHANCE_OF_CHANGE)
        return levels.take(changes, mode="clip")
