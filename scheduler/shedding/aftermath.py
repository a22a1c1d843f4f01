"""After evictions: seeing the victims go, judging what that brought, and keeping the room empty."""

import functools
from collections.abc import Iterator

from scheduler.cache.cluster import Cluster
from scheduler.shedding.checkpoint import Checkpoint
from scheduler.shedding.overloads import Overload, Overloads
from scheduler.shedding.rounds import SLOW_SECONDS, Progress, Round
from scheduler.shedding.step import Step
from scoring.model.account import Holdback

# By then the watch, and a pod's controller, have answered its eviction.
NEWS_SECONDS = 10.0


def settle(step: Step) -> None:
    for progress, overload in _followed(step.checkpoint, step.overloads):
        for made in [each for each in progress.rounds if each.gone_at is None]:
            _follow_victims(made, step)
        if overload.is_fresh:
            progress.settle(overload, functools.partial(step.count_pods, overload), step.now)


def release_holdbacks(step: Step) -> None:
    for progress, overload in _followed(step.checkpoint, step.overloads):
        below = progress.holdback_below
        if below is None:
            continue
        if progress.has_holdback_lapsed(overload, step.now) or _is_wanted(overload, below, step):
            progress.release_holdback()


def holdbacks(checkpoint: Checkpoint, overloads: Overloads, now: float) -> list[Holdback]:
    followed = _followed(checkpoint, overloads)
    found = (progress.current_holdback(overload, now) for progress, overload in followed)
    return list(filter(None, found))


def shun(checkpoint: Checkpoint, cluster: Cluster, clock_offset: float) -> None:
    """A controller's pods avoid the nodes that it was moved from."""
    for controller, move in checkpoint.moves.items():
        cluster.shun(controller, move.nodes, until=move.rests_until - clock_offset)


def leaving_anyway(overload: Overload, counted: set[str], step: Step) -> float:
    """The draw of pods that have left and may still be in the reading, less that of newcomers.

    `counted` are the UIDs of victims, which their rounds account for.
    """
    columns = step.snapshot.criteria.columns
    here = set(overload.columns.tolist())
    half_window = overload.window / 2
    leaving: dict[str, float] = {}
    for at, pod in step.departures:
        column = columns.get(pod.node or "")
        if column is None or column not in here or pod.uid in counted:
            continue
        is_terminating = step.cluster.placed(pod.key, pod.uid) is not None
        if step.now - at < (SLOW_SECONDS if is_terminating else half_window):
            leaving[pod.uid] = step.draw(overload, pod, column)
    if not leaving:
        return 0.0
    arrived = step.draw_of_newcomers(overload, since=step.now - half_window)
    return max(sum(leaving.values()) - arrived, 0.0)


def _followed(checkpoint: Checkpoint, overloads: Overloads) -> Iterator[tuple[Progress, Overload]]:
    for key, progress in checkpoint.progress.items():
        is_under_way = progress.rounds or progress.strikes or progress.holdback_below is not None
        if is_under_way and (overload := overloads.find(key)):
            yield progress, overload.curtailed()


def _follow_victims(made: Round, step: Step) -> None:
    found = (step.cluster.placed(victim.key, uid) for uid, victim in made.victims.items())
    lingering = list(filter(None, found))
    age = step.now - made.at
    for pod in lingering:
        if age > NEWS_SECONDS and not pod.is_terminating:
            step.checkpoint.withdraw(pod)
    # One that is slow to stop, or stuck, must not hold shedding up.
    if not lingering or age > SLOW_SECONDS:
        made.gone_at = step.now


def _is_wanted(overload: Overload, priority: int, step: Step) -> bool:
    """Whether a pod of this priority or higher waits for room there."""
    for alike in step.queue:
        if alike.first.pod.priority < priority:
            break
        seen = alike.wait.on_snapshot if alike.wait else None
        is_current = seen is not None and seen.version == step.snapshot.version
        if seen and is_current and seen.candidates[overload.columns].any():
            return True
    return False
