"""The words of shedding's events."""

from collections.abc import Iterable

from scheduler.cache.evictability import Protection
from scheduler.shedding.actions import Goal, Offer, Plan, Spared, Unable
from scheduler.shedding.overloads import Overload
from scheduler.shedding.rounds import Delay
from scoring.model.wording import some_of

_OF_DELAYS = {
    Delay.AWAITING_EVICTIONS: "Waiting for the last evictions to show.",
    Delay.AWAITING_DEPARTURES: "Waiting for the going of other pods to show.",
    Delay.BACKING_OFF: "Evictions have not moved it. Backing off.",
    Delay.STOPPED: "Evictions have not moved it. No more are made for an hour.",
    Delay.RATE_LIMITED: "Waiting, as evictionsPerMinute has been reached.",
}


def of_overload(overload: Overload) -> str:
    is_site, subject, name = overload.key
    if name:
        subject += f" at site {name}" if is_site else f" on node {name}"
    bound = "tolerance" if is_site else "limit"
    value = overload.sign * overload.value
    limit = overload.sign * overload.limit
    return f"{subject} is {value:g}, against a {bound} of {limit:g}"


def eviction_note(goal: Goal) -> str:
    # The victim's owner may not read the other pod's namespace, so only its UID is given.
    purpose = f" to make room for pod {goal.for_pod.uid}" if goal.for_pod else ""
    return f"Evicted by Berth{purpose}: {of_overload(goal.overload)}."


def of_eviction(offer: Offer, *, is_allowed: bool) -> str:
    if isinstance(offer, Unable):
        return f"Nothing can be evicted: {offer.why}"
    if isinstance(offer, Delay):
        return _OF_DELAYS[offer]
    if not (offer.victims or offer.spared):
        return "It has no pod to evict."
    return f"{_victims(offer, is_allowed=is_allowed)}.{_spared(offer.spared)}"


def _victims(plan: Plan, *, is_allowed: bool) -> str:
    if not plan.victims:
        return "No pod can be evicted"
    names = _names(each.pod.key for each in plan.victims)
    words = f"Evicting {names}" if is_allowed else f"onBreach: evict would take {names}"
    return words if plan.is_enough else f"{words}, which is not enough"


def _spared(spared: Spared) -> str:
    parts = [
        f"{_names(keys)} ({why.value if isinstance(why, Protection) else why.message})"
        for why, keys in spared.items()
    ]
    return f" Spared: {'; '.join(parts)}." if parts else ""


def _names(keys: Iterable[str]) -> str:
    return some_of(sorted(keys))
