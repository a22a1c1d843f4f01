"""What the scorer publishes: the config as arrays, what it has learnt, and its measurements.

Matrices are metrics by nodes, unless they say otherwise. A node's position is its *column*.
Where metrics and budgets are listed together, each is a *row*, and the metrics come first.
"""

import functools
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from kube.objects import Json
from kube.selectors import Requirements, label_selector
from scoring.model.arrays import Floats, Ints, Mask
from scoring.model.impact import Habits, Impact
from scoring.model.versions import Versioned

SiteKey = tuple[str, str]
"""A budget's name, and a site's. The one site of a budget without a topology has none."""


@dataclass
class Criteria(Versioned):
    """What nodes are judged by. It changes with the config or the fleet."""

    nodes: list[str]
    metrics: list[str]
    units: list[str]
    """By metric. Empty where it is not known."""
    applies: Mask
    ideal: Floats
    worst: Floats
    weight: Floats
    is_limit: Mask
    """Where `worst` refuses a node. Elsewhere a value past it counts as `worst`."""
    rejects_missing: Mask
    allocatable: Floats
    """Millicores and bytes of memory, by node."""
    ranks_by_metrics: bool
    cooldown: float
    """Seconds to wait after each bind."""
    preferences: dict[str, float]
    """Weights of Kubernetes' soft rules by name, beside the ranking's 1."""

    @functools.cached_property
    def columns(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.nodes)}

    @functools.cached_property
    def sign(self) -> Floats:
        """-1 where higher is better. Multiplied by this, every value is worse as it rises."""
        sign: Floats = np.sign(self.worst - self.ideal)
        return sign

    @functools.cached_property
    def span(self) -> Floats:
        """The distance from ideal to worst."""
        span: Floats = np.abs(self.worst - self.ideal)
        return span

    def with_own_sign(self, term: Floats) -> Floats:
        """An account's term as users see it. Adding zero turns a negated -0.0 into 0.0."""
        return self.sign * term + 0.0


class Selectors(NamedTuple):
    """A budget's."""

    pods: Requirements
    namespaces: Requirements
    nodes: Requirements


@dataclass
class Budgets(Versioned):
    """The budgets and their sites, which are numbered through all budgets.

    An array by site has one more entry than there are sites. The last is `no_site`.
    """

    names: list[str]
    units: list[str]
    """By budget. Empty where it is not known."""
    site_of: Ints
    """Budgets by nodes."""
    site_rows: Ints
    """Each site's budget."""
    site_names: list[str | None]
    """None for the one site of a budget without a topology."""
    fixed_tolerances: Floats
    """By budget, as are the rest. NaN where a query or a curtailment moves the tolerance."""
    written_tolerances: Floats
    """NaN where the config has none."""
    exempt_priorities: Floats
    max_waits: Floats
    pod_selectors: list[Json]
    namespace_selectors: list[Json]
    node_selectors: list[Json]
    topology_keys: list[str | None]
    shares: list[dict[str, float]]
    """Weights by namespace. Empty for a budget that is not shared out."""

    @functools.cached_property
    def selectors(self) -> list[Selectors]:
        written = zip(
            self.pod_selectors, self.namespace_selectors, self.node_selectors, strict=True
        )
        return [Selectors(*(label_selector(each) or () for each in three)) for three in written]

    def weight_of(self, namespace: str, row: int) -> float:
        shares = self.shares[row]
        return shares.get(namespace) or shares.get("*") or 1.0

    @functools.cached_property
    def no_site(self) -> int:
        """What `site_of` has for a node that the budget does not cover."""
        return len(self.site_names)

    def coverage(self) -> Mask:
        """Budgets by nodes: whether the node is at one of the budget's sites."""
        is_covered: Mask = self.site_of != self.no_site
        return is_covered

    def covers(self, row: int) -> Mask:
        """The same for one budget."""
        is_covered: Mask = self.site_of[row] != self.no_site
        return is_covered

    def sites_of(self, row: int) -> Ints:
        return np.flatnonzero(self.site_rows == row)

    @functools.cached_property
    def site_keys(self) -> list[SiteKey]:
        return [
            (self.names[row], name or "")
            for row, name in zip(self.site_rows, self.site_names, strict=True)
        ]

    @functools.cached_property
    def site_numbers(self) -> dict[SiteKey, int]:
        return {key: site for site, key in enumerate(self.site_keys)}


@dataclass
class Past(Versioned):
    """Recent readings, the oldest first. One that was not fresh and whole is NaN."""

    ages: Floats
    """Seconds before the last of them."""
    values: Floats
    """Times by metrics by nodes."""
    budget_values: Floats
    """Times by sites."""


class OnBreach(IntEnum):
    """A ladder. Each does all that the one before it does."""

    IGNORE = 0
    REPORT = 1
    THROTTLE = 2
    EVICT = 3


@dataclass
class Responses(Versioned):
    """What is done where a limit or a tolerance is passed."""

    on_limit: Ints
    limit_breach_for: Floats
    """An `OnBreach`, and the seconds that a breach must last first."""
    on_budget: Ints
    budget_breach_for: Floats
    """These two are the same, by budget."""
    evictions_per_minute: int
    scrape_interval: float

    @functools.cached_property
    def highest(self) -> OnBreach:
        return OnBreach(max(each.max(initial=0) for each in (self.on_limit, self.on_budget)))

    @property
    def throttles(self) -> bool:
        return self.highest >= OnBreach.THROTTLE

    @property
    def evicts(self) -> bool:
        return self.highest >= OnBreach.EVICT


@dataclass
class PodUsage(Versioned):
    cores: dict[str, float]
    """By `namespace/name`. Empty unless the latest reply was whole, and came in time."""
    parts: list[dict[str, float]]
    """The same for each row, from its `podQuery`."""
    core_dips: dict[str, float]
    part_dips: list[dict[str, float]]
    """These two have only the pods that have paused: how far each is below its recent peak."""


@dataclass
class Measurements:
    """A missing value is NaN."""

    values: Floats
    is_out: Mask
    """Where the metric's query has failed for longer than `maxAge`."""
    frozen_for: Floats
    """Seconds for which a value has stood still because its query is failing."""
    is_fresh: Mask
    """Where the latest reply was whole, and came in time."""
    failing_metric: str | None
    """A metric that is out, and without which all pods must wait."""

    budget_values: Floats
    """By site, as are the next five."""
    tolerances: Floats
    value_is_whole: Mask
    tolerance_is_whole: Mask
    """What is known only in part can refuse a pod, but never admit one."""
    budget_is_out: Mask
    """Where pods must wait for lack of a value."""
    budget_is_fresh: Mask
    """Where both the value and the tolerance are."""
    budget_frozen_for: Floats
    """By budget."""
    budget_surplus: Floats
    """By site: how much of its value's excess rests on meters that are silent. None is shed."""
    budget_unseen_for: Floats
    """Budgets by nodes: seconds since the value last showed that node's load, or 0 if it does."""
    budget_is_silent: Mask
    """The same, where that is not merely the wait for the next scrape."""
    budget_unmoved_for: Floats
    """The same shape: seconds for which a steady meter has stood still over pods that are new."""

    next_cut: Floats
    next_cut_in: Floats
    """By site: how far curtailments will soon lower the tolerance, and the seconds to the first."""

    cores_used: Floats
    """By node."""
    past_age: float = 0.0
    """Seconds since the last of the past readings."""

    @property
    def site_spans(self) -> Floats:
        """The size of what each site deals in."""
        spans: Floats = np.fmax(np.fmax(np.abs(self.tolerances), np.abs(self.budget_values)), 0.0)
        return spans


class Meters(NamedTuple):
    """The nodes' own meters under one budget's sum, by node. Only learning reads them."""

    has_one: Mask
    values: Floats
    """NaN where there is none, or it is at fault."""


class Publication(NamedTuple):
    criteria: Criteria
    impact: Impact
    measurements: Measurements
    budgets: Budgets
    responses: Responses
    pod_usage: PodUsage
    habits: Habits
    past: Past

    def without_names(self) -> "Publication":
        """Of pods and workloads. Its reader charges pods by their requests."""
        nothing: list[dict[str, float]] = [{} for _ in self.pod_usage.parts]
        version = f"without names, of {self.criteria.version}"
        usage = PodUsage(cores={}, parts=nothing, core_dips={}, part_dips=nothing, version=version)
        return self._replace(pod_usage=usage, habits=Habits(version="without names"))
