"""The types of the fields that admission reads.

The API server only sends well-typed objects. Files and other clients may not.
"""

import functools
from typing import Any

from pydantic import TypeAdapter

from kube.objects import Json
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
}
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


def as_far_as_read(pod: Json) -> Json:
    """The pod without what the rules never look at. A patch for the one fits the other."""
    read = {"metadata": ("annotations", "ownerReferences"), "spec": _SPEC_FIELDS}
    return {
        part: {key: pod[part][key] for key in keys if key in pod[part]}
        for part, keys in read.items()
        if pod.get(part) is not None
    }
