"""From what has been learnt to what is published: the impact under `auto`, and the habits.

A gain is for a whole node, and is taken to be linear in what a pod uses. A hardware class that has
no estimate yet is charged the first guess.
"""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from kube.resources import is_device
from scoring.config.schema import Config
from scoring.config.sources import Budget
from scoring.config.view import View
from scoring.learning.bounds import CPU, SAFETY_FACTOR
from scoring.learning.drawn import Drawn
from scoring.learning.evidence import Evidence, Price
from scoring.learning.first_guess import (
    guess_for_a_device,
    guess_for_budget,
    guess_for_metric,
    is_power,
)
from scoring.learning.habits import habits_of
from scoring.learning.knowledge import NOTHING, Knowledge, row_keys
from scoring.learning.metric_model import Estimate
from scoring.model.arrays import Floats, Ints, ratio
from scoring.model.draw import Tariff
from scoring.model.hardware import NO_CLASS, classes_by_node
from scoring.model.impact import OTHER_DEVICES, Habits, Impact
from scoring.model.publication import Measurements

# A pod counts until this many of a metric's time constants have passed.
_LAGS_IN_FLIGHT = 2.5
# Two scrapes' worth for each half of the window.
_FEWEST_POLLS_IN_FLIGHT = 4
# A budget's span is rounded up to one of this many steps in each doubling, so that a reading that
# wobbles causes no new figures.
_STEPS_PER_DOUBLING = 4

_NO_HABITS = Habits()


class Learnt(NamedTuple):
    knowledge: Knowledge = NOTHING
    impact: Impact | None = None
    """None unless something is under `auto`."""
    habits: Habits = _NO_HABITS
    made_for: Hashable = None

    def knowing(self, knowledge: Knowledge) -> "Learnt":
        """Its figures are out of date until it is brought up to a view."""
        return self._replace(knowledge=knowledge, made_for=None)

    def brought_up_to(self, view: View, measured: Measurements) -> "Learnt":
        """The same knowledge, with figures that suit this fleet and these tolerances."""
        has_auto = view.config.args.has_auto()
        spans = _budget_spans(view, measured) if has_auto else np.zeros(0)
        key = (view, spans.tobytes())
        if key == self.made_for:
            return self
        impact = _impact(view, self.knowledge, spans) if has_auto else None
        impact = impact and impact.unless_the_same_as(self.impact)
        habits = _habits(view, self.knowledge, impact or view.impact)
        habits = habits.unless_the_same_as(self.habits)
        return Learnt(self.knowledge, impact=impact, habits=habits, made_for=key)


class _Charge(NamedTuple):
    """By resource and node, for one millicore, byte or device."""

    cautious: Floats
    likely: Floats
    windows: Floats
    flattening: Floats
    """These two are by node."""


def window_for(lag: Floats, config: Config) -> Floats:
    """No comparison of scraped series can show the time that scraping takes, so that is added."""
    window = config.args.in_flight.window
    least = max(window, _FEWEST_POLLS_IN_FLIGHT * config.args.scrape_interval)
    return np.maximum(least, least / 2 + _LAGS_IN_FLIGHT * lag * window)


def _budget_spans(view: View, measured: Measurements) -> Floats:
    """For each budget's first guess: that of its largest site."""
    spans = np.ones(len(view.budgets.names))
    np.maximum.at(spans, view.budgets.site_rows, measured.site_spans[:-1])
    steps = np.ceil(_STEPS_PER_DOUBLING * np.log2(spans))
    rounded: Floats = 2 ** (steps / _STEPS_PER_DOUBLING)
    return rounded


def _impact(view: View, knowledge: Knowledge, budget_spans: Floats) -> Impact:
    args = view.config.args
    by_hand = view.impact
    resources = list(dict.fromkeys([*by_hand.resources, *view.resources, OTHER_DEVICES]))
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
        warm_up=by_hand.warm_up,
        is_held=by_hand.is_held,
        is_learnt=by_hand.is_learnt,
        is_per_core_used=~by_hand.is_learnt | knowledge.has_cpu_usage,
        covers_the_pod=np.zeros((len(resources), len(by_hand.is_held)), dtype=bool),
        guess_over_figure=np.ones((len(by_hand.is_held), len(resources))),
        first_window_margins=np.ones(len(by_hand.is_held)),
        likely_on_metrics=likely_on_metrics,
        likely_on_budgets=likely_on_budgets,
    )
    flattening = np.ones((len(by_hand.is_held), len(view.criteria.nodes)))
    learnt = [resources.index(name) for name in view.resources]
    impact.guessed_devices = [
        at
        for at, name in enumerate(resources)
        if name == OTHER_DEVICES or (is_device(name) and at not in learnt)
    ]
    known_classes = knowledge.class_numbers if knowledge.resources == view.resources else {}
    class_of = classes_by_node(view.hardware_classes, known_classes)

    for name, metric, row, nodes in view.cells:
        if args.is_auto(metric):
            span = metric.worst - metric.ideal
            sizes = view.sizes[:, nodes]
            guess = guess_for_metric(view, metric, abs(span), sizes.T).T
            charge = _charge(view, knowledge.of_metrics.get(name), class_of[nodes], sizes, guess)
            at = (np.array(learnt)[:, np.newaxis], row, nodes)
            impact.on_metrics[at] = np.sign(span) * charge.cautious
            likely_on_metrics[at] = np.sign(span) * charge.likely
            impact.windows[row, nodes] = charge.windows
            flattening[row, nodes] = charge.flattening

    for row, (name, budget) in enumerate(args.cluster_metrics.items()):
        if args.is_auto(budget):
            sizes = knowledge.budget_sizes(class_of, view.sizes)
            guess = guess_for_budget(view, row, budget_spans[row], sizes.T).T
            charge = _charge(view, knowledge.of_budgets.get(name), class_of, sizes, guess)
            impact.on_budgets[learnt, row] = charge.cautious
            for_a_device = guess_for_a_device(budget, budget_spans[row])
            impact.on_budgets[impact.guessed_devices, row] = for_a_device
            likely_on_budgets[learnt, row] = charge.likely
            impact.budget_windows[row] = charge.windows
            flattening[impact.budget_rows][row] = charge.flattening
            if _is_blind(budget, knowledge.of_budgets.get(name), knowledge):
                impact.on_budgets[resources.index("pods"), row] = budget_spans[row]

    for row, watched in knowledge.watched_rows(view).items():
        impact.covers_the_pod[learnt, row] = watched.covers_the_pod & impact.is_learnt[row]
        if impact.is_held[row] and impact.is_learnt[row]:
            impact.guess_over_figure[row, learnt] = watched.guess_over_figure
        if impact.is_budget(row) and impact.is_learnt[row]:
            impact.first_window_margins[row] = watched.first_window_margin

    if knowledge.has_cpu_usage and knowledge.past_the_foot:
        is_past = np.array([name in knowledge.past_the_foot for name in view.criteria.nodes])
        impact.flattening = np.where(is_past, flattening, 1.0)
        impact.past_the_foot = sorted(knowledge.past_the_foot)
    return impact


def _is_blind(budget: Budget, estimate: Estimate | None, knowledge: Knowledge) -> bool:
    """With no unit and nothing seen, a single pod might fill a budget, however small it is."""
    has_history = estimate is not None and estimate.gains.likely[:, CPU].any()
    return not (is_power(budget) or has_history or knowledge.has_seen_a_start)


def _habits(view: View, knowledge: Knowledge, impact: Impact) -> Habits:
    plain = _plain_habits(view, knowledge, impact)
    if not (knowledge.templates and impact.is_held.any()):
        return plain
    class_of = classes_by_node(view.hardware_classes, knowledge.class_numbers)
    nodes = np.flatnonzero(class_of != NO_CLASS)
    nodes_like_it = np.bincount(class_of[nodes])[class_of[nodes]]
    signs = np.vstack([view.criteria.sign, np.ones(impact.budget_windows.shape)])

    rows = {}
    for row, watched in knowledge.watched_rows(view).items():
        if not impact.is_held[row]:
            continue
        # These two are resources by nodes.
        cautious = impact.on_rows[:, row] * signs[row]
        likely = impact.likely_on_rows[:, row] * signs[row]
        # Pools by nodes.
        shares = watched.usual_node[:, class_of[nodes]] / nodes_like_it
        parts = knowledge.parts.get(row_keys(view)[row], {})
        rows[row] = Evidence(
            is_budget=impact.is_budget(row),
            is_by_hand=not impact.is_learnt[row],
            parts=parts,
            responses=watched.by_template,
            risen=watched.risen,
            pools=watched.pools,
            usual_prices=[
                Price(cautious=cautious[:, nodes] @ each, likely=likely[:, nodes] @ each)
                for each in shares
            ],
            prices_of_parts=_prices_of_parts(parts, view, cautious, likely),
            room=watched.room,
            has_a_first_window_margin=impact.first_window_margins.item(row) > 1,
            steepening=watched.steepening,
        )
    return habits_of(knowledge.templates, rows, Tariff(impact, plain, view.criteria.allocatable))


def _prices_of_parts(
    parts: Mapping[str, Drawn], view: View, cautious: Floats, likely: Floats
) -> dict[str, Price]:
    columns = view.criteria.columns
    prices = {}
    for template, part in parts.items():
        if nodes := [columns[name] for name in part.nodes if name in columns]:
            prices[template] = Price(
                cautious=cautious[:, nodes].mean(axis=1), likely=likely[:, nodes].mean(axis=1)
            )
    return prices


def _plain_habits(view: View, knowledge: Knowledge, impact: Impact) -> Habits:
    """Those that are not of any one template."""
    rows = {
        row: watched.by_revision
        for row, watched in knowledge.watched_rows(view).items()
        if impact.is_held[row] and impact.is_learnt[row]
    }
    revisions = sorted({revision for by_revision in rows.values() for revision in by_revision})
    if not (revisions or knowledge.uses):
        return _NO_HABITS
    multiples = np.tile(impact.for_an_unknown_revision, (len(revisions), 1, 1, 1))
    for row, by_revision in rows.items():
        learnt = [impact.resources.index(name) for name in view.resources]
        for revision, own in by_revision.items():
            multiples[revisions.index(revision)][:, row, learnt] = own
    return Habits(revisions=revisions, multiples=multiples, uses=knowledge.uses)


def _charge(
    view: View, estimate: Estimate | None, class_of: Ints, sizes: Floats, guess: Floats
) -> _Charge:
    """`sizes` and `guess` are by resource and node."""
    flattening = np.ones(len(class_of))
    most = guess.copy()
    likely = np.zeros_like(guess)
    lag = np.zeros(len(class_of))
    if estimate:
        is_known = class_of != NO_CLASS
        most[:, is_known] = estimate.gains.most[class_of[is_known]].T
        likely[:, is_known] = estimate.gains.likely[class_of[is_known]].T
        lag[is_known] = estimate.gains.lag[class_of[is_known]]
        flattening[is_known] = estimate.flattening[class_of[is_known]]
    per_unit = ratio(SAFETY_FACTOR, sizes * view.units)
    return _Charge(
        cautious=most * per_unit,
        likely=likely * per_unit,
        windows=window_for(lag, view.config),
        flattening=flattening,
    )
