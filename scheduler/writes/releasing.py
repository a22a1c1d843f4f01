"""The write that lets a pod through the gate."""

import msgspec

from kube.annotations import DECISION, RELEASED
from kube.client import STRATEGIC_PATCH, Write
from kube.gate import REMOVING_THE_GATE
from scheduler.commands import Release
from scheduler.placement.decision import encoded


def release_of(command: Release) -> Write:
    """One write, so that no pod is ever let through without its narrowing and its record."""
    pod = command.pod
    # None removes what the pod may have been made with.
    annotations = {
        RELEASED: command.released and msgspec.json.encode(command.released).decode(),
        DECISION: command.decision and encoded(command.decision),
    }
    patch = {
        "metadata": {"uid": pod.uid, "annotations": annotations},
        "spec": command.narrowing | REMOVING_THE_GATE,
    }
    return Write(pod.path, patch, method="PATCH", content_type=STRATEGIC_PATCH)
