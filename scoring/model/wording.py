"""The words for every refusal, wherever it is shown: a status, an event, a report or a log."""

import math
import time
from collections.abc import Iterable, Sequence

from scoring.model.refusals import (
    AwaitingVictims,
    AwaitingVolumes,
    BudgetCause,
    BudgetRefusal,
    Cooldown,
    Failure,
    GangWithoutRoom,
    IncompleteGang,
    LimitCause,
    LimitRefusal,
    NodeCause,
    NodeReading,
    NodeRefusal,
    NoHeadroom,
    NoNode,
    Outage,
    Preemption,
    Refusal,
    ScorerDown,
    ScorerNotReady,
    Shortfall,
)

THE_GATE = 'leave it to the cluster\'s scheduler, with berth.dev/gate: "true"'

_MOST_NAMED = 3
_DIGITS = 6
_DIGITS_OF_AN_ESTIMATE = 3
_KILO = 1000
_AS_OF = " As of "
_OF_BUDGETS = {
    BudgetCause.NO_VALUE: "{budget} has no value (onOutage: hold)",
    BudgetCause.NO_VALUE_AT_SOME: "{budget} has no value, or no room",
    BudgetCause.OVER: "{budget} is above {tolerance}",
    BudgetCause.HOLDBACK: "{budget} keeps its room empty after shedding, as a holdback",
    BudgetCause.CURTAILMENT: "{budget} is about to be cut by a curtailment",
    BudgetCause.THROTTLED: "{budget} keeps its room for throttled pods, which are restored first",
    BudgetCause.RESERVED: (
        "this pod would take {budget} above {tolerance}, counting a pod that goes first"
    ),
    BudgetCause.NEVER_FITS: (
        "this pod would take {budget} above {tolerance} even if every other pod ended, "
        "so as things stand it can never fit"
    ),
    BudgetCause.LEARNING: (
        "this pod might take {budget} above {tolerance}: Berth is still learning what such pods "
        "draw, and lets more in as the load of the last ones shows"
    ),
    BudgetCause.POD_TOO_LARGE: "this pod would take {budget} above {tolerance}",
    BudgetCause.IN_FLIGHT: "{budget} is above {tolerance} with the pods in flight",
}
_OF_LIMITS = {
    LimitCause.PAST_WORST: "node(s) are past the worst value of {}",
    LimitCause.HOLDBACK: "node(s) keep room in {} empty after shedding, as a holdback",
    LimitCause.NO_SAMPLE: "node(s) have no sample of {}",
}
_OF_NODES = {
    NodeCause.UNKNOWN_TO_THE_SCORER: "node(s) are not known to the scorer yet",
    NodeCause.NO_BUDGET: "node(s) have no room in a budget",
}
_OF_PREEMPTION = {
    Preemption.SWITCHED_OFF: (
        f"Berth does not preempt here; switch preemption on and grant its rights, or {THE_GATE}."
    ),
    Preemption.ONLY_PAST_LIMITS: "Preemption would make room only on nodes that a limit refuses.",
}


def words_for(refusal: Refusal) -> str:
    """A clause for what only pauses a pod, and whole sentences for the rest."""
    match refusal:
        case NoNode():
            return _no_node(refusal)
        case NoHeadroom(budgets):
            return "; ".join(map(words_for_budget, budgets))
        case Outage(metric):
            return f"the query of metric {metric} is failing (onOutage: hold)"
        case Cooldown(seconds):
            return f"cooling down for {seconds:g}s after each bind (postBindDelay)"
        case ScorerDown():
            return "Berth's scorer is not answering"
        case AwaitingVictims(node):
            return f"No node has room, so pods of lower priority are being preempted on {node}."
        case AwaitingVolumes(node):
            return f"waiting for the pod's volumes on {node}"
        case IncompleteGang(None):
            return "its gang's PodGroup cannot be found"
        case IncompleteGang(size):
            return f"waiting for the rest of its gang of {size}"
        case GangWithoutRoom(size):
            return f"there is no room for all {size} pods of its gang together"
        case ScorerNotReady(text) | Failure(text):
            return text


def words_for_budget(refusal: BudgetRefusal) -> str:
    budget = f"cluster metric {refusal.budget}"
    if refusal.sites:
        budget += f" at {some_of(refusal.sites)}"
    tolerance = "its tolerance"
    if refusal.tolerance is not None:
        tolerance += f" of {words_for_amount(refusal.tolerance, refusal.unit)}"
    return _OF_BUDGETS[refusal.cause].format(budget=budget, tolerance=tolerance)


def words_for_shortfall(shortfall: Shortfall) -> str:
    budget = f"{shortfall.budget} at {shortfall.site}" if shortfall.site else shortfall.budget
    if math.isnan(shortfall.free):
        return f"{budget} has no reading, as its meter or its query is at fault"
    needed, free = (
        words_for_amount(each, shortfall.unit, _digits_to_tell_apart(shortfall))
        for each in (shortfall.needed, shortfall.free)
    )
    words = f"it needs {needed} of {budget}, which has {free} free"
    if shortfall.needed <= 0:
        words = f"{budget} has nothing free"
    return f"{words} and a meter at fault" if shortfall.has_a_faulty_meter else words


def words_for_place_in_line(ahead: int, *, is_exact: bool) -> str:
    if not ahead:
        return "no pod goes before it" if is_exact else "it is next in its namespace"
    count = "1 pod goes" if ahead == 1 else f"{ahead} pods go"
    return f"{count} before it" if is_exact else f"at least {count} before it"


def with_figures(message: str, figures: str, at: float) -> str:
    """Figures move, so they come last, and say when they held."""
    return f"{message}{_AS_OF}{time.strftime('%H:%M', time.gmtime(at))} UTC, {figures}"


def without_figures(message: str) -> str:
    return message.partition(_AS_OF)[0]


def words_for_nodes(refusal: NodeRefusal) -> str:
    """They follow a number of nodes, as kube-scheduler's do."""
    if isinstance(refusal, LimitRefusal):
        return _OF_LIMITS[refusal.cause].format(refusal.metric)
    if isinstance(refusal, NodeCause):
        return _OF_NODES[refusal]
    return refusal


def words_for_readings(readings: Iterable[NodeReading]) -> str:
    return "; ".join(map(_reading, readings))


def words_for_amount(value: float, unit: str, digits: int = _DIGITS) -> str:
    if unit == "W" and abs(value) >= _KILO:
        from quantiphy import Quantity  # A scheduler with no such budget does without it.

        return Quantity(value, unit).render(prec=digits - 1)
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:g} {unit}".rstrip()


def some_of(names: Sequence[str]) -> str:
    named = ", ".join(names[:_MOST_NAMED])
    more = len(names) - _MOST_NAMED
    return f"{named} and {more} more" if more > 0 else named


def _digits_to_tell_apart(shortfall: Shortfall) -> int:
    enough = (
        digits
        for digits in range(_DIGITS_OF_AN_ESTIMATE, _DIGITS)
        if f"{shortfall.needed:.{digits}g}" != f"{shortfall.free:.{digits}g}"
    )
    return next(enough, _DIGITS)


def _no_node(refusal: NoNode) -> str:
    if not refusal.nodes:
        return "no nodes available to schedule pods"
    parts = sorted(f"{count} {words_for_nodes(cause)}" for cause, count in refusal.counts if count)
    words = f"0/{refusal.nodes} nodes are available: {', '.join(parts)}."
    if refusal.preemption:
        words += f" {_OF_PREEMPTION[refusal.preemption]}"
    return words


def _reading(reading: NodeReading) -> str:
    cause, metric = reading.refusal
    if cause is LimitCause.NO_SAMPLE:
        return f"{metric} has no usable sample"
    value = f"{metric} is {words_for_amount(reading.measured, reading.unit)}"
    if cause is LimitCause.HOLDBACK:
        return f"{value}, and keeps its room empty after shedding, as a holdback"
    if not reading.is_past_already:
        value += f" and would reach {words_for_amount(reading.projected, reading.unit)}"
    return f"{value}, past its worst of {words_for_amount(reading.worst, reading.unit)}"
