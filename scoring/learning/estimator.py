"""The estimator: it takes a config's measurements and the nodes' use, one step at a time.

Where no usage query answers, running pods' requests stand in for use. That assumes that pods use a
steady share of what they request.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from runtime.durations import parse_duration
from scoring.config.schema import Config
from scoring.config.view import View
from scoring.learning.bounds import CPU, guess_for_nodes, guess_for_sites
from scoring.learning.charges import NOTHING, Knowledge, site_spans
from scoring.learning.metric_models import (
    NOT_COVERED,
    Estimate,
    NodeLoad,
    NodeModel,
    Readings,
    SiteModel,
    Sites,
)
from scoring.learning.node_load import LoadTracker, Use
from scoring.learning.signals import Carried
from scoring.learning.workloads import Workloads
from scoring.model.arrays import Floats, Mask, ratio
from scoring.model.hardware import MOST_CLASSES, slots_by_node, with_slots_for
from scoring.model.ledger import Running
from scoring.model.publication import Measurements

HISTORY_WINDOWS = 60
_STEPS_PER_WINDOW = 4
# A node whose usage has been missing for this many windows goes back to its requests.
_GAP_WINDOWS = 10
# Steps that a start is given to show, beyond the range of the usage query.
_SETTLE_STEPS = 2
# In nodes' sizes. More use than this is a query's mistake.
_MOST_USE = 1.5
_AVERAGED = re.compile(r"\b(?:rate|increase|avg_over_time)\s*\(.*?\[\s*((?:\d+(?:ms|[smh]))+)")


class Estimator:
    def __init__(self, view: View) -> None:
        args = view.config.args
        window = args.in_flight.window
        self.step = max(args.scrape_interval, window / _STEPS_PER_WINDOW)
        """Seconds from one call of `observe` to the next."""
        self.knowledge = NOTHING
        self._terms = _terms_of(view)
        self._longest_gap = _GAP_WINDOWS * window

        queries = args.in_flight.queries()
        ranges = [round(_range_of(queries.get(name, "")) / self.step) for name in view.resources]
        self._tracker = LoadTracker(window / self.step, ranges)
        self._node_models = defaultdict[str, NodeModel](lambda: NodeModel(self._tracker.pace))
        self._site_models = defaultdict[str, SiteModel](lambda: SiteModel(self._tracker.pace))
        self._workloads = Workloads(
            view.resources,
            settle_steps=max(ranges) + _SETTLE_STEPS,
            step=self.step,
            forget_after=HISTORY_WINDOWS * window,
        )
        self.looks_back = self._workloads.span
        """Seconds for which a pod's start is of interest."""

        self._measured_at = Carried()
        self._first_requests = Carried()
        self._view: View | None = None
        self._sizes = np.zeros((0, len(view.resources)))
        """By slot and resource: the size of the first node that had the slot."""

    def observe(
        self, now: float, view: View, measured: Measurements, usage: Floats, running: Running | None
    ) -> Knowledge:
        """`usage` is by resource and node, in cores, GiB or devices. History has no `running`."""
        if not view.fleet.nodes:
            return self.knowledge
        if view is not self._view:
            self._set_view(view)
        nodes = view.criteria.nodes
        used = np.where(is_plausible(usage, view), usage * view.units, np.nan)
        load = self._tracker.observe(nodes, self._slot_of, self._use(now, view, used, running))
        if running:
            self._workloads.observe(now, nodes, used, running)
        self.knowledge = Knowledge(
            resources=view.resources,
            slots=self._slots,
            sizes=self._sizes,
            of_metrics=self._estimate_metrics(view, measured, load),
            of_budgets=self._estimate_budgets(view, measured, load),
            uses=self._workloads.uses,
        )
        return self.knowledge

    def fits(self, view: View) -> bool:
        """Whether it can go on. Not if classes share a slot because others have come and gone."""
        has_overflowed = len(self.knowledge.slots) > MOST_CLASSES
        would_fit_well = 2 * len(set(view.hardware_classes)) <= MOST_CLASSES
        return _terms_of(view) == self._terms and not (has_overflowed and would_fit_well)

    def _use(self, now: float, view: View, used: Floats, running: Running | None) -> Use:
        nodes = view.criteria.nodes
        measured_at = self._measured_at.update(
            nodes, used, lambda last: np.where(np.isfinite(used), now, last)
        )
        is_measured = now - measured_at <= self._longest_gap
        amounts = np.where(is_measured, used, self._stand_ins(nodes, running))
        return Use(shares=ratio(amounts, view.sizes * view.units), is_measured=is_measured)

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

    def _estimate_metrics(
        self, view: View, measured: Measurements, load: NodeLoad
    ) -> dict[str, Estimate]:
        criteria = view.criteria
        values = np.where(measured.is_fresh, measured.values, np.nan) * criteria.sign
        guess = guess_for_nodes(self._sizes)
        estimates = {}
        for row, name in enumerate(criteria.metrics):
            readings = Readings(
                keys=criteria.nodes, values=values[row], spans=criteria.span[row], guess=guess
            )
            estimates[name] = self._node_models[name].observe(readings, load)
        return estimates

    def _estimate_budgets(
        self, view: View, measured: Measurements, load: NodeLoad
    ) -> dict[str, Estimate]:
        budgets = view.budgets
        guess = guess_for_sites(view.resources, self._sizes)
        sizes = ratio(view.sizes.T, self._sizes[self._slot_of])
        estimates = {}
        for row, name in enumerate(budgets.names):
            sites = budgets.sites_of(row)
            is_fresh = measured.value_is_whole[sites] & (measured.budget_frozen_for[row] == 0)
            readings = Readings(
                keys=[budgets.site_keys[site] for site in sites],
                values=np.where(is_fresh, measured.budget_values[sites], np.nan),
                spans=site_spans(measured)[sites],
                guess=guess,
            )
            position = np.searchsorted(sites, budgets.site_of[row])
            site_of = np.where(budgets.covers(row), position, NOT_COVERED)
            model = self._site_models[name]
            estimates[name] = model.observe(readings, Sites(site_of=site_of, sizes=sizes), load)
        return estimates

    def _set_view(self, view: View) -> None:
        self._view = view
        self._slots = with_slots_for(view.hardware_classes, self.knowledge.slots)
        self._slot_of = slots_by_node(view.hardware_classes, self._slots)
        new_slots = range(len(self._sizes), self._slot_of.max() + 1)
        first_nodes = [np.argmax(self._slot_of == slot) for slot in new_slots]
        self._sizes = np.vstack([self._sizes, *(view.sizes[:, node] for node in first_nodes)])
        self._sizes[self._sizes == 0] = 1  # Sizes are divided by.


def is_plausible(usage: Floats, view: View) -> Mask:
    return (usage >= 0) & (usage <= _MOST_USE * view.sizes)


def terms_of_config(config: Config) -> Hashable:
    """What has been learnt stands for as long as these do."""
    args = config.args
    metrics = ((name, each.query, each.worst > each.ideal) for name, each in args.node_metrics())
    budgets = ((name, each.query, each.topology_key) for name, each in args.cluster_metrics.items())
    usage = args.in_flight.queries().items()
    return *metrics, *budgets, *usage, args.in_flight.window, args.scrape_interval


def _terms_of(view: View) -> Hashable:
    return terms_of_config(view.config), *view.resources


def _range_of(query: str) -> float:
    """The seconds that it averages over."""
    return max(map(parse_duration, _AVERAGED.findall(query)), default=0.0)
