"""The writes that carry out a preemption."""

import time
from collections.abc import Callable, Iterator, Sequence

from kube.client import STRATEGIC_PATCH, ApiError, Client
from kube.objects import Json, format_time
from scheduler.cache.pods import PREEMPTED, PendingPod, Pod
from scheduler.writes.binding import WriteError


def preempt(
    client: Client, pod: PendingPod, node: str, victims: Sequence[Pod], may_act: Callable[[], bool]
) -> Iterator[Pod]:
    """Yields each victim that it deletes. The nomination comes first, for a successor to find."""

    def write(method: str, path: str, body: Json, kind: str = STRATEGIC_PATCH) -> bool:
        """False if the pod is gone or replaced, or if the preemption has been called off."""
        try:
            return may_act() and bool(
                client.request(method, path, body, content_type=kind, retries=0)
            )
        except ApiError as error:
            if error.status not in (404, 409 if method == "DELETE" else 422):
                raise WriteError(f"Preemption failed: {error}") from error
            return False

    def patch_status(target: Pod, status: Json) -> bool:
        return write(
            "PATCH", f"{target.path}/status", {"metadata": {"uid": target.uid}, "status": status}
        )

    if not patch_status(pod, {"nominatedNodeName": node}):
        raise WriteError("Preemption failed: the pod could not be nominated.")
    mark = {
        "type": "DisruptionTarget",
        "status": "True",
        "reason": PREEMPTED,
        "message": "Berth: preempting to accommodate a higher priority pod",
        "lastTransitionTime": format_time(time.time()),
    }
    for victim in victims:
        if not victim.footprint.is_terminating:
            patch_status(victim, {"conditions": [mark]})
            if write(
                "DELETE", victim.path, {"preconditions": {"uid": victim.uid}}, "application/json"
            ):
                yield victim
