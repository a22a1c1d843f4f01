"""What a budget is learnt from: its nodes' own meters if it only sums those, or else its sites.

A site's one series mixes all its pods and hardware classes, and the noise of every node. Each
node's meter is an experiment of its own, so they teach the same far sooner.
"""

from typing import NamedTuple

import numpy as np

from scoring.config.view import View
from scoring.learning.changes import Pace
from scoring.learning.first_guess import guess_for_budget
from scoring.learning.meter_model import Headrooms, MeterModel
from scoring.learning.metric_model import NOT_COVERED, Estimate, Readings
from scoring.learning.node_load import NodeLoad
from scoring.learning.signals import Carried
from scoring.learning.site_model import SiteModel, Sites
from scoring.learning.waves import Room
from scoring.model.arrays import LARGEST, Floats, Ints, Mask, ratio
from scoring.model.publication import Measurements, Meters

# Shares of a budget's nodes that must have meters, for those to be used, and to go on being so.
# They differ because a change starts the fit again.
_METERED_TO_BEGIN = 0.9
_METERED_TO_GO_ON = 0.5
# Of the warm-up. A meter that has shown nothing of its pods for longer may have frozen.
_LONGEST_UNMOVED = 0.5


class BudgetStep(NamedTuple):
    view: View
    row: int
    measured: Measurements
    meters: Meters
    class_sizes: Floats
    """By hardware class and resource."""


class Fitted(NamedTuple):
    estimate: Estimate
    readings: Readings
    is_by_site: bool
    account_of: Ints
    """By node: its position among the readings, or NOT_COVERED."""
    room: Room
    """Over all its sites."""


class BudgetModel:
    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self._model: SiteModel | MeterModel = SiteModel(pace)
        self._span = 1.0
        """Its largest site's, as last known."""
        self._surplus: Floats = np.zeros(0)
        """By site, at the last step."""
        self._highest = Carried()

    def observe(self, step: BudgetStep, load: NodeLoad) -> Fitted:
        view = step.view
        by_site = self._readings_by_site(step)
        sites = view.budgets.sites_of(step.row)
        position = np.searchsorted(sites, view.budgets.site_of[step.row])
        is_heard = _heard_nodes(step)
        site_of = np.where(is_heard, position, NOT_COVERED)
        sizes = ratio(view.sizes.T, step.class_sizes[load.class_of])

        room = self._room(step, by_site)

        self._choose_the_model(step)
        if isinstance(self._model, SiteModel):
            estimate = self._model.observe(by_site, Sites(site_of=site_of, sizes=sizes), load)
            return Fitted(estimate, by_site, is_by_site=True, account_of=site_of, room=room)

        measured = step.measured
        is_whole = measured.value_is_whole[view.budgets.site_of[step.row]]
        is_fresh = is_heard & is_whole & (measured.budget_frozen_for[step.row] == 0)
        by_node = Readings(
            keys=view.criteria.nodes,
            values=np.where(is_fresh, step.meters.values, np.nan),
            spans=np.full(len(site_of), self._span),
            guess=by_site.guess,
            share=1 / int(np.bincount(site_of[is_heard]).max(initial=1)),
        )
        headrooms = Headrooms(measured.tolerances[sites] - by_site.values, site_of)
        load = load._replace(changes=load.changes * sizes)
        estimate = self._model.observe_under(headrooms, by_node, load)
        account_of = np.where(is_heard, np.arange(len(site_of)), NOT_COVERED)
        return Fitted(estimate, by_node, is_by_site=False, account_of=account_of, room=room)

    def _room(self, step: BudgetStep, by_site: Readings) -> Room:
        sites = step.view.budgets.sites_of(step.row)
        tolerances = step.measured.tolerances[sites]
        values = by_site.values
        highest = self._highest.update(by_site.keys, values, lambda last: np.fmax(last, values))
        return Room(
            headroom=float(np.fmax(tolerances - step.measured.budget_values[sites], 0.0).sum()),
            untried=float(np.fmax(tolerances - highest, 0.0).sum()),
        )

    def _readings_by_site(self, step: BudgetStep) -> Readings:
        measured = step.measured
        budgets = step.view.budgets
        sites = budgets.sites_of(step.row)
        is_fresh = measured.value_is_whole[sites] & (measured.budget_frozen_for[step.row] == 0)
        # A value jumps when a meter goes silent, and when it returns.
        surplus = measured.budget_surplus[sites]
        if len(surplus) == len(self._surplus):
            is_fresh &= surplus == self._surplus
        self._surplus = surplus

        spans = measured.site_spans[sites]
        self._span = min(spans.max(initial=0), LARGEST) or self._span
        return Readings(
            keys=[budgets.site_keys[site] for site in sites],
            values=np.where(is_fresh, measured.budget_values[sites], np.nan),
            spans=spans,
            guess=guess_for_budget(step.view, step.row, self._span, step.class_sizes),
        )

    def _choose_the_model(self, step: BudgetStep) -> None:
        has_meter = step.meters.has_one[step.view.budgets.covers(step.row)]
        has_a_value = step.measured.value_is_whole[step.view.budgets.sites_of(step.row)].any()
        if not (has_a_value and len(has_meter)):
            return
        if isinstance(self._model, SiteModel):
            if has_meter.mean() >= _METERED_TO_BEGIN:
                self._model = MeterModel(self._pace)
        elif has_meter.mean() < _METERED_TO_GO_ON:
            self._model = SiteModel(self._pace)


def _heard_nodes(step: BudgetStep) -> Mask:
    """Those whose load the budget's reading shows. Any other would teach that load is free."""
    patience = _LONGEST_UNMOVED * step.view.config.args.in_flight.longest_warm_up
    may_be_frozen = step.measured.budget_unmoved_for[step.row] > patience
    is_silent = step.measured.budget_is_silent[step.row]
    is_heard: Mask = step.view.budgets.covers(step.row) & ~(is_silent | may_be_frozen)
    return is_heard
