"""A query's standing: its last good result, and whether it is failing now."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from scoring.model.series import Series
from scoring.readings.witnesses import Witnesses

_NOT_ASKED = Witnesses()


class QueryError(Exception):
    def __init__(self, message: str, partial: Sequence[Series] = ()) -> None:
        super().__init__(" ".join(message.split()))
        self.partial = partial


@dataclass(frozen=True, eq=False)
class Result:
    good: Sequence[Series] = ()
    fetched_at: float = -math.inf
    error: str | None = "not queried yet"
    due_by: float = math.inf
    """When the next result should have come. After that it counts as failing, error or not."""
    doubted: Sequence[tuple[Series, float]] = ()
    """From incomplete replies since, each with its time. These can refuse, but never admit."""
    witnesses: Witnesses = _NOT_ASKED

    @property
    def partial(self) -> list[Series]:
        return [series for series, _ in self.doubted]

    def failing(
        self, error: str, partial: Sequence[Series] = (), now: float = 0.0, max_age: float = 0.0
    ) -> "Result":
        """Of each partial series, the lowest and the highest value within `max_age` are kept."""
        by_labels = defaultdict(list)
        for series, at in (*((each, now) for each in partial), *self.doubted):
            if now - at <= max_age and math.isfinite(series.value):
                by_labels[frozenset(series.labels.items())].append((series, at))
        extremes = []
        for seen in by_labels.values():
            extremes.append(min(seen, key=lambda pair: pair[0].value))
            extremes.append(max(seen, key=lambda pair: pair[0].value))
        return replace(self, error=error, doubted=extremes)

    def is_fresh(self, now: float) -> bool:
        return self.error is None and now <= self.due_by

    def frozen_for(self, now: float) -> float:
        return 0.0 if self.is_fresh(now) else now - self.fetched_at

    def is_out(self, now: float, max_age: float) -> bool:
        return self.frozen_for(now) > max_age
