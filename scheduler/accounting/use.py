"""What each namespace's pods draw from each budget."""

from collections import defaultdict

import numpy as np

from scoring.model.arrays import Floats, Ints
from scoring.model.snapshot import Snapshot

Use = dict[tuple[str, str, str], float]
"""By budget, site and namespace."""


def use_by_namespace(snapshot: Snapshot) -> Use:
    placed = snapshot.placed
    layout = snapshot.budgets.layout
    use: Use = defaultdict(float)
    if not len(placed.lines):
        return use
    pods = [placed.all_pods[line] for line in placed.lines.tolist()]
    readings = snapshot.budgets.shown().measured
    for row, site_of in enumerate(layout.site_of):
        sites = site_of[placed.column]
        draws = placed.likely_draws(snapshot.impact.budget_rows.start + row)
        draws *= _within_the_readings(draws, sites, readings)
        for pod, site, draw in zip(pods, sites.tolist(), draws.tolist(), strict=True):
            if pod and site < len(layout.site_keys):
                use[*layout.site_keys[site], pod.namespace] += draw
    return use


def _within_the_readings(draws: Floats, sites: Ints, readings: Floats) -> Floats:
    """By load: a factor. A first guess errs high, and pods draw no more than their site does."""
    totals = np.bincount(sites, draws, len(readings))
    is_too_high = (readings > 0) & (totals > readings)
    factors: Floats = np.divide(readings, totals, out=np.ones(len(totals)), where=is_too_high)
    return factors[sites]
