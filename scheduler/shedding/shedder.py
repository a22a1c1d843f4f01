"""Shedding's steps: follow each breach, go down the ladder for it, and say what is done."""

import copy
import math
from collections.abc import Sequence

from scheduler.commands import Command, ReportBreach, Shed
from scheduler.queue.lifecycle import Departure, Lifecycle
from scheduler.queue.waits import REWORD_SECONDS
from scheduler.shedding import aftermath, checkpoint_format, wording
from scheduler.shedding.actions import Action, Goal, Plan
from scheduler.shedding.breaches import Breach, Breaches
from scheduler.shedding.checkpoint import Checkpoint
from scheduler.shedding.eviction import Eviction
from scheduler.shedding.overloads import Overloads
from scheduler.shedding.room_requests import room_requests, serve
from scheduler.shedding.rounds import REST_SECONDS
from scheduler.shedding.step import Step
from scoring.model.account import AccountKey, Holdback
from scoring.model.publication import Publication
from scoring.model.snapshot import Snapshot

# Steps come this many times in each poll of Prometheus, within the bounds below.
_STEPS_PER_POLL = 4
_SHORTEST_STEP_SECONDS = 0.25
_LONGEST_STEP_SECONDS = 5.0
_STEP_SECONDS_WITHOUT_SCORER = 1.0
# This bounds the time that one step takes from placing pods.
_MOST_PLANS = 8
# A breach for which no pod can go is looked at this many times a window, and at least so often.
_LOOKS_PER_WINDOW = 4
_LONGEST_LOOK_SECONDS = 10.0
_MOST_NODES_TOLD = 5


class Shedder:
    def __init__(self, pods: Lifecycle) -> None:
        self.eviction = Eviction()
        self.ladder: list[Action] = [self.eviction]
        self.checkpoint = Checkpoint()
        self.due = -math.inf
        """When the next step is, by the engine's clock."""
        self.clock_offset = 0.0
        """How far the API server's clock is ahead of the engine's."""
        self.sees_jobs = True
        self.breach_ages: dict[AccountKey, float] = {}
        """Seconds, for the breaches that have lasted long enough to be acted on."""
        self._pods = pods
        self._breaches = Breaches()
        self._stored = ""
        self._is_writing = False

    def recall(self, text: str) -> None:
        """Go on from the stored checkpoint. Raises ValueError if that is unreadable."""
        self.checkpoint = checkpoint_format.decode(text)
        self._stored = text

    def holdbacks(self, publication: Publication, clock: float) -> list[Holdback]:
        now = clock + self.clock_offset
        return aftermath.holdbacks(self.checkpoint, Overloads(publication), now)

    def step(self, publication: Publication | None, clock: float) -> list[Command]:
        now = clock + self.clock_offset
        self.due = clock + _step_seconds(publication)
        breached = Overloads(publication).breached() if publication else ()
        commands: list[Command] = [*self._breaches.follow(breached, now)]
        lasting = [breach for breach in self._breaches if self._actions_due(breach, now)]
        self.breach_ages = {each.overload.key: now - each.since for each in lasting}
        if publication is None or self._is_writing:
            return commands

        self.checkpoint.forget(now)
        self.eviction.forget(self._pods.cluster, now)
        commands += self._decide(publication, lasting, clock)
        aftermath.shun(self.checkpoint, self._pods.cluster, self.clock_offset)
        return commands + self._writes()

    def on_written(self, refusals: Sequence[str | None], clock: float) -> None:
        """For each of the last `Shed`'s evictions: why it was refused, if it was."""
        self._is_writing = False
        now = clock + self.clock_offset
        for key in self.eviction.on_written(refusals, self.checkpoint, now):
            self._breaches.allow_news(key)
        aftermath.shun(self.checkpoint, self._pods.cluster, self.clock_offset)

    def _actions_due(self, breach: Breach, now: float) -> list[Action]:
        age = now - breach.since
        return [action for action in self.ladder if age >= action.patience(breach.overload)]

    def _decide(
        self, publication: Publication, lasting: list[Breach], clock: float
    ) -> list[ReportBreach]:
        now = clock + self.clock_offset
        due = sorted((each for each in lasting if now >= each.due), key=_urgency)
        requests = []
        if publication.responses.evicts:
            requests = room_requests(self._pods.queue, self._pods.cluster)
        if not (due or requests or self.checkpoint.progress):
            return []

        step = self._look(publication, clock)
        for action in self.ladder:
            action.undo(step)
        reports = [self._shed(breach, step) for breach in due[:_MOST_PLANS]]
        if requests and self.eviction.allowance(step) and not self.eviction.obstacle:
            serve(requests, self.eviction, step, {each.overload.key for each in lasting})
        return list(filter(None, reports))

    def _look(self, publication: Publication, clock: float) -> Step:
        pods = self._pods
        snapshot = Snapshot(publication, pods.ledger, clock)
        snapshot.hold_back(self.holdbacks(publication, clock))
        return Step(
            cluster=pods.cluster,
            queue=pods.queue,
            snapshot=snapshot,
            overloads=Overloads(publication),
            breached=[breach.overload for breach in self._breaches],
            checkpoint=self.checkpoint,
            departures=[
                Departure(at=each.at + self.clock_offset, pod=each.pod)
                for each in pods.departures
                if clock - each.at < REST_SECONDS
            ],
            # Jobs are watched only where something evicts, and a mere report does not need them.
            sees_jobs=self.sees_jobs or not publication.responses.evicts,
            now=clock + self.clock_offset,
        )

    def _shed(self, breach: Breach, step: Step) -> ReportBreach | None:
        """Go down the ladder, until the actions so far are enough."""
        overload = breach.overload
        goal = Goal(overload, overload.excess)
        outcomes = []
        is_urgent = False
        breach.due = step.now

        for action in self._actions_due(breach, step.now):
            is_allowed = overload.on_breach >= action.rung
            offer = action.offer(goal, step)
            outcomes.append(action.words_for(offer, is_allowed=is_allowed))
            if not isinstance(offer, Plan):
                break
            if not (is_allowed and offer.victims):
                breach.due = step.now + _seconds_to_next_look(breach, is_allowed=is_allowed)
            elif action.take(goal, offer, step):
                is_urgent = True
            else:
                return None  # Only another try. The refusal stays the last word.
            if offer.is_enough:
                break
            goal = goal._replace(amount=goal.amount - offer.expected_reduction)

        outcome = " ".join(outcomes)
        if not breach.tell(outcome, step.now, is_urgent=is_urgent):
            return None
        columns = overload.columns[:_MOST_NODES_TOLD].tolist()
        return ReportBreach(
            key=overload.key,
            nodes=tuple(step.snapshot.criteria.nodes[column] for column in columns),
            note=f"{wording.of_overload(overload)}. {outcome}",
        )

    def _writes(self) -> list[Command]:
        decided = self.eviction.decided
        # A successor must find these as made, in case this leader does not live to see it.
        as_made = copy.deepcopy(self.checkpoint) if decided else self.checkpoint
        for each in decided:
            each.confirm_in(as_made)
        text = checkpoint_format.encode(as_made)
        if self.eviction.obstacle or (text == self._stored and not decided):
            return []
        self._stored = text
        self._is_writing = True
        return [Shed(checkpoint=text, evictions=tuple(each.command for each in decided))]


def _step_seconds(publication: Publication | None) -> float:
    if publication is None:
        return _STEP_SECONDS_WITHOUT_SCORER
    seconds = publication.responses.scrape_interval / _STEPS_PER_POLL
    return min(max(seconds, _SHORTEST_STEP_SECONDS), _LONGEST_STEP_SECONDS)


def _urgency(breach: Breach) -> tuple[float, bool, float]:
    """The longest unattended first. Nodes go before sites: what a node loses, its site does."""
    overload = breach.overload
    return breach.due, overload.key.is_site, -overload.excess / overload.span


def _seconds_to_next_look(breach: Breach, *, is_allowed: bool) -> float:
    if not is_allowed:
        return REWORD_SECONDS
    return min(breach.overload.window / _LOOKS_PER_WINDOW, _LONGEST_LOOK_SECONDS)
