"""The verbose log of one pod's ranking: every score, and every refusal with its value."""

import numpy as np

from runtime.logs import Log, is_verbose
from scoring.model.board import Board, Ranking
from scoring.model.report import refusal_reason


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
