"""A query's standing: its last good result, and whether it is failing now."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from scoring.model.fleet import Series


@dataclass(frozen=True, eq=False)
class Result:
    good: Sequence[Series] = ()
    fetched_at: float = -math.inf
    error: str | None = "not queried yet"
    due_by: float = math.inf
    """When the next result should have come. After that it counts as failing, error or not."""
    partial: Sequence[Series] = ()
    """From an incomplete reply. The worst series counts, so these can refuse but never admit."""

    @property
    def series(self) -> Sequence[Series]:
        return [*self.good, *self.partial] if self.partial else self.good

    def failing(self, error: str, partial: Sequence[Series] = ()) -> "Result":
        return replace(self, error=error, partial=partial)

    def frozen_for(self, now: float) -> float:
        return now - self.fetched_at if self.error is not None or now > self.due_by else 0.0

    def is_out(self, now: float, max_age: float) -> bool:
        return self.frozen_for(now) > max_age
