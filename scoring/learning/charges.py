"""What has been learnt, and the impact that it gives the metrics and budgets under `auto`."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from scoring.config.budgets import enforced
from scoring.config.schema import Config
from scoring.config.view import View
from scoring.learning.bounds import MARGIN, Figures, first_guess
from scoring.learning.metric_models import Estimate
from scoring.model.arrays import Floats, Ints, ratio
from scoring.model.hardware import slots_by_node
from scoring.model.pod_info import Uses
from scoring.model.publication import Impact, Measurements

# A pod counts until this many of a metric's time constants have passed.
_LAGS_IN_FLIGHT = 2.5


class Knowledge(NamedTuple):
    resources: list[str]
    slots: Mapping[str, int]
    """Each kind's place in a lesson."""
    sizes: Floats
    """By slot and resource: the size of the node that a budget's gains are for."""
    estimates: Mapping[str, Estimate]
    """By `metrics.<name>` or `clusterMetrics.<name>`."""
    uses: Uses


NOTHING = Knowledge([], {}, np.zeros((0, 0)), {}, {})


def sizes_for(knowledge: Knowledge, slots: Ints, own: Floats, *, is_budget: bool) -> Floats:
    """By resource and node: the amount that a gain is for. Kinds may share a slot."""
    sizes = own.copy()
    if is_budget and (known := slots >= 0).any():
        sizes[:, known] = knowledge.sizes[slots[known]].T * (own[:, known] > 0)
    return sizes


class Learnt(NamedTuple):
    knowledge: Knowledge = NOTHING
    impact: Impact | None = None
    """None unless something is under `auto`."""
    made_for: object = None

    def for_(self, view: View, measured: Measurements) -> "Learnt":
        if not view.config.args.has_auto():
            return Learnt(self.knowledge)
        spans = np.ones(len(view.budgets.names))
        np.maximum.at(spans, view.budgets.site_rows, site_spans(measured)[:-1])
        # Rounded up, so that a reading that wobbles causes no new figures.
        spans = 2 ** (np.ceil(4 * np.log2(spans)) / 4)
        if (key := (view, spans.tobytes())) == self.made_for:
            return self
        return Learnt(self.knowledge, _impact(view, self.knowledge, spans), key)


def site_spans(measured: Measurements) -> Floats:
    """The size of what each site deals in."""
    return np.nan_to_num(np.fmax(np.abs(measured.tolerances), np.abs(measured.budget_values)))


def window_for(lag: Floats, config: Config) -> Floats:
    """No comparison of scraped series can show the time that scraping takes, so that is added."""
    window = config.args.in_flight.window
    least = max(window, 4 * config.args.scrape_interval)
    return np.maximum(least, least / 2 + _LAGS_IN_FLIGHT * lag * window)


def _impact(view: View, knowledge: Knowledge, spans: Floats) -> Impact:
    """`spans` has one for each budget, for the first guess."""
    config = view.config
    args, fixed, resources = config.args, view.impact, view.resources
    names = list(dict.fromkeys([*fixed.resources, *resources]))
    widened = ((0, len(names) - len(fixed.resources)), (0, 0), (0, 0))
    on_metrics, on_budgets = (
        np.stack([np.pad(each, widened)] * 2) for each in (fixed.on_metrics, fixed.on_budgets)
    )
    windows, budget_windows = fixed.windows.copy(), fixed.budget_windows.copy()
    entries = np.array([names.index(name) for name in resources])[:, np.newaxis]
    slots = slots_by_node(
        view.hardware_classes, knowledge.slots if knowledge.resources == resources else {}
    )

    def charge(subject: str, span: float, nodes: Ints, *, is_budget: bool) -> tuple[Floats, Floats]:
        estimate = knowledge.estimates.get(subject)
        sizes = sizes_for(knowledge, slots[nodes], view.sizes[:, nodes], is_budget=is_budget)
        guess = first_guess(resources, sizes.T, is_budget=is_budget)
        gains, lag = _by_node(estimate and estimate.figures, slots[nodes], abs(span) * guess.T)
        return np.sign(span) * gains * ratio(MARGIN, sizes * view.units), window_for(lag, config)

    for name, metric, row, nodes in view.cells:
        if args.is_auto(metric):
            on_metrics[:, entries, row, nodes], windows[row, nodes] = charge(
                f"metrics.{name}", metric.worst - metric.ideal, nodes, is_budget=False
            )
    for row, (name, budget) in enumerate(enforced(config).items()):
        if args.is_auto(budget):
            nodes = np.arange(len(slots))
            on_budgets[:, entries, row, nodes], budget_windows[row] = charge(
                f"clusterMetrics.{name}", spans[row], nodes, is_budget=True
            )
    return Impact(
        resources=names,
        on_metrics=on_metrics[0],
        windows=windows,
        on_budgets=on_budgets[0],
        budget_windows=budget_windows,
        default_window=fixed.default_window,
        likely_on_metrics=on_metrics[1],
        likely_on_budgets=on_budgets[1],
        uses=knowledge.uses,
    )


def _by_node(figures: Figures | None, slots: Ints, guess: Floats) -> tuple[Floats, Floats]:
    """The largest and the likely gains, by resource and node; and the lags."""
    gains, lag = np.stack([guess, np.zeros_like(guess)]), np.zeros(len(slots))
    if figures and (known := slots >= 0).any():
        gains[:, :, known] = figures.most[slots[known]].T, figures.likely[slots[known]].T
        lag[known] = figures.lag[slots[known]]
    return gains, lag
