"""The regression for a node metric. It has a row for each node, and is fitted by hardware class.

A power curve is no straight line, so three stretches of it have gains of their own:

- Lightly and heavily loaded nodes are fitted apart, since it may steepen, or a node throttle.
- Its *foot*, just above idle, is often several times as steep as what follows. So light nodes that
  are past the foot are also fitted alone, and are charged less where that bears it out.
"""

import numpy as np

from scoring.learning.bounds import (
    CPU,
    Gains,
    across_loads,
    most_for_cpu_and_its_memory,
    node_gains,
)
from scoring.learning.changes import Pace
from scoring.learning.metric_model import Estimate, MetricModel, Observed, Problem, Readings
from scoring.learning.node_load import NodeLoad
from scoring.learning.regression import Fit, Regression
from scoring.model.arrays import Floats, ratio

# The regression's groups: each class has a lightly and a heavily loaded one.
_LOAD_LEVELS = 2
_LIGHT = slice(0, None, _LOAD_LEVELS)
_HEAVY = slice(1, None, _LOAD_LEVELS)
# A curve that seems to flatten to less than this share is more likely to be a node that throttles.
_FLATTEST = 0.3
# Of the likely gain at any light load. The bound past the foot counts only below this.
_CLEARLY_FLATTER = 0.9


class NodeModel(MetricModel):
    usual_lag = 1.5
    caution = 2.0

    def __init__(self, pace: Pace) -> None:
        super().__init__(pace)
        self._past_the_foot = Regression(usual_lag=self.usual_lag, caution=self.caution)

    def observe(self, readings: Readings, load: NodeLoad) -> Estimate:
        classes = len(readings.guess)
        spans = np.full(classes, readings.spans.max())
        spans[load.class_of] = readings.spans
        problem = Problem(
            groups=_LOAD_LEVELS * load.class_of + np.where(load.was_heavy, 1, 0),
            uses=load.changes,
            guess=readings.guess.repeat(_LOAD_LEVELS, axis=0),
            spans=readings.share * spans.repeat(_LOAD_LEVELS),
        )
        observed = self._learn(readings, load.smoothed, problem)

        both = _gains(self._fit, self._regression, problem)
        light = both.at(_LIGHT)
        heavy = both.at(_HEAVY)
        has_light_nodes = np.isin(np.arange(classes), load.class_of[~load.is_heavy])
        gains = across_loads(light, heavy, has_light_nodes)
        steepening = ratio(gains.most[:, CPU], light.most[:, CPU], otherwise=1.0)

        flattening = np.ones(classes)
        # With nothing seen past the foot, its bound is the prior's. That must be no discount.
        wary = problem._replace(guess=np.maximum(problem.guess, both.most))
        if past_the_foot := self._gains_past_the_foot(observed, wary, load):
            flatter = across_loads(past_the_foot, heavy, has_light_nodes)
            flattening = _flattening(gains, flatter)
        return Estimate(
            gains=gains,
            steepening=np.maximum(steepening, 1.0),
            flattening=flattening,
            points=[self._points_of_a_class(class_number) for class_number in range(classes)],
        )

    def _gains_past_the_foot(
        self, observed: Observed, problem: Problem, load: NodeLoad
    ) -> Gains | None:
        """None until a node has been seen there."""
        regression = self._past_the_foot
        counts = observed.counts & load.stayed_past_the_foot
        self._add(regression, observed._replace(counts=counts), problem)
        if not regression.observations.any():
            return None
        fit = regression.fit(problem.guess, self._noise, for_skew=self._skew.factor)
        # Skew is judged by all the rows, since a flatter stretch would pass for it.
        return _gains(fit.at_least(self._fit.floor), regression, problem).at(_LIGHT)

    def _points_of_a_class(self, class_number: int) -> Floats:
        groups = (_LOAD_LEVELS * class_number + level for level in range(_LOAD_LEVELS))
        return np.concatenate([self._points_of(group, CPU) for group in groups])


def _flattening(gains: Gains, past_the_foot: Gains) -> Floats:
    """By class. On a straight line two noisy bounds differ too, and the lower is no evidence."""
    flatter = most_for_cpu_and_its_memory(past_the_foot)
    is_clearly_flatter = flatter < _CLEARLY_FLATTER * gains.likely[:, CPU]
    shares = ratio(flatter, most_for_cpu_and_its_memory(gains), otherwise=1.0)
    return np.where(is_clearly_flatter, np.maximum(shares, _FLATTEST), 1.0)


def _gains(fit: Fit, regression: Regression, problem: Problem) -> Gains:
    return node_gains(fit, problem.guess, problem.spans, regression.observations)
