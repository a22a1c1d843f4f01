"""One step's evictions, within the rate. Each counts toward every place that it relieves."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from scheduler.shedding.overloads import Key, Overload, Overloads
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
        self,
        overloads: Overloads,
        scene: Scene,
        breached: Iterable[Overload],
        going: Iterable[Victim],
    ) -> None:
        """`breached` are those under `evict`."""
        self.overloads, self.scene, self.evictions = overloads, scene, list[Eviction]()
        self._breached = list(breached)
        self._going = list(going)

    @property
    def allowance(self) -> int:
        per_minute = self.overloads.publication.responses.evictions_per_minute
        return max(per_minute - len(self.scene.checkpoint.evicted_at), 0)

    def need(self, goal: Goal) -> Need:
        overload, now = goal.overload, self.scene.now
        record = self.scene.checkpoint.records.get(overload.key, Record())
        leaving = self._leaving(overload, {uid for each in record.rounds for uid in each.victims})
        return record.need(overload, goal.amount, leaving, now, is_claim=math.isfinite(goal.below))

    def _leaving(self, overload: Overload, counted: set[str]) -> float:
        """The worth of the pods that the reading may still show, less that of those that came."""
        cluster, columns, now = (
            self.scene.cluster,
            self.scene.snapshot.criteria.columns,
            self.scene.now,
        )
        here, going = set(overload.columns.tolist()), dict[str, float]()
        for at, pod in self.scene.departures:
            lingers = cluster.placed(pod.key, pod.uid)
            if (
                (column := columns.get(pod.node or "", -1)) in here
                and pod.uid not in counted
                and (now - at < (REST_SECONDS if lingers else overload.window / 2))
            ):
                going[pod.uid] = self.overloads.expected_reduction(overload, pod, column)
        arrived = (
            self.overloads.expected_reduction(overload, pod, column)
            for pod, column in (pods_at(overload, self.scene) if going else ())
            if pod.started and now - pod.started < overload.window / 2
        )
        return max(sum(going.values()) - sum(arrived), 0.0)

    def plan(self, goal: Goal, need: float, beside: Sequence[Victim] = ()) -> Plan:
        return plan(goal._replace(amount=need), self.overloads, self.scene, [*self._going, *beside])

    def evict(
        self, goal: Goal, victims: Sequence[Victim], why: str, also: Sequence[Goal] = ()
    ) -> None:
        checkpoint, now = self.scene.checkpoint, self.scene.now
        if not (victims := victims[: self.allowance]):
            return
        wanted = {each.key: (each, each.excess) for each in self._breached}
        wanted |= {each.overload.key: (each.overload, each.amount) for each in (*also, goal)}
        for key, (overload, amount) in wanted.items():
            if not (there := [each for each in victims if each.column in overload.columns]):
                continue
            worths = {
                pod.uid: (
                    pod.key,
                    expected_reduction
                    if key == goal.overload.key
                    else self.overloads.expected_reduction(overload, pod, column),
                )
                for pod, column, expected_reduction, *_ in there
            }
            made = Round(now, overload.value, count_pods(overload, self.scene), worths)
            checkpoint.records.setdefault(key, Record()).add(overload, made, amount)
        for each in victims:
            checkpoint.evicted_at[each.pod.uid] = now
            checkpoint.note_loss(
                each.pod.controller, failures_left(each.pod, self.scene.cluster), now
            )
            note = f"Evicted by Berth{why}: {goal.overload}."
            self.evictions.append(Eviction(each, goal.overload.key, note, now))
        self._going += victims
