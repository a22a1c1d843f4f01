"""Eviction, as an action on the ladder.

It brings all that a pod draws. It costs the pod's unsaved work, so it waits for `breachFor` and
keeps to a rate. It cannot be taken back: it is undone by releasing the holdback, which lets the
replacements in. A Job that goes whole is suspended instead, and resumed as soon as its pods are
going, so that their replacements wait for room like any others.
"""

from collections.abc import Sequence
from typing import NamedTuple

from scheduler.cache.cluster import Cluster
from scheduler.commands import Evict, Resume
from scheduler.shedding import aftermath, checkpoint_format, wording
from scheduler.shedding.actions import Goal, Offer, Plan, Unable, Victim
from scheduler.shedding.checkpoint import Checkpoint
from scheduler.shedding.idle import is_below_idle
from scheduler.shedding.overloads import Overload
from scheduler.shedding.protections import failures_left
from scheduler.shedding.refusals import Refusals
from scheduler.shedding.rounds import REST_SECONDS, SLOW_SECONDS, Delay, Evicted, Progress, Round
from scheduler.shedding.step import Step
from scheduler.shedding.victims import choose_victims
from scoring.model.account import AccountKey
from scoring.model.publication import OnBreach

# Ahead of a curtailment: time for a first round to show, and for one that corrects it.
_LEAD_WINDOWS = 2
_MINUTE = 60.0
# A Job that is still suspended this long after it was to be resumed is tried again.
_RESUME_SECONDS = 5.0


class Decided(NamedTuple):
    victim: Victim
    command: Evict
    at: float

    def confirm_in(self, checkpoint: Checkpoint) -> None:
        victim = self.victim
        checkpoint.confirm(victim.pod, victim.expected_reduction, self.command.cause, self.at)


class Eviction:
    rung = OnBreach.EVICT

    def __init__(self) -> None:
        self.obstacle: str | None = None
        """Why nothing can be evicted, such as a lack of rights."""
        self.decided: list[Decided] = []
        """In this step, and until the writer has answered."""
        self._recent: list[Decided] = []
        """Made, but the cluster may not show their replacements yet."""
        self._refused = Refusals(kept_for=REST_SECONDS)
        self._resumed_at: dict[str, float] = {}
        """By the Job's UID."""
        self._room_in_the_record = 0

    def patience(self, overload: Overload) -> float:
        return overload.breach_for

    def lead(self, overload: Overload, step: Step) -> float:
        pods = [pod for pod, _ in step.pods_at(overload) if not pod.evictability.protection]
        graces = (min(pod.evictability.grace_seconds, SLOW_SECONDS) for pod in pods)
        drawn = sum(step.draw(overload, pod, column) for pod, column in step.pods_at(overload))
        share = min(overload.curtailed().excess / drawn, 1.0) if drawn > 0 else 1.0
        per_minute = step.snapshot.publication.responses.evictions_per_minute
        at_the_rate = _MINUTE * (share * len(pods) // per_minute)
        return _LEAD_WINDOWS * overload.window + max(graces, default=0) + at_the_rate

    def follow(self, step: Step) -> None:
        aftermath.settle(step)
        self._room_in_the_record = checkpoint_format.room_for_victims(step.checkpoint)

    def offer(self, goal: Goal, step: Step) -> Offer:
        progress = step.checkpoint.progress.get(goal.overload.key, Progress())
        if is_below_idle(goal.overload, progress, step):
            return Unable(wording.BELOW_IDLE)
        if goal.overload.on_breach < self.rung:
            return self.plan(goal, step)
        if self.obstacle:
            return Unable(self.obstacle)
        need = self.need(goal, step)
        if isinstance(need, Delay):
            return need
        if len(self.decided) >= self._room_in_the_record:
            return Delay.RECORD_IS_FULL
        if not self.allowance(step):
            return Delay.RATE_LIMITED
        return self.plan(goal._replace(amount=need), step)

    def take(self, goal: Goal, plan: Plan, step: Step) -> bool:
        self.evict(goal, plan.victims, step)
        return not all(each.pod.uid in self._refused for each in plan.victims)

    def undo(self, step: Step) -> None:
        aftermath.release_holdbacks(step)

    def words_for(self, offer: Offer, *, is_allowed: bool) -> str:
        return wording.of_eviction(offer, is_allowed=is_allowed)

    def allowance(self, step: Step) -> int:
        """How many more may go this minute."""
        per_minute = step.snapshot.publication.responses.evictions_per_minute
        by_the_rate = per_minute - len(step.checkpoint.evicted_at)
        return max(min(by_the_rate, self._room_in_the_record - len(self.decided)), 0)

    def need(self, goal: Goal, step: Step) -> float | Delay:
        """What is left of the goal, beside all that is already on its way."""
        progress = step.checkpoint.progress.get(goal.overload.key, Progress())
        counted = {uid for each in progress.rounds for uid in each.victims}
        leaving = aftermath.leaving_anyway(goal.overload, counted, step)
        return progress.need(goal.overload, goal.amount, leaving, step.now)

    def plan(self, goal: Goal, step: Step, beside: Sequence[Victim] = ()) -> Plan:
        going = [each.victim for each in (*self._recent, *self.decided)]
        refusals = self._refused.standing(step.now)
        return choose_victims(goal, step, [*going, *beside], refusals)

    def evict(
        self, goal: Goal, victims: Sequence[Victim], step: Step, also: Sequence[Goal] = ()
    ) -> None:
        """Within the rate. Each victim counts toward `also`, and every breach that it relieves."""
        victims = _first(self.allowance(step), victims)
        breached = (each for each in step.breached if each.is_over and each.on_breach >= self.rung)
        breaches = (Goal(each, each.excess) for each in breached)
        goals = {each.overload.key: each for each in (*breaches, *also, goal)}
        for each in goals.values():
            _add_round(each, victims, step, cause=goal.overload.key)

        note = wording.note_for_a_victim("Evicted", goal)
        for victim in victims:
            pod = victim.pod
            if victim.unit == pod.uid:
                step.checkpoint.note_eviction(pod, failures_left(pod, step.cluster), step.now)
            else:
                step.checkpoint.note_unit(victim.unit, step.now)
            command = Evict(
                pod=pod,
                cause=goal.overload.key,
                note=note,
                unit=victim.unit,
                suspends=victim.suspends,
            )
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
            self._refused.add(pod.uid, refusal, now)
        self.decided = []
        return with_news

    def resumptions(self, cluster: Cluster, now: float) -> list[Resume]:
        """A Job's controller does not count the pods that it has begun to delete."""
        self._resumed_at = {
            uid: at for uid, at in self._resumed_at.items() if now - at < _RESUME_SECONDS
        }
        jobs = [
            job
            for job in cluster.suspended_jobs.values()
            if job.uid not in self._resumed_at and not cluster.pods_of(job.uid)
        ]
        self._resumed_at |= {job.uid: now for job in jobs}
        return [Resume(job=job) for job in jobs]

    def forget(self, cluster: Cluster, now: float) -> None:
        def is_recent(decided: Decided) -> bool:
            lingers = cluster.placed(decided.victim.pod.key, decided.victim.pod.uid)
            return now - decided.at < (REST_SECONDS if lingers else aftermath.NEWS_SECONDS)

        self._recent = list(filter(is_recent, self._recent))
        self._refused.forget(now)


def _first(count: int, victims: Sequence[Victim]) -> list[Victim]:
    """A gang counts once, as does a Job that is suspended."""
    allowed = set(list(dict.fromkeys(each.unit for each in victims))[:count])
    return [each for each in victims if each.unit in allowed]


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
