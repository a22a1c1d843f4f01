"""A batch Job: what it has left to run, what losing pods would do to it, and who may suspend it."""

import math
from typing import NamedTuple

from kube.annotations import SUSPENDED
from kube.gangs import gang_of
from kube.objects import Json, annotations_of, condition, controller_of, dig, parse_time

_DEFAULT_BACKOFF_LIMIT = 6
_FATAL = ("FailJob", "FailIndex")
_OWN_CONTROLLER = "kubernetes.io/job-controller"
_QUEUE_LABEL = "kueue.x-k8s.io/queue-name"


class Job(NamedTuple):
    namespace: str
    name: str
    uid: str
    failures_left: float
    """How many pods it can lose and go on. By default an evicted one counts as failed."""
    failures_per_index: float
    may_suspend: bool
    is_suspended: bool
    """By Berth."""
    parallelism: int
    pods_wanted: int
    """How many it runs at once from now on. Near its end that is less than its parallelism."""
    gang_key: str | None
    """Of the gang that its template names, which other Jobs' pods may be in too."""
    created: float
    ended: float
    """Infinite until it completes or fails."""

    @classmethod
    def parse(cls, job: Json) -> "Job":
        metadata = job["metadata"]
        spec = job["spec"]
        rules = dig(spec, "podFailurePolicy", "rules") or []
        failures_left = _failures_left(job)
        failures_per_index = spec.get("backoffLimitPerIndex", math.inf)
        action = _action_on_eviction(rules)
        if action != "Count":
            failures_left = math.inf if action == "Ignore" else 0
            failures_per_index = failures_left

        is_suspended = SUSPENDED in annotations_of(job)
        # Pods that a suspension deletes are not marked as disrupted, so no rule shields them.
        could_fail = any(rule["action"] in _FATAL and rule.get("onExitCodes") for rule in rules)
        is_someone_elses = _has_a_manager(job) or (spec.get("suspend") and not is_suspended)
        parallelism = spec.get("parallelism", 1)
        created = metadata.get("creationTimestamp")
        return cls(
            namespace=metadata["namespace"],
            name=metadata["name"],
            uid=metadata["uid"],
            failures_left=failures_left,
            failures_per_index=failures_per_index,
            may_suspend=not (could_fail or is_someone_elses),
            is_suspended=is_suspended,
            parallelism=parallelism,
            pods_wanted=_pods_wanted(job, parallelism),
            gang_key=_gang_key(job),
            created=parse_time(created) if created else -math.inf,
            ended=_ended(job),
        )


def _pods_wanted(job: Json, parallelism: int) -> int:
    status = job.get("status") or {}
    uncounted = len(dig(status, "uncountedTerminatedPods", "succeeded") or ())
    succeeded = (status.get("succeeded") or 0) + uncounted
    completions = job["spec"].get("completions")
    if completions is None:  # A work queue makes no more pods once one has succeeded.
        return (status.get("active") or 0) if succeeded else parallelism
    left: int = completions - succeeded - _count_of(status.get("failedIndexes") or "")
    return min(max(left, 0), parallelism)


def _count_of(indexes: str) -> int:
    """They are written as `1,3-5`."""
    spans = (each.split("-") for each in indexes.split(",") if each)
    return sum(int(span[-1]) - int(span[0]) + 1 for span in spans)


def _gang_key(job: Json) -> str | None:
    metadata = dig(job, "spec", "template", "metadata") or {}
    gang = gang_of({"metadata": metadata | {"namespace": job["metadata"]["namespace"]}})
    return gang.key if gang else None


def _ended(job: Json) -> float:
    failed_at = dig(condition(job, "Failed"), "lastTransitionTime")
    ended = dig(job, "status", "completionTime") or failed_at
    return parse_time(ended) if ended else math.inf


def _failures_left(job: Json) -> float:
    spec = job["spec"]
    status = job.get("status") or {}
    uncounted = len(dig(status, "uncountedTerminatedPods", "failed") or ())
    failed = (status.get("failed") or 0) + uncounted + (status.get("terminating") or 0)
    default = math.inf if "backoffLimitPerIndex" in spec else _DEFAULT_BACKOFF_LIMIT
    return float(spec.get("backoffLimit", default) - failed)


def _action_on_eviction(rules: list[Json]) -> str:
    """The worst that could apply. Rules apply in order, and SIGTERM may bring any exit code."""
    may_count = False
    for rule in rules:
        action = rule["action"]
        if rule.get("onExitCodes"):
            if action in _FATAL:
                return "FailJob"
            may_count |= action == "Count"
        elif _matches_a_disruption(rule):
            return "Count" if may_count and action == "Ignore" else str(action)
    return "Count"


def _matches_a_disruption(rule: Json) -> bool:
    conditions = ((c["type"], c.get("status", "True")) for c in rule.get("onPodConditions") or ())
    return ("DisruptionTarget", "True") in conditions


def _has_a_manager(job: Json) -> bool:
    """Such as a queue, which sets `suspend` itself."""
    owner = controller_of(job)
    return (
        _QUEUE_LABEL in (job["metadata"].get("labels") or {})
        or job["spec"].get("managedBy", _OWN_CONTROLLER) != _OWN_CONTROLLER
        or (owner is not None and owner["kind"] != "CronJob")
    )
