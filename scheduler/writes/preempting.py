"""The writes that carry out a preemption."""

import time
from collections.abc import Callable, Iterator
from http import HTTPStatus

from kube.client import STRATEGIC_PATCH, ApiError, Client, Write
from kube.objects import Json, format_time
from scheduler.cache.pods import PREEMPTED, Pod
from scheduler.commands import Preempt
from scheduler.writes.binding import WriteError

# What each method gets for a pod whose UID is no longer the one named.
_IF_REPLACED = {"PATCH": HTTPStatus.UNPROCESSABLE_ENTITY, "DELETE": HTTPStatus.CONFLICT}


def preempt(client: Client, command: Preempt, is_wanted: Callable[[], bool]) -> Iterator[Pod]:
    """Yields each victim that it deletes. The nomination comes first, for a successor to find."""

    def send(write: Write) -> bool:
        """False if the pod is gone or replaced, or if the preemption has been called off."""
        if not is_wanted():
            return False
        try:
            client.request(
                write.method, write.path, write.body, content_type=write.content_type, retries=0
            )
        except ApiError as error:
            if error.status not in (HTTPStatus.NOT_FOUND, _IF_REPLACED[write.method]):
                raise WriteError(f"Preemption failed: {error}") from error
            return False
        return True

    if not send(_status_patch(command.pod, {"nominatedNodeName": command.node})):
        raise WriteError("Preemption failed: the pod could not be nominated.")
    mark = {
        "type": "DisruptionTarget",
        "status": "True",
        "reason": PREEMPTED,
        "message": "Berth: preempting to accommodate a higher priority pod",
        "lastTransitionTime": format_time(time.time()),
    }
    for victim in command.victims:
        if not victim.is_terminating:
            send(_status_patch(victim, {"conditions": [mark]}))
            if send(Write(victim.path, {"preconditions": {"uid": victim.uid}}, method="DELETE")):
                yield victim


def _status_patch(pod: Pod, status: Json) -> Write:
    body = {"metadata": {"uid": pod.uid}, "status": status}
    return Write(f"{pod.path}/status", body, method="PATCH", content_type=STRATEGIC_PATCH)
