"""What events and logs say of a breach."""

from collections.abc import Sequence

from scheduler.relief.planner import Plan
from scoring.model.publication import Action

_MOST_NAMED = 3


def outcome_of(plan: Plan, action: Action) -> str:
    if not (plan.victims or plan.spared):
        return "It has no pod to evict."
    names = _some([each.pod.key for each in plan.victims])
    said = f"Evicting {names}" if action is Action.EVICT else f"onBreach: evict would take {names}"
    if not plan.is_enough:
        said = f"{said}, which is not enough" if plan.victims else "No pod can be evicted"
    spared = "; ".join(f"{_some(keys)} ({why})" for why, keys in plan.spared.items())
    return f"{said}. Spared: {spared}." if spared else f"{said}."


def _some(keys: Sequence[str]) -> str:
    more = len(keys) - _MOST_NAMED
    return ", ".join(sorted(keys)[:_MOST_NAMED]) + f" and {more} more" * (more > 0)
