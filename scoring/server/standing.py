"""How each budget and limit stands, for `berth status` and the page."""

import numpy as np

from kube.objects import Json
from scoring.model.snapshot import Snapshot
from scoring.model.wording import words_for
from scoring.ranking.report import rows_of


def standing(snapshot: Snapshot, *, with_names: bool = True) -> Json:
    return {
        "outage": None if snapshot.outage is None else words_for(snapshot.outage),
        "budgets": _budgets(snapshot),
        "pastLimits": _past_limits(snapshot),
        "heldLimits": _held_limits(snapshot),
        "notStarted": _not_started(snapshot, with_names=with_names),
    }


def _not_started(snapshot: Snapshot, *, with_names: bool) -> list[Json]:
    """These stay charged to every budget and limit, however long they take."""
    if not snapshot.impact.is_held.any():
        return []
    return [
        {
            "pod": each.pod.key if with_names else None,
            "uid": each.pod.uid,
            "node": each.node,
            "backingOff": each.is_stalled,
        }
        for each in snapshot.placed.late_to_start()
    ]


def _budgets(snapshot: Snapshot) -> list[Json]:
    """The least headroom comes first."""
    layout = snapshot.budgets.layout
    keys = layout.site_keys
    account = snapshot.budgets.shown(snapshot.cost_of_no_pod())
    terms = rows_of(account.terms())
    headroom = np.nan_to_num(account.headroom[: len(keys)], nan=-np.inf)
    return [
        {
            "name": keys[site][0],
            "site": keys[site][1],
            "unit": layout.units[layout.site_rows[site]],
            **terms[site],
        }
        for site in np.argsort(headroom, kind="stable")
    ]


def _past_limits(snapshot: Snapshot) -> list[Json]:
    """The furthest past comes first."""
    criteria = snapshot.criteria
    account = snapshot.limits.account
    beyond = (account.measured - account.tolerance) / criteria.span
    is_past = (beyond > 0) & criteria.applies & criteria.is_limit
    furthest_first = np.argsort(-beyond[is_past], kind="stable")
    return [_limit(snapshot, row, column) for row, column in np.argwhere(is_past)[furthest_first]]


def _held_limits(snapshot: Snapshot) -> list[Json]:
    """The limits that have room reserved or held back. Those terms count toward `worst`."""
    account = snapshot.limits.account
    is_held = account.is_closed | (account.holdback > 0) | (account.reserved > 0)
    terms = account.terms()
    return [
        _limit(snapshot, row, column)
        | {
            name: float(terms[name][row, column]) + 0.0
            for name in ("inFlight", "reserved", "holdback", "headroom")
        }
        for row, column in np.argwhere(is_held)
    ]


def _limit(snapshot: Snapshot, row: int, column: int) -> Json:
    criteria = snapshot.criteria
    return {
        "node": criteria.nodes[column],
        "metric": criteria.metrics[row],
        "unit": criteria.units[row],
        "value": float(snapshot.measured.values[row, column]),
        "limit": float(criteria.worst[row, column]),
    }
