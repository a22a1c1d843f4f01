"""Reading the bodies and query strings that the scorer is sent."""

import contextlib
from collections.abc import Mapping
from typing import NamedTuple

from pydantic import TypeAdapter

from kube.annotations import parse_weight, weights_of
from kube.objects import Json, dig, parse_time
from runtime.errors import InputError, nearest, quote
from runtime.shape import TEXTS, fields, list_of, read_json
from scoring.model.pod_info import PodInfo, fields_of

_PARAMETER_PREFIX = "weight-"
MOST_QUESTION_BYTES = 4 * 2**20
_MOST_NODES = 20_000
# No real namespace can have this name.
_NO_NAMESPACE = "(none)"
_METADATA = fields(
    name=str,
    namespace=str,
    uid=str,
    annotations=TEXTS,
    labels=TEXTS,
    creationTimestamp=str,
    ownerReferences=list_of(fields(kind=str, name=str)),
)
_CONTAINERS = list_of(fields(command=list_of(str)))
_SPEC = fields(priority=int, schedulerName=str, containers=_CONTAINERS)
_POD = fields(metadata=_METADATA, spec=_SPEC)
_QUESTION = TypeAdapter(fields(pod=_POD, nodeNames=list_of(str)))


class Question(NamedTuple):
    pod: PodInfo
    age: float
    weights: dict[str, float]
    node_names: list[str] | None


def read_question(body: bytes, now: float) -> Question:
    """/v1/rank's body. `now` is by the API server's clock."""
    data = read_json(body, _QUESTION, "a JSON object")
    if data.get("pod") is None:
        raise InputError('pod is missing. Send {"pod": <Pod>, "nodeNames": [...]}.')
    names = data.get("nodeNames")
    if names and len(names) > _MOST_NODES:
        raise InputError(f"nodeNames has {len(names):,} names. Send at most {_MOST_NODES:,}.")
    pod = _pod_info(data["pod"], now)
    return Question(
        pod=pod,
        age=now - pod.created,
        weights=weights_of(dig(data["pod"], "metadata", "annotations")),
        node_names=names,
    )


def _pod_info(pod: Json, now: float) -> PodInfo:
    """No API server has vetted it, so any field may be missing."""
    given = pod.get("metadata") or {}
    metadata = {
        **given,
        "name": given.get("name") or "",
        "namespace": given.get("namespace") or _NO_NAMESPACE,
        "uid": given.get("uid") or "",
        "labels": {key: text or "" for key, text in (given.get("labels") or {}).items()},
        "creationTimestamp": None,
    }
    try:
        known = fields_of({**pod, "metadata": metadata, "spec": pod.get("spec") or {}})
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        raise InputError(f"The pod's resource requests are unreadable: {error}.") from error
    known["created"] = now
    with contextlib.suppress(ValueError):  # Without a usable time it counts as new.
        known["created"] = parse_time(given.get("creationTimestamp") or "")
    return PodInfo(**known)


def read_weights(parameters: Mapping[str, str], metrics: list[str]) -> dict[str, float]:
    weights = {}
    for key, text in parameters.items():
        metric = key.removeprefix(_PARAMETER_PREFIX)
        if metric == key:
            continue
        if metric not in metrics:
            remedy = nearest(metric, metrics) or f"one of {', '.join(metrics)}"
            raise InputError(f"{quote(key)} names no metric. Use {remedy}.")
        weight = parse_weight(text)
        if weight is None:
            raise InputError(f"{key}={quote(text)} is not a weight. Use a decimal of 0 or more.")
        weights[metric] = weight
    return weights
