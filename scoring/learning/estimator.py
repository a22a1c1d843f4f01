"""Feeding the learner: a config's measurements and the nodes' use, one step at a time."""

import re
from collections.abc import Hashable, Sequence

import numpy as np

from runtime.durations import parse_duration
from scoring.config.schema import Config
from scoring.config.view import View
from scoring.learning.bounds import CPU, first_guess
from scoring.learning.charges import NOTHING, Knowledge, site_spans
from scoring.learning.learner import Learner, Use
from scoring.learning.metric_models import Readings
from scoring.learning.signals import Carried
from scoring.learning.workloads import Workloads
from scoring.model.arrays import Floats, Ints, Mask, ratio
from scoring.model.hardware import MOST_CLASSES, slots_by_node, with_slots_for
from scoring.model.ledger import Running
from scoring.model.publication import Measurements

HISTORY_WINDOWS = 60
# A node whose usage has been missing for this many windows goes back to its requests.
_GAP_WINDOWS = 10
_AVERAGED = re.compile(r"\b(?:rate|increase|avg_over_time)\s*\(.*?\[\s*((?:\d+(?:ms|[smh]))+)")


def _terms_of(view: View) -> Hashable:
    """What has been learnt stands for as long as these do."""
    return terms_of_config(view.config), *view.resources


def terms_of_config(config: Config) -> Hashable:
    args = config.args
    metrics = ((name, m.query, m.worst > m.ideal) for name, m in args.node_metrics())
    budgets = ((name, b.query, b.topology_key) for name, b in args.cluster_metrics.items())
    usage = args.in_flight.queries().items()
    return *metrics, *budgets, *usage, args.in_flight.window, args.scrape_interval


class Estimator:
    def __init__(self, view: View) -> None:
        config = view.config
        window, usage = config.args.in_flight.window, config.args.in_flight.queries()
        self._terms, self.step = _terms_of(view), max(config.args.scrape_interval, window / 4)
        self.knowledge, resources = NOTHING, view.resources
        ranges = [round(_range_of(usage.get(name, "")) / self.step) for name in resources]
        self._learner = Learner(window / self.step, ranges)
        self._workloads = Workloads(resources, max(ranges) + 2, self.step, HISTORY_WINDOWS * window)
        self.looks_back = self._workloads.span
        self._longest_gap = _GAP_WINDOWS * window
        self._measured_at, self._first_requests = Carried(), Carried()
        self._view: View | None = None
        self._sizes = np.zeros((0, len(resources)))

    def observe(
        self, now: float, view: View, measured: Measurements, usage: Floats, running: Running | None
    ) -> Knowledge:
        """`usage` is by resource and node, in cores, GiB or devices. History has no `running`."""
        if not view.fleet.nodes:
            return self.knowledge
        if view is not self._view:
            self._set_view(view)
        nodes, resources = view.criteria.nodes, view.resources
        used = np.where(is_plausible(usage, view), usage * view.units, np.nan)
        measured_at = self._measured_at.update(
            nodes, used, lambda last: np.where(np.isfinite(used), now, last)
        )
        is_measured = now - measured_at <= self._longest_gap
        amounts = np.where(is_measured, used, self._stand_ins(nodes, running))
        use = Use(ratio(amounts, view.sizes * view.units), is_measured)
        readings = _readings(view, measured, self._sizes, self._hardware_classes)
        estimates = self._learner.observe(nodes, self._hardware_classes, use, readings)
        if running:
            self._workloads.observe(now, nodes, used, running.pods, running.started)
        self.knowledge = Knowledge(
            resources, self._slots, self._sizes, estimates, self._workloads.uses
        )
        return self.knowledge

    def fits(self, view: View) -> bool:
        """Not if kinds share a slot only because others have come and gone."""
        is_crowded = len(self.knowledge.slots) > MOST_CLASSES >= 2 * len(set(view.hardware_classes))
        return _terms_of(view) == self._terms and not is_crowded

    def _stand_ins(self, nodes: Sequence[str], running: Running | None) -> Floats:
        """History shows no requests. There CPU is not known, and the rest is taken to stand still.

        So the rest counts from when it was first seen, and makes no jump where history ends.
        """
        is_cpu = (np.arange(self._sizes.shape[1]) == CPU)[:, np.newaxis]
        if running is None:
            return np.where(is_cpu, np.nan, 0.0)
        requests = running.requests
        first = self._first_requests.update(
            nodes, requests, lambda first: np.where(np.isnan(first), requests, first)
        )
        return np.where(is_cpu, requests, requests - first)

    def _set_view(self, view: View) -> None:
        self._view, self._slots = view, with_slots_for(view.hardware_classes, self.knowledge.slots)
        self._hardware_classes = slots_by_node(view.hardware_classes, self._slots)
        firsts = (
            np.argmax(self._hardware_classes == slot)
            for slot in range(len(self._sizes), self._hardware_classes.max() + 1)
        )
        self._sizes = np.vstack([self._sizes, *(view.sizes[:, node] for node in firsts)])
        self._sizes[self._sizes == 0] = 1


def is_plausible(usage: Floats, view: View) -> Mask:
    return (usage >= 0) & (usage <= 1.5 * view.sizes)


def _range_of(query: str) -> float:
    return max(map(parse_duration, _AVERAGED.findall(query)), default=0.0)


def _readings(
    view: View, measured: Measurements, sizes: Floats, hardware_classes: Ints
) -> dict[str, Readings]:
    """Values that are stale or partial count as missing."""
    criteria, budgets, found = view.criteria, view.budgets, dict[str, Readings]()
    for_nodes, for_sites = (first_guess(view.resources, sizes, is_budget=b) for b in (False, True))
    spans = criteria.worst - criteria.ideal
    values = np.where(measured.is_fresh, measured.values, np.nan) * np.sign(spans)
    for row, name in enumerate(criteria.metrics):
        found[f"metrics.{name}"] = Readings(
            criteria.nodes, values[row], np.abs(spans[row]), for_nodes
        )
    for row, name in enumerate(budgets.names):
        sites = np.flatnonzero(budgets.site_rows == row)
        is_fresh = measured.is_whole[0, sites] & (measured.budget_frozen_for[row] == 0)
        keys: Sequence[tuple[str, str]] = [budgets.site_keys[at] for at in sites]
        is_covered = budgets.covers(row)
        found[f"clusterMetrics.{name}"] = Readings(
            keys,
            np.where(is_fresh, measured.budget_values[sites], np.nan),
            site_spans(measured)[sites],
            for_sites,
            np.where(is_covered, budgets.site_of[row] - (sites[0] if len(sites) else 0), -1),
            ratio(view.sizes.T, sizes[hardware_classes]),
        )
    return found
