"""kube-scheduler's extender protocol.

A failure message goes into the pod's status, and a changed status makes kube-scheduler try the
pod again at once. So the messages hold no live values.
"""

import numpy as np

from kube.objects import Json
from runtime.logs import logger
from scoring.model.arrays import Mask
from scoring.model.obstacles import pause_of
from scoring.model.refusals import NodeCause
from scoring.model.snapshot import Snapshot
from scoring.model.wording import words_for, words_for_budget, words_for_nodes
from scoring.ranking.answer import Answer, answer_for, candidates_among
from scoring.ranking.tracing import log_pause, log_refused_nodes, log_scores
from scoring.server.questions import Question

_log = logger("extender")

_BEST = 100
_ROUNDING = 1e-9


def filter_nodes(snapshot: Snapshot, question: Question) -> Json:
    names = question.node_names or []
    candidates, unknown = candidates_among(snapshot, names)
    if pause := pause_of(snapshot, snapshot.cost_of(question.pod, question.age), candidates):
        log_pause(_log, question.pod.key, snapshot, pause)
        return _filter_result(question, dict.fromkeys(names, words_for(pause)))

    answer = _answer(snapshot, question, candidates)
    nodes = snapshot.criteria.nodes
    failed = dict.fromkeys(unknown, words_for_nodes(NodeCause.UNKNOWN_TO_THE_SCORER))
    for cause, refused in answer.ranking.projection.causes():
        failed.update((nodes[column], words_for_nodes(cause)) for column in np.flatnonzero(refused))
    for column, refusal in answer.without_budget.items():
        failed[nodes[column]] = words_for_budget(refusal)
    return _filter_result(question, failed)


def prioritize(snapshot: Snapshot, question: Question) -> list[Json]:
    names = question.node_names or []
    candidates, _ = candidates_among(snapshot, names)
    ranking = _answer(snapshot, question, candidates).ranking
    scores = np.rint(ranking.scores).astype(np.int64)
    # Rounding must not tie the best node with the next, nor a measured node with one ranked last.
    scores[(scores == _BEST) & (ranking.scores < _BEST - _ROUNDING)] = _BEST - 1
    if ranking.is_last.any():
        scores[(scores == 0) & ranking.eligible & ~ranking.is_last] = 1
    by_name = dict(zip(snapshot.criteria.nodes, scores.tolist(), strict=True))
    return [{"Host": name, "Score": by_name.get(name, 0)} for name in names]


def _answer(snapshot: Snapshot, question: Question, candidates: Mask) -> Answer:
    cost = snapshot.cost_of(question.pod, question.age)
    answer = answer_for(snapshot, cost, question.weights, candidates)
    log_refused_nodes(_log, question.pod.key, answer.ranking.projection)
    log_scores(_log, question.pod.key, snapshot, answer.ranking)
    return answer


def _filter_result(question: Question, failed: dict[str, str]) -> Json:
    """Answer in the form that was asked in. Evicting pods would lift none of these failures."""
    names = question.node_names or []
    result: Json = {"FailedNodes": {}, "FailedAndUnresolvableNodes": failed, "Error": ""}
    if question.nodes is None:
        return {**result, "NodeNames": [name for name in names if name not in failed]}
    items = [node for node, name in zip(question.nodes, names, strict=True) if name not in failed]
    return {**result, "Nodes": {"items": items}}
