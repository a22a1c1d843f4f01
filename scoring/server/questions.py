"""Reading the bodies and query strings that the scorer is sent."""

import contextlib
from collections.abc import Mapping
from typing import NamedTuple

from pydantic import TypeAdapter

from kube.annotations import parse_weight, weights_of
from kube.objects import Json, dig, family_of, parse_time
from kube.resources import Resources, pod_requests
from runtime.errors import InputError, nearest, quote
from runtime.shape import TEXTS, check_shape, fields, list_of, read_json
from scoring.model.applicant import Applicant
from scoring.model.board import Board

_PARAMETER_PREFIX = "weight-"
_OBJECT = TypeAdapter(fields())
_METADATA = fields(
    name=str,
    namespace=str,
    uid=str,
    annotations=TEXTS,
    labels=TEXTS,
    creationTimestamp=str,
    ownerReferences=list_of(fields(kind=str, name=str)),
)
_NODES = fields(items=list_of(fields(metadata=fields(name=str))))
_POD = fields(metadata=_METADATA, spec=fields(priority=int))
_QUESTION = TypeAdapter(fields(pod=_POD, nodeNames=list_of(str), nodes=_NODES))


class Question(NamedTuple):
    pod_name: str
    uid: str | None
    requests: Resources
    family: str
    priority: int
    labels: dict[str, str]
    created: float | None
    weights: dict[str, float]
    node_names: list[str] | None
    nodes: list[Json] | None
    """Whole nodes, where kube-scheduler sent those."""

    def applicant(self, board: Board, now: float) -> Applicant:
        """`now` is by the API server's clock."""
        age = now - (self.created or now)
        return board.applicant(self.requests, self.family, self.priority, self.labels, age)


def read_question(body: bytes) -> Question:
    """/v1/rank's body, or an extender call's, whose keys are capitalised."""
    sent = read_json(body, _OBJECT, "a JSON object")
    data = {key[:1].lower() + key[1:]: value for key, value in sent.items()}
    check_shape(data, _QUESTION)
    if (pod := data.get("pod")) is None:
        raise InputError('pod is missing. Send {"pod": <Pod>, "nodeNames": [...]}.')
    try:
        requests = pod_requests(pod)
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        raise InputError(f"The pod's resource requests are unreadable: {error}.") from error
    names, nodes = data.get("nodeNames"), None
    if data.get("nodes") is not None:
        nodes = data["nodes"].get("items") or []
        names = [dig(node, "metadata", "name") or "" for node in nodes]
    metadata = pod.get("metadata") or {}
    pod_name = f"{metadata.get('namespace')}/{metadata.get('name')}"
    weights = weights_of(metadata.get("annotations"))
    priority, labels = dig(pod, "spec", "priority") or 0, metadata.get("labels") or {}
    created = None
    with contextlib.suppress(ValueError):  # Without a usable time it counts as new.
        created = parse_time(metadata.get("creationTimestamp") or "")
    family = family_of({"metadata": metadata})
    return Question(
        pod_name,
        metadata.get("uid"),
        requests,
        family,
        priority,
        labels,
        created,
        weights,
        names,
        nodes,
    )


def read_weights(parameters: Mapping[str, str], metrics: list[str]) -> dict[str, float]:
    weights = {}
    for key, text in parameters.items():
        metric = key.removeprefix(_PARAMETER_PREFIX)
        if metric == key:
            continue
        if metric not in metrics:
            remedy = nearest(metric, metrics) or f"one of {', '.join(metrics)}"
            raise InputError(f"{quote(key)} names no metric. Use {remedy}.")
        if (weight := parse_weight(text)) is None:
            raise InputError(f"{key}={quote(text)} is not a weight. Use a decimal of 0 or more.")
        weights[metric] = weight
    return weights
