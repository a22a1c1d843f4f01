"""Which pods are slowed, and how far: the lowest priority first, and its pods evenly."""

import itertools
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from kube.resizing import Obstacle
from scheduler.cache.evictability import Protection
from scheduler.cache.pods import Pod
from scheduler.shedding.actions import ApiRefusal, Goal, Plan, Reason, Victim
from scheduler.shedding.overloads import Overload
from scheduler.shedding.step import Step
from scheduler.shedding.throttling.dials import Dial, dial_of
from scheduler.shedding.throttling.feedback import MARGIN, Feedback
from scheduler.shedding.throttling.levels import level_settings
from scheduler.shedding.throttling.slopes import Slopes

# In millicores. A smaller cut is not worth a write.
_LEAST_CUT = 2


def plan_cuts(
    goal: Goal, step: Step, feedback: Feedback, refusals: Mapping[str, ApiRefusal]
) -> Plan:
    """`refusals` are by UID."""
    overload = goal.overload
    on_its_way = feedback.fall_to_come(overload.value)
    need = goal.amount - on_its_way
    if need <= 0:
        return Plan(victims=[], spared={}, is_enough=True, on_its_way=on_its_way)

    slopes = Slopes(step)
    dials, spared = _candidates(goal, step, slopes, refusals)
    left = need + MARGIN * overload.span
    victims: list[Victim] = []
    for _, group in itertools.groupby(dials, key=lambda each: each.pod.priority):
        tier = list(group)
        gains = feedback.cut_gain * np.array([slopes.of(each, overload) for each in tier])
        floors = np.array([each.floor for each in tier])
        before = np.array([each.setting for each in tier], dtype=float)
        after = level_settings(
            float(gains @ (before - floors)) - left,
            slopes=gains,
            used=np.array([each.used for each in tier], dtype=float),
            lowest=floors,
            highest=before,
        )
        # Among many small pods each one's share is less than is worth a write, but they add up.
        after = np.where(after < before, np.minimum(after, before - _LEAST_CUT), before)
        reductions = gains * (before - after)
        victims += [
            _as_victim(dial, setting, reduction)
            for dial, setting, reduction in zip(tier, after, reductions, strict=True)
            if setting < dial.setting
        ]
        left -= float(reductions.sum())
        # The margin alone is no reason to touch a higher priority.
        if left <= MARGIN * overload.span:
            return Plan(victims, spared, is_enough=bool(victims), on_its_way=on_its_way)
    # What pods used is known least just after a raise, and no pod should go for Berth's own doing.
    is_undoing = feedback.is_relapse(overload, step.now) and bool(victims or feedback.changes)
    may_add = feedback.may_add(overload.value, sum(each.expected_reduction for each in victims))
    return Plan(victims, spared, is_enough=is_undoing, on_its_way=on_its_way, may_add=may_add)


def _candidates(
    goal: Goal, step: Step, slopes: Slopes, refusals: Mapping[str, ApiRefusal]
) -> tuple[list[Dial], dict[Reason, list[str]]]:
    """Those above their floors, the lowest priority first, and those that opt in to no avail."""
    dials = []
    spared: dict[Reason, list[str]] = defaultdict(list)
    for pod, column in step.pods_at(goal.overload):
        terms = pod.throttleability
        if not (terms and terms.share and pod.is_running and goal.may_cost(pod)):
            continue
        dial = dial_of(pod, column, terms, step)
        why = _obstacle(pod, terms.obstacle, goal.overload, step) or refusals.get(pod.uid)
        if not why and not slopes.of(dial, goal.overload):
            why = Protection.CPU_ADDS_NOTHING
        if why:
            spared[why].append(pod.key)
        elif dial.setting - dial.floor >= _LEAST_CUT:
            dials.append(dial)
    return sorted(dials, key=lambda each: each.pod.priority), dict(spared)


def _obstacle(pod: Pod, own: Obstacle | None, overload: Overload, step: Step) -> Reason | None:
    if own or not overload.key.is_site:
        return own
    return None if step.snapshot.budgets.holding(pod, age=0)[overload.row] else Protection.NOT_HELD


def _as_victim(dial: Dial, setting: float, reduction: float) -> Victim:
    return Victim(
        pod=dial.pod,
        column=dial.column,
        expected_reduction=float(reduction),
        likely_reduction=float(reduction),
        millicores=dial.setting,
        cut_to=float(setting),
    )
