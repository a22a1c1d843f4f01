"""Objects that group pods: PodDisruptionBudgets and Services."""

from typing import NamedTuple

from kube.objects import Json, dig
from kube.selectors import Requirements, equalities, label_selector


class DisruptionBudget(NamedTuple):
    selector: Requirements | None
    allowed: int
    disrupted: frozenset[str]
    """The names of pods that `allowed` has already been lowered for."""

    @classmethod
    def parse(cls, obj: Json) -> "DisruptionBudget":
        status = obj.get("status") or {}
        disrupted = frozenset(status.get("disruptedPods") or ())
        selector = label_selector(dig(obj, "spec", "selector"))
        return cls(selector, status.get("disruptionsAllowed") or 0, disrupted)


def parse_service_selector(service: Json) -> Requirements | None:
    return equalities(dig(service, "spec", "selector")) or None
