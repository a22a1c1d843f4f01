"""Adding a sum up again, where one part has spoilt it.

A part that is NaN, or vast, cannot be subtracted from the result. But a linear query is its parts
plus a constant, and the last sound result says what that constant is.
"""

import math
from collections.abc import Sequence

from scoring.config.promql import Shape
from scoring.model.series import Series
from scoring.readings.meters import Outputs
from scoring.readings.parts import Flaw
from scoring.readings.witnesses import POSITION

# Beside a larger part than this, a sum has lost the digits of the others.
_LARGEST_PART = 1e12


def spoils_a_sum(value: float) -> bool:
    return math.isnan(value) or abs(value) > _LARGEST_PART


class SpoiltSums:
    def __init__(self, shape: Shape) -> None:
        self._factors = [each.factor or 0.0 for each in shape.operands]
        self._is_linear = shape.is_linear
        self._unseen_constant = 0.0 if shape.is_a_bare_sum else math.nan
        self._sound_result: Sequence[Series] = ()
        self._sound_parts: Sequence[Series] = ()

    def rebuild(
        self,
        values: list[float],
        result: Sequence[Series],
        parts: Sequence[Series],
        flaws: list[Flaw],
    ) -> list[Flaw]:
        """Set `values` as if such parts read 0, and return the flaws as they then are."""
        spoilers = [each for each in flaws if spoils_a_sum(each.counted)]
        if result and not spoilers:
            self._sound_result = result
            self._sound_parts = parts
        if not (spoilers and self._is_linear):
            return flaws

        totals_then = self._totals(self._sound_result, self._sound_parts)
        constants = {
            frozenset(labels.items()): value - total
            for (labels, value), total in zip(self._sound_result, totals_then, strict=True)
        }
        outputs = _outputs_of(result, parts)
        spoilt = {output for each in spoilers for output in outputs.fed_by(each.labels)}
        for output, total in enumerate(self._totals(result, parts)):
            labels = result[output].labels
            if output in spoilt:
                constant = constants.get(frozenset(labels.items()), self._unseen_constant)
                values[output] = constant + total
        return [it._replace(counted=0.0) if spoils_a_sum(it.counted) else it for it in flaws]

    def _totals(self, result: Sequence[Series], parts: Sequence[Series]) -> list[float]:
        outputs = _outputs_of(result, parts)
        totals = [0.0] * len(result)
        for labels, value in parts:
            if spoils_a_sum(value):
                continue
            for output in outputs.fed_by(labels):
                totals[output] += self._factors[int(labels.get(POSITION, 0))] * value
        return totals


def _outputs_of(result: Sequence[Series], parts: Sequence[Series]) -> Outputs:
    return Outputs([each.labels for each in result], (each.labels for each in parts))
