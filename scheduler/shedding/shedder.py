"""Relief's steps: follow each breach, say what is done about it, and start the evictions."""

import copy
import math
from collections.abc import Sequence
from typing import Protocol

from runtime.logs import logger
from scheduler import metrics
from scheduler.queue.lifecycle import Lifecycle
from scheduler.queue.waits import REWORD_SECONDS
from scheduler.shedding import aftermath, room_requests
from scheduler.shedding.breaches import Breach, Breaches, outcome_of
from scheduler.shedding.checkpoint import Checkpoint
from scheduler.shedding.eviction import Batch, Eviction
from scheduler.shedding.overloads import Key, Overloads
from scheduler.shedding.protections import Scene
from scheduler.shedding.rounds import REST_SECONDS
from scheduler.shedding.victims import Goal
from scoring.model.publication import Action, Publication
from scoring.model.snapshot import Holdback, Snapshot

_log = logger("relief")

_MOST_PLANS = 8
_MOST_NODES_TOLD = 5
_REFUSAL_SECONDS = 30.0


class Writes(Protocol):
    def breached(self, node: str, key: Key, note: str) -> None: ...

    def commit(self, shedder: "Shedder", checkpoint: str, evictions: Sequence[Eviction]) -> None:
        """Store the memory, and only then evict. `relief.on_committed` is to follow."""


class Shedder:
    def __init__(self, pods: Lifecycle, writes: Writes) -> None:
        self._pods, self._writes = pods, writes
        self.checkpoint, self._stored = Checkpoint(), ""
        self.obstacle: str | None = None
        """Why nothing can be evicted, such as a lack of rights."""
        self.sees_jobs, self.due = True, -math.inf
        self.clock_offset = 0.0
        """How far the API server's clock is ahead of the engine's."""
        self._breaches = Breaches()
        self._refusals: dict[str, tuple[str, float]] = {}
        self._recent: list[Eviction] = []
        self._is_committing = False

    def recall(self, text: str) -> None:
        try:
            self.checkpoint, self._stored = Checkpoint.decode(text), text
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            _log.warning("the record of earlier evictions is unreadable", error=str(error))

    def holdbacks(self, publication: Publication, clock: float) -> list[Holdback]:
        return list(
            aftermath.holdbacks(self.checkpoint, Overloads(publication), clock + self.clock_offset)
        )

    def step(self, publication: Publication | None, clock: float) -> None:
        interval = publication.responses.scrape_interval if publication else 4.0
        now, self.due = clock + self.clock_offset, clock + min(max(interval / 4, 0.25), 5)
        overloads = publication and Overloads(publication)
        lasting = self._breaches.follow(list(overloads.breached()) if overloads else [], now)
        if overloads is None or self._is_committing:
            return
        cluster = self._pods.cluster
        self.checkpoint.forget(now)
        self._refusals = {
            uid: each for uid, each in self._refusals.items() if now - each[1] < REST_SECONDS
        }
        self._recent = [each for each in self._recent if aftermath.is_news(each, cluster, now)]
        evictions = self._decide(overloads, lasting, clock)
        aftermath.shun(self.checkpoint, cluster, self.clock_offset)
        # A successor must find these as made, in case this leader does not live to see it.
        as_made = copy.deepcopy(self.checkpoint) if evictions else self.checkpoint
        for (pod, _, expected_reduction, *_), cause, _, at in evictions:
            as_made.confirm(pod, expected_reduction, cause, at)
        if (text := as_made.encode()) != self._stored and not self.obstacle:
            self._stored, self._is_committing = text, True
            self._writes.commit(self, text, evictions)

    def on_committed(self, outcomes: Sequence[tuple[Eviction, str | None]], clock: float) -> None:
        """Each eviction comes with why it was refused, if it was."""
        self._is_committing = False
        for eviction, refusal in outcomes:
            metrics.EVICTIONS.labels(
                eviction.cause.metric, "refused" if refusal else "evicted"
            ).inc()
            if refusal:
                self.checkpoint.withdraw(pod := eviction.victim.pod)
                if pod.uid not in self._refusals:
                    self._breaches.allow_news(eviction.cause)
                self._refusals[pod.uid] = refusal, clock + self.clock_offset
            else:
                self._recent.append(eviction)
                self.checkpoint.confirm(
                    eviction.victim.pod,
                    eviction.victim.expected_reduction,
                    eviction.cause,
                    eviction.at,
                )
        aftermath.shun(self.checkpoint, self._pods.cluster, self.clock_offset)

    def _decide(self, overloads: Overloads, lasting: list[Breach], clock: float) -> list[Eviction]:
        pods, now = self._pods, clock + self.clock_offset
        evicts = overloads.publication.responses.evicts
        waiting = list(room_requests.claimants(pods.queue, pods.cluster)) if evicts else []
        due = [each for each in lasting if now >= each.due]
        if not (due or waiting or self.checkpoint.records):
            return []
        snapshot = Snapshot(
            overloads.publication, pods.ledger, clock, self.holdbacks(overloads.publication, clock)
        )
        refusals = {
            uid: words for uid, (words, at) in self._refusals.items() if now - at < _REFUSAL_SECONDS
        }
        departures = [
            (at + self.clock_offset, pod)
            for at, pod in pods.departures
            if clock - at < REST_SECONDS
        ]
        scene = Scene(
            pods.cluster,
            snapshot,
            self.checkpoint,
            refusals,
            departures,
            self.sees_jobs or not evicts,
            now,
        )
        aftermath.settle(overloads, scene, pods.queue)
        evicting = (each for each in self._breaches.overloads() if each.action is Action.EVICT)
        batch = Batch(overloads, scene, evicting, (each.victim for each in self._recent))
        # What a node loses, its site does too.
        due.sort(
            key=lambda each: (
                each.due,
                each.overload.key.is_site,
                -each.overload.excess / each.overload.span,
            )
        )
        for breach in due[:_MOST_PLANS]:
            self._relieve(breach, batch)
        if waiting and batch.allowance and not self.obstacle:
            room_requests.serve(waiting, batch, clock, {each.overload.key for each in lasting})
        return batch.evictions

    def _relieve(self, breach: Breach, batch: Batch) -> None:
        overload, breach.due = breach.overload, batch.scene.now
        goal, evicts = Goal(overload, overload.excess), overload.action is Action.EVICT
        need, has_evicted = batch.need(goal), False
        if evicts and self.obstacle:
            outcome = f"Nothing can be evicted: {self.obstacle}"
        elif evicts and (need.delay or not batch.allowance):
            outcome = need.delay or "Waiting, as evictionsPerMinute has been reached."
        else:
            plan = batch.plan(goal, need.amount if evicts else goal.amount)
            outcome = outcome_of(plan, overload.action)
            if has_evicted := evicts and bool(plan.victims):
                batch.evict(goal, plan.victims, "")
                if all(each.pod.uid in self._refusals for each in plan.victims):
                    return  # Only another try. The refusal stays the last word.
            else:
                breach.due += min(overload.window / 4, 10) if evicts else REWORD_SECONDS
        if note := breach.note(outcome, batch.scene.now, is_urgent=has_evicted):
            for column in overload.columns[:_MOST_NODES_TOLD].tolist():
                self._writes.breached(
                    batch.scene.snapshot.criteria.nodes[column], overload.key, note
                )
