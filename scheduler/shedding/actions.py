"""The ladder: shedding's actions in order, the cheapest first.

For each breach the shedder goes down the ladder, and asks each action for what those above it could
not bring. An action is taken only where `onBreach` reaches its rung. Elsewhere its offer is only
reported.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from scheduler.cache.evictability import Protection
from scheduler.cache.pods import Pod
from scheduler.shedding.overloads import Overload
from scheduler.shedding.rounds import Delay
from scheduler.shedding.step import Step
from scoring.model.publication import OnBreach


class Goal(NamedTuple):
    overload: Overload
    amount: float
    """How far its reading should fall."""
    for_pod: Pod | None = None
    """The waiting pod that wants the room, if any. Only pods of lower priority give way to it."""


class Victim(NamedTuple):
    pod: Pod
    column: int
    expected_reduction: float
    """What its going is counted on to bring."""
    likely_reduction: float
    millicores: float
    """These two are by what it uses, where that is known, and decide who goes first."""
    idle_reduction: float | None = None
    """For a node's limit: what the CPU of a nearly idle pod would bring."""
    moves_to: str | None = None
    """For a node's limit: a node that could take its replacement."""


class ApiRefusal(NamedTuple):
    """What the API server has said to evicting a pod."""

    message: str


Spared = Mapping[Protection | ApiRefusal, Sequence[str]]
"""Pods' keys, by why they stay."""


class Plan(NamedTuple):
    """What an action can bring, and the pods that would pay for it."""

    victims: list[Victim]
    spared: Spared
    is_enough: bool

    @property
    def expected_reduction(self) -> float:
        return sum(each.expected_reduction for each in self.victims)


class Unable(NamedTuple):
    """The action cannot be taken at all, as for lack of a right."""

    why: str


Offer = Plan | Delay | Unable


class Action(Protocol):
    rung: OnBreach
    """The least `onBreach` that allows it."""

    def patience(self, overload: Overload) -> float:
        """Seconds that a breach must last first. The more an action costs, the longer it waits."""

    def offer(self, goal: Goal, step: Step) -> Offer:
        """What it can bring toward the goal, and at whose cost. This changes nothing."""

    def take(self, goal: Goal, plan: Plan, step: Step) -> bool:
        """Returns whether that is news, and not just another try at what was refused."""

    def undo(self, step: Step) -> None:
        """Follow what it has done, and give back whatever is no longer needed."""

    def words_for(self, offer: Offer, *, is_allowed: bool) -> str:
        """For the breach's event."""
