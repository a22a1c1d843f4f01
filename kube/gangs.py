"""The marks that tie pods into a gang: Berth's own, and those of four batch systems."""

from typing import NamedTuple

from kube.annotations import GANG, GANG_SIZE
from kube.objects import Json, annotations_of, controller_of, dig

MOST_MEMBERS = 10_000
COSCHEDULING = "scheduling.x-k8s.io"
VOLCANO = "scheduling.volcano.sh"

_KUEUE_NAME = "kueue.x-k8s.io/pod-group-name"
_KUEUE_SIZE = "kueue.x-k8s.io/pod-group-total-count"
_LEADER_WORKER = "leaderworkerset.sigs.k8s.io"
_COSCHEDULING_NAME = f"{COSCHEDULING}/pod-group"
_VOLCANO_NAME = "scheduling.k8s.io/group-name"


class Gang(NamedTuple):
    key: str
    """`namespace/name`."""
    size: int | None = None
    pod_group_api: str | None = None
    """Without a size: the API group of the PodGroup of that key, which has one."""
    leads_its_workers: bool = False
    """A LeaderWorkerSet's leader, whose workers may be made only once it is ready."""


def parse_size(text: str | None) -> int | None:
    digits = (text or "").strip()
    is_number = digits.isascii() and digits.isdecimal() and len(digits) <= len(str(MOST_MEMBERS))
    return int(digits) if is_number and 1 <= int(digits) <= MOST_MEMBERS else None


def gang_of(pod: Json) -> Gang | None:
    annotations = annotations_of(pod)
    labels = pod["metadata"].get("labels") or {}
    prefix = f"{pod['metadata'].get('namespace')}/"

    def sized(name: str | None, size_key: str) -> Gang | None:
        size = parse_size(annotations[size_key]) if name and size_key in annotations else None
        return Gang(f"{prefix}{name}".strip(), size) if size else None

    if GANG_SIZE in annotations:
        name = annotations.get(GANG, "").strip() or dig(controller_of(pod), "uid")
        return sized(name, GANG_SIZE)
    if gang := sized(labels.get(_KUEUE_NAME), _KUEUE_SIZE):
        return gang
    if gang := sized(labels.get(f"{_LEADER_WORKER}/group-key"), f"{_LEADER_WORKER}/size"):
        return gang._replace(leads_its_workers=labels.get(f"{_LEADER_WORKER}/worker-index") == "0")
    if name := labels.get(_COSCHEDULING_NAME):
        return Gang(prefix + name, pod_group_api=COSCHEDULING)
    if name := annotations.get(_VOLCANO_NAME):
        return Gang(prefix + name, pod_group_api=VOLCANO)
    return None
