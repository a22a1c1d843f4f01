"""kube-scheduler's extender protocol.

A failure message goes into the pod's status, and a changed status makes kube-scheduler try the
pod again at once. So the messages hold no live values.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import Raw

from kube.objects import Json
from runtime.logs import logger
from scoring.model.snapshot import Ranking, Snapshot
from scoring.ranking.report import (
    UNKNOWN_NODE,
    candidates_among,
    log_hold,
    log_ranking,
    rank_within_budgets,
)
from scoring.server.questions import Question

_log = logger("extender")


def answer(verb: str, snapshot: Snapshot, question: Question, now: float) -> Json | list[Json]:
    names, pod = question.node_names or [], question.cost_of(snapshot, now)
    candidates, unknown = candidates_among(snapshot, names)
    if verb == "filter" and (reason := snapshot.hold(pod, candidates)):
        log_hold(_log, question.pod_name, snapshot, reason)
        return _filter_result(names, question.nodes, dict.fromkeys(names, reason))
    ranking, spent = rank_within_budgets(snapshot, pod, question.weights, candidates)
    log_ranking(_log, question.pod_name, snapshot, ranking)
    if verb == "prioritize":
        return _priorities(snapshot, ranking, names)
    failed = {snapshot.criteria.nodes[node]: reason for node, reason in spent.items()}
    return _filter_result(names, question.nodes, _failures(snapshot, ranking, unknown) | failed)


def _failures(snapshot: Snapshot, ranking: Ranking, unknown: Sequence[str]) -> dict[str, str]:
    failed = dict.fromkeys(unknown, UNKNOWN_NODE)
    for reason, nodes in snapshot.refusals(ranking):
        failed.update((snapshot.criteria.nodes[node], reason) for node in np.flatnonzero(nodes))
    return failed


def _filter_result(
    names: Sequence[str], nodes: Sequence[Raw] | None, failed: dict[str, str]
) -> Json:
    """Answer in the form that was asked in. Evicting pods would lift none of these failures."""
    result: Json = {"FailedNodes": {}, "FailedAndUnresolvableNodes": failed, "Error": ""}
    if nodes is None:
        return {**result, "NodeNames": [name for name in names if name not in failed]}
    items = [node for node, name in zip(nodes, names, strict=True) if name not in failed]
    return {**result, "Nodes": {"items": items}}


def _priorities(snapshot: Snapshot, ranking: Ranking, names: Sequence[str]) -> list[Json]:
    scores = np.rint(ranking.scores).astype(np.int64)
    # Rounding must not tie the best node with the next, nor a measured node with one ranked last.
    scores[(scores == 100) & (ranking.scores < 100 - 1e-9)] = 99
    if ranking.is_last.any():
        scores[(scores == 0) & ranking.eligible & ~ranking.is_last] = 1
    by_name = dict(zip(snapshot.criteria.nodes, scores.tolist(), strict=True))
    return [{"Host": name, "Score": by_name.get(name, 0)} for name in names]
