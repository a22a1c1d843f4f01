"""What has been learnt, and the impact that it gives the metrics and budgets under `auto`.

A gain is for a whole node, and is taken to be linear in what a pod uses. A hardware class that has
no estimate yet is charged the first guess.
"""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from scoring.config.schema import Config
from scoring.config.view import View
from scoring.learning.bounds import SAFETY_FACTOR, guess_for_nodes, guess_for_sites
from scoring.learning.metric_models import Estimate
from scoring.model.arrays import Floats, Ints, ratio
from scoring.model.hardware import NO_SLOT, slots_by_node
from scoring.model.publication import Impact, Measurements, Uses

# A pod counts until this many of a metric's time constants have passed.
_LAGS_IN_FLIGHT = 2.5
# Two scrapes' worth for each half of the window.
_FEWEST_POLLS_IN_FLIGHT = 4
# A budget's span is rounded up to one of this many steps in each doubling, so that a reading that
# wobbles causes no new figures.
_STEPS_PER_DOUBLING = 4


class Knowledge(NamedTuple):
    resources: list[str]
    slots: Mapping[str, int]
    """Each hardware class's row in an estimate."""
    sizes: Floats
    """By slot and resource: the size of the node that a budget's gains are for."""
    of_metrics: Mapping[str, Estimate]
    of_budgets: Mapping[str, Estimate]
    uses: Uses

    def budget_sizes(self, slots: Ints, own: Floats) -> Floats:
        """By resource and node: the amount that a budget's gain is for. `own` are the nodes'."""
        sizes = own.copy()
        is_known = slots != NO_SLOT
        if is_known.any():
            has_resource = own[:, is_known] > 0
            sizes[:, is_known] = np.where(has_resource, self.sizes[slots[is_known]].T, 0.0)
        return sizes


NOTHING = Knowledge(
    resources=[], slots={}, sizes=np.zeros((0, 0)), of_metrics={}, of_budgets={}, uses={}
)


class Learnt(NamedTuple):
    knowledge: Knowledge = NOTHING
    impact: Impact | None = None
    """None unless something is under `auto`."""
    made_for: Hashable = None

    def brought_up_to(self, view: View, measured: Measurements) -> "Learnt":
        """The same knowledge, with an impact that suits this fleet and these tolerances."""
        if not view.config.args.has_auto():
            return Learnt(self.knowledge)
        spans = _budget_spans(view, measured)
        key = (view, spans.tobytes())
        if key == self.made_for:
            return self
        return Learnt(self.knowledge, impact=_impact(view, self.knowledge, spans), made_for=key)


class _Charge(NamedTuple):
    """By resource and node, for one millicore, byte or device."""

    cautious: Floats
    likely: Floats
    windows: Floats
    """By node."""


def site_spans(measured: Measurements) -> Floats:
    """The size of what each site deals in."""
    return np.nan_to_num(np.fmax(np.abs(measured.tolerances), np.abs(measured.budget_values)))


def window_for(lag: Floats, config: Config) -> Floats:
    """No comparison of scraped series can show the time that scraping takes, so that is added."""
    window = config.args.in_flight.window
    least = max(window, _FEWEST_POLLS_IN_FLIGHT * config.args.scrape_interval)
    return np.maximum(least, least / 2 + _LAGS_IN_FLIGHT * lag * window)


def _budget_spans(view: View, measured: Measurements) -> Floats:
    """For each budget's first guess: that of its largest site."""
    spans = np.ones(len(view.budgets.names))
    np.maximum.at(spans, view.budgets.site_rows, site_spans(measured)[:-1])
    steps = np.ceil(_STEPS_PER_DOUBLING * np.log2(spans))
    rounded: Floats = 2 ** (steps / _STEPS_PER_DOUBLING)
    return rounded


def _impact(view: View, knowledge: Knowledge, budget_spans: Floats) -> Impact:
    args = view.config.args
    by_hand = view.impact
    resources = list(dict.fromkeys([*by_hand.resources, *view.resources]))
    padding = ((0, len(resources) - len(by_hand.resources)), (0, 0), (0, 0))
    likely_on_metrics = np.pad(by_hand.on_metrics, padding)
    likely_on_budgets = np.pad(by_hand.on_budgets, padding)
    impact = Impact(
        resources=resources,
        on_metrics=likely_on_metrics.copy(),
        windows=by_hand.windows.copy(),
        on_budgets=likely_on_budgets.copy(),
        budget_windows=by_hand.budget_windows.copy(),
        default_window=by_hand.default_window,
        likely_on_metrics=likely_on_metrics,
        likely_on_budgets=likely_on_budgets,
        uses=knowledge.uses,
    )
    learnt = [resources.index(name) for name in view.resources]
    known_slots = knowledge.slots if knowledge.resources == view.resources else {}
    slots = slots_by_node(view.hardware_classes, known_slots)

    for name, metric, row, nodes in view.cells:
        if args.is_auto(metric):
            span = metric.worst - metric.ideal
            sizes = view.sizes[:, nodes]
            guess = abs(span) * guess_for_nodes(sizes)
            charge = _charge(view, knowledge.of_metrics.get(name), slots[nodes], sizes, guess)
            at = (np.array(learnt)[:, np.newaxis], row, nodes)
            impact.on_metrics[at] = np.sign(span) * charge.cautious
            likely_on_metrics[at] = np.sign(span) * charge.likely
            impact.windows[row, nodes] = charge.windows

    for row, (name, budget) in enumerate(args.cluster_metrics.items()):
        if args.is_auto(budget):
            sizes = knowledge.budget_sizes(slots, view.sizes)
            guess = budget_spans[row] * guess_for_sites(view.resources, sizes.T).T
            charge = _charge(view, knowledge.of_budgets.get(name), slots, sizes, guess)
            impact.on_budgets[learnt, row] = charge.cautious
            likely_on_budgets[learnt, row] = charge.likely
            impact.budget_windows[row] = charge.windows
    return impact


def _charge(
    view: View, estimate: Estimate | None, slots: Ints, sizes: Floats, guess: Floats
) -> _Charge:
    """`sizes` and `guess` are by resource and node."""
    most = guess.copy()
    likely = np.zeros_like(guess)
    lag = np.zeros(len(slots))
    if estimate:
        is_known = slots != NO_SLOT
        most[:, is_known] = estimate.gains.most[slots[is_known]].T
        likely[:, is_known] = estimate.gains.likely[slots[is_known]].T
        lag[is_known] = estimate.gains.lag[slots[is_known]]
    per_unit = ratio(SAFETY_FACTOR, sizes * view.units)
    return _Charge(
        cautious=most * per_unit, likely=likely * per_unit, windows=window_for(lag, view.config)
    )
