"""The scheduling gate that holds other schedulers' pods, and the record that a release leaves.

The record is stored on the pod, so a field that is added needs a default.
"""

from typing import Annotated, Literal

import msgspec

from kube.annotations import RELEASED
from kube.objects import Json, dig

BUDGET_GATE = "berth.dev/budget"
# Followed by a DeviceClass's name, this is the resource that a claim is charged as.
DEVICE_CLASS_PREFIX = "deviceclass.resource.kubernetes.io/"
DEFAULT_SCHEDULER = "default-scheduler"
REMOVING_THE_GATE = {"schedulingGates": [{"name": BUDGET_GATE, "$patch": "delete"}]}

_BEYOND_THE_SCHEDULER = ("resourceClaims", "workloadRef", "schedulingGroup")
_MOST_DEVICES = 2**20


class Share(msgspec.Struct, frozen=True, kw_only=True):
    budget: str
    site: str
    amount: Annotated[float, msgspec.Meta(gt=0)]


class Released(msgspec.Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    version: Literal[1] = 1
    node: str
    """Where it is charged until it is bound."""
    also_at: tuple[str, ...] = ()
    """A node at each other site that it could go to, if it was not narrowed to one."""
    devices: dict[str, Annotated[int, msgspec.Meta(ge=1, le=_MOST_DEVICES)]] = {}
    """What its claims are charged as, by resource."""
    shares: tuple[Share, ...] = ()
    """What it was charged. It keeps these should its nodes go, and their prices with them."""


def gates_of(spec: Json) -> list[str]:
    return [each.get("name") for each in spec.get("schedulingGates") or ()]


def released_of(pod: Json) -> Released | None:
    text = dig(pod, "metadata", "annotations", RELEASED)
    if not text or BUDGET_GATE in gates_of(pod["spec"]):
        return None
    try:
        return msgspec.json.decode(text, type=Released)
    except msgspec.MsgspecError:
        return None


def beyond_the_scheduler(spec: Json) -> list[str]:
    """What a pod has that Berth's own scheduler does not implement, and so takes the gate."""
    found = [f"spec.{name}" for name in _BEYOND_THE_SCHEDULER if spec.get(name)]
    operators = (each.get("operator") for each in spec.get("tolerations") or ())
    if any(operator in ("Gt", "Lt") for operator in operators):
        found.append("tolerations that compare numbers")
    return found
