"""Nodes' power meters as Prometheus has them, with a fault that comes and goes at random."""

from typing import NamedTuple

import numpy as np

from scoring.model.arrays import Floats, Mask

_FAULTS_OF_SOME = ("vanishes", "stops", "reads 0", "repeats itself", "overflows", "scraped twice")
_SLOW = "all are slow, and freeze"
_FAULTS_OF_ALL = ("all stop", "all read 0", "all repeat themselves", _SLOW)
METER_FAULTS = (*_FAULTS_OF_SOME, *_FAULTS_OF_ALL)
# A slow meter takes a new value this seldom, however often it is scraped.
_SLOW_SECONDS = 48.0
# Prometheus goes on giving a series' last sample for this long.
_LOOKBACK_SECONDS = 300.0
# An unsigned 32-bit count of milliwatts, at its largest.
_OVERFLOW_WATTS = (2**32 - 1) / 1000
# The least and the most seconds.
_BEGINS = (30.0, 1200.0)
_LASTS = (120.0, 900.0)
_SHARE_STRUCK = 0.25


class Sample(NamedTuple):
    node: int
    job: str
    """Prometheus' scrape job."""
    watts: float
    at: float


class Meters:
    def __init__(self, nodes: int, fault: str | None, rng: np.random.Generator) -> None:
        self._fault = fault
        self._begins = rng.uniform(*_BEGINS)
        self._ends = self._begins + rng.uniform(*_LASTS)
        self._is_struck: Mask = rng.permutation(nodes) < _SHARE_STRUCK * nodes
        if fault in _FAULTS_OF_ALL:
            self._is_struck[:] = True
        self._last_true: dict[int, Sample] = {}

    def scrape(self, watts: Floats, now: float) -> list[Sample]:
        samples = []
        for node, value in enumerate(watts.tolist()):
            true = Sample(node=node, job="nodes", watts=value, at=now)
            is_faulty = self._begins <= now < self._ends and self._is_struck[node]
            if is_faulty or (self._fault == _SLOW and now % _SLOW_SECONDS):
                samples += self._spoilt(true, self._last_true.get(node, true))
            else:
                self._last_true[node] = true
                samples.append(true)
        return samples

    def _spoilt(self, true: Sample, last: Sample) -> list[Sample]:
        match self._fault:
            case "vanishes":
                return []
            case "stops" | "all stop":
                return [last] if true.at - last.at < _LOOKBACK_SECONDS else []
            case "reads 0" | "all read 0":
                return [true._replace(watts=0.0)]
            case "repeats itself" | "all repeat themselves" | "all are slow, and freeze":
                return [true._replace(watts=last.watts)]
            case "overflows":
                return [true._replace(watts=_OVERFLOW_WATTS)]
            case "scraped twice":
                return [true, true._replace(job="again")]
        return [true]
