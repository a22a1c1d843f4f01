"""Keeping recent readings, from which the accounts tell what has shown and what has paused."""

from collections.abc import Hashable, Sequence

import numpy as np

from scoring.config.view import View
from scoring.model.arrays import Floats, Mask
from scoring.model.ledger import Ledger
from scoring.model.publication import Measurements, Past

# This bounds the cost of a snapshot. By default it makes one reading for each quarter window.
_MOST_READINGS = 60


class PastReadings:
    def __init__(self, view: View) -> None:
        self._view = view
        self._times = np.zeros(0)
        self._past = Past(
            ages=np.zeros(0),
            values=np.zeros((0, *view.criteria.applies.shape)),
            budget_values=np.zeros((0, len(view.budgets.site_names) + 1)),
        )

    def note(self, view: View, measured: Measurements, ledger: Ledger, now: float) -> Past:
        """Keep these measurements if one is due, and tell them how old the last is."""
        if view is not self._view:
            self._realign(view)
        seconds = view.impact.past_seconds
        is_due = not len(self._times) or now - self._times[-1] >= seconds / _MOST_READINGS
        if is_due and seconds and view.impact.is_held.any():
            ledger.set_nodes(view.criteria.nodes)
            is_throttled = ledger.throttled_since(now - view.impact.default_window)
            self._add(measured, is_throttled, now, since=now - seconds)
        if len(self._times):
            measured.past_age = float(now - self._times[-1])
        return self._past

    def _add(self, measured: Measurements, is_throttled: Mask, now: float, since: float) -> None:
        """A reading that throttling has lowered would pass for a pause, so it is left out."""
        values = np.where(measured.is_fresh & ~is_throttled, measured.values, np.nan)
        budget_values = np.where(measured.budget_is_fresh, measured.budget_values, np.nan)
        budget_values[self._view.budgets.site_of[:, is_throttled]] = np.nan
        is_kept = self._times >= since
        self._times = np.append(self._times[is_kept], now)
        self._past = Past(
            ages=now - self._times,
            values=np.concatenate([self._past.values[is_kept], [values]]),
            budget_values=np.concatenate([self._past.budget_values[is_kept], [budget_values]]),
        )

    def _realign(self, view: View) -> None:
        """What has the same name and query keeps its readings."""
        old = self._view
        self._view = view
        values = _realigned(self._past.values, old.criteria.nodes, view.criteria.nodes, axis=2)
        self._past = Past(
            ages=self._past.ages,
            values=_realigned(values, _metric_keys(old), _metric_keys(view), axis=1),
            budget_values=_realigned(
                self._past.budget_values, _site_keys(old), _site_keys(view), axis=1
            ),
        )


def _metric_keys(view: View) -> list[Hashable]:
    metrics = view.config.args.node_metrics()
    return [
        (name, *(metric.query for other, metric in metrics if other == name))
        for name in view.criteria.metrics
    ]


def _site_keys(view: View) -> list[Hashable]:
    budgets = view.config.args.cluster_metrics
    return [*((key, budgets[key[0]].query) for key in view.budgets.site_keys), None]


def _realigned(
    values: Floats, old: Sequence[Hashable], new: Sequence[Hashable], axis: int
) -> Floats:
    """A new key's readings are NaN."""
    padding = [(0, 0)] * values.ndim
    padding[axis] = (0, 1)
    positions = {key: at for at, key in enumerate(old)}
    chosen = np.array([positions.get(key, len(old)) for key in new], dtype=np.int64)
    return np.pad(values, padding, constant_values=np.nan).take(chosen, axis=axis)
