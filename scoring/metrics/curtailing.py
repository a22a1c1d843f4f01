"""Putting planned cuts into the measurements, and saying which comes next."""

from operator import itemgetter
from typing import NamedTuple

import numpy as np

from kube.objects import Json, format_time
from scoring.config.curtailments import Level, Period
from scoring.config.schema import Args
from scoring.config.sources import Budget
from scoring.config.view import View
from scoring.model.arrays import Floats
from scoring.model.publication import Measurements

# Shedding takes about this long, however short the warm-up is.
_FEWEST_WINDOWS_AHEAD = 3


class _Cut(NamedTuple):
    starts_in: float
    """Seconds. 0 or less once it is in force."""
    leaves: Floats
    """The tolerance, by site."""


def curtail(measured: Measurements, view: View, time: float) -> None:
    """`time` is in seconds since the epoch."""
    in_flight = view.config.args.in_flight
    ahead = max(in_flight.longest_warm_up, _FEWEST_WINDOWS_AHEAD * in_flight.window)
    for row, budget in enumerate(view.config.args.cluster_metrics.values()):
        if not budget.curtailments:
            continue
        sites = view.budgets.sites_of(row)
        own = measured.tolerances[sites]
        cuts = [
            _Cut(starts_in=period.start - time, leaves=_left_by(level, own))
            for period, level in _planned(budget, time)
        ]

        in_force = np.fmin.reduce([own, *(cut.leaves for cut in cuts if cut.starts_in <= 0)])
        measured.tolerances[sites] = in_force
        for cut in reversed(cuts):  # So that the soonest has the last word.
            if 0 < cut.starts_in <= ahead:
                depth = np.fmax(in_force - cut.leaves, 0.0)
                measured.next_cut[sites] = np.maximum(measured.next_cut[sites], depth)
                measured.next_cut_in[sites[depth > 0]] = cut.starts_in


def next_curtailments(args: Args, time: float) -> list[Json]:
    """For each budget, those in force and the first to come."""
    found = []
    for name, budget in args.cluster_metrics.items():
        for period, level in _planned(budget, time):
            entry = {
                "budget": name,
                "tolerance": level.as_written,
                "unit": budget.known_unit or "",
                "from": format_time(period.start),
                "until": format_time(period.end),
                "inForce": period.start <= time,
            }
            found.append(entry)
            if not entry["inForce"]:
                break
    return found


def _planned(budget: Budget, time: float) -> list[tuple[Period, Level]]:
    """Each curtailment's present or next period, with the earliest first."""
    periods = ((each.period_at(time), each.tolerance) for each in budget.curtailments)
    return sorted(((period, level) for period, level in periods if period), key=itemgetter(0))


def _left_by(level: Level, own: Floats) -> Floats:
    return own * level.share if level.amount is None else np.full_like(own, level.amount)
