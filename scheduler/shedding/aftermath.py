"""After evictions: seeing the victims go, judging what that brought, and keeping the room empty."""

from collections.abc import Iterator
from functools import partial

from scheduler.cache.cluster import Cluster
from scheduler.queue.ordering import Queue
from scheduler.shedding.checkpoint import Checkpoint
from scheduler.shedding.eviction import Eviction
from scheduler.shedding.overloads import Overload, Overloads
from scheduler.shedding.protections import Scene
from scheduler.shedding.rounds import REST_SECONDS, Round
from scheduler.shedding.victims import count_pods
from scoring.model.snapshot import Holdback

# By then the watch, and a pod's controller, have answered its eviction.
_NEWS_SECONDS = 10.0


def settle(overloads: Overloads, scene: Scene, queue: Queue) -> None:
    for key, record in scene.checkpoint.records.items():
        if (overload := overloads.find(key)) is None:
            continue
        for each in [each for each in record.rounds if each.gone_at is None]:
            _follow_victims(each, scene)
        if overload.is_fresh:
            record.settle(overload, partial(count_pods, overload, scene), scene.now)
        if record.margin_below is not None and _is_wanted(
            overload, record.margin_below, queue, scene
        ):
            record.drop_holdback()


def holdbacks(checkpoint: Checkpoint, overloads: Overloads, now: float) -> Iterator[Holdback]:
    for key, record in checkpoint.records.items():
        overload = None if record.margin_below is None else overloads.find(key)
        if overload and (amount := record.kept(overload, now)):
            yield overload.holdback(amount)


def shun(checkpoint: Checkpoint, cluster: Cluster, clock_offset: float) -> None:
    """A workload's pods avoid the nodes that it was moved from."""
    for controller, move in checkpoint.moves.items():
        until = move.at + move.rest - clock_offset
        cluster.shunned.setdefault(controller, {}).update(dict.fromkeys(move.nodes, until))


def is_news(eviction: Eviction, cluster: Cluster, now: float) -> bool:
    """Whether the cluster may not show its replacement yet."""
    lingers = cluster.placed(eviction.victim.pod.key, eviction.victim.pod.uid)
    return now - eviction.at < (REST_SECONDS if lingers else _NEWS_SECONDS)


def _follow_victims(made: Round, scene: Scene) -> None:
    found = (scene.cluster.placed(key, uid) for uid, (key, _) in made.victims.items())
    lingering, age = list(filter(None, found)), scene.now - made.at
    for pod in lingering:
        if age > _NEWS_SECONDS and not pod.footprint.is_terminating:
            scene.checkpoint.withdraw(pod)
    # One that is stuck terminating must not hold relief up for ever.
    if not lingering or age > REST_SECONDS:
        made.gone_at = scene.now


def _is_wanted(overload: Overload, priority: int, queue: Queue, scene: Scene) -> bool:
    """Whether a pod of this priority or higher waits for room there."""
    for signature_group in queue:
        if signature_group.entries[0].pod.footprint.priority < priority:
            break
        seen = signature_group.wait and signature_group.wait.on_snapshot
        if (
            seen
            and seen.version == scene.snapshot.version
            and seen.candidates[overload.columns].any()
        ):
            return True
    return False
