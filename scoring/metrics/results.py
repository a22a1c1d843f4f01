"""A query's standing: its last good result, and whether it is failing now."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from scoring.model.fleet import Series


@dataclass(frozen=True)
class Result:
    series: Sequence[Series] = ()
    fetched_at: float = -math.inf
    error: str | None = "not queried yet"

    def failing(self, error: str) -> "Result":
        return replace(self, error=error)

    def is_out(self, now: float, max_age: float) -> bool:
        return self.error is not None and now - self.fetched_at > max_age

    def frozen_for(self, now: float) -> float:
        return 0.0 if self.error is None else now - self.fetched_at

    @property
    def highest(self) -> float:
        """A cluster metric's value: NaN if there is no series, or one is not finite."""
        values = [each.value for each in self.series]
        return max(values) if values and all(map(math.isfinite, values)) else math.nan
