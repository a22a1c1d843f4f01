"""What the scorer publishes: criteria, budgets, impact, responses to a breach, and measurements.

Matrices are metrics by nodes, unless they say otherwise.
"""

import dataclasses
import functools
import io
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import orjson

from scoring.model.arrays import Floats, Ints, Mask
from scoring.model.pod_info import Uses, counted_requests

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
    is_limit: Mask
    """Where `worst` refuses a node. Elsewhere a value past it counts as `worst`."""
    rejects_missing: Mask
    allocatable: Floats
    """CPU and memory."""
    enforces_limits: bool
    ranks_by_metrics: bool
    cooldown: float
    preferences: dict[str, float]

    @functools.cached_property
    def columns(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.nodes)}


@dataclass
class Budgets(_Versioned):
    """An array by site has one more entry than there are sites, which stands for no site."""

    names: list[str]
    site_of: Ints
    """Budgets by nodes."""
    site_rows: Ints
    site_names: list[str | None]
    """Each site's budget, and its name if that has a topology."""
    fixed_tolerances: Floats
    """NaN where a query gives it."""
    exempt_priorities: Floats
    max_waits: Floats
    pod_selectors: list[dict[str, str]]

    def covers(self, row: int) -> Mask:
        """The nodes that are at one of this budget's sites."""
        is_covered: Mask = self.site_of[row] < len(self.site_names)
        return is_covered

    @functools.cached_property
    def site_keys(self) -> list[tuple[str, str]]:
        return [
            (self.names[row], name or "")
            for row, name in zip(self.site_rows, self.site_names, strict=True)
        ]


@dataclass
class Impact(_Versioned):
    """What a pod adds to each metric and budget, and for how long. A window of 0 adds nothing."""

    resources: list[str]
    """The entries of a demand: pods, cpu, memory, and any other that has an impact."""
    on_metrics: Floats
    """One matrix for each entry of a demand."""
    windows: Floats
    on_budgets: Floats
    budget_windows: Floats
    """These two are the same, with budgets in place of metrics."""
    default_window: float
    likely_on_metrics: Floats | None = None
    likely_on_budgets: Floats | None = None
    """Learnt impact errs high. These are the same without its doubt."""
    uses: Uses = field(default_factory=dict)

    @functools.cached_property
    def matters(self) -> Mask:
        """The entries of a demand that have any impact."""
        return np.logical_or(self.on_metrics.any(axis=(1, 2)), self.on_budgets.any(axis=(1, 2)))

    @functools.cached_property
    def moves(self) -> Mask:
        """The metrics on which any demand has an impact."""
        impacts = (each for each in (self.on_metrics, self.likely_on_metrics) if each is not None)
        moves: Mask = np.logical_or.reduce([each.any(axis=(0, 2)) for each in impacts])
        return moves

    def demand(self, requests: Mapping[str, int], workload: str = "") -> Floats:
        counted = counted_requests(requests, self.uses.get(workload))
        return np.array([counted.get(name, 0) for name in self.resources], dtype=float)


class Action(IntEnum):
    IGNORE = 0
    REPORT = 1
    EVICT = 2


@dataclass
class Responses(_Versioned):
    """Each response is a pair: an action, and how long a breach must last first."""

    to_limits: Floats
    to_budgets: Floats
    evictions_per_minute: int
    scrape_interval: float

    @functools.cached_property
    def evicts(self) -> bool:
        return any(
            (each[..., 0] == Action.EVICT).any() for each in (self.to_limits, self.to_budgets)
        )


@dataclass
class PodUsage(_Versioned):
    cores: dict[str, float]
    """By `namespace/name`. Empty unless the latest reply was whole, and came in time."""


@dataclass
class Measurements:
    """A missing value is NaN."""

    values: Floats
    is_out: Mask
    """Where the metric's query has failed for longer than `maxAge`."""
    frozen_for: Floats
    """How long a value has stood still because its query is failing."""
    is_fresh: Mask
    """Where the latest reply was whole, and came in time."""
    budget_values: Floats
    tolerances: Floats
    is_whole: Mask
    """These are by site. Where a value, or a tolerance, is not whole, it can only refuse."""
    budget_is_out: Mask
    """Where pods must wait for lack of a value."""
    budget_is_fresh: Mask
    """By site: where that is so of both its value and its tolerance."""
    budget_frozen_for: Floats
    outage: str | None
    """Why all pods must wait for Prometheus, if they must."""


class Publication(NamedTuple):
    criteria: Criteria
    impact: Impact
    measurements: Measurements
    budgets: Budgets
    responses: Responses
    pod_usage: PodUsage

    @property
    def versions(self) -> list[str]:
        return [part.version for part in self if isinstance(part, _Versioned)]

    def encode(self, known: list[str]) -> bytes:
        """A line of JSON, then the arrays' raw bytes. The parts that the reader has stay out."""
        sent = [
            (at, {each.name: getattr(part, each.name) for each in dataclasses.fields(part)})
            for at, part in enumerate(list[Any](self))
            if getattr(part, "version", None) not in known
        ]
        arrays: list[Any] = []

        def describe(array: Any) -> dict[str, Any]:
            arrays.append(array.tobytes())
            return {"dtype": array.dtype.str, "shape": array.shape}

        return b"".join([orjson.dumps(sent, default=describe), b"\n", *arrays])

    @classmethod
    def decode(cls, data: bytes, known: "Publication | None") -> "Publication":
        stream = io.BytesIO(data)
        parts: list[Any] = list(known or [None] * len(cls._fields))
        for at, fields in orjson.loads(stream.readline()):
            for name, value in fields.items():
                if isinstance(value, dict) and isinstance(value.get("shape"), list):
                    fields[name] = np.empty(**value)
                    stream.readinto(fields[name])
            parts[at] = (Criteria, Impact, Measurements, Budgets, Responses, PodUsage)[at](**fields)
        return cls(*parts)
