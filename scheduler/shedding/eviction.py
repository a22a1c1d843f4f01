"""One step's evictions, within the rate. Each counts toward every place that it relieves."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from scheduler.shedding.overloads import Key, Place, Places
from scheduler.shedding.protections import Scene, failures_left
from scheduler.shedding.rounds import REST_SECONDS, Need, Record, Round
from scheduler.shedding.victims import Goal, Plan, Victim, count_pods, plan, pods_at


class Eviction(NamedTuple):
    victim: Victim
    cause: Key
    note: str
    at: float


class Batch:
    def __init__(
        self, places: Places, scene: Scene, breached: Iterable[Place], going: Iterable[Victim]
    ) -> None:
        """`breached` are those under `evict`."""
        self.places, self.scene, self.evictions = places, scene, list[Eviction]()
        self._breached = list(breached)
        self._going = list(going)

    @property
    def allowance(self) -> int:
        per_minute = self.places.publication.responses.evictions_per_minute
        return max(per_minute - len(self.scene.memory.evicted_at), 0)

    def need(self, goal: Goal) -> Need:
        place, now = goal.place, self.scene.now
        record = self.scene.memory.records.get(place.key, Record())
        leaving = self._leaving(place, {uid for each in record.rounds for uid in each.victims})
        return record.need(place, goal.amount, leaving, now, is_claim=math.isfinite(goal.below))

    def _leaving(self, place: Place, counted: set[str]) -> float:
        """The worth of the pods that the reading may still show, less that of those that came."""
        cluster, columns, now = (
            self.scene.cluster,
            self.scene.board.criteria.columns,
            self.scene.now,
        )
        here, going = set(place.columns.tolist()), dict[str, float]()
        for at, pod in self.scene.departures:
            lingers = cluster.placed(pod.key, pod.uid)
            if (
                (column := columns.get(pod.node or "", -1)) in here
                and pod.uid not in counted
                and (now - at < (REST_SECONDS if lingers else place.window / 2))
            ):
                going[pod.uid] = self.places.worth(place, pod, column)
        arrived = (
            self.places.worth(place, pod, column)
            for pod, column in (pods_at(place, self.scene) if going else ())
            if pod.started and now - pod.started < place.window / 2
        )
        return max(sum(going.values()) - sum(arrived), 0.0)

    def plan(self, goal: Goal, need: float, beside: Sequence[Victim] = ()) -> Plan:
        return plan(goal._replace(amount=need), self.places, self.scene, [*self._going, *beside])

    def evict(
        self, goal: Goal, victims: Sequence[Victim], why: str, also: Sequence[Goal] = ()
    ) -> None:
        memory, now = self.scene.memory, self.scene.now
        if not (victims := victims[: self.allowance]):
            return
        wanted = {each.key: (each, each.excess) for each in self._breached}
        wanted |= {each.place.key: (each.place, each.amount) for each in (*also, goal)}
        for key, (place, amount) in wanted.items():
            if not (there := [each for each in victims if each.column in place.columns]):
                continue
            worths = {
                pod.uid: (
                    pod.key,
                    worth if key == goal.place.key else self.places.worth(place, pod, column),
                )
                for pod, column, worth, *_ in there
            }
            made = Round(now, place.value, count_pods(place, self.scene), worths)
            memory.records.setdefault(key, Record()).add(place, made, amount)
        for each in victims:
            memory.evicted_at[each.pod.uid] = now
            memory.note_loss(each.pod.workload, failures_left(each.pod, self.scene.cluster), now)
            note = f"Evicted by Berth{why}: {goal.place}."
            self.evictions.append(Eviction(each, goal.place.key, note, now))
        self._going += victims
