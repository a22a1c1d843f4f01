"""The words of shedding's events."""

from scheduler.shedding.actions import ApiRefusal, Goal, Offer, Plan, Spared, Unable
from scheduler.shedding.overloads import Overload
from scheduler.shedding.rounds import Delay
from scoring.model.wording import some_of, words_for_amount

RESTORED = "Restored by Berth to its own CPU."
BELOW_IDLE = "the site would be over this tolerance with no pods at all. Check the tolerance."

_OF_DELAYS = {
    Delay.AWAITING_RESIZES: "Waiting for throttling to show.",
    Delay.AWAITING_EVICTIONS: "Waiting for the last evictions to show.",
    Delay.AWAITING_DEPARTURES: "Waiting for the going of other pods to show.",
    Delay.BACKING_OFF: "Evictions have not moved it. Backing off.",
    Delay.STOPPED: "Evictions have not moved it. No more are made for an hour.",
    Delay.RATE_LIMITED: "Waiting, as evictionsPerMinute has been reached.",
    Delay.RECORD_IS_FULL: "Waiting for evictions elsewhere to show, as its Lease is full.",
}


def of_overload(overload: Overload) -> str:
    is_site, subject, name = overload.key
    if name:
        subject += f" at site {name}" if is_site else f" on node {name}"
    bound = "tolerance" if is_site else "limit"
    value = words_for_amount(overload.sign * overload.value, overload.unit)
    limit = words_for_amount(overload.sign * overload.limit, overload.unit)
    when = " once it is curtailed" if overload.is_ahead_of_a_cut else ""
    return f"{subject} is {value}, against a {bound} of {limit}{when}"


def note_for_a_victim(done: str, goal: Goal) -> str:
    # The victim's owner may not read the other pod's namespace, so only its UID is given.
    purpose = f" to make room for pod {goal.for_pod.uid}" if goal.for_pod else ""
    return f"{done} by Berth{purpose}: {of_overload(goal.overload)}."


def of_throttling(offer: Offer, *, is_allowed: bool) -> str:
    """Nothing, where no pod opts in."""
    if isinstance(offer, Unable):
        return f"Nothing can be throttled: {offer.why}"
    if isinstance(offer, Delay):
        return _OF_DELAYS[offer]
    parts = []
    if offer.victims:
        verb = "Throttling" if is_allowed else "onBreach: throttle would slow"
        parts.append(f"{_what_is_done(verb, offer)}.")
    elif offer.on_its_way:
        parts.append(_OF_DELAYS[Delay.AWAITING_RESIZES])
    if offer.spared:
        parts.append(f"Not throttled: {_reasons(offer.spared)}.")
    return " ".join(parts)


def of_eviction(offer: Offer, *, is_allowed: bool) -> str:
    if isinstance(offer, Unable):
        return f"Nothing can be evicted: {offer.why}"
    if isinstance(offer, Delay):
        return _OF_DELAYS[offer]
    if not (offer.victims or offer.spared):
        return "It has no pod to evict."
    verb = "Evicting" if is_allowed else "onBreach: evict would take"
    done = _what_is_done(verb, offer) if offer.victims else "No pod can be evicted"
    return f"{done}. Spared: {_reasons(offer.spared)}." if offer.spared else f"{done}."


def _what_is_done(verb: str, plan: Plan) -> str:
    words = f"{verb} {some_of(sorted(each.pod.key for each in plan.victims))}"
    return words if plan.is_enough else f"{words}, which is not enough"


def _reasons(spared: Spared) -> str:
    return "; ".join(
        f"{some_of(keys)} ({why.message if isinstance(why, ApiRefusal) else why.value})"
        for why, keys in spared.items()
    )
