"""After evictions: seeing the victims go, judging what that brought, and keeping the room empty."""

from collections.abc import Iterator
from functools import partial

from scheduler.cache.cluster import Cluster
from scheduler.queue.ordering import Queue
from scheduler.shedding.checkpoint import Memory
from scheduler.shedding.eviction import Eviction
from scheduler.shedding.overloads import Place, Places
from scheduler.shedding.protections import Scene
from scheduler.shedding.rounds import REST_SECONDS, Round
from scheduler.shedding.victims import count_pods
from scoring.model.snapshot import Margin

# By then the watch, and a pod's controller, have answered its eviction.
_NEWS_SECONDS = 10.0


def settle(places: Places, scene: Scene, queue: Queue) -> None:
    for key, record in scene.memory.records.items():
        if (place := places.find(key)) is None:
            continue
        for each in [each for each in record.rounds if each.gone_at is None]:
            _follow_victims(each, scene)
        if place.is_fresh:
            record.settle(place, partial(count_pods, place, scene), scene.now)
        if record.margin_below is not None and _is_wanted(place, record.margin_below, queue, scene):
            record.drop_margin()


def margins(memory: Memory, places: Places, now: float) -> Iterator[Margin]:
    for key, record in memory.records.items():
        place = None if record.margin_below is None else places.find(key)
        if place and (amount := record.kept(place, now)):
            yield place.margin(amount)


def shun(memory: Memory, cluster: Cluster, clock_offset: float) -> None:
    """A workload's pods avoid the nodes that it was moved from."""
    for workload, move in memory.moves.items():
        until = move.at + move.rest - clock_offset
        cluster.shunned.setdefault(workload, {}).update(dict.fromkeys(move.nodes, until))


def is_news(eviction: Eviction, cluster: Cluster, now: float) -> bool:
    """Whether the cluster may not show its replacement yet."""
    lingers = cluster.placed(eviction.victim.pod.key, eviction.victim.pod.uid)
    return now - eviction.at < (REST_SECONDS if lingers else _NEWS_SECONDS)


def _follow_victims(made: Round, scene: Scene) -> None:
    found = (scene.cluster.placed(key, uid) for uid, (key, _) in made.victims.items())
    lingering, age = list(filter(None, found)), scene.now - made.at
    for pod in lingering:
        if age > _NEWS_SECONDS and not pod.footprint.is_terminating:
            scene.memory.withdraw(pod)
    # One that is stuck terminating must not hold relief up for ever.
    if not lingering or age > REST_SECONDS:
        made.gone_at = scene.now


def _is_wanted(place: Place, priority: int, queue: Queue, scene: Scene) -> bool:
    """Whether a pod of this priority or higher waits for room there."""
    for cohort in queue:
        if cohort.entries[0].pod.footprint.priority < priority:
            break
        seen = cohort.wait and cohort.wait.on_board
        if seen and seen.version == scene.board.version and seen.candidates[place.columns].any():
            return True
    return False
