"""What the scorer publishes: criteria, impact and measurements. Matrices are metrics by nodes."""

import math
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import orjson

from scoring.model.arrays import Floats, Mask
from scoring.model.residents import counted_requests

CONTENT_TYPE = "application/vnd.berth.publication"


@dataclass(kw_only=True)
class _Versioned:
    version: str = field(default_factory=lambda: uuid.uuid4().hex)


@dataclass
class Criteria(_Versioned):
    """What nodes are judged by. It changes with the config or the fleet."""

    nodes: list[str]
    metrics: list[str]
    applies: Mask
    ideal: Floats
    worst: Floats
    weight: Floats
    rejects_missing: Mask
    capacity: Floats
    """Allocatable CPU and memory."""
    budgets: list[str]
    tolerances: Floats
    enforces_limits: bool
    ranks_by_metrics: bool
    cooldown: float
    preferences: dict[str, float]


@dataclass
class Impact(_Versioned):
    """What a pod adds to each metric and budget, and for how long. A window of 0 adds nothing."""

    resources: list[str]
    """The entries of a demand: pods, cpu, memory, and any other that has an impact."""
    on_metrics: Floats
    """One matrix for each entry of a demand."""
    windows: Floats
    on_budgets: Floats
    """Demand entries by budgets."""
    budget_windows: Floats
    default_window: float

    def demand(self, requests: Mapping[str, int]) -> Floats:
        counted = counted_requests(requests)
        return np.array([counted.get(name, 0) for name in self.resources], dtype=float)


@dataclass
class Measurements:
    """A missing value is NaN."""

    values: Floats
    is_out: Mask
    """Where the metric's query has failed for longer than `maxAge`."""
    frozen_for: Floats
    """How long a value has stood still because its query is failing."""
    budget_values: Floats
    budget_frozen_for: Floats
    outage: str | None
    """Why all pods must wait for Prometheus, if they must."""


class Publication(NamedTuple):
    criteria: Criteria
    impact: Impact
    measurements: Measurements

    def encode(self, known_versions: list[str]) -> bytes:
        """A line of JSON, then the arrays' raw bytes. The parts that the reader has stay out."""
        plain: dict[int, dict[str, Any]] = {}
        arrays, blobs = [], []
        for index, part in enumerate(self):
            if getattr(part, "version", None) not in known_versions:
                plain[index] = {}
                for name, value in vars(part).items():
                    if isinstance(value, np.ndarray):
                        arrays.append((index, name, value.dtype.str, value.shape))
                        blobs.append(value.tobytes())
                    else:
                        plain[index][name] = value
        return b"".join([orjson.dumps([list(plain.items()), arrays]), b"\n", *blobs])

    @classmethod
    def decode(cls, data: bytes, known: "Publication | None") -> "Publication":
        offset = data.index(b"\n") + 1
        plain, arrays = orjson.loads(data[:offset])
        sent = dict(plain)
        for index, name, dtype, shape in arrays:
            array = np.frombuffer(data, dtype, math.prod(shape), offset)
            sent[index][name] = array.reshape(shape).copy()
            offset += array.nbytes
        parts: list[Any] = list(known or [None] * 3)
        for index, fields in sent.items():
            parts[index] = (Criteria, Impact, Measurements)[index](**fields)
        return cls(*parts)
