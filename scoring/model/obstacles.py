"""What in a snapshot keeps a pod from all of its nodes, and which budget is to blame."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scoring.model.arrays import Ints, Mask, any_row
from scoring.model.prices import PodCost
from scoring.model.refusals import (
    BudgetCause,
    BudgetRefusal,
    Cooldown,
    NoHeadroom,
    Refusal,
    Shortfall,
)
from scoring.model.snapshot import Snapshot


class Shortage(NamedTuple):
    """One budget's lack of headroom for a pod."""

    row: int
    nodes: Mask
    """The candidates that it refuses."""
    sites: Ints
    lacks_a_value: bool
    is_decisive: bool
    """It would leave the pod no node even if every other budget had room."""


def pause_of(snapshot: Snapshot, cost: PodCost, candidates: Mask) -> Refusal | None:
    """Why a pod must wait whichever of these nodes it would go to, limits apart."""
    if snapshot.outage:
        return snapshot.outage
    if shortages := shortages_of(snapshot, cost, candidates):
        return no_headroom(snapshot, cost, explanations(shortages)[0])
    if snapshot.cooldown_left:
        return Cooldown(snapshot.criteria.cooldown)
    return None


def shortages_of(snapshot: Snapshot, cost: PodCost, candidates: Mask) -> list[Shortage]:
    """Empty unless budgets are what leave the pod none of these nodes."""
    layout = snapshot.budgets.layout
    if not layout.names:
        return []
    refused = snapshot.budgets.refuses(cost) & candidates
    if not refused.any():
        return []
    affordable = candidates & ~any_row(refused)
    usable = candidates
    if affordable.any() or np.count_nonzero(refused.any(axis=1)) > 1:
        within_limits = snapshot.limits.allow(cost, candidates)
        if (within_limits & affordable).any():
            return []
        # A budget is not to blame for a node that a limit refuses, while others are open.
        if affordable.any() or within_limits.any():
            usable = within_limits
    return [
        Shortage(
            row=row,
            nodes=nodes,
            sites=np.unique(layout.site_of[row, nodes]),
            lacks_a_value=bool(snapshot.budgets.is_out[layout.site_of[row, nodes]].any()),
            is_decisive=not (usable & ~nodes).any(),
        )
        for row, nodes in enumerate(refused & usable if affordable.any() else refused)
        if nodes.any()
    ]


def explanations(shortages: Sequence[Shortage]) -> list[list[Shortage]]:
    """Each is a true answer to "why?": a decisive budget, or for lack of one, all together.

    One that lacks a value comes first, since waiting will not mend it. Then the widest does.
    """
    if not shortages:
        return []
    decisive = [each for each in shortages if each.is_decisive]
    decisive.sort(key=lambda each: (not each.lacks_a_value, -np.count_nonzero(each.nodes)))
    return [[each] for each in decisive] or [list(shortages)]


def no_headroom(snapshot: Snapshot, cost: PodCost, shortages: Sequence[Shortage]) -> NoHeadroom:
    return NoHeadroom(
        tuple(budget_refusal(snapshot, cost, each.row, each.nodes) for each in shortages)
    )


def budget_refusal(snapshot: Snapshot, cost: PodCost, row: int, nodes: Mask) -> BudgetRefusal:
    """For some nodes that one budget refuses the pod."""
    layout = snapshot.budgets.layout
    sites = np.unique(layout.site_of[row, nodes])
    names = (layout.site_names[site] for site in sites)
    tolerance = float(layout.fixed_tolerances[row])
    return BudgetRefusal(
        cause=_cause(snapshot, cost, row, nodes, sites),
        budget=layout.names[row],
        sites=tuple(name for name in names if name is not None),
        tolerance=None if np.isnan(tolerance) else tolerance,
        unit=layout.units[row],
    )


def shortfall_of(snapshot: Snapshot, cost: PodCost, shortage: Shortage) -> Shortfall:
    budgets = snapshot.budgets
    row = shortage.row
    columns = np.flatnonzero(shortage.nodes)
    sites = budgets.layout.site_of[row, columns]
    needed = budgets.draw(cost)[row, columns]
    free = budgets.shown(cost).headroom[sites]
    nearest = int(np.nan_to_num(needed - free, nan=np.inf).argmin())
    site = sites[nearest]
    is_silent = snapshot.measured.budget_is_silent[row, budgets.layout.site_of[row] == site]
    return Shortfall(
        budget=budgets.layout.names[row],
        site=budgets.layout.site_keys[site][1],
        unit=budgets.layout.units[row],
        needed=float(needed[nearest]),
        free=float(np.maximum(free[nearest], 0.0)),
        has_a_faulty_meter=bool(is_silent.any()),
    )


def _cause(snapshot: Snapshot, cost: PodCost, row: int, nodes: Mask, sites: Ints) -> BudgetCause:
    """The account's terms are taken away one by one, and the one that lets the pod in is named."""
    budgets = snapshot.budgets
    if budgets.is_out[sites].all():
        return BudgetCause.NO_VALUE
    if budgets.is_out[sites].any():
        return BudgetCause.NO_VALUE_AT_SOME
    if budgets.is_over[sites].all():
        return BudgetCause.OVER

    nothing = np.zeros_like(budgets.account.reserved)
    unreserved = replace(budgets.account, reserved=nothing)
    released = replace(unreserved, holdback=nothing, is_closed=nothing.astype(bool))
    if not budgets.refuses(cost.as_if_first(), unreserved)[row, nodes].all():
        kept = snapshot.reservations.for_throttled_pods
        has_throttled_pods = any(each.amounts[sites].any() for each in kept)
        return BudgetCause.THROTTLED if has_throttled_pods else BudgetCause.RESERVED
    if not budgets.refuses(cost.as_if_first(), released)[row, nodes].all():
        is_cut_near = snapshot.measured.next_cut[sites].any()
        return BudgetCause.CURTAILMENT if is_cut_near else BudgetCause.HOLDBACK
    if cost.demand is None:
        return BudgetCause.IN_FLIGHT
    if snapshot.could_never_take(cost)[row, nodes].all():
        return BudgetCause.NEVER_FITS
    if budgets.is_mostly_doubt(cost)[row, nodes].any():
        return BudgetCause.LEARNING
    return BudgetCause.POD_TOO_LARGE
