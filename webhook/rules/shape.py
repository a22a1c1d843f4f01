"""The types of the fields that admission reads.

The API server only sends well-typed objects. Files and other clients may not.
"""

import functools
from typing import Any

from pydantic import TypeAdapter

from kube.selectors import PREFERRED, REQUIRED
from runtime.shape import TEXTS, fields, list_of

_REQUIREMENTS = list_of(fields(key=str, operator=str, values=list_of(str)))
_TERM = fields(matchExpressions=_REQUIREMENTS, matchFields=_REQUIREMENTS)
_NODE_AFFINITY = {
    REQUIRED: fields(nodeSelectorTerms=list_of(_TERM)),
    PREFERRED: list_of(fields(weight=int, preference=_TERM)),
}
_SPEC = fields(
    nodeName=str,
    schedulerName=str,
    nodeSelector=TEXTS,
    tolerations=list_of(
        fields(key=str, operator=str, value=str, effect=str, tolerationSeconds=int)
    ),
    topologySpreadConstraints=list_of(fields(topologyKey=str, whenUnsatisfiable=str, maxSkew=int)),
    affinity=fields(nodeAffinity=fields(**_NODE_AFFINITY)),
)
_METADATA = {
    **dict.fromkeys(("name", "generateName", "namespace"), str),
    "annotations": TEXTS,
    "ownerReferences": list_of(fields(kind=str)),
}
NAMESPACE = TypeAdapter(fields(metadata=fields(**_METADATA, labels=TEXTS)))


@functools.cache
def with_pod_at(path: tuple[str, ...]) -> TypeAdapter[Any]:
    shape = fields(metadata=fields(**_METADATA), spec=_SPEC)
    for step in reversed(path):
        shape = fields(metadata=fields(**_METADATA), **{step: shape})
    return TypeAdapter(shape)
