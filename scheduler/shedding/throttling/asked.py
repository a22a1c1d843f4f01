"""The resizes that have been asked for lately, and those that were refused."""

from collections.abc import Mapping
from typing import NamedTuple

from scheduler.cache.cluster import Cluster
from scheduler.commands import Direction, Resize
from scheduler.shedding.actions import RETRY_SECONDS, ApiRefusal
from scheduler.shedding.refusals import Refusals


class _Asked(NamedTuple):
    resize: Resize
    at: float


class _PutOff(NamedTuple):
    """A run of resizes of one pod that were not made, for a reason that should pass."""

    first_at: float
    last_at: float


class AskedResizes:
    """Everything here is by the pod's UID."""

    def __init__(self) -> None:
        self._unshown: dict[str, _Asked] = {}
        self._refused = Refusals()
        self._put_off: dict[str, _PutOff] = {}
        self._last_at: dict[str, float] = {}

    @property
    def nodes(self) -> set[str | None]:
        """Where the cluster does not show a pod's latest size yet."""
        return {each.resize.pod.node for each in self._unshown.values()}

    @property
    def busy(self) -> set[str]:
        """The pods that are not to be raised yet."""
        return {*self._unshown, *self._refused, *self._last_at}

    def refusals(self, now: float) -> Mapping[str, ApiRefusal]:
        return self._refused.standing(now)

    def add(self, resize: Resize, now: float) -> None:
        self._unshown[resize.pod.uid] = _Asked(resize, now)
        self._last_at[resize.pod.uid] = now

    def refuse(self, resize: Resize, why: str, now: float) -> None:
        self._refused.add(resize.pod.uid, why, now)

    def put_off(self, resize: Resize, why: str, now: float) -> None:
        """A reason that does not pass is a refusal, or one pod could hold up eviction for good."""
        uid = resize.pod.uid
        first_at = self._put_off[uid].first_at if uid in self._put_off else now
        self._put_off[uid] = _PutOff(first_at=first_at, last_at=now)
        if now - first_at >= RETRY_SECONDS:
            self.refuse(resize, why, now)

    def withdraw(self, resize: Resize) -> float | None:
        """Returns when it was asked for, unless that has been forgotten."""
        asked = self._unshown.pop(resize.pod.uid, None)
        return asked.at if asked else None

    def follow(self, cluster: Cluster, now: float, *, rest: float) -> None:
        """`rest` is the seconds between a pod's resize and its next raise."""
        ended = {
            uid
            for uid, each in self._unshown.items()
            if now - each.at >= RETRY_SECONDS or not _is_awaited(each.resize, cluster)
        }
        self._unshown = {uid: each for uid, each in self._unshown.items() if uid not in ended}
        # A run outlasts the refusal that it has led to.
        self._put_off = {
            uid: each
            for uid, each in self._put_off.items()
            if uid not in ended and now - each.last_at < 2 * RETRY_SECONDS
        }
        self._refused.forget(now)
        self._last_at = {uid: at for uid, at in self._last_at.items() if now - at < rest}


def _is_awaited(resize: Resize, cluster: Cluster) -> bool:
    """Until the cluster shows it, or another's resize, which may have replaced it unseen."""
    before = resize.pod.throttleability
    pod = cluster.placed(resize.pod.key, resize.pod.uid)
    terms = pod.throttleability if pod else None
    if before is None or terms is None:
        return False
    if resize.direction is Direction.RESTORE:
        return terms.record is not None
    if terms.resized_by_another_at != before.resized_by_another_at:
        return False
    # A resize that changes nothing has nothing to show.
    return terms.sizes == before.sizes and terms.sizes != resize.sizes
