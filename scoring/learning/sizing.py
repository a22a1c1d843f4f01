"""From what a pool's pods draw on the usual node to each hardware class's gains.

Regression on requests takes a pod's load to begin with its start, so a load that begins late would
look free. So the step response sets the size of such a gain, and the regression only says how the
classes compare. Each function here is one rule, from gains to gains.
"""

from typing import NamedTuple

import numpy as np

from scoring.learning.bounds import CPU, MEMORY, Gains
from scoring.learning.response import Response
from scoring.learning.scene import Scene
from scoring.model.arrays import Floats, Ints, Mask, any_row, ratio

# A class is taken to cost between these many times what the usual one does.
_CHEAPEST_CLASS = 0.4
_COSTLIEST_CLASS = 2.5
# A gain is clear when its bound is at most this many times it.
_CLEAR_WITHIN = 2.0
# Of its guess, once that has been scaled down as far as the guess for CPU.
_MEMORY_BEYOND_THE_USUAL = 0.25
# Where only an outlier or pods without requests have shown, a resource is surely not free. This
# share of the guess keeps the classes' proportions in their likely draw.
_TOKEN_SHARE = 1e-3


class Figure(NamedTuple):
    """For one core or device that is requested, on the usual node."""

    resource: int
    response: Response
    cautious: float
    guess: float
    weights: Floats
    """By class: what it adds there, against what it adds on the usual node."""

    @property
    def share_of_the_guess(self) -> float:
        return self.cautious / self.guess

    def for_a_node(self, scene: Scene) -> Floats:
        """By class: from a draw on the usual node to a gain."""
        return self.weights * scene.sizes[:, self.resource]


def proportions(
    gains: Gains, scene: Scene, is_late: Mask, resource_of: Ints, usual_node: Floats
) -> Floats:
    """Pools by classes: each class's gain over the usual node's, both against their guesses.

    Late loads leave the regression with little but noise, and pods would crowd onto whichever
    class that made look cheap. So there it must be sure of them all, or be clear that one is
    costly. A class with no gain at all may only have had light pods, and is like the rest.
    """
    shares = (gains.most / scene.guess).T[resource_of]
    has_a_gain = shares > 0
    # An untried class is still at the guess, and would make all the others look alike and cheap.
    usual = ratio((usual_node * shares).sum(axis=1), (usual_node * has_a_gain).sum(axis=1))
    by_class = np.where(has_a_gain, ratio(shares, usual[:, np.newaxis], otherwise=1.0), 1.0)
    by_class = np.clip(by_class, _CHEAPEST_CLASS, _COSTLIEST_CLASS)
    is_trusted = ~is_late | ~any_row(~gains.is_sure)[resource_of]
    is_clear = gains.most <= _CLEAR_WITHIN * gains.likely
    is_clearly_costly = (by_class > 1) & is_clear.T[resource_of]
    with_doubt = np.where(is_clearly_costly, by_class, 1.0)
    return np.where(is_trusted[:, np.newaxis], by_class, with_doubt)


def sized(gains: Gains, figure: Figure, scene: Scene) -> Gains:
    response = figure.response
    for_a_node = figure.for_a_node(scene)
    guess = scene.guess[:, figure.resource]
    most = figure.share_of_the_guess * guess
    if response.proven:
        # A class that has yet to be seen is in doubt, which takes it only as far as its guess.
        ceiling = np.maximum(most, guess)
        if response.is_clear:
            ceiling = np.maximum(ceiling, response.most * for_a_node)
        most = np.minimum(figure.cautious * for_a_node, ceiling)

    likely = max(response.likely, 0.0) if response.has_shown else 0.0
    is_sure = gains.is_sure.copy()
    is_sure[:, figure.resource] &= response.proven > 0 and not response.took
    gains = gains._replace(is_sure=is_sure)
    return _with(gains, figure.resource, most=most, likely=likely * for_a_node)


def with_untried_classes(gains: Gains, cpu: Figure, scene: Scene, is_untried: Mask) -> Gains:
    """The guess is for a core in use, and is no ceiling where pods use several for each."""
    at_the_costliest = _COSTLIEST_CLASS * cpu.response.likely * scene.sizes[:, CPU]
    most = np.maximum(gains.most[:, CPU], np.where(is_untried, at_the_costliest, 0.0))
    return _with(gains, CPU, most=most, likely=gains.likely[:, CPU])


def with_the_cheapest_at_the_guess(gains: Gains, cpu: Figure, scene: Scene) -> Gains:
    """Pods without requests have shown how the classes compare, but not what a core costs."""
    at_the_guess = cpu.guess * cpu.for_a_node(scene) / cpu.weights.min()
    most = np.maximum(gains.most[:, CPU], at_the_guess)
    return _with(gains, CPU, most=most, likely=gains.likely[:, CPU])


def with_a_likely_draw(gains: Gains, figure: Figure, scene: Scene, draw: float) -> Gains:
    likely = draw * figure.for_a_node(scene)
    most = np.maximum(gains.most[:, figure.resource], likely)
    return _with(gains, figure.resource, most=most, likely=likely)


def with_a_token(gains: Gains, resource: int) -> Gains:
    most = gains.most[:, resource]
    return _with(gains, resource, most=most, likely=_TOKEN_SHARE * most)


def with_the_usual_memory(gains: Gains, cpu: Figure, scene: Scene) -> Gains:
    """The figure for a core includes the memory that usually goes with it."""
    most = gains.most[:, MEMORY]
    likely = gains.likely[:, MEMORY]
    beyond = _MEMORY_BEYOND_THE_USUAL * cpu.share_of_the_guess * scene.guess[:, MEMORY]
    is_apart = gains.is_sure[:, MEMORY] & (likely > 0)
    most = np.where(is_apart, most, np.minimum(most, beyond))
    return _with(gains, MEMORY, most=most, likely=np.where(is_apart, likely, 0.0))


def _with(gains: Gains, resource: int, *, most: Floats, likely: Floats) -> Gains:
    changed = gains._replace(most=gains.most.copy(), likely=gains.likely.copy())
    changed.most[:, resource] = most
    changed.likely[:, resource] = likely
    return changed
