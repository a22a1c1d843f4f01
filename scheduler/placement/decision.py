"""The record of a choice, which goes into the pod's `berth.dev/decision`."""

import math
from collections.abc import Iterable

import numpy as np
import orjson

from kube.objects import Json
from scoring.model.arrays import Floats
from scoring.model.snapshot import Ranking, Snapshot

_MOST_BYTES = 1024


def summary_of(snapshot: Snapshot, ranking: Ranking, totals: Floats, column: int) -> Json:
    score = float(ranking.scores[column])
    return {
        "node": snapshot.criteria.nodes[column],
        "score": round(score, 2),
        "preferences": round(float(totals[column]) - score, 2),
        "candidates": int(np.count_nonzero(ranking.eligible)),
        "rankedBy": ranking.basis,
    }


def details_of(
    snapshot: Snapshot,
    ranking: Ranking,
    totals: Floats,
    column: int,
    refusals: Iterable[tuple[str, int]],
) -> Json:
    """`totals` is -inf for a node that is not eligible."""
    criteria, others = snapshot.criteria, totals.copy()
    others[column] = -np.inf
    runner_up = None
    if others[second := int(others.argmax())] > -math.inf:
        summary = summary_of(snapshot, ranking, totals, second)
        runner_up = {key: summary[key] for key in ("node", "score", "preferences")}
    columns = (criteria.applies, snapshot.measured.values, snapshot.in_flight)
    values = {
        name: {"measured": _short(value), "inFlight": _short(more)}
        for name, applies, value, more in zip(
            criteria.metrics, *(each[:, column].tolist() for each in columns), strict=True
        )
        if applies
    }
    commonest_first = sorted((each for each in refusals if each[1]), key=lambda each: -each[1])
    refused = {cause.removeprefix("node(s) "): count for cause, count in commonest_first}
    return {"values": values, "runnerUp": runner_up, "refused": refused}


def encoded(decision: Json) -> str:
    """What does not fit is left out, from the end of the longer list, and `omitted` counts it."""
    while len(text := orjson.dumps(decision)) > _MOST_BYTES:
        max(decision["values"], decision["refused"], key=lambda each: len(str(each))).popitem()
        decision["omitted"] = decision.get("omitted", 0) + 1
    return text.decode()


def _short(value: float) -> float:
    return float(f"{value:.5g}")
