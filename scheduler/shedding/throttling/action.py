"""Throttling, as an action on the ladder.

It brings what a pod draws above its floor. It costs only time and is undone at once, so it waits
for just two readings. What to restore is kept on each pod, so any leader can undo it.
"""

import functools
from collections.abc import Mapping, Sequence

from kube.throttled import restoring
from scheduler.cache.pods import Pod
from scheduler.commands import Direction, Resize
from scheduler.shedding import wording
from scheduler.shedding.actions import Goal, Offer, Plan, Unable
from scheduler.shedding.overloads import Overload, Overloads
from scheduler.shedding.rounds import REST_SECONDS, Delay
from scheduler.shedding.step import Step
from scheduler.shedding.throttling.asked import AskedResizes
from scheduler.shedding.throttling.cuts import plan_cuts
from scheduler.shedding.throttling.dials import Dial, dial_of
from scheduler.shedding.throttling.feedback import Feedback
from scheduler.shedding.throttling.raises import Owed, Raise, Raises
from scheduler.shedding.throttling.slopes import Slopes
from scoring.model.account import AccountKey, Holdback
from scoring.model.publication import OnBreach

# A breach that has lasted this many polls has been in two readings.
_PATIENCE_POLLS = 1.25
# A kubelet has this many polls to apply a resize, before the next raise.
_REST_POLLS = 2
# Ahead of a curtailment: time for a first cut, and two that correct it.
_LEAD_WINDOWS = 3
# The default `podUsage` is an average over this long.
_USAGE_RANGE_SECONDS = 120.0


class Throttling:
    rung = OnBreach.THROTTLE

    def __init__(self, throttled: Mapping[str, Pod]) -> None:
        """`throttled` is kept up to date by the caller."""
        self.obstacle: str | None = None
        """Why no pod can be resized. Restoring is tried all the same."""
        self.lately_throttled: dict[str, float] = {}
        """By UID: when each was last seen so."""
        self._throttled = throttled
        self._decided: list[Resize] = []
        self._asked = AskedResizes()
        self._feedbacks: dict[AccountKey, Feedback] = {}
        self._owed: list[Owed] = []

    @property
    def is_under_way(self) -> bool:
        return bool(self._throttled or self._feedbacks or self._owed or self.lately_throttled)

    def patience(self, overload: Overload) -> float:
        if overload.on_breach < self.rung:
            return overload.breach_for
        return min(overload.breach_for, _PATIENCE_POLLS * overload.poll_seconds)

    def lead(self, overload: Overload, step: Step) -> float:
        return _LEAD_WINDOWS * overload.window

    def follow(self, step: Step) -> None:
        poll_seconds = step.snapshot.publication.responses.scrape_interval
        self._asked.follow(step.cluster, step.now, rest=_REST_POLLS * poll_seconds)
        uids = {pod.uid for pod in self._throttled.values()} | self._asked.busy
        slowed = (pod.uid for pod in self._throttled.values() if pod.throttle)
        self.lately_throttled.update(dict.fromkeys(slowed, step.now))
        for uid, at in list(self.lately_throttled.items()):
            if step.now - at > _USAGE_RANGE_SECONDS:
                del self.lately_throttled[uid]
        for key, feedback in list(self._feedbacks.items()):
            overload = step.overloads.find(key)
            feedback.keep_only(uids)
            is_past = not feedback.debts and step.now > feedback.last_at + REST_SECONDS
            if overload is None or is_past:
                del self._feedbacks[key]
                continue
            progress = step.checkpoint.progress.get(key)
            is_evicting = bool(progress and progress.rounds)
            turnover = functools.partial(_turnover, overload, step)
            unseen = _unseen_pods(overload, step) if feedback.changes else set()
            feedback.settle(overload, step.now, turnover, unseen=unseen, is_evicting=is_evicting)

    def offer(self, goal: Goal, step: Step) -> Offer:
        overload = goal.overload
        columns = step.snapshot.criteria.columns
        unshown = {columns.get(node or "") for node in self._asked.nodes}
        if not unshown.isdisjoint(overload.columns.tolist()):
            return Delay.AWAITING_RESIZES
        feedback = self._feedbacks.get(overload.key) or Feedback()
        plan = plan_cuts(goal, step, feedback, self._asked.refusals(step.now))
        if self.obstacle and plan.victims and overload.on_breach >= self.rung:
            return Unable(self.obstacle)
        return plan

    def take(self, goal: Goal, plan: Plan, step: Step) -> bool:
        slopes = Slopes(step)
        for victim in plan.victims:
            pod = victim.pod
            if pod.throttleability is None or victim.cut_to is None:
                continue
            dial = dial_of(pod, victim.column, pod.throttleability, step)
            self._ask(_cut(dial, victim.cut_to, goal), step)
            for overload, slope in slopes.around(dial):
                if not overload.is_fresh:
                    continue
                feedback = self._feedbacks.setdefault(overload.key, Feedback())
                feedback.debts[pod.uid] = feedback.likely_owed(pod.uid, slope * dial.withheld)
                is_for_a_pod = goal.for_pod and overload.key == goal.overload.key
                uncut = overload.most + step.in_flight(overload)
                peak = overload.limit + goal.amount if is_for_a_pod else uncut
                planned = {pod.uid: slope * (dial.setting - victim.cut_to)}
                feedback.note_cut(planned, overload, step.now, peak=peak)
        return True

    def undo(self, step: Step) -> None:
        busy = self._asked.busy
        throttles = step.snapshot.publication.responses.throttles
        dials = []
        for pod in self._throttled.values():
            column = step.snapshot.criteria.columns.get(pod.node or "")
            terms = pod.throttleability
            if terms and terms.share and pod.throttle and throttles:
                # A node that the scorer has yet to see has no room that is known.
                if column is not None:
                    dials.append(dial_of(pod, column, terms, step))
            elif pod.uid not in busy:
                self._ask(_restore(pod), step)

        raises = Raises(dials, step, self._feedbacks)
        self._owed = raises.owed()
        for each in raises.plan(busy):
            self._ask(_raise(each), step)
        raises.note(self._feedbacks)

    def words_for(self, offer: Offer, *, is_allowed: bool) -> str:
        return wording.of_throttling(offer, is_allowed=is_allowed)

    def holdbacks(self, overloads: Overloads, now: float) -> list[Holdback]:
        """What is owed to throttled pods, and what their raises have yet to show."""
        found = []
        for key, priority, amount in self._owed:
            if overload := overloads.find(key):
                owed = Holdback(
                    at=overload.at,
                    is_site=key.is_site,
                    amount=amount,
                    closes=False,
                    below=priority + 1,
                )
                found.append(owed)
        for key, feedback in self._feedbacks.items():
            overload = overloads.find(key) if feedback.changes else None
            if overload is None:
                continue
            amount = max(feedback.rise_to_come(overload), feedback.newest_rise(overload, now))
            if amount > 0:
                rise = Holdback(at=overload.at, is_site=key.is_site, amount=amount, closes=False)
                found.append(rise)
        return found

    def take_decided(self) -> tuple[Resize, ...]:
        decided = tuple(self._decided)
        self._decided.clear()
        return decided

    def on_refused(self, refusals: Sequence[tuple[Resize, str]], now: float) -> None:
        for resize, why in refusals:
            self._asked.refuse(resize, why, now)
            self._withdraw(resize)

    def on_put_off(self, failures: Sequence[tuple[Resize, str]], now: float) -> None:
        """They were not made, and may be decided again at once."""
        for resize, why in failures:
            self._asked.put_off(resize, why, now)
            self._withdraw(resize)

    def _withdraw(self, resize: Resize) -> None:
        asked_at = self._asked.withdraw(resize)
        if asked_at is not None:
            for feedback in self._feedbacks.values():
                feedback.withdraw(resize.pod.uid, asked_at)

    def _ask(self, resize: Resize, step: Step) -> None:
        self._decided.append(resize)
        self._asked.add(resize, step.now)


def _turnover(overload: Overload, step: Step, since: float) -> float:
    return step.draw_of_newcomers(overload, since) + step.draw_of_leavers(overload, since)


def _unseen_pods(overload: Overload, step: Step) -> set[str]:
    if not any(step.is_unseen(overload, column) for column in overload.columns.tolist()):
        return set()
    return {pod.uid for pod, column in step.pods_at(overload) if step.is_unseen(overload, column)}


def _cut(dial: Dial, setting: float, goal: Goal) -> Resize:
    return Resize(
        pod=dial.pod,
        direction=Direction.CUT,
        sizes=dial.sizes_at(setting),
        new_record=dial.record_to_store,
        note="" if dial.pod.throttle else wording.note_for_a_victim("Throttled", goal),
    )


def _raise(planned: Raise) -> Resize:
    dial, setting = planned
    if setting is None:
        return _restore(dial.pod)
    sizes = dial.sizes_at(setting)
    return Resize(
        pod=dial.pod, direction=Direction.RAISE, sizes=sizes, new_record=dial.record_to_store
    )


def _restore(pod: Pod) -> Resize:
    """The next of its two writes on the way back: first its limits, and then all the rest."""
    terms = pod.throttleability
    sizes = None
    if terms and terms.record:
        sizes = restoring(terms.sizes, terms.record, is_guaranteed=terms.is_guaranteed)
    if pod.throttle:
        return Resize(pod=pod, direction=Direction.RAISE, sizes=sizes)
    return Resize(pod=pod, direction=Direction.RESTORE, sizes=sizes, note=wording.RESTORED)
