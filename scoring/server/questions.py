"""Reading the bodies and query strings that the scorer is sent."""

import contextlib
from collections.abc import Mapping
from typing import NamedTuple

import msgspec
from pydantic import TypeAdapter

from kube.annotations import parse_weight, weights_of
from kube.objects import dig, parse_time, workload_of
from kube.resources import Resources, pod_requests
from runtime.errors import InputError, nearest, quote
from runtime.shape import TEXTS, check_shape, fields, list_of, read_json
from scoring.model.draw import PodCost
from scoring.model.snapshot import Snapshot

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


_KEYS = ("pod", "nodeNames", "nodes")
_Parts = msgspec.defstruct(
    "Parts",
    [(key, msgspec.Raw, msgspec.Raw()) for own in _KEYS for key in (own, own[0].upper() + own[1:])],
)


class _Named(msgspec.Struct):
    name: msgspec.Raw = msgspec.Raw(b"null")


class _Node(msgspec.Struct):
    metadata: _Named | None = None


class _NodeList(msgspec.Struct):
    items: list[msgspec.Raw] | None = None


class Question(NamedTuple):
    pod_name: str
    uid: str | None
    requests: Resources
    workload: str
    priority: int
    labels: dict[str, str]
    created: float | None
    weights: dict[str, float]
    node_names: list[str] | None
    nodes: list[msgspec.Raw] | None
    """Whole nodes, unparsed, where kube-scheduler sent those."""

    def cost_of(self, snapshot: Snapshot, now: float) -> PodCost:
        """`now` is by the API server's clock."""
        age = now - (self.created or now)
        return snapshot.cost_of(self.requests, self.workload, self.priority, self.labels, age)


def read_question(body: bytes) -> Question:
    """/v1/rank's body, or an extender call's, whose keys are capitalised."""
    parts = _parts_of(body)
    nodes, their_names = _whole_nodes(parts.pop("nodes", None))
    if sum(map(len, parts.values())) > _MOST_BYTES:
        raise InputError(f"The pod and the names are over {_MOST_BYTES >> 20} MiB. Send less.")
    data = read_json(msgspec.json.encode(parts), _OBJECT, "a JSON object")
    check_shape(data, _QUESTION)
    if (pod := data.get("pod")) is None:
        raise InputError('pod is missing. Send {"pod": <Pod>, "nodeNames": [...]}.')
    try:
        requests = pod_requests(pod)
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        raise InputError(f"The pod's resource requests are unreadable: {error}.") from error
    names = data.get("nodeNames") if nodes is None else their_names
    if names and len(names) > _MOST_NODES:
        raise InputError(f"nodeNames has {len(names):,} names. Send at most {_MOST_NODES:,}.")
    metadata = pod.get("metadata") or {}
    pod_name = f"{metadata.get('namespace')}/{metadata.get('name')}"
    weights = weights_of(metadata.get("annotations"))
    priority, labels = dig(pod, "spec", "priority") or 0, metadata.get("labels") or {}
    created = None
    with contextlib.suppress(ValueError):  # Without a usable time it counts as new.
        created = parse_time(metadata.get("creationTimestamp") or "")
    workload = workload_of({"metadata": metadata})
    return Question(
        pod_name,
        metadata.get("uid"),
        requests,
        workload,
        priority,
        labels,
        created,
        weights,
        names,
        nodes,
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
    spellings = {
        key: (getattr(sent, key), getattr(sent, key[0].upper() + key[1:])) for key in _KEYS
    }
    return {key: own or other for key, (own, other) in spellings.items() if own or other}


def _whole_nodes(text: msgspec.Raw | None) -> tuple[list[msgspec.Raw] | None, list[str]]:
    try:
        found = msgspec.json.decode(text or b"null", type=_NodeList | None)
        if found is None:
            return None, []
        if len(items := found.items or []) > _MOST_NODES:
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
        if (weight := parse_weight(text)) is None:
            raise InputError(f"{key}={quote(text)} is not a weight. Use a decimal of 0 or more.")
        weights[metric] = weight
    return weights
