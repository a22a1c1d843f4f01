"""The writes that stop a batch Job's pods without their counting as failed, or as done."""

from kube.annotations import SUSPENDED
from kube.client import MERGE_PATCH, STRATEGIC_PATCH, Write
from kube.objects import Json

JOBS = "/apis/batch/v1/jobs"
# A Job's controller counts the end of a pod only if that has this finalizer.
_TRACKING = "batch.kubernetes.io/job-tracking"


def path_of_job(namespace: str, name: str) -> str:
    return f"/apis/batch/v1/namespaces/{namespace}/jobs/{name}"


def is_tracked(pod: Json) -> bool:
    return _TRACKING in (pod["metadata"].get("finalizers") or ())


def suspending(path: str, uid: str, why: str | None) -> Write:
    """None resumes it."""
    metadata = {"uid": uid, "annotations": {SUSPENDED: why}}
    patch = {"metadata": metadata, "spec": {"suspend": why is not None}}
    return Write(path, patch, method="PATCH", content_type=MERGE_PATCH)


def tracking(pod_path: str, uid: str, *, is_on: bool) -> Write:
    key = "finalizers" if is_on else "$deleteFromPrimitiveList/finalizers"
    patch = {"metadata": {"uid": uid, key: [_TRACKING]}}
    return Write(f"{pod_path}/status", patch, method="PATCH", content_type=STRATEGIC_PATCH)
