"""What PodDisruptionBudgets allow, as preemption counts it and as the Eviction API does."""

from collections import Counter

from kube.selectors import selects
from scheduler.cache.cluster import Cluster
from scheduler.cache.pods import Pod


def protected_among(pods: list[Pod], cluster: Cluster, *, by_eviction: bool = False) -> set[str]:
    """The UIDs of the pods past what their PodDisruptionBudgets allow, if all went in order."""
    protected = set()
    taken: Counter[tuple[str, str]] = Counter()
    for pod in pods:
        for name, budget in cluster.disruption_budgets.get(pod.namespace, {}).items():
            # For kube-scheduler, though not for the Eviction API, an empty selector takes no pod.
            may_select = by_eviction or bool(pod.labels and budget.selector)
            is_covered = may_select and selects(budget.selector, pod.labels)
            is_free = by_eviction and budget.frees_unready_pods and not pod.is_ready
            if is_covered and not is_free and pod.name not in budget.disrupted:
                taken[pod.namespace, name] += 1
                if taken[pod.namespace, name] > budget.allowed:
                    protected.add(pod.uid)
    return protected
