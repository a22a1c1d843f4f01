"""Relief's steps: follow each breach, say what is done about it, and start the evictions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from runtime.logs import logger
from scheduler import metrics
from scheduler.lifecycle import Lifecycle
from scheduler.relief import claims
from scheduler.relief.batch import Batch, Eviction
from scheduler.relief.memory import REST_SECONDS, Memory
from scheduler.relief.places import Key, Place, Places
from scheduler.relief.planner import Goal, pods_at
from scheduler.relief.sparing import Scene
from scheduler.relief.words import outcome_of
from scheduler.statuses import RENEW_SECONDS
from scheduler.waits import REWORD_SECONDS
from scoring.model.board import Board, Margin
from scoring.model.publication import Action, Publication

_log = logger("relief")

_MOST_PLANS = 8
_MOST_NODES_TOLD = 5
_REFUSAL_SECONDS = 30.0


class Writes(Protocol):
    def breached(self, node: str, key: Key, note: str) -> None: ...

    def commit(self, relief: "Relief", memory: str, evictions: Sequence[Eviction]) -> None:
        """Store the memory, and only then evict. `relief.on_committed` is to follow."""


@dataclass
class _Breach:
    since: float
    due: float = -math.inf
    told: str = ""
    told_at: float = -math.inf


class Relief:
    def __init__(self, pods: Lifecycle, writes: Writes) -> None:
        self._pods, self._writes = pods, writes
        self.memory, self._stored = Memory(), ""
        self.obstacle: str | None = None
        """Why nothing can be evicted, such as a lack of rights."""
        self.sees_jobs, self.evicts, self.due = True, False, -math.inf
        self.clock_offset = 0.0
        """How far the API server's clock is ahead of the engine's."""
        self._breaches: dict[Key, _Breach] = {}
        self._refusals: dict[str, tuple[str, float]] = {}
        self._is_committing = False

    def recall(self, text: str) -> None:
        try:
            self.memory, self._stored = Memory.decode(text), text
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            _log.warning("the record of earlier evictions is unreadable", error=str(error))

    def margins(self, publication: Publication, clock: float) -> list[Margin]:
        places, found = Places(publication), []
        for key, record in self.memory.records.items():
            place = None if record.margin_below is None else places.find(key)
            if place and (amount := record.kept(place, clock + self.clock_offset)):
                found.append(place.margin(amount))
        return found

    def step(self, publication: Publication | None, clock: float) -> None:
        interval = publication.responses.scrape_interval if publication else 4.0
        now, self.due = clock + self.clock_offset, clock + min(max(interval / 4, 0.25), 5)
        places = publication and Places(publication)
        lasting = self._follow(list(places.breached()) if places else [], now)
        if places is None or self._is_committing:
            return
        responses = places.publication.responses
        self.evicts = any(
            (each[..., 0] == Action.EVICT).any()
            for each in (responses.to_limits, responses.to_budgets)
        )
        self.memory.forget(now)
        self._refusals = {uid: each for uid, each in self._refusals.items() if now < each[1]}
        lowest = min(self._pods.cluster.occupants.priorities.by_key, default=math.inf)
        waiting = list(claims.claimants(self._pods.queue, lowest)) if self.evicts else []
        due = [each for each in lasting if now >= self._breaches[each.key].due]
        evictions: list[Eviction] = []
        if due or waiting or self.memory.records:
            scene = self._scene(places.publication, clock)
            self._settle(places, scene)
            batch = Batch(places, scene, (e for e in lasting if e.action is Action.EVICT))
            due.sort(key=lambda e: (self._breaches[e.key].due, -e.excess / e.span))
            for place in due[:_MOST_PLANS]:
                self._relieve(place, batch)
            if waiting and batch.allowance and not self.obstacle:
                claims.serve(waiting, batch, clock, {each.key for each in lasting})
            evictions = batch.evictions
        if (text := self.memory.encode()) != self._stored and not self.obstacle:
            self._stored, self._is_committing = text, True
            self._writes.commit(self, text, evictions)

    def on_committed(self, outcomes: Sequence[tuple[Eviction, str | None]], clock: float) -> None:
        """Each eviction comes with why it was refused, if it was."""
        self._is_committing = False
        for (pod, cause, _, at, worths), refusal in outcomes:
            metrics.EVICTIONS.labels(cause.metric, "refused" if refusal else "evicted").inc()
            if refusal:
                self.memory.withdraw(pod.uid, worths, at)
                self._refusals[pod.uid] = refusal, clock + self.clock_offset + _REFUSAL_SECONDS
                continue
            if record := self.memory.records.get(cause):
                record.keep_out(pod.footprint.priority, worths[cause])
            if not cause.is_site:
                self.memory.note_move(pod.workload, cause.name, at)
        self._shun()

    def _follow(self, breached: list[Place], now: float) -> list[Place]:
        """Those that have lasted. Without fresh data a breach starts again."""
        old = self._breaches
        self._breaches = {each.key: old.pop(each.key, _Breach(now)) for each in breached}
        for key in (key for key, breach in old.items() if breach.told):
            _log.info("a breach is no longer seen", metric=key.metric, place=key.name)
        ages = {each.key: now - self._breaches[each.key].since for each in breached}
        lasting = [each for each in breached if ages[each.key] >= each.breach_for]
        metrics.show_only(metrics.BREACHES, {each.key[1:]: ages[each.key] for each in lasting})
        return lasting

    def _scene(self, publication: Publication, clock: float) -> Scene:
        board = Board(publication, self._pods.ledger, clock, self.margins(publication, clock))
        refusals = {uid: words for uid, (words, _) in self._refusals.items()}
        sees_jobs = self.sees_jobs or not self.evicts
        now = clock + self.clock_offset
        return Scene(self._pods.cluster, board, self.memory, refusals, sees_jobs, now)

    def _settle(self, places: Places, scene: Scene) -> None:
        now = scene.now
        for key, record in self.memory.records.items():
            if (place := places.find(key)) is None:
                continue
            for each in (each for each in record.rounds if each.gone_at is None):
                pods = ((scene.cluster.placed(name), uid) for name, uid in each.victims.items())
                # One that is stuck terminating must not hold relief up for ever.
                if now - each.at > REST_SECONDS or not any(
                    pod and pod.uid == uid and (pod.footprint.is_terminating or now - each.at < 10)
                    for pod, uid in pods
                ):
                    each.gone_at = now
            if place.is_fresh:
                record.settle(place, lambda: sum(1 for _ in pods_at(place, scene)), now)
            if record.margin_below is not None and self._is_wanted(
                place, record.margin_below, scene
            ):
                record.margin, record.margin_below = 0.0, None
        self._shun()

    def _is_wanted(self, place: Place, priority: int, scene: Scene) -> bool:
        """Whether a pod of this priority or higher waits for room there."""
        for cohort in self._pods.queue:
            if cohort.entries[0].pod.footprint.priority < priority:
                break
            seen = cohort.wait and cohort.wait.on_board
            if (
                seen
                and seen.version == scene.board.version
                and seen.candidates[place.columns].any()
            ):
                return True
        return False

    def _shun(self) -> None:
        for workload, move in self.memory.moves.items():
            until = move.at + move.rest - self.clock_offset
            self._pods.cluster.shunned.setdefault(workload, {}).update(
                dict.fromkeys(move.nodes, until)
            )

    def _relieve(self, place: Place, batch: Batch) -> None:
        breach, now = self._breaches[place.key], batch.scene.now
        breach.due = now
        goal, evicts = Goal(place, place.excess, breach.since), place.action is Action.EVICT
        need, is_news = batch.need(goal), False
        if evicts and self.obstacle:
            outcome = f"Nothing can be evicted: {self.obstacle}"
        elif evicts and (need.delay or not batch.allowance):
            outcome = need.delay or "Waiting, as evictionsPerMinute has been reached."
        else:
            plan = batch.plan(goal, need.amount if evicts else goal.amount)
            outcome, is_news = outcome_of(plan, place.action), evicts and bool(plan.victims)
            if is_news:
                batch.evict(goal, plan.victims, "")
            else:
                breach.due += min(place.window / 4, 10) if evicts else REWORD_SECONDS
        quiet_for = RENEW_SECONDS if outcome == breach.told else min(REWORD_SECONDS, place.window)
        if is_news or now - breach.told_at >= quiet_for:
            breach.told, breach.told_at = outcome, now
            note = f"{place}. {outcome}"
            _log.warning("breach", metric=place.key.metric, place=place.key.name, detail=note)
            for column in place.columns[:_MOST_NODES_TOLD].tolist():
                self._writes.breached(batch.scene.board.criteria.nodes[column], place.key, note)
