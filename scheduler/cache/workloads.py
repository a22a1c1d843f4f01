"""Objects that group pods: PodDisruptionBudgets and Services."""

from typing import NamedTuple

from kube.objects import Json, dig
from kube.selectors import Requirements, equalities, label_selector


class DisruptionBudget(NamedTuple):
    selector: Requirements | None
    allowed: int
    disrupted: frozenset[str]
    """The names of pods that `allowed` has already been lowered for."""
    frees_unready_pods: bool
    """Whether the Eviction API lets one go whatever `allowed` is."""

    @classmethod
    def parse(cls, obj: Json) -> "DisruptionBudget":
        status = obj.get("status") or {}
        disrupted = frozenset(status.get("disruptedPods") or ())
        selector = label_selector(dig(obj, "spec", "selector"))
        is_always = dig(obj, "spec", "unhealthyPodEvictionPolicy") == "AlwaysAllow"
        is_healthy = 0 < (status.get("desiredHealthy") or 0) <= (status.get("currentHealthy") or 0)
        return cls(
            selector=selector,
            allowed=status.get("disruptionsAllowed") or 0,
            disrupted=disrupted,
            frees_unready_pods=is_always or is_healthy,
        )


def parse_service_selector(service: Json) -> Requirements | None:
    return equalities(dig(service, "spec", "selector")) or None
