"""Shedding's steps: follow each breach, go down the ladder for it, and say what is done."""

import copy
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from scheduler.commands import Command, ReportBreach, Resize, Resizes, Shed
from scheduler.queue.lifecycle import Departure, Lifecycle
from scheduler.queue.waits import REWORD_SECONDS
from scheduler.shedding import aftermath, checkpoint_format, wording
from scheduler.shedding.actions import Action, Offer, Plan, Unable
from scheduler.shedding.breaches import Breach, Breaches
from scheduler.shedding.checkpoint import Checkpoint
from scheduler.shedding.eviction import Eviction
from scheduler.shedding.ladder import Target, descend
from scheduler.shedding.overloads import Overload, Overloads
from scheduler.shedding.room_requests import RoomRequests, waiting_for_budgets
from scheduler.shedding.rounds import REST_SECONDS
from scheduler.shedding.step import Step
from scheduler.shedding.throttling.action import Throttling
from scheduler.shedding.victims import MOST_CONSIDERED
from scoring.model.account import AccountKey, Holdback
from scoring.model.publication import Publication
from scoring.model.snapshot import Snapshot

# Steps come this many times in each poll of Prometheus, within the bounds below.
_STEPS_PER_POLL = 4
_SHORTEST_STEP_SECONDS = 0.25
_LONGEST_STEP_SECONDS = 5.0
_STEP_SECONDS_WITHOUT_SCORER = 1.0
# These bound the time that one step takes from placing pods. A plan costs as much as so many pods.
_MOST_PODS_CONSIDERED = 8000
_PODS_FOR_A_PLAN = 20
# A breach for which no pod can go is looked at this many times a window, and at least so often.
_LOOKS_PER_WINDOW = 4
_LONGEST_LOOK_SECONDS = 10.0
_MOST_NODES_TOLD = 5


class Preview(NamedTuple):
    overload: Overload
    action: Action
    offer: Offer


class Shedder:
    def __init__(self, pods: Lifecycle) -> None:
        self.eviction = Eviction()
        self.throttling = Throttling(pods.throttled)
        self.ladder: list[Action] = [self.throttling, self.eviction]
        self.checkpoint = Checkpoint()
        self.due = -math.inf
        """When the next step is, by the engine's clock."""
        self.clock_offset = 0.0
        """How far the API server's clock is ahead of the engine's."""
        self.sees_jobs = True
        self.may_suspend = True
        self.breach_ages: dict[AccountKey, float] = {}
        """Seconds, for the breaches that have lasted long enough to be acted on."""
        self._pods = pods
        self._breaches = Breaches()
        self._requests = RoomRequests(self.throttling, self.eviction)
        self._stored = ""
        self._is_writing = False

    def recall(self, text: str) -> None:
        """Go on from the stored checkpoint. Raises ValueError if that is unreadable."""
        self.checkpoint = checkpoint_format.decode(text)
        self._stored = text

    def holdbacks(self, publication: Publication, clock: float) -> list[Holdback]:
        now = clock + self.clock_offset
        overloads = Overloads(publication)
        after_evictions = aftermath.holdbacks(self.checkpoint, overloads, now)
        return self.throttling.holdbacks(overloads, now) + after_evictions

    def step(self, publication: Publication | None, clock: float) -> list[Command]:
        now = clock + self.clock_offset
        self.due = clock + _step_seconds(publication)
        breached = Overloads(publication).breached() if publication else ()
        commands: list[Command] = [*self._breaches.follow(breached, now)]
        self.breach_ages = {
            each.overload.key: now - each.since
            for each in self._breaches
            if each.since is not None and each.has_lasted(each.overload.breach_for, now)
        }
        commands += self.eviction.resumptions(self._pods.cluster, now)
        if publication is None or self._is_writing:
            return commands

        self.checkpoint.forget(now)
        self.eviction.forget(self._pods.cluster, now)
        commands += self._decide(publication, clock)
        aftermath.shun(self.checkpoint, self._pods.cluster, self.clock_offset)
        if resizes := self.throttling.take_decided():
            commands.append(Resizes(resizes=resizes))
        return commands + self._writes()

    def preview(self, publication: Publication, clock: float) -> Iterator[Preview]:
        """What each action would do first, were every breach to last. For a shedder of its own."""
        self._breaches.follow(Overloads(publication).breached(), clock + self.clock_offset)
        step = self._look(publication, clock)
        for action in self.ladder:
            action.follow(step)
        for breach in self._breaches:
            overload = breach.overload.curtailed()
            targets = [Target(action, overload) for action in self.ladder]
            for rung in descend(targets, step):
                yield Preview(overload, rung.action, rung.offer)

    def on_resizes_refused(self, refusals: Sequence[tuple[Resize, str]], clock: float) -> None:
        self.throttling.on_refused(refusals, clock + self.clock_offset)

    def on_resizes_put_off(self, failures: Sequence[tuple[Resize, str]], clock: float) -> None:
        self.throttling.on_put_off(failures, clock + self.clock_offset)

    def on_written(self, refusals: Sequence[str | None], clock: float) -> None:
        """For each of the last `Shed`'s evictions: why it was refused, if it was."""
        self._is_writing = False
        now = clock + self.clock_offset
        for key in self.eviction.on_written(refusals, self.checkpoint, now):
            self._breaches.allow_news(key)
        aftermath.shun(self.checkpoint, self._pods.cluster, self.clock_offset)

    def _is_due(self, breach: Breach, now: float) -> bool:
        """Whether some action may be."""
        overload = breach.overload
        patience = min(action.patience(overload) for action in self.ladder)
        return now >= breach.due and (overload.next_cut > 0 or breach.has_lasted(patience, now))

    def _decide(self, publication: Publication, clock: float) -> list[ReportBreach]:
        now = clock + self.clock_offset
        due = sorted((each for each in self._breaches if self._is_due(each, now)), key=_urgency)
        requests = waiting_for_budgets(self._pods) if publication.responses.throttles else []
        if not (due or requests or self.checkpoint.progress or self.throttling.is_under_way):
            return []

        step = self._look(publication, clock)
        for action in self.ladder:
            action.follow(step)
        reports = [self._shed(breach, step) for breach in _as_many_as_fit(due, step)]
        self._requests.serve(requests, step, lasting=self.breach_ages.keys())
        for action in self.ladder:
            action.undo(step)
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
            # A mere report does not need Jobs to be readable.
            sees_jobs=self.sees_jobs or not publication.responses.evicts,
            may_suspend=self.may_suspend,
            lately_throttled=self.throttling.lately_throttled,
            now=clock + self.clock_offset,
        )

    def _targets(self, breach: Breach, step: Step) -> list[Target]:
        """From the top of the ladder, for as far as its actions are due."""
        overload = breach.overload
        leads = [each.lead(overload, step) if overload.next_cut else 0.0 for each in self.ladder]
        targets = []
        for position, action in enumerate(self.ladder):
            lead = max(leads[position:])  # No action starts after a costlier one.
            to_meet = breach.target(patience=action.patience(overload), lead=lead, now=step.now)
            if to_meet is None:
                break
            targets.append(Target(action, to_meet))
        return targets

    def _shed(self, breach: Breach, step: Step) -> ReportBreach | None:
        """Take the first action that has anything to take, and say what each has offered."""
        overload = breach.overload
        outcomes = []
        is_urgent = False
        breach.due = step.now

        for action, goal, offer in descend(self._targets(breach, step), step):
            overload = goal.overload
            is_allowed = overload.on_breach >= action.rung
            outcomes.append(action.words_for(offer, is_allowed=is_allowed))
            if isinstance(offer, Unable):
                continue
            if not isinstance(offer, Plan):
                break
            if is_allowed and offer.victims:
                is_urgent = action.take(goal, offer, step)
                if not is_urgent:
                    return None  # Only another try. The refusal stays the last word.
                break  # The next action waits for the cluster to show this one.
            if offer.is_enough or action is self.ladder[-1]:
                breach.due = step.now + _seconds_to_next_look(breach, is_allowed=is_allowed)

        outcome = " ".join(filter(None, outcomes))
        if not (outcome and breach.tell(outcome, step.now, is_urgent=is_urgent)):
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


def _as_many_as_fit(due: list[Breach], step: Step) -> Iterator[Breach]:
    considered = 0
    for breach in due:
        if considered >= _MOST_PODS_CONSIDERED:
            return
        considered += _PODS_FOR_A_PLAN + min(step.count_pods(breach.overload), MOST_CONSIDERED)
        yield breach


def _urgency(breach: Breach) -> tuple[float, bool, float]:
    """The longest unattended first. Nodes go before sites: what a node loses, its site does."""
    overload = breach.overload
    return breach.due, overload.key.is_site, -overload.excess / overload.span


def _seconds_to_next_look(breach: Breach, *, is_allowed: bool) -> float:
    if not is_allowed:
        return REWORD_SECONDS
    return min(breach.overload.window / _LOOKS_PER_WINDOW, _LONGEST_LOOK_SECONDS)
