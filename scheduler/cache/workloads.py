"""Objects that group pods: PodDisruptionBudgets, Jobs and Services."""

import math
from typing import NamedTuple

from kube.objects import Json, dig
from kube.selectors import Requirements, equalities, label_selector

# The exit codes of a container that SIGKILL or SIGTERM has ended.
_KILLED = (137, 143)
_DEFAULT_BACKOFF_LIMIT = 6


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
        return cls(
            selector=selector, allowed=status.get("disruptionsAllowed") or 0, disrupted=disrupted
        )


def parse_service_selector(service: Json) -> Requirements | None:
    return equalities(dig(service, "spec", "selector")) or None


def parse_failures_left(job: Json) -> float:
    """How many pods a Job can lose and go on. By default an evicted one counts as failed."""
    spec = job["spec"]
    status = job.get("status") or {}
    rules = dig(spec, "podFailurePolicy", "rules") or ()
    action = next((rule["action"] for rule in rules if _matches_an_eviction(rule)), "Count")
    if action != "Count":
        return math.inf if action == "Ignore" else 0
    uncounted = len(dig(status, "uncountedTerminatedPods", "failed") or ())
    failed = (status.get("failed") or 0) + uncounted + (status.get("terminating") or 0)
    limits = (spec[key] for key in ("backoffLimit", "backoffLimitPerIndex") if key in spec)
    limit: int = min(limits, default=_DEFAULT_BACKOFF_LIMIT)
    return limit - failed


def _matches_an_eviction(rule: Json) -> bool:
    if codes := rule.get("onExitCodes"):
        # A container may end with either, so it takes both to be sure that it is ignored.
        matches = [(code in codes["values"]) == (codes["operator"] == "In") for code in _KILLED]
        return all(matches) if rule["action"] == "Ignore" else any(matches)
    conditions = ((c["type"], c.get("status", "True")) for c in rule.get("onPodConditions") or ())
    return ("DisruptionTarget", "True") in conditions
