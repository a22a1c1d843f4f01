"""A ranking as the JSON of /v1/rank. Values that are not finite are written as null."""

import statistics
from collections.abc import Mapping, Sequence

import numpy as np

from kube.objects import Json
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
    report = _Report(board, demand, weights, candidates)
    result = report.of(report.ranked, report.refused)
    result["rejected"] += [{"name": name, "reason": "no such node"} for name in unknown]
    return result


def page_view(board: Board, weights: Mapping[str, float], search: str) -> Json:
    """The top of the ranking, so that a page left open costs little on a large fleet."""
    criteria = board.criteria
    report = _Report(board, None, weights, candidates_among(board, None)[0])
    ranked, refused = (
        [node for node in nodes if search in criteria.nodes[node]][:_ROWS_ON_PAGE]
        for nodes in (report.ranked, report.refused)
    )
    return {
        **report.of(ranked, refused),
        "totals": {"nodes": len(report.ranked), "rejected": len(report.refused)},
        # Where groups weigh a metric differently, its slider starts at the commonest weight.
        "weights": {
            metric: statistics.mode(row[applies].tolist())
            for metric, row, applies in zip(
                criteria.metrics, criteria.weight, criteria.applies, strict=True
            )
            if applies.any()
        },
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


class _Report:
    def __init__(
        self, board: Board, demand: Floats | None, weights: Mapping[str, float], candidates: Mask
    ) -> None:
        self._board = board
        self._demand = demand
        self._incoming = np.zeros(len(board.impact.resources)) if demand is None else demand
        self._weighting = board.weighting(weights)
        self._ranking = board.rank(demand, weights, candidates)
        self.ranked = board.order(self._ranking)
        self.refused: list[int] = np.flatnonzero(self._ranking.refused).tolist()

    def of(self, ranked: list[int], refused: list[int]) -> Json:
        board, criteria, ranking = self._board, self._board.criteria, self._ranking
        in_flight = board.share_in_flight()
        details = self._metric_details(ranked + refused)
        return {
            "blocked": board.hold(self._demand),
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
                    "name": criteria.nodes[node],
                    "reason": refusal_reason(board, ranking, node),
                    "metrics": details[node],
                }
                for node in refused
            ],
            "clusterMetrics": {
                name: {
                    "measured": float(board.measured.budget_values[column]),
                    "inFlight": float(board.budget_in_flight[column]),
                    "incoming": float(self._incoming @ board.impact.on_budgets[:, column]),
                    "tolerance": float(criteria.tolerances[column]),
                }
                for column, name in enumerate(criteria.budgets)
            },
            "preferenceWeights": criteria.preferences,
        }

    def _metric_details(self, nodes: list[int]) -> dict[int, Json]:
        board, criteria = self._board, self._board.criteria
        incoming = np.tensordot(self._incoming, board.impact.on_metrics, axes=1)
        columns = {
            "value": board.measured.values + board.in_flight + incoming,
            "measured": board.measured.values,
            "inFlight": board.in_flight,
            "incoming": incoming,
            "ideal": criteria.ideal,
            "worst": criteria.worst,
            "weight": self._weighting.configured,
            "share": topsis.shares_of_distance(self._ranking.positions, self._weighting.normalised),
        }
        by_node = np.stack(list(columns.values())).transpose(2, 1, 0)[nodes].tolist()
        applying = criteria.applies.T[nodes].tolist()
        return {
            node: {
                metric: dict(zip(columns, values, strict=True))
                for metric, values, applies in zip(criteria.metrics, rows, flags, strict=True)
                if applies
            }
            for node, rows, flags in zip(nodes, by_node, applying, strict=True)
        }
