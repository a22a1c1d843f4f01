"""How each budget and limit stands, for `berth status` and the page."""

import numpy as np

from kube.objects import Json
from scoring.model.snapshot import Snapshot


def standing(snapshot: Snapshot) -> Json:
    """The least headroom comes first, and the furthest past a limit."""
    criteria, spending, values = snapshot.criteria, snapshot.spending, snapshot.measured.values
    headroom = spending.tolerances - spending.values - spending.in_flight
    figures = {
        "measured": spending.values,
        "inFlight": spending.in_flight,
        "tolerance": spending.tolerances,
        "headroom": headroom,
    }
    sites = snapshot.budgets.site_keys
    budgets = [
        {"name": sites[at][0], "site": sites[at][1]}
        | {name: float(column[at]) for name, column in figures.items()}
        for at in np.argsort(np.nan_to_num(headroom[:-1], nan=-np.inf), kind="stable")
    ]
    beyond = (values - criteria.worst) / (criteria.worst - criteria.ideal)
    is_past = (beyond > 0) & criteria.applies & criteria.is_limit & criteria.enforces_limits
    past = [
        {
            "node": criteria.nodes[column],
            "metric": criteria.metrics[row],
            "value": float(values[row, column]),
            "limit": float(criteria.worst[row, column]),
        }
        for row, column in np.argwhere(is_past)[np.argsort(-beyond[is_past], kind="stable")]
    ]
    return {"outage": snapshot.measured.outage, "budgets": budgets, "pastLimits": past}
