"""The types of the fields that admission reads.

The API server only sends well-typed objects. Files and other clients may not.
"""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import TypeAdapter

from kube.annotations import THROTTLE, is_berths
from kube.objects import Json, dig
from kube.selectors import PREFERRED, REQUIRED
from runtime.shape import TEXTS, fields, list_of

_REQUIREMENTS = list_of(fields(key=str, operator=str, values=list_of(str)))
_TERM = fields(matchExpressions=_REQUIREMENTS, matchFields=_REQUIREMENTS)
_NODE_AFFINITY = {
    REQUIRED: fields(nodeSelectorTerms=list_of(_TERM)),
    PREFERRED: list_of(fields(weight=int, preference=_TERM)),
}
_SPEC_FIELDS = {
    "nodeName": str,
    "schedulerName": str,
    "nodeSelector": TEXTS,
    "tolerations": list_of(
        fields(key=str, operator=str, value=str, effect=str, tolerationSeconds=int)
    ),
    "topologySpreadConstraints": list_of(
        fields(topologyKey=str, whenUnsatisfiable=str, maxSkew=int)
    ),
    "affinity": fields(nodeAffinity=fields(**_NODE_AFFINITY)),
    "schedulingGates": list_of(fields(name=str)),
    "resourceClaims": list_of(fields()),
    "workloadRef": fields(),
    "schedulingGroup": fields(),
}
_RESOURCES = fields(requests=fields(), limits=fields())
_CONTAINERS = list_of(fields(resources=_RESOURCES, resizePolicy=list_of(fields())))
# These are read only where a pod may be throttled.
_RESIZING_FIELDS = {
    "containers": _CONTAINERS,
    "initContainers": _CONTAINERS,
    "resources": _RESOURCES,
    "os": fields(),
}
_ALL_SPEC_FIELDS = (*_SPEC_FIELDS, *_RESIZING_FIELDS)
RESIZABLE_SPEC = TypeAdapter(fields(**_RESIZING_FIELDS))
_METADATA = {
    **dict.fromkeys(("name", "generateName", "namespace"), str),
    "annotations": TEXTS,
    "ownerReferences": list_of(fields(kind=str)),
}
NAMESPACE = TypeAdapter(fields(metadata=fields(**_METADATA, labels=TEXTS)))


@functools.cache
def with_pod_at(path: tuple[str, ...]) -> TypeAdapter[Any]:
    shape = fields(metadata=fields(**_METADATA), spec=fields(**_SPEC_FIELDS))
    for step in reversed(path):
        shape = fields(metadata=fields(**_METADATA), **{step: shape})
    return TypeAdapter(shape)


def as_far_as_read(pod: Json, defaults: Mapping[str, str]) -> Json:
    """The pod without what the rules never look at. A patch for the one fits the other."""
    annotations = dig(pod, "metadata", "annotations")
    may_be_throttled = THROTTLE in defaults or THROTTLE in (annotations or ())
    read = {}
    if (metadata := pod.get("metadata")) is not None:
        read["metadata"] = _only(metadata, ("annotations", "ownerReferences"))
    if annotations:
        # Others' annotations often differ from pod to pod, and only their keys are looked at.
        read["metadata"]["annotations"] = {
            key: text if is_berths(key) else "" for key, text in annotations.items()
        }
    if (spec := pod.get("spec")) is not None:
        read["spec"] = _only(spec, _ALL_SPEC_FIELDS if may_be_throttled else _SPEC_FIELDS)
    return read


def _only(part: Json, keys: Iterable[str]) -> Json:
    return {key: part[key] for key in keys if key in part}
