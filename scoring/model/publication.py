"""What the scorer publishes: the config as arrays, what it has learnt, and its measurements.

Matrices are metrics by nodes, unless they say otherwise. A node's position is its *column*.
Where metrics and budgets are listed together, each is a *row*, and the metrics come first.
"""

import functools
import uuid
from dataclasses import dataclass, field, fields
from enum import IntEnum
from typing import Any, NamedTuple, Self

import numpy as np

from kube.objects import Json
from kube.selectors import Requirements, label_selector
from scoring.model.arrays import Floats, Ints, Mask

Uses = dict[str, dict[str, int]]
"""By workload and resource: what its pods have been seen to use, where they request less."""

SiteKey = tuple[str, str]
"""A budget's name, and a site's. The one site of a budget without a topology has none."""

# Every demand begins with these entries.
BASIC_RESOURCES = ("pods", "cpu", "memory")
CPU_AND_MEMORY = slice(1, 3)
CPU_ENTRY = 1
# Where some row has a `podQuery`, this entry is an amount in the row's own unit.
OWN_UNIT = "podQuery"
_PAST_WARM_UPS = 1.5


@dataclass(kw_only=True)
class Versioned:
    """A part that seldom changes, and so is sent only to a reader that lacks this version."""

    version: str = field(default_factory=lambda: uuid.uuid4().hex)

    def unless_the_same_as(self, last: Self | None) -> Self:
        """A new version has every reader work out again all that rests on it."""
        if last is None:
            return self
        names = (each.name for each in fields(self) if each.name != "version")
        is_the_same = all(_are_equal(getattr(self, name), getattr(last, name)) for name in names)
        return last if is_the_same else self


def _are_equal(one: Any, other: Any) -> bool:
    if isinstance(one, np.ndarray) or isinstance(other, np.ndarray):
        return np.array_equal(one, other)
    return bool(one == other)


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
class Impact(Versioned):
    """What a pod adds to each metric and budget, and for how long. A window of 0 adds nothing."""

    resources: list[str]
    """The entries of a demand: the basic resources, and any other that has an impact."""
    on_metrics: Floats
    """Resources by metrics by nodes: for one pod, millicore, byte or device."""
    windows: Floats
    """Seconds for which a started pod is in flight."""
    on_budgets: Floats
    budget_windows: Floats
    """These two are the same, with budgets in place of metrics."""
    default_window: float
    warm_up: float
    """The longest that a started pod is waited for to show its load."""
    is_held: Mask
    """By row, as are the next two: whether it is a budget or a limit, and pods move it."""
    is_learnt: Mask
    is_per_core_used: Mask
    """Elsewhere its figure for CPU was learnt from requests, and says nothing of a core in use."""
    covers_the_pod: Mask
    """Resources by rows: where a device's figure includes the CPU and memory that go with it."""
    guess_over_figure: Floats
    """Rows by resources: the first guess over a figure that was learnt from requests, or else 1."""
    first_window_margins: Floats
    """By row: what a new pod's charge is multiplied by, as a wave may draw more than the last."""
    likely_on_metrics: Floats | None = None
    likely_on_budgets: Floats | None = None
    """Learnt impact errs high. These are the same without its doubt, or None if none is learnt."""
    past_the_foot: list[str] = field(default_factory=list)
    """The lightly loaded nodes that are past the steep start of their power curves."""
    flattening: Floats | None = None
    """Rows by nodes: the share of the figure for CPU that holds for load which is added there."""

    @property
    def past_seconds(self) -> float:
        """How far back past readings go: to before the start of any pod that is waited for."""
        return _PAST_WARM_UPS * self.warm_up

    @functools.cached_property
    def for_an_unknown_revision(self) -> "Multiples":
        charged = self.guess_over_figure
        return Multiples(charged=charged, likely=np.ones_like(charged))

    @functools.cached_property
    def metric_rows(self) -> slice:
        return slice(len(self.windows))

    @functools.cached_property
    def budget_rows(self) -> slice:
        return slice(len(self.windows), None)

    def is_budget(self, row: int) -> bool:
        return row >= len(self.windows)

    @functools.cached_property
    def on_rows(self) -> Floats:
        return np.concatenate([self.on_metrics, self.on_budgets], axis=1)

    @functools.cached_property
    def for_added_load(self) -> Floats:
        """As `on_rows`, which is for a load that may have climbed the foot of its node's curve."""
        if self.flattening is None:
            return self.on_rows
        on_rows = self.on_rows.copy()
        on_rows[CPU_ENTRY] *= self.flattening
        return on_rows

    @functools.cached_property
    def added_on_metrics(self) -> Floats:
        if self.flattening is None:
            return self.on_metrics
        return self.for_added_load[:, self.metric_rows]

    @functools.cached_property
    def added_on_budgets(self) -> Floats:
        if self.flattening is None:
            return self.on_budgets
        return self.for_added_load[:, self.budget_rows]

    @functools.cached_property
    def likely_on_rows(self) -> Floats:
        if self.likely_on_metrics is None or self.likely_on_budgets is None:
            return self.on_rows
        return np.concatenate([self.likely_on_metrics, self.likely_on_budgets], axis=1)

    @functools.cached_property
    def highest_on_budgets(self) -> Floats:
        """Budgets by resources: on any node, and at least 0."""
        highest: Floats = self.on_budgets.max(axis=2, initial=0.0).T.copy()
        return highest

    @functools.cached_property
    def what_matters(self) -> str:
        """The resources, and which of them have any impact."""
        return f"{self.resources} {self.matters.tolist()}"

    @functools.cached_property
    def has_any(self) -> bool:
        return bool(self.matters.any())

    @functools.cached_property
    def matters(self) -> Mask:
        """By resource: whether it has any impact."""
        return np.logical_or(self.on_metrics.any(axis=(1, 2)), self.on_budgets.any(axis=(1, 2)))

    @functools.cached_property
    def moves(self) -> Mask:
        """By metric: whether any pod has an impact on it."""
        moves: Mask = np.logical_or.reduce(self.on_metrics, axis=(0, 2))
        if self.likely_on_metrics is not None:
            moves |= self.likely_on_metrics.any(axis=(0, 2))
        return moves


class Multiples(NamedTuple):
    """Of its requests: what a new workload is charged, and is likely to use, for its revision."""

    charged: Floats
    likely: Floats


@dataclass
class Habits(Versioned):
    """What the pods of each template have been seen to do. `draw.py` says what the figures mean."""

    templates: list[str] = field(default_factory=list)
    figures: Floats = field(default_factory=lambda: np.zeros(0))
    """Templates by lasting, likely, least and most, by rows, by resources."""
    took: Floats = field(default_factory=lambda: np.zeros(0))
    """Templates by rows."""
    is_doubted: Mask = field(default_factory=lambda: np.zeros(0, dtype=bool))
    """By template: too few of its pods have been seen to bear its requests out."""
    revisions: list[str] = field(default_factory=list)
    multiples: Floats = field(default_factory=lambda: np.zeros(0))
    """Those revisions by the fields of `Multiples`, by rows, by resources."""
    uses: Uses = field(default_factory=dict)

    @functools.cached_property
    def positions(self) -> dict[str, int]:
        return {template: at for at, template in enumerate(self.templates)}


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
