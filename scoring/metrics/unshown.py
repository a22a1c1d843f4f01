"""Pods that have started behind a budget's still meters. They stay in flight until one moves."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from scoring.config.view import View
from scoring.metrics.doubts import at_their_sites, columns_behind
from scoring.model.arrays import Floats
from scoring.model.ledger import Ledger
from scoring.model.publication import Measurements
from scoring.readings.faults import Fault
from scoring.readings.judge import Doubt

# A meter that has shown nothing of a pod for so long is reported.
_WINDOWS_UNTIL_REPORTED = 10


class Unshown(NamedTuple):
    changed_at: Floats
    first_start: Floats
    """These two are by node: when its meters last moved, and when a pod first started since."""
    faults: list[Fault]

    def add_to(self, measured: Measurements, row: int, now: float) -> None:
        has_pods = np.isfinite(self.first_start)
        still_for = np.where(has_pods, now - self.changed_at, 0.0)
        measured.budget_unseen_for[row] = np.maximum(measured.budget_unseen_for[row], still_for)
        measured.budget_unmoved_for[row] = np.where(has_pods, now - self.first_start, 0.0)


def unshown_of(
    view: View, row: int, doubts: Iterable[Doubt], ledger: Ledger, now: float
) -> Unshown:
    still = [
        (fault, columns_behind(view, row, site, node))
        for site, doubt in at_their_sites(view, row, doubts, serves_all=False)
        for node, fault in doubt.still.items()
    ]
    changed_at = np.full(len(view.criteria.nodes), np.inf)
    if not still:
        return Unshown(changed_at, first_start=changed_at, faults=[])
    for fault, columns in still:
        changed_at[columns] = np.minimum(changed_at[columns], fault.since)

    ledger.set_nodes(view.criteria.nodes)
    first_start = ledger.first_starts(after=changed_at)
    long_ago = now - _WINDOWS_UNTIL_REPORTED * view.config.args.in_flight.window
    is_overdue = first_start < long_ago
    faults = [fault for fault, columns in still if is_overdue[columns].any()]
    return Unshown(changed_at, first_start=first_start, faults=faults)
