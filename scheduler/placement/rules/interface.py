"""What a rule declares. Rules read the cluster and never change it.

To add one:

1. Copy `ports.py`, fill in its `RULE`, and name the module in `registry.py`. Judge all nodes at
   once, with array operations.
2. Objects are trimmed as they arrive, so keep any new field in `scheduler/cache/`: a pod's in
   `pods.py` or `constraints.py`, a node's in `nodes.py`. A hard rule's fields also belong in
   `Needs`, or in the signature in `queue/ordering.py`.
3. A new kind of object goes in `cache/sources.py`, with `list` and `watch` in the chart's
   `scheduler-rbac.yaml`. Then run `make manifests`.
4. Make `tests/support/random_cluster.py` generate the fields, and run the differential test.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto

from scheduler.cache.cluster import Change, Cluster
from scheduler.cache.pods import Pod
from scoring.model.arrays import Floats, Mask

# kube-scheduler's MaxNodeScore.
BEST_SCORE = 100

Refusals = Iterator[tuple[str, Mask]]
"""Reasons, in kube-scheduler's words, each with the slots that it rules out.

A rule that concerns the pod yields at least once, even if it rules out no slot.
"""


class Reads(Enum):
    """What a rule's refusals depend on. To say less than ANYTHING only makes it faster."""

    ANYTHING = auto()
    NODES_AND_NEEDS = auto()
    """Nothing else, so its answer is kept until a node changes."""
    VOLUMES = auto()
    """It never concerns a pod that has none."""


@dataclass(frozen=True, eq=False)
class Rule:
    name: str
    """That of kube-scheduler's plugin, where there is one."""
    refusals: Callable[[Pod, Cluster], Refusals] = lambda _pod, _cluster: iter(())
    wakes_on: Collection[Change] = ()
    """What could lift a refusal, besides a change to a node or to the pod itself."""
    eviction_helps: bool = False
    """Whether taking pods off a refused node could lift its refusal."""
    preference: Callable[[Pod, Cluster, Mask], Floats | None] = lambda *_: None
    """From 0 to BEST_SCORE for each candidate's slot; None if the pod has no such preference."""
    weight: float = 0
    """Of the preference, beside the ranking's 1."""
    reads: Reads = Reads.ANYTHING

    def weight_under(self, configured: Mapping[str, float]) -> float:
        return configured.get(self.name, configured["*"] * self.weight)
