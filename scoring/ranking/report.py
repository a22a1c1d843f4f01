"""A ranking as JSON, for /v1/rank and the page."""

import statistics
from collections.abc import Mapping, Sequence

import numpy as np

from kube.objects import Json
from scoring.model.arrays import Floats, Mask
from scoring.model.obstacles import pause_of
from scoring.model.prices import PodCost
from scoring.model.publication import Budgets, Criteria
from scoring.model.snapshot import Snapshot
from scoring.model.wording import words_for, words_for_budget, words_for_readings
from scoring.ranking import topsis
from scoring.ranking.answer import Answer, answer_for, candidates_among
from scoring.ranking.ranker import Ranking

_ROWS_ON_PAGE = 100
_WITHOUT_SITES = {
    "measured": None,
    "inFlight": 0.0,
    "reserved": 0.0,
    "holdback": 0.0,
    "incoming": 0.0,
    "tolerance": None,
    "headroom": None,
}


def rank_report(
    snapshot: Snapshot, cost: PodCost, weights: Mapping[str, float], names: Sequence[str] | None
) -> Json:
    candidates, unknown = candidates_among(snapshot, names)
    answer = answer_for(snapshot, cost, weights, candidates)
    report = _report(snapshot, answer, answer.best_first, answer.refused)
    # A caller that has no node left still learns whether the whole fleet is paused.
    report["blocked"] = _blocked(snapshot, cost, candidates if candidates.any() else ~candidates)
    report["rejected"] += [{"name": name, "reason": "no such node"} for name in unknown]
    return report


def page_view(
    snapshot: Snapshot, weights: Mapping[str, float], search: str, closed: Mapping[str, str]
) -> Json:
    """The top of the ranking, so that a page left open costs little on a large fleet.

    `closed` says why a plain pod cannot land on some nodes, and those are ranked apart.
    """
    criteria = snapshot.criteria
    is_closed, _ = candidates_among(snapshot, list(closed))
    cost = snapshot.cost_of_no_pod()
    answer = answer_for(snapshot, cost, weights, ~is_closed)

    def shown(columns: list[int]) -> list[int]:
        return [column for column in columns if search in criteria.nodes[column]][:_ROWS_ON_PAGE]

    set_apart = []
    if is_closed.any():
        # Scores are stretched over the nodes compared, and these must not move the others'.
        apart = answer_for(snapshot, cost, weights, is_closed)
        rows = _node_rows(snapshot, apart, shown(apart.best_first), shown(apart.refused))
        for node in (*rows["nodes"], *rows["rejected"]):
            set_apart.append(node | {"closed": closed[node["name"]]})
    # Where groups weigh a metric differently, its slider starts at the commonest weight.
    sliders = {
        metric: statistics.mode(criteria.weight[row, criteria.applies[row]].tolist())
        for row, metric in enumerate(criteria.metrics)
        if criteria.applies[row].any()
    }
    return {
        **_report(snapshot, answer, shown(answer.best_first), shown(answer.refused)),
        "blocked": _blocked(snapshot, cost, is_closed if is_closed.all() else ~is_closed),
        "setApart": set_apart,
        "totals": {
            "nodes": len(answer.best_first),
            "rejected": len(answer.refused),
            "setApart": int(is_closed.sum()),
        },
        "weights": sliders,
    }


def units_of(criteria: Criteria, layout: Budgets) -> Json:
    return {
        "metrics": dict(zip(criteria.metrics, criteria.units, strict=True)),
        "clusterMetrics": dict(zip(layout.names, layout.units, strict=True)),
    }


def rows_of(columns: Mapping[str, Floats]) -> list[Json]:
    """From an array for each name, to a mapping for each entry."""
    rows = np.array(list(columns.values())).T.tolist()
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _blocked(snapshot: Snapshot, cost: PodCost, candidates: Mask) -> str | None:
    pause = pause_of(snapshot, cost, candidates)
    return None if pause is None else words_for(pause)


def _report(snapshot: Snapshot, answer: Answer, ranked: list[int], refused: list[int]) -> Json:
    return {
        "rankedBy": answer.ranking.basis,
        **_node_rows(snapshot, answer, ranked, refused),
        "clusterMetrics": _budget_details(snapshot, answer.ranking.projection.cost),
        "units": units_of(snapshot.criteria, snapshot.budgets.layout),
        "preferenceWeights": snapshot.criteria.preferences,
    }


def _node_rows(snapshot: Snapshot, answer: Answer, ranked: list[int], refused: list[int]) -> Json:
    names = snapshot.criteria.nodes
    ranking = answer.ranking
    details = _metric_details(snapshot, ranking, ranked + refused)
    return {
        "nodes": [
            {
                "name": names[column],
                "score": float(ranking.scores[column]),
                "closeness": 0.0 if ranking.is_last[column] else float(ranking.closeness[column]),
                "rankedLast": bool(ranking.is_last[column]),
                "shareInFlight": float(snapshot.allocation.share_in_flight[column]),
                "metrics": details[column],
            }
            for column in ranked
        ],
        "rejected": [
            {"name": names[column], "reason": _reason(answer, column), "metrics": details[column]}
            for column in refused
        ],
    }


def _reason(answer: Answer, column: int) -> str:
    reasons = [words_for_readings(answer.ranking.projection.readings_of(column))]
    if refusal := answer.without_budget.get(column):
        reasons.append(words_for_budget(refusal))
    return "; ".join(filter(None, reasons))


def _budget_details(snapshot: Snapshot, cost: PodCost) -> Json:
    """Sites come with the least headroom first, and the first stands for its budget."""
    layout = snapshot.budgets.layout
    account = snapshot.budgets.shown(cost)
    everywhere = np.ones(len(snapshot.criteria.nodes), dtype=bool)
    incoming = snapshot.budgets.most_drawn(cost, everywhere)
    figures = rows_of({**account.terms(), "incoming": incoming})
    headroom = np.nan_to_num(account.headroom, nan=-np.inf)

    details: Json = {}
    for row, name in enumerate(layout.names):
        sites = sorted(layout.sites_of(row).tolist(), key=lambda site: headroom[site])
        details[name] = dict(figures[sites[0]] if sites else _WITHOUT_SITES)
        has_topology = not sites or layout.site_names[sites[0]] is not None
        if has_topology:
            details[name]["sites"] = {layout.site_names[site]: figures[site] for site in sites}
    return details


def _metric_details(snapshot: Snapshot, ranking: Ranking, columns: list[int]) -> dict[int, Json]:
    """By column, and then by the metrics that judge that node."""
    criteria = snapshot.criteria
    account = snapshot.limits.account
    projection = ranking.projection
    in_flight = criteria.with_own_sign(account.in_flight)
    incoming = snapshot.limits.incoming(projection.cost)
    figures = {
        "value": snapshot.measured.values + in_flight + incoming,
        "measured": snapshot.measured.values,
        "inFlight": in_flight,
        "incoming": incoming,
        "reserved": criteria.with_own_sign(account.reserved),
        "holdback": criteria.with_own_sign(account.holdback),
        "ideal": criteria.ideal,
        "worst": criteria.worst,
        "weight": ranking.weighting.configured,
        "share": topsis.shares_of_distance(projection.positions, ranking.weighting.normalised),
    }
    details: dict[int, Json] = {column: {} for column in columns}
    for row, metric in enumerate(criteria.metrics):
        judged = [column for column in columns if criteria.applies[row, column]]
        entries = rows_of({name: matrix[row, judged] for name, matrix in figures.items()})
        for column, entry in zip(judged, entries, strict=True):
            details[column][metric] = entry
    return details
