"""What pods add to metrics and budgets: the impact of each resource, and each template's habit."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from kube.resources import is_device
from scoring.model.arrays import Floats, Mask
from scoring.model.versions import Versioned

Uses = dict[str, dict[str, int]]
"""By workload and resource: what its pods have been seen to use, where they request less."""

# Every demand begins with these entries.
BASIC_RESOURCES = ("pods", "cpu", "memory")
CPU_AND_MEMORY = slice(1, 3)
CPU_ENTRY = 1
# Where some row has a `podQuery`, this entry is an amount in the row's own unit.
OWN_UNIT = "podQuery"
# Where some row is learnt, this entry counts the devices that have no entry of their own.
OTHER_DEVICES = "otherDevices"
# A pod that asks for more is asking for a size or a share of one, such as a GPU's MiB.
_MOST_IN_A_REQUEST = 16
_PAST_WARM_UPS = 1.5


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
    guessed_devices: list[int] = field(default_factory=list)
    """The entries that a learnt budget charges by a guess, since nothing is learnt of them."""

    def entries_of(self, amounts: Mapping[str, int]) -> Floats:
        """By entry of a demand, from amounts by resource."""
        others = (name for name in amounts if is_device(name) and name not in self.resources)
        counts = (amounts[name] if amounts[name] <= _MOST_IN_A_REQUEST else 1 for name in others)
        with_others = {**amounts, OTHER_DEVICES: sum(counts)}
        return np.array([with_others.get(name, 0) for name in self.resources], dtype=float)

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
    def for_shedding(self) -> Floats:
        """As `on_rows`, without those guesses. Such a device may draw nothing at all."""
        on_rows = self.on_rows.copy()
        for entry in self.guessed_devices:
            on_rows[entry, self.is_learnt] = 0
        return on_rows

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
