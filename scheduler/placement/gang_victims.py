"""Gangs as a preemptor finds them. One goes whole, since what is left of it would do no work."""

from typing import NamedTuple

from scheduler.cache.cluster import Cluster
from scheduler.cache.pods import Pod


class RunningGang(NamedTuple):
    members: list[Pod]
    """On every node."""
    priority: int
    """Of its most important member."""


class GangVictims:
    """For one search, so that a gang's members are gathered once and not for each node."""

    def __init__(self, preemptor: Pod, cluster: Cluster) -> None:
        self._cluster = cluster
        # A gated pod's victims are its own scheduler's choice, and that takes pods one by one.
        self._takes_whole_gangs = not preemptor.needs.goes_by_gate
        self._by_key: dict[str, RunningGang] = {}

    def gang_of(self, pod: Pod) -> RunningGang | None:
        """None if this pod can go alone."""
        gang = pod.gang
        if gang is None or pod.is_terminating or not self._takes_whole_gangs:
            return None
        if self._cluster.size_of(gang) == 1:  # As Volcano makes of any Deployment's pods.
            return None
        if gang.key not in self._by_key:
            members = [member for member, _ in self._cluster.members_of(gang)]
            priority = max(member.priority for member in members)
            self._by_key[gang.key] = RunningGang(members=members, priority=priority)
        return self._by_key[gang.key]

    def priority_of(self, pod: Pod) -> int:
        """The highest that would be lost with it."""
        gang = self.gang_of(pod)
        return gang.priority if gang else pod.priority
