"""The figures in a waiting pod's status: what it lacks, and how many pods go before it."""

import bisect
from collections.abc import Hashable

from scheduler.queue.ordering import Queue, SignatureGroup
from scheduler.queue.queued_pod import Order, QueuedPod
from scheduler.queue.waits import Figures, Wait
from scoring.model.publication import SiteKey
from scoring.model.wording import words_for_budget, words_for_place_in_line, words_for_shortfall


class Line:
    """The queue at one moment. It is counted only if some pod is to be told."""

    def __init__(self, queue: Queue, time_of_day: float) -> None:
        self.time_of_day = time_of_day
        self._queue = queue
        self._rivals: dict[Hashable, list[Order]] = {}

    def figures_for(self, queued: QueuedPod, wait: Wait) -> str | None:
        figures = wait.figures
        if figures is None or wait.on_snapshot is None:
            return None
        rivals = self._rivals_of(queued, frozenset(wait.on_snapshot.sites), figures)
        ahead = bisect.bisect_left(rivals, queued.order)
        clauses = [
            *map(words_for_shortfall, figures.shortfalls),
            *map(words_for_budget, figures.other_refusals),
            words_for_place_in_line(ahead, is_exact=not figures.goes_by_shares),
        ]
        return f"{'; '.join(clauses)}."

    def _rivals_of(
        self, queued: QueuedPod, sites: frozenset[SiteKey], figures: Figures
    ) -> list[Order]:
        """Under shares, the turns of other namespaces' equals are not known beforehand."""
        pod = queued.pod
        key = (sites, pod.namespace, pod.priority) if figures.goes_by_shares else sites
        if key not in self._rivals:
            groups = [each for each in self._queue.groups() if _may_want(each, sites)]
            if figures.goes_by_shares:
                groups = [each for each in groups if _goes_by_order(each.first, queued)]
            self._rivals[key] = sorted(member.order for each in groups for member in each.members)
        return self._rivals[key]


def _may_want(group: SignatureGroup, sites: frozenset[SiteKey]) -> bool:
    """One that has yet to be tried may."""
    wait = group.wait
    return wait is None or bool(wait.on_snapshot and sites.intersection(wait.on_snapshot.sites))


def _goes_by_order(other: QueuedPod, queued: QueuedPod) -> bool:
    return other.pod.namespace == queued.pod.namespace or other.pod.priority > queued.pod.priority
