"""The writes that place a pod: its late-binding volumes, and its Binding."""

import time
from collections.abc import Callable, Sequence
from http import HTTPStatus

from kube.annotations import DECISION
from kube.client import NO_REPLY, ApiError, Client, Write
from kube.gate import BUDGET_GATE, gates_of, released_of
from kube.objects import Json, dig
from scheduler.cache.storage import SELECTED_NODE, Claim, LateBinding, Volume
from scheduler.commands import Bind, Release
from scheduler.placement.decision import encoded
from scheduler.writes.releasing import release_of

_RETRY_SECONDS = 0.5
_SERVER_TIMEOUT_SECONDS = 60.0
# After these the request may yet take effect, or was never looked at.
_UNSETTLED = (
    NO_REPLY,
    HTTPStatus.TOO_MANY_REQUESTS,
    HTTPStatus.BAD_GATEWAY,
    HTTPStatus.SERVICE_UNAVAILABLE,
    HTTPStatus.GATEWAY_TIMEOUT,
)


class WriteError(Exception):
    """A write has failed. The pod is certainly not bound, and its room can be released."""


def may_yet_land(error: ApiError) -> bool:
    return error.status in _UNSETTLED or "etcdserver" in str(error)


def write_of(command: Bind | Release) -> Write:
    return release_of(command) if isinstance(command, Release) else binding_of(command)


def binding_of(command: Bind) -> Write:
    pod = command.pod
    annotations = {DECISION: encoded(command.decision)}
    body = {
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": {"name": pod.name, "uid": pod.uid, "annotations": annotations},
        "target": {"kind": "Node", "name": command.node},
    }
    return Write(f"{pod.path}/binding", body)


def settle(
    client: Client, command: Bind | Release, failure: ApiError, *, may_act: Callable[[], bool]
) -> bool:
    """After a failed try: whether the write takes effect. On False, the watch will tell."""
    pod = command.pod
    may_land_until = 0.0
    while True:
        if may_yet_land(failure):
            may_land_until = time.monotonic() + _SERVER_TIMEOUT_SECONDS
        time.sleep(failure.retry_after)
        try:
            current = client.get(pod.path)
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return False
        else:
            if (has_landed := _outcome(command, current)) is not None:
                return has_landed
            # A request whose reply was lost can still land, so its room stays held and it repeats.
            if time.monotonic() > may_land_until:
                what = "Removing the gate" if isinstance(command, Release) else "Binding"
                raise WriteError(f"{what} rejected: {failure}")

        time.sleep(_RETRY_SECONDS)
        if not may_act():
            return False
        [(_, again)] = client.write_all([write_of(command)])
        if again is None:
            return True
        failure = again


def _outcome(command: Bind | Release, current: Json) -> bool | None:
    """None while the pod still waits for it."""
    metadata = current["metadata"]
    if metadata["uid"] != command.pod.uid or "deletionTimestamp" in metadata:
        return False
    if isinstance(command, Release):
        is_held = BUDGET_GATE in gates_of(current["spec"])
        return None if is_held else released_of(current) == command.released
    bound_to = dig(current, "spec", "nodeName")
    return bool(bound_to == command.node) if bound_to else None


def bind_volumes(client: Client, plan: Sequence[LateBinding]) -> None:
    """Each write names the version that the choice was based on, so a stale choice fails."""
    try:
        for claim, node, volume in plan:
            if volume is not None and volume.claimed_by is None:
                _claim_volume(client, claim, volume)
            elif volume is None and claim.selected_node != node:
                _ask_for_provisioning(client, claim, node)
    except ApiError as error:
        raise WriteError(f"Binding volumes failed: {error}") from error


def _claim_volume(client: Client, claim: Claim, volume: Volume) -> None:
    namespace, _, name = claim.key.partition("/")
    reference = {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "namespace": namespace,
        "name": name,
        "uid": claim.uid,
    }
    patch = _annotating(volume.version, "pv.kubernetes.io/bound-by-controller", "yes")
    client.patch(
        f"/api/v1/persistentvolumes/{volume.name}", patch | {"spec": {"claimRef": reference}}
    )


def _ask_for_provisioning(client: Client, claim: Claim, node: str) -> None:
    namespace, _, name = claim.key.partition("/")
    path = f"/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}"
    client.patch(path, _annotating(claim.version, SELECTED_NODE, node))


def _annotating(version: str, key: str, value: str) -> Json:
    return {"metadata": {"resourceVersion": version, "annotations": {key: value}}}
