"""The ladder: shedding's actions in order, the cheapest first.

For each breach the shedder goes down the ladder, and asks each action for what those above it could
not bring. An action is taken only where `onBreach` reaches its rung. Elsewhere its offer is only
reported.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from kube.resizing import Obstacle
from scheduler.cache.evictability import Protection
from scheduler.cache.jobs import Job
from scheduler.cache.pods import Pod
from scheduler.shedding.overloads import Overload
from scheduler.shedding.rounds import Delay
from scheduler.shedding.step import Step
from scoring.model.publication import OnBreach

# A pod for which the API server refused a write is not tried again for this long.
RETRY_SECONDS = 30.0


class Goal(NamedTuple):
    overload: Overload
    amount: float
    """How far its reading should fall."""
    for_pod: Pod | None = None
    """The waiting pod that wants the room, if any. Only pods of lower priority give way to it."""
    in_its_way: frozenset[str] = frozenset()
    """The UIDs of the pods that it would preempt for room on a node. These go first."""

    def may_cost(self, pod: Pod) -> bool:
        is_lesser = self.for_pod is None or pod.priority < self.for_pod.priority
        return is_lesser and not pod.is_terminating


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
    suspends: Job | None = None
    """Its Job, if that is stopped whole."""
    cut_to: float | None = None
    """For a pod that is throttled: the millicores that it is left."""
    members: tuple["Victim", ...] = ()
    """While victims are chosen, one stands for its whole gang, and has the sum of their figures."""

    @property
    def unit(self) -> str:
        """Shared by the pods that go all or none."""
        if self.suspends:
            return self.suspends.uid
        return self.pod.gang.key if self.pod.gang else self.pod.uid


class ApiRefusal(NamedTuple):
    """What the API server has said to evicting a pod, or to resizing it."""

    message: str


Reason = Protection | Obstacle | ApiRefusal
Spared = Mapping[Reason, Sequence[str]]
"""Pods' keys, by why they stay."""


class Plan(NamedTuple):
    """What an action can bring, and the pods that would pay for it."""

    victims: list[Victim]
    spared: Spared
    is_enough: bool
    on_its_way: float = 0.0
    """From what the action has done before, and the reading has yet to show."""
    may_add: float = 0.0
    """What it may bring beyond the expected. No costlier action is taken for that yet."""

    @property
    def expected_reduction(self) -> float:
        return self.on_its_way + sum(each.expected_reduction for each in self.victims)


class Unable(NamedTuple):
    """The action cannot be taken at all, as for lack of a right."""

    why: str


Offer = Plan | Delay | Unable


class Action(Protocol):
    rung: OnBreach
    """The least `onBreach` that allows it."""

    def patience(self, overload: Overload) -> float:
        """Seconds that a breach must last first. The more an action costs, the longer it waits."""

    def lead(self, overload: Overload, step: Step) -> float:
        """Seconds ahead of a curtailment that it must start, to meet that in time."""

    def follow(self, step: Step) -> None:
        """See what has come of what it did. This opens each step."""

    def offer(self, goal: Goal, step: Step) -> Offer:
        """What it can bring toward the goal, and at whose cost. This changes nothing."""

    def take(self, goal: Goal, plan: Plan, step: Step) -> bool:
        """Returns whether that is news, and not just another try at what was refused."""

    def undo(self, step: Step) -> None:
        """Give back whatever is no longer needed. This closes each step."""

    def words_for(self, offer: Offer, *, is_allowed: bool) -> str:
        """For the breach's event."""
