"""A ranking as the JSON of /v1/rank. Values that are not finite are written as null."""

from collections.abc import Mapping, Sequence

import numpy as np

from kube.objects import Json
from scoring import topsis
from scoring.arrays import Floats, Mask
from scoring.board import Board, Ranking

UNKNOWN_NODE = "node(s) are not known to the scorer yet"


def candidates_among(board: Board, names: Sequence[str] | None) -> tuple[Mask, list[str]]:
    """A mask of the named nodes (all, for None), and the names that the board lacks."""
    nodes = board.layout.nodes
    wanted = set(nodes if names is None else names)
    mask = np.fromiter((name in wanted for name in nodes), dtype=bool, count=len(nodes))
    return mask, sorted(wanted.difference(nodes))


def rank_report(
    board: Board, demand: Floats | None, weights: Mapping[str, float], names: Sequence[str] | None
) -> Json:
    layout, readings = board.layout, board.readings
    candidates, unknown = candidates_among(board, names)
    ranking = board.rank(demand, weights, candidates)
    details = _metric_details(board, ranking, demand, weights)
    in_flight = board.share_in_flight()
    incoming = np.zeros(len(layout.budgets)) if demand is None else demand @ layout.budget_impact
    return {
        "blocked": board.hold(demand),
        "rankedBy": "metrics" if ranking.by_metrics else "leastAllocated",
        "nodes": [
            {
                "name": layout.nodes[node],
                "score": float(ranking.scores[node]),
                "closeness": 0.0 if ranking.is_last[node] else float(ranking.closeness[node]),
                "rankedLast": bool(ranking.is_last[node]),
                "shareInFlight": float(in_flight[node]),
                "metrics": details[node],
            }
            for node in board.order(ranking)
        ],
        "rejected": [
            *(
                {
                    "name": layout.nodes[node],
                    "reason": refusal_reason(board, ranking, node),
                    "metrics": details[node],
                }
                for node in np.flatnonzero(ranking.refused).tolist()
            ),
            *({"name": name, "reason": "no such node", "metrics": {}} for name in unknown),
        ],
        "clusterMetrics": {
            name: {
                "measured": float(readings.budget_measured[column]),
                "inFlight": float(readings.budget_in_flight[column]),
                "incoming": float(incoming[column]),
                "tolerance": float(layout.tolerances[column]),
            }
            for column, name in enumerate(layout.budgets)
        },
        "preferenceWeights": layout.preferences,
    }


def refusal_reason(board: Board, ranking: Ranking, node: int) -> str:
    """All of a refused node's causes, with live values."""
    layout, causes = board.layout, []
    for row, metric in enumerate(layout.metrics):
        if ranking.past_worst[row, node]:
            ideal, worst = layout.ideal[row, node], layout.worst[row, node]
            measured = board.readings.measured[row, node]
            value = f"is {measured:g}"
            if abs(measured - ideal) <= abs(worst - ideal):
                projected = ideal + ranking.positions[row, node] * (worst - ideal)
                value = f"is {measured:g} and would reach {projected:g}"
            causes.append(f"{metric} {value}, past its worst of {worst:g}")
        elif board.lacks_required[row, node]:
            causes.append(f"{metric} has no usable sample")
    return "; ".join(causes)


def _metric_details(
    board: Board, ranking: Ranking, demand: Floats | None, weights: Mapping[str, float]
) -> list[Json]:
    layout, readings = board.layout, board.readings
    weighting = board.weighting(weights)
    incoming = readings.in_flight * 0 if demand is None else np.tensordot(demand, layout.impact, 1)
    has_value = np.isfinite(readings.measured)
    columns = {
        "value": readings.measured + readings.in_flight + incoming,
        "measured": readings.measured,
        "inFlight": readings.in_flight,
        "incoming": incoming,
        "ideal": layout.ideal,
        "worst": layout.worst,
        "weight": weighting.configured,
        "position": np.where(has_value, ranking.positions, np.nan),
        "share": topsis.shares_of_distance(ranking.positions, weighting.normalised),
    }
    by_node = np.stack(list(columns.values())).transpose(2, 1, 0).tolist()
    return [
        {
            metric: dict(zip(columns, values, strict=True))
            for metric, values, applies in zip(layout.metrics, rows, applying, strict=True)
            if applies
        }
        for rows, applying in zip(by_node, layout.applies.T.tolist(), strict=True)
    ]
