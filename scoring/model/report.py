"""A ranking put into words and figures: for /v1/rank, the page and the verbose log."""

import statistics
from collections.abc import Mapping, Sequence

import numpy as np

from kube.objects import Json
from runtime.logs import Log, is_verbose
from scoring.model import topsis
from scoring.model.arrays import Floats, Mask
from scoring.model.board import Board, Ranking

UNKNOWN_NODE = "node(s) are not known to the scorer yet"
_ROWS_ON_PAGE = 100


def candidates_among(board: Board, names: Sequence[str] | None) -> tuple[Mask, list[str]]:
    """A mask of the named nodes (all, for None), and the names that the board lacks."""
    nodes = board.criteria.nodes
    wanted = set(nodes if names is None else names)
    mask = np.fromiter((name in wanted for name in nodes), dtype=bool, count=len(nodes))
    return mask, sorted(wanted.difference(nodes))


def rank_report(
    board: Board, demand: Floats | None, weights: Mapping[str, float], names: Sequence[str] | None
) -> Json:
    candidates, unknown = candidates_among(board, names)
    ranking = board.rank(demand, weights, candidates)
    report = _report(
        board, demand, ranking, board.order(ranking), np.flatnonzero(ranking.refused).tolist()
    )
    report["rejected"] += [{"name": name, "reason": "no such node"} for name in unknown]
    return report


def page_view(board: Board, weights: Mapping[str, float], search: str) -> Json:
    """The top of the ranking, so that a page left open costs little on a large fleet."""
    criteria, ranking = board.criteria, board.rank(None, weights)
    lists = board.order(ranking), np.flatnonzero(ranking.refused).tolist()
    shown = ([n for n in nodes if search in criteria.nodes[n]][:_ROWS_ON_PAGE] for nodes in lists)
    rows = zip(criteria.metrics, criteria.weight, criteria.applies, strict=True)
    return {
        **_report(board, None, ranking, *shown),
        "totals": {"nodes": len(lists[0]), "rejected": len(lists[1])},
        # Where groups weigh a metric differently, its slider starts at the commonest weight.
        "weights": {name: statistics.mode(row[on].tolist()) for name, row, on in rows if on.any()},
    }


def refusal_reason(board: Board, ranking: Ranking, node: int) -> str:
    """All of a refused node's causes, with live values."""
    criteria, causes = board.criteria, []
    for row, metric in enumerate(criteria.metrics):
        if ranking.past_worst[row, node]:
            ideal, worst = criteria.ideal[row, node], criteria.worst[row, node]
            measured = board.measured.values[row, node]
            value = f"is {measured:g}"
            if (measured - ideal) / (worst - ideal) <= 1:
                projected = ideal + ranking.positions[row, node] * (worst - ideal)
                value = f"is {measured:g} and would reach {projected:g}"
            causes.append(f"{metric} {value}, past its worst of {worst:g}")
        elif board.lacks_required[row, node]:
            causes.append(f"{metric} has no usable sample")
    return "; ".join(causes)


def _report(
    board: Board, demand: Floats | None, ranking: Ranking, ranked: list[int], refused: list[int]
) -> Json:
    criteria, in_flight = board.criteria, board.share_in_flight()
    incoming = np.zeros(len(board.impact.resources)) if demand is None else demand
    details = _metric_details(board, incoming, ranking, ranked + refused)
    return {
        "blocked": board.hold(demand),
        "rankedBy": ranking.basis,
        "nodes": [
            {
                "name": criteria.nodes[node],
                "score": float(ranking.scores[node]),
                "closeness": 0.0 if ranking.is_last[node] else float(ranking.closeness[node]),
                "rankedLast": bool(ranking.is_last[node]),
                "shareInFlight": float(in_flight[node]),
                "metrics": details[node],
            }
            for node in ranked
        ],
        "rejected": [
            {
                "name": criteria.nodes[n],
                "reason": refusal_reason(board, ranking, n),
                "metrics": details[n],
            }
            for n in refused
        ],
        "clusterMetrics": {
            name: {
                "measured": float(board.measured.budget_values[column]),
                "inFlight": float(board.budget_in_flight[column]),
                "incoming": float(incoming @ board.impact.on_budgets[:, column]),
                "tolerance": float(criteria.tolerances[column]),
            }
            for column, name in enumerate(criteria.budgets)
        },
        "preferenceWeights": criteria.preferences,
    }


def _metric_details(
    board: Board, demand: Floats, ranking: Ranking, nodes: list[int]
) -> dict[int, Json]:
    criteria, incoming = board.criteria, np.tensordot(demand, board.impact.on_metrics, axes=1)
    columns = {
        "value": board.measured.values + board.in_flight + incoming,
        "measured": board.measured.values,
        "inFlight": board.in_flight,
        "incoming": incoming,
        "ideal": criteria.ideal,
        "worst": criteria.worst,
        "weight": ranking.weighting.configured,
        "share": topsis.shares_of_distance(ranking.positions, ranking.weighting.normalised),
    }
    by_node = np.stack(list(columns.values())).transpose(2, 1, 0)[nodes].tolist()
    return {
        node: {
            metric: dict(zip(columns, values, strict=True))
            for metric, values, applies in zip(criteria.metrics, rows, flags, strict=True)
            if applies
        }
        for node, rows, flags in zip(
            nodes, by_node, criteria.applies.T[nodes].tolist(), strict=True
        )
    }


def log_ranking(log: Log, pod: str, board: Board, ranking: Ranking) -> None:
    if not is_verbose(log):
        return
    names = board.criteria.nodes
    for node in np.flatnonzero(ranking.refused).tolist():
        reason = refusal_reason(board, ranking, node)
        log.debug("node refused", pod=pod, node=names[node], reason=reason)
    scores = {names[node]: round(float(ranking.scores[node]), 2) for node in board.order(ranking)}
    log.debug("nodes scored", pod=pod, scores=scores)


def log_hold(log: Log, pod: str, board: Board, reason: str) -> None:
    if is_verbose(log):
        values = dict(zip(board.criteria.budgets, board.measured.budget_values, strict=True))
        log.debug("pod held", pod=pod, reason=reason, cluster_metrics=values)
