"""One step's evictions, within the rate. Each counts toward every place that it relieves."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from scheduler.cache.pods import Pod
from scheduler.relief.memory import Need, Record, Round
from scheduler.relief.places import Key, Place, Places
from scheduler.relief.planner import Goal, Plan, Victim, plan, pods_at
from scheduler.relief.sparing import Scene


class Eviction(NamedTuple):
    pod: Pod
    cause: Key
    note: str
    at: float
    worths: dict[Key, float]
    """By the places that it relieves."""


class Batch:
    def __init__(self, places: Places, scene: Scene, breached: Iterable[Place]) -> None:
        """`breached` are those under `evict`."""
        self.places, self.scene, self.evictions = places, scene, list[Eviction]()
        self._breached = list(breached)
        lingering = (
            scene.cluster.placed(key)
            for record in scene.memory.records.values()
            for each in record.rounds
            for key in each.victims
        )
        unseen = {
            pod.uid: Victim(pod, 0, 0)
            for pod in lingering
            if pod and pod.uid in scene.memory.evicted_at and not pod.footprint.is_terminating
        }
        self._going = list(unseen.values())

    @property
    def allowance(self) -> int:
        per_minute = self.places.publication.responses.evictions_per_minute
        return max(per_minute - len(self.scene.memory.evicted_at), 0)

    def need(self, goal: Goal) -> Need:
        record = self.scene.memory.records.get(goal.place.key, Record())
        return record.need(goal.place, goal.amount, self.scene.now)

    def plan(self, goal: Goal, need: float, beside: Sequence[Victim] = ()) -> Plan:
        return plan(goal._replace(amount=need), self.places, self.scene, [*self._going, *beside])

    def evict(
        self, goal: Goal, victims: Sequence[Victim], why: str, also: Sequence[Goal] = ()
    ) -> None:
        memory, now = self.scene.memory, self.scene.now
        if not (victims := victims[: self.allowance]):
            return
        worths: dict[str, dict[Key, float]] = {each.pod.uid: {} for each in victims}
        wanted = {each.key: (each, each.excess) for each in self._breached}
        wanted |= {each.place.key: (each.place, each.amount) for each in (*also, goal)}
        for key, (place, amount) in wanted.items():
            if not (there := [each for each in victims if each.column in place.columns]):
                continue
            for pod, column, worth, _ in there:
                is_own = key == goal.place.key
                worths[pod.uid][key] = worth if is_own else self.places.worth(place, pod, column)
            made = Round(
                now,
                place.value,
                sum(1 for _ in pods_at(place, self.scene)),
                {each.pod.key: each.pod.uid for each in there},
                sum(worths[each.pod.uid][key] for each in there),
            )
            memory.records.setdefault(key, Record()).add(place, made, amount)
        for each in victims:
            memory.evicted_at[each.pod.uid] = now
            note = f"Evicted by Berth{why}: {goal.place}."
            self.evictions.append(
                Eviction(each.pod, goal.place.key, note, now, worths[each.pod.uid])
            )
        self._going += victims
