"""The writes that throttle a pod, and restore it.

Those with a `version` are refused once the pod has changed, so none undoes another's resize unseen.
"""

import msgspec

from kube.annotations import THROTTLED
from kube.client import STRATEGIC_PATCH, Write
from kube.objects import Json
from kube.throttled import Record, Sizes, resources_of


def resizing(path: str, sizes: Sizes, *, version: str) -> Write:
    containers = [{"name": name, "resources": resources_of(size)} for name, size in sizes.items()]
    patch = {"metadata": {"resourceVersion": version}, "spec": {"containers": containers}}
    return Write(f"{path}/resize", patch, method="PATCH", content_type=STRATEGIC_PATCH)


def recording(path: str, record: Record, *, version: str) -> Write:
    text = msgspec.json.encode(record).decode()
    return _of_metadata(path, {"resourceVersion": version, "annotations": {THROTTLED: text}})


def removing_the_record(path: str, uid: str) -> Write:
    return _of_metadata(path, {"uid": uid, "annotations": {THROTTLED: None}})


def _of_metadata(path: str, metadata: Json) -> Write:
    """Through the status, which takes no right to change the pod's spec."""
    patch = {"metadata": metadata}
    return Write(f"{path}/status", patch, method="PATCH", content_type=STRATEGIC_PATCH)
