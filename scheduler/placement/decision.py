"""The record of a choice, which goes into the pod's `berth.dev/decision`."""

import math
from collections.abc import Iterable

import numpy as np
import orjson

from kube.objects import Json
from scheduler.commands import Decision
from scoring.model.arrays import Floats
from scoring.model.prices import PodCost
from scoring.model.refusals import NodeRefusal
from scoring.model.snapshot import Snapshot
from scoring.model.wording import words_for_nodes
from scoring.ranking.ranker import Ranking

_MOST_BYTES = 1024
_ALWAYS_KEPT = ("measured", "tolerance", "headroom")


def decision_of(
    snapshot: Snapshot,
    ranking: Ranking,
    totals: Floats,
    column: int,
    refused: Iterable[tuple[NodeRefusal, int]],
) -> Decision:
    """`totals` is -inf for a node that is not eligible."""
    others = totals.copy()
    others[column] = -np.inf
    second = int(others.argmax())
    has_runner_up = others.item(second) > -math.inf
    commonest_first = sorted(refused, key=lambda pair: -pair[1])
    budgets = _budgets(snapshot, ranking.projection.cost, column)
    return Decision(
        summary={
            **_standing(snapshot, ranking, totals, column),
            "candidates": int(np.count_nonzero(ranking.eligible)),
            "rankedBy": ranking.basis,
        },
        details={
            **({"budgets": budgets} if budgets else {}),
            "values": _values(snapshot, column),
            "runnerUp": _standing(snapshot, ranking, totals, second) if has_runner_up else None,
            "refused": {
                words_for_nodes(cause).removeprefix("node(s) "): count
                for cause, count in commonest_first
                if count
            },
        },
    )


def encoded(decision: Decision) -> str:
    """What does not fit is left out, from the end of the longest list, and `omitted` counts it."""
    fields = decision.summary | decision.details
    text = orjson.dumps(fields)
    while len(text) > _MOST_BYTES:
        longer = max(
            "values", "refused", "budgets", key=lambda name: len(str(fields.get(name, "")))
        )
        fields[longer] = dict(list(fields[longer].items())[:-1])
        fields["omitted"] = fields.get("omitted", 0) + 1
        text = orjson.dumps(fields)
    return text.decode()


def _standing(snapshot: Snapshot, ranking: Ranking, totals: Floats, column: int) -> Json:
    score = ranking.scores.item(column)
    return {
        "node": snapshot.criteria.nodes[column],
        "score": round(score, 2),
        "preferences": round(totals.item(column) - score, 2),
    }


def _values(snapshot: Snapshot, column: int) -> Json:
    criteria = snapshot.criteria
    applies = criteria.applies[:, column].tolist()
    measured = snapshot.measured.values[:, column].tolist()
    in_flight = (criteria.sign[:, column] * snapshot.limits.account.in_flight[:, column]).tolist()
    return {
        name: {"measured": _short(measured[row]), "inFlight": _short(in_flight[row])}
        for row, name in enumerate(criteria.metrics)
        if applies[row]
    }


def _budgets(snapshot: Snapshot, cost: PodCost, column: int) -> Json:
    """The accounts at the node's sites, before the pod is added. Terms of 0 are left out."""
    budgets = snapshot.budgets
    layout = budgets.layout
    if not layout.names or cost.demand is None:
        return {}
    terms = budgets.shown(cost).terms()
    incoming = budgets.prices.charge_on(cost.demand, column).tolist()
    found = {}
    for row, site in enumerate(layout.site_of[:, column].tolist()):
        if site != layout.no_site:
            entry: Json = {"site": layout.site_names[site], "unit": layout.units[row]}
            for name, amounts in terms.items():
                entry[name] = _short(amounts.item(site))
            entry["incoming"] = _short(incoming[row])
            found[layout.names[row]] = {
                key: value for key, value in entry.items() if value or key in _ALWAYS_KEPT
            }
    return found


def _short(value: float) -> float:
    """To five figures, and never -0.0."""
    return float(f"{value:.5g}") if value else 0.0
