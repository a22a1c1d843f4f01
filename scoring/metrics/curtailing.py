"""Putting planned cuts into the measurements, and saying which comes next."""

from operator import itemgetter

import numpy as np

from kube.objects import Json, format_time
from scoring.config.curtailments import Level
from scoring.config.schema import Args
from scoring.config.view import View
from scoring.model.arrays import Floats
from scoring.model.publication import Measurements

# Shedding takes about this long, however short the warm-up is.
_FEWEST_WINDOWS_AHEAD = 3


def curtail(measured: Measurements, view: View, time: float) -> None:
    """`time` is in seconds since the epoch."""
    in_flight = view.config.args.in_flight
    ahead = max(in_flight.longest_warm_up, _FEWEST_WINDOWS_AHEAD * in_flight.window)
    for row, budget in enumerate(view.config.args.cluster_metrics.values()):
        if not budget.curtailments:
            continue
        sites = view.budgets.sites_of(row)
        own = measured.tolerances[sites]
        periods = [(each.period_at(time), each.tolerance) for each in budget.curtailments]
        cuts = [(it.start - time, _left_by(level, own)) for it, level in periods if it]

        in_force = np.fmin.reduce([own, *(left for wait, left in cuts if wait <= 0)])
        measured.tolerances[sites] = in_force
        for wait, left in sorted(cuts, key=lambda cut: -cut[0]):
            if 0 < wait <= ahead:
                depth = np.fmax(in_force - left, 0.0)
                measured.next_cut[sites] = np.maximum(measured.next_cut[sites], depth)
                measured.next_cut_in[sites[depth > 0]] = wait


def next_curtailments(args: Args, time: float) -> list[Json]:
    """For each budget, those in force and the first to come."""
    found = []
    for name, budget in args.cluster_metrics.items():
        periods = ((each.period_at(time), each.tolerance) for each in budget.curtailments)
        for period, level in sorted(
            ((it, level) for it, level in periods if it), key=itemgetter(0)
        ):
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


def _left_by(level: Level, own: Floats) -> Floats:
    return own * level.share if level.amount is None else np.full_like(own, level.amount)
