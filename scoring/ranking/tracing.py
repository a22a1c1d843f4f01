"""What `-v` logs of each ranking and each pause."""

import numpy as np

from runtime.logs import Log, is_verbose
from scoring.model.limit_accounts import Projection
from scoring.model.refusals import Refusal
from scoring.model.snapshot import Snapshot
from scoring.model.wording import words_for, words_for_readings
from scoring.ranking.ranker import Ranker, Ranking


def log_refused_nodes(log: Log, pod: str, projection: Projection) -> None:
    if is_verbose(log):
        names = projection.limits.criteria.nodes
        for column in np.flatnonzero(projection.refused).tolist():
            reason = words_for_readings(projection.readings_of(column))
            log.debug("node refused", pod=pod, node=names[column], reason=reason)


def log_scores(log: Log, pod: str, snapshot: Snapshot, ranking: Ranking) -> None:
    if is_verbose(log) and ranking.eligible.any():
        names = snapshot.criteria.nodes
        best_first = Ranker(snapshot).order(ranking)
        scores = {names[column]: round(float(ranking.scores[column]), 2) for column in best_first}
        log.debug("nodes scored", pod=pod, scores=scores)


def log_pause(log: Log, pod: str, snapshot: Snapshot, pause: Refusal) -> None:
    if is_verbose(log):
        names = ("/".join(filter(None, key)) for key in snapshot.budgets.layout.site_keys)
        values = dict(zip(names, snapshot.budgets.shown().measured, strict=False))
        log.debug("pod held", pod=pod, reason=words_for(pause), cluster_metrics=values)
