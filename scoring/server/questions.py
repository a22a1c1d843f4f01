"""Reading the bodies and query strings that the scorer is sent."""

import contextlib
from collections.abc import Mapping
from typing import NamedTuple

import msgspec
from pydantic import TypeAdapter

from kube.annotations import parse_weight, weights_of
from kube.objects import Json, dig, parse_time, workload_of
from kube.resources import cpu_limit, pod_requests
from runtime.errors import InputError, nearest, quote
from runtime.shape import TEXTS, check_shape, fields, list_of, read_json
from scoring.model.pod_info import PodInfo, revision_of

_PARAMETER_PREFIX = "weight-"
# Parsed JSON can take thirty times its size. Whole nodes are not parsed, and so may be larger.
_MOST_BYTES = 4 * 2**20
_MOST_COMMAS = 4_000_000
_MOST_NODES = 20_000
# In bytes of JSON. A longer one is cut, and so refused as unreadable.
_LONGEST_NAME = 512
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
_POD = fields(metadata=_METADATA, spec=fields(priority=int))
_QUESTION = TypeAdapter(fields(pod=_POD, nodeNames=list_of(str)))


# Each key, and how kube-scheduler spells it.
_SPELLINGS = {"pod": "Pod", "nodeNames": "NodeNames", "nodes": "Nodes"}
_Parts = msgspec.defstruct(
    "Parts", [(key, msgspec.Raw, msgspec.Raw()) for key in (*_SPELLINGS, *_SPELLINGS.values())]
)


class _Named(msgspec.Struct):
    name: msgspec.Raw = msgspec.Raw(b"null")


class _Node(msgspec.Struct):
    metadata: _Named | None = None


class _NodeList(msgspec.Struct):
    items: list[msgspec.Raw] | None = None


class Question(NamedTuple):
    pod: PodInfo
    age: float
    weights: dict[str, float]
    node_names: list[str] | None
    nodes: list[msgspec.Raw] | None
    """Whole nodes, unparsed, where kube-scheduler sent those."""


def read_question(body: bytes, now: float) -> Question:
    """/v1/rank's body, or an extender call's. `now` is by the API server's clock."""
    parts = _parts_of(body)
    nodes, their_names = _whole_nodes(parts.pop("nodes", None))
    if sum(map(len, parts.values())) > _MOST_BYTES:
        raise InputError(f"The pod and the names are over {_MOST_BYTES >> 20} MiB. Send less.")
    data = read_json(msgspec.json.encode(parts), _OBJECT, "a JSON object")
    check_shape(data, _QUESTION)
    if data.get("pod") is None:
        raise InputError('pod is missing. Send {"pod": <Pod>, "nodeNames": [...]}.')
    names = data.get("nodeNames") if nodes is None else their_names
    if names and len(names) > _MOST_NODES:
        raise InputError(f"nodeNames has {len(names):,} names. Send at most {_MOST_NODES:,}.")
    pod = _pod_info(data["pod"], now)
    return Question(
        pod=pod,
        age=now - pod.created,
        weights=weights_of(dig(data["pod"], "metadata", "annotations")),
        node_names=names,
        nodes=nodes,
    )


def _pod_info(pod: Json, now: float) -> PodInfo:
    """No API server has vetted it, so any field may be missing."""
    metadata = pod.get("metadata") or {}
    try:
        requests = pod_requests(pod)
        limit = cpu_limit(pod)
        revision = revision_of(pod)
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        raise InputError(f"The pod's resource requests are unreadable: {error}.") from error
    created = now
    with contextlib.suppress(ValueError):  # Without a usable time it counts as new.
        created = parse_time(metadata.get("creationTimestamp") or "")
    return PodInfo(
        key=f"{metadata.get('namespace')}/{metadata.get('name')}",
        uid=metadata.get("uid") or "",
        workload=workload_of({"metadata": metadata}),
        revision=revision,
        labels=metadata.get("labels") or {},
        priority=dig(pod, "spec", "priority") or 0,
        requests=requests,
        cpu_limit=limit,
        created=created,
    )


def _parts_of(body: bytes) -> dict[str, msgspec.Raw]:
    if body.count(b",") > _MOST_COMMAS:
        raise InputError(f"The body has over {_MOST_COMMAS:,} values. Send nodeNames, not nodes.")
    try:
        sent = msgspec.json.decode(body, type=_Parts)
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
        raise InputError(
            f"the body is not JSON, or no object ({error}). Send a JSON object."
        ) from error
    parts = {key: getattr(sent, key) or getattr(sent, other) for key, other in _SPELLINGS.items()}
    return {key: part for key, part in parts.items() if part}


def _whole_nodes(text: msgspec.Raw | None) -> tuple[list[msgspec.Raw] | None, list[str]]:
    try:
        found = msgspec.json.decode(text or b"null", type=_NodeList | None)
        if found is None:
            return None, []
        items = found.items or []
        if len(items) > _MOST_NODES:
            raise InputError(f"nodes has {len(items):,} items. Send at most {_MOST_NODES:,}.")
        named = (msgspec.json.decode(each, type=_Node).metadata for each in items)
        names = (memoryview(each.name)[:_LONGEST_NAME] if each else b"null" for each in named)
        return items, [msgspec.json.decode(each, type=str | None) or "" for each in names]
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"nodes is not a NodeList ({error}). Send one, or nodeNames.") from error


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
