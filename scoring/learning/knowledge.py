"""All that the estimator knows after a step. It is never changed, since other threads read it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scoring.config.view import View
from scoring.learning.drawn import Drawn
from scoring.learning.evidence import Template
from scoring.learning.metric_model import Estimate
from scoring.learning.watching import Watched
from scoring.model.arrays import Floats, Ints
from scoring.model.hardware import NO_CLASS
from scoring.model.impact import Uses

_NO_USES: Uses = {}


class RowKey(NamedTuple):
    is_budget: bool
    name: str


class Knowledge(NamedTuple):
    resources: list[str]
    class_numbers: Mapping[str, int]
    """Each hardware class's row in an estimate."""
    sizes: Floats
    """By class and resource: the size of the node that a budget's gains are for."""
    of_metrics: Mapping[str, Estimate] = {}
    of_budgets: Mapping[str, Estimate] = {}
    has_cpu_usage: bool = False
    past_the_foot: frozenset[str] = frozenset()
    """The lightly loaded nodes that are, on their power curves."""
    has_seen_a_start: bool = False
    uses: Uses = _NO_USES
    templates: Sequence[Template] = ()
    watched: Mapping[RowKey, Watched] = {}
    parts: Mapping[RowKey, Mapping[str, Drawn]] = {}
    """From each `podQuery`, by template."""

    def budget_sizes(self, class_of: Ints, own: Floats) -> Floats:
        """By resource and node: the amount that a budget's gain is for. `own` are the nodes'."""
        sizes = own.copy()
        is_known = class_of != NO_CLASS
        if is_known.any():
            has_resource = own[:, is_known] > 0
            sizes[:, is_known] = np.where(has_resource, self.sizes[class_of[is_known]].T, 0.0)
        return sizes

    def watched_rows(self, view: View) -> dict[int, Watched]:
        if self.resources != view.resources:
            return {}
        keys = enumerate(row_keys(view))
        return {row: self.watched[key] for row, key in keys if key in self.watched}


NOTHING = Knowledge(resources=[], class_numbers={}, sizes=np.zeros((0, 0)))


def row_keys(view: View) -> list[RowKey]:
    return [
        *(RowKey(is_budget=False, name=name) for name in view.criteria.metrics),
        *(RowKey(is_budget=True, name=name) for name in view.budgets.names),
    ]
