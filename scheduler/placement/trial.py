"""Trying a pod on one node, with nominated pods added and victims taken off."""

import bisect
import functools
from collections.abc import Sequence

from scheduler.cache.cluster import Cluster
from scheduler.cache.pods import Pod
from scheduler.placement.fit import apply_rules
from scheduler.placement.rules import pod_affinity, resources
from scheduler.placement.rules.interface import Rule


class Trial:
    """A pod beside its *guests*: the pods nominated to the node that are at least as important.

    As in kube-scheduler, a rule that did not concern the pod at first is not asked again. Our own
    nominees' anti-affinity is, or they would preempt each victim's replacement in turn.
    """

    def __init__(self, pod: Pod, cluster: Cluster, slot: int, concerned: list[Rule]) -> None:
        self._pod = pod
        self._cluster = cluster
        self._slot = slot
        self._node = cluster.nodes.names[slot]
        self._guests = [
            other
            for other in cluster.nominated_on.get(self._node, {}).values()
            if other.uid != pod.uid and other.priority >= pod.priority
        ]
        # Resources are settled by arithmetic, which is far quicker than asking their rule.
        self._shortfall = resources.shortfall(pod, cluster, slot, self._guests)
        self._rules = [
            rule for rule in concerned if rule.eviction_helps and rule is not resources.RULE
        ]
        has_shy_guest = any(guest.is_own and guest.anti_affinity for guest in self._guests)
        if has_shy_guest and pod_affinity.RULE not in self._rules:
            self._rules.append(pod_affinity.RULE)

    def fits(self) -> bool:
        return not self._shortfall and self._passes_rules(without=())

    def victims_among(self, pods: Sequence[Pod], leaving: Sequence[Pod]) -> list[Pod] | None:
        """Take all off, and put each back in turn if the pod still fits. None if it never does."""
        everyone = [*leaving, *pods]
        spare = {
            name: sum(resources.taken_by(each, name) for each in everyone) - lacking
            for name, lacking in self._shortfall.items()
        }
        if min(spare.values(), default=0) < 0 or not self._passes_rules(without=everyone):
            return None

        # Rules are slow to ask, and a pod put back never lifts a refusal. So they judge the end
        # result, and only if they refuse it is the first pod at fault looked for, by bisection.
        barred: set[int] = set()
        while True:
            victims = _left_out(spare, pods, barred)
            is_refused_after = functools.partial(self._is_refused_after, pods, leaving, victims)
            if not (self._rules and is_refused_after(len(pods))):
                return [pods[position] for position in sorted(victims)]
            barred.add(bisect.bisect_left(range(len(pods)), True, key=is_refused_after))

    def _is_refused_after(
        self, pods: Sequence[Pod], leaving: Sequence[Pod], victims: set[int], last: int
    ) -> bool:
        """With the pods up to position `last` put back, but for the victims."""
        gone = (pod for position, pod in enumerate(pods) if position > last or position in victims)
        return not self._passes_rules(without=[*leaving, *gone])

    def _passes_rules(self, *, without: Sequence[Pod]) -> bool:
        # The guests may never come, so the pod must not rely on them.
        cases = [self._guests, []] if self._guests else [[]]
        return not self._rules or all(self._passes(guests, without) for guests in cases)

    def _passes(self, guests: Sequence[Pod], without: Sequence[Pod]) -> bool:
        node = self._cluster.nodes.mask_of([self._slot])
        with self._cluster.supposing(self._node, added=guests, removed=without):
            return not apply_rules(self._rules, self._pod, self._cluster, node).refusals


def _left_out(spare: dict[str, int], pods: Sequence[Pod], barred: set[int]) -> set[int]:
    """The positions of the pods that are barred, or that find too little to spare in their turn."""
    left_out = set(barred)
    for position, pod in enumerate(pods):
        left = {name: amount - resources.taken_by(pod, name) for name, amount in spare.items()}
        if position in barred or min(left.values(), default=0) < 0:
            left_out.add(position)
        else:
            spare = left
    return left_out
