"""Shares: within one priority, the namespace that holds least for its weight goes next."""

import heapq
from collections import defaultdict
from collections.abc import Iterator

from scheduler.cache.pods import Pod
from scheduler.queue.ordering import Queue, SignatureGroup
from scheduler.queue.queued_pod import Order
from scoring.model.snapshot import Snapshot


class Holdings:
    """What each namespace draws of each budget that has shares, over all of its sites."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        layout = snapshot.budgets.layout
        first_row = snapshot.impact.budget_rows.start
        self._drawn = {
            row: snapshot.placed.drawn_by_namespace(first_row + row, layout.covers(row))
            for row, shares in enumerate(layout.shares)
            if shares
        }
        self._totals = {row: sum(drawn.values()) for row, drawn in self._drawn.items()}

    def __bool__(self) -> bool:
        return bool(self._drawn)

    def add(self, pod: Pod, column: int) -> None:
        if not self._drawn:
            return
        snapshot = self._snapshot
        charges = snapshot.budgets.prices.charge_on(snapshot.demand_of(pod), column)
        for row, drawn in self._drawn.items():
            if snapshot.budgets.layout.covers(row)[column]:
                drawn[pod.namespace] = drawn.get(pod.namespace, 0.0) + charges.item(row)
                self._totals[row] += charges.item(row)

    def for_its_weight(self, namespace: str) -> float:
        """Of several budgets, that of which it has the largest part counts."""
        layout = self._snapshot.budgets.layout
        parts = (
            drawn.get(namespace, 0.0) / self._totals[row] / layout.weight_of(namespace, row)
            for row, drawn in self._drawn.items()
            if self._totals[row] > 0
        )
        return max(parts, default=0.0)


def in_turn(queue: Queue, holdings: Holdings | None) -> Iterator[SignatureGroup]:
    """As the queue itself gives them, but for shares. The caller keeps `holdings` up to date."""
    if not holdings:
        yield from queue
        return
    for tier in queue.by_priority():
        lines = defaultdict[str, list[tuple[Order, SignatureGroup]]](list)
        for group in filter(lambda each: each.members, tier):
            lines[group.first.pod.namespace].append((group.first.order, group))
        while lines:
            namespace = min(lines, key=lambda it: (holdings.for_its_weight(it), lines[it][0][0]))
            order, group = heapq.heappop(lines[namespace])
            if group.members:
                yield group
            if group.members and group.first.order > order:
                heapq.heappush(lines[namespace], (group.first.order, group))
            if not lines[namespace]:
                del lines[namespace]
