"""The writes that throttle a pod, and restore it."""

import msgspec

from kube.annotations import THROTTLED
from kube.client import STRATEGIC_PATCH, Write
from kube.throttled import Record, Sizes, resources_of


def resizing(path: str, uid: str, sizes: Sizes) -> Write:
    containers = [{"name": name, "resources": resources_of(size)} for name, size in sizes.items()]
    patch = {"metadata": {"uid": uid}, "spec": {"containers": containers}}
    return Write(f"{path}/resize", patch, method="PATCH", content_type=STRATEGIC_PATCH)


def recording(path: str, uid: str, record: Record | None) -> Write:
    """None removes it. Through the status, which takes no right to change the pod's spec."""
    text = record and msgspec.json.encode(record).decode()
    patch = {"metadata": {"uid": uid, "annotations": {THROTTLED: text}}}
    return Write(f"{path}/status", patch, method="PATCH", content_type=STRATEGIC_PATCH)
