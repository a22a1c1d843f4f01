"""The types of the fields that admission reads.

The API server only sends well-typed objects. Files and other clients may not.
"""

from kube.selectors import PREFERRED, REQUIRED
from runtime.shape import MapOf

_REQUIREMENT = {"key": str, "operator": str, "values": [str]}
_TERM = {"matchExpressions": [_REQUIREMENT], "matchFields": [_REQUIREMENT]}
_TOLERATION = {"key": str, "operator": str, "value": str, "effect": str, "tolerationSeconds": int}
METADATA = {
    "name": str,
    "generateName": str,
    "namespace": str,
    "annotations": MapOf(str),
    "ownerReferences": [{"kind": str}],
}
POD = {
    "metadata": METADATA,
    "spec": {
        "nodeName": str,
        "schedulerName": str,
        "nodeSelector": MapOf(str),
        "tolerations": [_TOLERATION],
        "topologySpreadConstraints": [
            {"topologyKey": str, "whenUnsatisfiable": str, "maxSkew": int}
        ],
        "affinity": {
            "nodeAffinity": {
                REQUIRED: {"nodeSelectorTerms": [_TERM]},
                PREFERRED: [{"weight": int, "preference": _TERM}],
            }
        },
    },
}
