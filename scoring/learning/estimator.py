"""The estimator: it takes a config's measurements and the nodes' use, one step at a time.

Where no usage query answers, running pods' requests stand in for use. That assumes that pods use a
steady share of what they request.
"""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from scoring.config.promql import shape_of
from scoring.config.schema import Config
from scoring.config.view import View
from scoring.learning.bounds import CPU
from scoring.learning.budget_model import BudgetModel, BudgetStep
from scoring.learning.first_guess import guess_for_metric
from scoring.learning.knowledge import NOTHING, Knowledge, RowKey
from scoring.learning.metric_model import Estimate, Readings
from scoring.learning.node_load import LoadTracker, NodeLoad, Use
from scoring.learning.node_model import NodeModel
from scoring.learning.node_rises import NodeRises
from scoring.learning.pod_learner import PodLearner, Pods
from scoring.learning.scene import Scene
from scoring.learning.signals import Carried
from scoring.learning.waves import Room
from scoring.model.arrays import Floats, Mask, ratio
from scoring.model.hardware import MOST_CLASSES, classes_by_node, numbered
from scoring.model.publication import Measurements, Meters
from scoring.model.running import Running

HISTORY_WINDOWS = 60
_STEPS_PER_WINDOW = 4
# A node whose usage has been missing for this many windows goes back to its requests.
_GAP_WINDOWS = 10
# Steps that a start is given to show, beyond the range of the usage query.
_SETTLE_STEPS = 2
# In nodes' sizes. More use than this is a query's mistake.
_MOST_USE = 1.5
# In windows: how old a reading usually is, from scraping and polling.
_USUAL_DELAY = 0.2


class Sample(NamedTuple):
    """What was read in one step."""

    measured: Measurements
    usage: Floats
    """By resource and node, in cores, GiB or devices."""
    meters: Sequence[Meters]
    """By budget."""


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
        shapes = [shape_of(queries.get(name, "")) for name in view.resources]
        ranges = [round(each.averages_over / self.step) for each in shapes]
        are_rates = [each.is_a_rate for each in shapes]
        self._tracker = LoadTracker(window / self.step, ranges, are_rates)
        self._node_models = defaultdict[str, NodeModel](lambda: NodeModel(self._tracker.pace))
        self._budget_models = defaultdict[str, BudgetModel](lambda: BudgetModel(self._tracker.pace))
        self._rises = NodeRises(
            view.resources,
            settle_steps=max(ranges) + _SETTLE_STEPS,
            step=self.step,
            forget_after=HISTORY_WINDOWS * window,
        )
        self._pods = PodLearner(view, self.step)

        self._measured_at = Carried()
        self._first_requests = Carried()
        self._view: View | None = None
        self._sizes = np.zeros((0, len(view.resources)))
        """By class and resource: the size of the first node of the class."""

    def observe(self, now: float, view: View, sample: Sample, pods: Pods | None) -> Knowledge:
        """History has no `pods`."""
        if not view.fleet.nodes:
            return self.knowledge
        if view is not self._view:
            self._set_view(view)
        nodes = view.criteria.nodes
        used = np.where(is_plausible(sample.usage, view), sample.usage * view.units, np.nan)
        running = pods.running if pods else None
        use = self._use(now, view, used, running)
        load = self._tracker.observe(nodes, self._class_of, use)
        if running:
            self._rises.observe(now, nodes, used, running)
        self._pods.observe(now, view, pods)

        # By resource: whether use is known on most of the nodes that have it.
        has_it = view.sizes > 0
        is_measured = 2 * (use.is_measured & has_it).sum(axis=1) > has_it.sum(axis=1)
        of_metrics = self._estimate_metrics(view, sample.measured, load, is_measured)
        of_budgets = self._estimate_budgets(view, sample, load, is_measured)
        self.knowledge = Knowledge(
            resources=view.resources,
            class_numbers=self._class_numbers,
            sizes=self._sizes,
            of_metrics=of_metrics,
            of_budgets=of_budgets,
            has_cpu_usage=bool(is_measured[CPU]),
            past_the_foot=frozenset(itertools.compress(nodes, load.is_past_the_foot)),
            has_seen_a_start=self._pods.has_seen_a_start,
            uses=self._rises.uses,
            templates=self._pods.templates,
            watched=self._pods.watched,
            parts=self._pods.parts,
        )
        return self.knowledge

    def continue_from(self, earlier: "Estimator") -> bool:
        """Take over what it has seen of pods, unless it was for another config."""
        if earlier._terms != self._terms:
            return False
        if earlier.knowledge.class_numbers == self.knowledge.class_numbers:
            self._pods = earlier._pods
            self._rises = earlier._rises
        return True

    def fits(self, view: View) -> bool:
        """Whether it can go on. Not if classes share a number because others have come and gone."""
        has_overflowed = len(self.knowledge.class_numbers) > MOST_CLASSES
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
        requests = np.where(running.is_throttled, np.nan, running.requests)
        first = self._first_requests.update(
            nodes, requests, lambda first: np.where(np.isnan(first), requests, first)
        )
        return np.where(is_cpu, requests, requests - first)

    def _estimate_metrics(
        self, view: View, measured: Measurements, load: NodeLoad, is_measured: Mask
    ) -> dict[str, Estimate]:
        criteria = view.criteria
        values = np.where(measured.is_fresh, measured.values, np.nan) * criteria.sign
        estimates = {}
        for row, name in enumerate(criteria.metrics):
            cells = [cell for cell in view.cells if cell.row == row]
            guess = guess_for_metric(view, None, criteria.span[row].max(), self._sizes)
            for _, metric, _, nodes in cells:
                classes = np.unique(self._class_of[nodes])
                span = abs(metric.worst - metric.ideal)
                guess[classes] = guess_for_metric(view, metric, span, self._sizes[classes])
            readings = Readings(
                keys=criteria.nodes, values=values[row], spans=criteria.span[row], guess=guess
            )
            estimate = self._node_models[name].observe(readings, load)

            if any(cell.metric.limit for cell in cells):
                span = float(criteria.span[row].max())
                lag = max(self._lag_of(view, cell.metric.query) for cell in cells)
                scene = Scene(
                    readings=readings,
                    is_budget=False,
                    is_by_site=False,
                    room=Room(headroom=span),
                    account_of=np.arange(len(criteria.nodes)),
                    lag=max(lag, float(estimate.gains.lag[self._class_of].mean())),
                    class_of=self._class_of,
                    sizes=self._sizes,
                    steepening=estimate.steepening,
                )
                key = RowKey(is_budget=False, name=name)
                gains = self._pods.watch(key, scene, estimate.gains, is_measured)
                estimate = estimate._replace(gains=gains)
            estimates[name] = estimate
        return estimates

    def _estimate_budgets(
        self, view: View, sample: Sample, load: NodeLoad, is_measured: Mask
    ) -> dict[str, Estimate]:
        measured = sample.measured
        estimates = {}
        for row, (name, budget) in enumerate(view.config.args.cluster_metrics.items()):
            fitted = self._budget_models[name].observe(
                BudgetStep(view, row, measured, sample.meters[row], self._sizes), load
            )
            scene = Scene(
                readings=fitted.readings,
                is_budget=True,
                is_by_site=fitted.is_by_site,
                room=fitted.room,
                account_of=fitted.account_of,
                lag=self._lag_of(view, budget.query),
                class_of=self._class_of,
                sizes=self._sizes,
                steepening=fitted.estimate.steepening,
            )
            key = RowKey(is_budget=True, name=name)
            gains = self._pods.watch(key, scene, fitted.estimate.gains, is_measured)
            estimates[name] = fitted.estimate._replace(gains=gains)
        return estimates

    def _lag_of(self, view: View, query: str) -> float:
        """In windows: how far the query's value is behind the truth, on average."""
        return _USUAL_DELAY + shape_of(query).averages_over / 2 / view.config.args.in_flight.window

    def _set_view(self, view: View) -> None:
        self._view = view
        self._class_numbers = numbered(view.hardware_classes, self.knowledge.class_numbers)
        self._class_of = classes_by_node(view.hardware_classes, self._class_numbers)
        new_classes = range(len(self._sizes), self._class_of.max() + 1)
        first_nodes = [np.argmax(self._class_of == class_number) for class_number in new_classes]
        self._sizes = np.vstack([self._sizes, *(view.sizes[:, node] for node in first_nodes)])
        self._sizes[self._sizes == 0] = 1  # Sizes are divided by.


def is_plausible(usage: Floats, view: View) -> Mask:
    return (usage >= 0) & (usage <= _MOST_USE * view.sizes)


def terms_of_config(config: Config) -> Hashable:
    """What has been learnt stands for as long as these do."""
    args = config.args
    metrics = (each.worst > each.ideal for _, each in args.node_metrics())
    budgets = (each.topology_key for each in args.cluster_metrics.values())
    queries = ((name, each.query, each.pod_query) for name, each in args.sources())
    usage = (*args.in_flight.queries().items(), args.pod_usage)
    times = (args.in_flight.window, args.in_flight.longest_warm_up, args.scrape_interval)
    return *metrics, *budgets, *queries, *usage, *times


def _terms_of(view: View) -> Hashable:
    return terms_of_config(view.config), *view.resources
