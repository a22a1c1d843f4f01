"""Eviction, as an action on the ladder.

It brings all that a pod draws. It costs the pod's unsaved work, so it waits for `breachFor` and
keeps to a rate. It cannot be taken back: it is undone by releasing the holdback, which lets the
replacements in.
"""

from collections.abc import Sequence
from typing import NamedTuple

from scheduler.cache.cluster import Cluster
from scheduler.commands import Evict
from scheduler.shedding import aftermath, wording
from scheduler.shedding.actions import ApiRefusal, Goal, Offer, Plan, Unable, Victim
from scheduler.shedding.checkpoint import Checkpoint
from scheduler.shedding.overloads import Overload
from scheduler.shedding.protections import failures_left
from scheduler.shedding.rounds import REST_SECONDS, Delay, Evicted, Progress, Round
from scheduler.shedding.step import Step
from scheduler.shedding.victims import choose_victims
from scoring.model.account import AccountKey
from scoring.model.publication import OnBreach

# A pod whose eviction was refused is not tried again for this long.
_RETRY_SECONDS = 30.0


class Decided(NamedTuple):
    victim: Victim
    command: Evict
    at: float

    def confirm_in(self, checkpoint: Checkpoint) -> None:
        victim = self.victim
        checkpoint.confirm(victim.pod, victim.expected_reduction, self.command.cause, self.at)


class _Refused(NamedTuple):
    refusal: ApiRefusal
    at: float


class Eviction:
    rung = OnBreach.EVICT

    def __init__(self) -> None:
        self.obstacle: str | None = None
        """Why nothing can be evicted, such as a lack of rights."""
        self.decided: list[Decided] = []
        """In this step, and until the writer has answered."""
        self._recent: list[Decided] = []
        """Made, but the cluster may not show their replacements yet."""
        self._refused: dict[str, _Refused] = {}
        """By UID."""

    def patience(self, overload: Overload) -> float:
        return overload.breach_for

    def offer(self, goal: Goal, step: Step) -> Offer:
        if goal.overload.on_breach < self.rung:
            return self.plan(goal, step)
        if self.obstacle:
            return Unable(self.obstacle)
        need = self.need(goal, step)
        if isinstance(need, Delay):
            return need
        if not self.allowance(step):
            return Delay.RATE_LIMITED
        return self.plan(goal._replace(amount=need), step)

    def take(self, goal: Goal, plan: Plan, step: Step) -> bool:
        self.evict(goal, plan.victims, step)
        return not all(each.pod.uid in self._refused for each in plan.victims)

    def undo(self, step: Step) -> None:
        aftermath.settle(step)

    def words_for(self, offer: Offer, *, is_allowed: bool) -> str:
        return wording.of_eviction(offer, is_allowed=is_allowed)

    def allowance(self, step: Step) -> int:
        """How many more may go this minute."""
        per_minute = step.snapshot.publication.responses.evictions_per_minute
        return max(per_minute - len(step.checkpoint.evicted_at), 0)

    def need(self, goal: Goal, step: Step) -> float | Delay:
        """What is left of the goal, beside all that is already on its way."""
        progress = step.checkpoint.progress.get(goal.overload.key, Progress())
        counted = {uid for each in progress.rounds for uid in each.victims}
        leaving = aftermath.leaving_anyway(goal.overload, counted, step)
        is_for_a_pod = goal.for_pod is not None
        return progress.need(
            goal.overload, goal.amount, leaving, step.now, is_for_a_pod=is_for_a_pod
        )

    def plan(self, goal: Goal, step: Step, beside: Sequence[Victim] = ()) -> Plan:
        going = [each.victim for each in (*self._recent, *self.decided)]
        refusals = {
            uid: each.refusal
            for uid, each in self._refused.items()
            if step.now - each.at < _RETRY_SECONDS
        }
        return choose_victims(goal, step, [*going, *beside], refusals)

    def evict(
        self, goal: Goal, victims: Sequence[Victim], step: Step, also: Sequence[Goal] = ()
    ) -> None:
        """Within the rate. Each victim counts toward `also`, and every breach that it relieves."""
        victims = victims[: self.allowance(step)]
        breaches = (
            Goal(each, each.excess) for each in step.breached if each.on_breach >= self.rung
        )
        goals = {each.overload.key: each for each in (*breaches, *also, goal)}
        for each in goals.values():
            _add_round(each, victims, step, cause=goal.overload.key)

        note = wording.eviction_note(goal)
        for victim in victims:
            pod = victim.pod
            step.checkpoint.note_eviction(pod, failures_left(pod, step.cluster), step.now)
            command = Evict(pod=pod, cause=goal.overload.key, note=note)
            self.decided.append(Decided(victim=victim, command=command, at=step.now))

    def on_written(
        self, refusals: Sequence[str | None], checkpoint: Checkpoint, now: float
    ) -> list[AccountKey]:
        """There is an entry for each eviction decided. Returns the causes that have news."""
        with_news = []
        for decided, refusal in zip(self.decided, refusals, strict=True):
            pod = decided.victim.pod
            if refusal is None:
                self._recent.append(decided)
                decided.confirm_in(checkpoint)
                continue
            checkpoint.withdraw(pod)
            if pod.uid not in self._refused:
                with_news.append(decided.command.cause)
            self._refused[pod.uid] = _Refused(refusal=ApiRefusal(refusal), at=now)
        self.decided = []
        return with_news

    def forget(self, cluster: Cluster, now: float) -> None:
        def is_recent(decided: Decided) -> bool:
            lingers = cluster.placed(decided.victim.pod.key, decided.victim.pod.uid)
            return now - decided.at < (REST_SECONDS if lingers else aftermath.NEWS_SECONDS)

        self._recent = list(filter(is_recent, self._recent))
        self._refused = {
            uid: each for uid, each in self._refused.items() if now - each.at < REST_SECONDS
        }


def _add_round(goal: Goal, victims: Sequence[Victim], step: Step, *, cause: AccountKey) -> None:
    overload = goal.overload
    evicted = {}
    for victim in victims:
        if victim.column in overload.columns:
            reduction = victim.expected_reduction
            if overload.key != cause:
                reduction = step.draw(overload, victim.pod, victim.column)
            evicted[victim.pod.uid] = Evicted(key=victim.pod.key, expected_reduction=reduction)
    if evicted:
        made = Round(
            at=step.now, value=overload.value, pods=step.count_pods(overload), victims=evicted
        )
        step.checkpoint.progress.setdefault(overload.key, Progress()).add(
            overload, made, goal.amount
        )
