"""What a rule provides. Rules read the cluster and never change it."""

from collections.abc import Iterator
from typing import Protocol

from scheduler.cache.cluster import Cluster
from scheduler.cache.pods import PendingPod
from scoring.model.arrays import Floats, Mask

Refusals = Iterator[tuple[str, Mask]]
"""Reasons, in kube-scheduler's words, each with the slots that it rules out.

A rule that concerns the pod yields at least once, even if it rules out no slot.
"""

OTHER_ENGINE = "use the other engine, stock kube-scheduler with Berth's scorer as its extender"


class HardRule(Protocol):
    __name__: str

    def refusals(self, pod: PendingPod, cluster: Cluster) -> Refusals: ...


class SoftRule(Protocol):
    def preference(self, pod: PendingPod, cluster: Cluster, candidates: Mask) -> Floats | None:
        """0-100 for each candidate's slot; None if the pod has no such preference."""
