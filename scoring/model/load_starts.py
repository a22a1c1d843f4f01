"""When a load is taken to start, from a kubelet's times and from what the watch shows."""

import math
from typing import NamedTuple

from scoring.model.load_table import LONGEST_START_SECONDS
from scoring.model.pod_info import Load, PodInfo

# A pod that is resized more often than this has the earlier growth counted with its main load.
_MOST_GROWTHS = 4


class Times(NamedTuple):
    """By the ledger's clock, which is `clock_offset` behind the API server's."""

    now: float
    bound_at: float
    clock_offset: float

    def start_of(self, load: Load, *, is_seen_live: bool) -> float:
        """A kubelet's clock may be far off, so a start lies between the bind and now."""
        if load.running_since is None:
            return self.bound_at + LONGEST_START_SECONDS
        start = min(max(load.running_since - self.clock_offset, self.bound_at), self.now)
        # A start that is seen to happen is now, though the node's clock be minutes behind.
        if is_seen_live and self.now - start < LONGEST_START_SECONDS:
            return self.now
        return start


class Raised(NamedTuple):
    """What a throttled pod has been given back. That is new load too."""

    by: float = 0.0
    """Of its usual CPU, since it was last at its slowest."""
    at: float = -math.inf
    """The time of the last step up."""
    is_inherited: bool = False
    """From an earlier leader, so this one's shedding keeps no room for it."""

    def after(self, change_of_pace: float, now: float) -> "Raised":
        if not change_of_pace:
            return self
        by = max(self.by + change_of_pace, 0.0)
        return Raised(by=by, at=now if change_of_pace > 0 else self.at)


def raised_before_it_was_seen(pod: PodInfo, times: Times) -> Raised:
    """An earlier leader's raise is of an unknown size, so it is taken for all of the pod's load."""
    if pod.resized_at is None:
        return Raised()
    return Raised(by=pod.pace, at=pod.resized_at - times.clock_offset, is_inherited=True)


def starts_of(pod: PodInfo) -> list[float | None]:
    return [pod.running_since, *(load.running_since for load in pod.other_loads)]


def growths_of(
    pod: PodInfo, before: PodInfo, earlier: tuple[Load, ...], times: Times
) -> tuple[Load, ...]:
    """What resizes have added to a running pod. Each is a new load, from when it was seen."""
    if pod.requests is before.requests or pod.requests == before.requests:
        return earlier
    changes = {name: pod.requests[name] - before.requests.get(name, 0) for name in pod.requests}
    added = {name: amount for name, amount in changes.items() if amount > 0}
    if not added or before.running_since is None:
        return ()
    # The kubelet's times are whole seconds, so this one can be no container's.
    seen_at = math.nextafter(times.now + times.clock_offset, math.inf)
    return (*earlier, Load(added, running_since=seen_at))[-_MOST_GROWTHS:]
