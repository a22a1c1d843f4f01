"""Going down the ladder: each action is asked for what those above it could not bring."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from scheduler.shedding.actions import Action, Goal, Offer, Plan
from scheduler.shedding.overloads import Overload
from scheduler.shedding.step import Step


class Target(NamedTuple):
    action: Action
    overload: Overload
    """What it is to meet."""


class Rung(NamedTuple):
    action: Action
    goal: Goal
    offer: Offer


def descend(targets: Iterable[Target], step: Step) -> Iterator[Rung]:
    """Until the offers so far are enough. No action is asked before the caller wants its offer."""
    brought = 0.0
    for action, overload in targets:
        goal = Goal(overload, overload.excess - brought)
        if goal.amount <= 0:
            return
        offer = action.offer(goal, step)
        yield Rung(action=action, goal=goal, offer=offer)
        if isinstance(offer, Plan):
            if offer.is_enough:
                return
            brought += offer.expected_reduction + offer.may_add
