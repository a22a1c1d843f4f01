"""The leader's accounts through one cycle: a snapshot, and what is reserved in it for whom.

A cycle meets pods in order, so what it reserves for one binds those behind it. There are two kinds:

- A *nominee* has had room made for it on a node. What it will draw there is reserved from every
  pod that is not more important, so that its victims do not go in vain.
- A pod that *waits for a budget* has its draw reserved from pods of lower priority, and in time
  from its equals. Otherwise small pods would take each watt as it frees, and starve a large one.
"""

from collections.abc import Iterable, Set

import numpy as np

from scheduler.accounting.costs import cost_of
from scheduler.queue.ordering import SignatureGroup
from scheduler.queue.queued_pod import QueuedPod, State
from scoring.model.arrays import Mask, any_row
from scoring.model.prices import PodCost
from scoring.model.publication import Publication
from scoring.model.reservations import Reservation
from scoring.model.snapshot import Nomination, Snapshot
from scoring.ranking.ranker import Ranker

# For this long, pods of equal priority may pass one that waits.
PATIENCE_SECONDS = 300.0


class Accounts:
    def __init__(self, snapshot: Snapshot, nominees: Set[QueuedPod]) -> None:
        """`nominees` goes on changing through the cycle."""
        self.snapshot = snapshot
        self.ranker = Ranker(snapshot)
        self._nominees = nominees
        self._reserved_for: dict[QueuedPod, Reservation] = {}
        self._reserved_sites: dict[int, Mask] = {}
        """By the priority below which they are reserved: the sites that a pod is short of."""

    def turn_to(self, queued: QueuedPod) -> PodCost:
        """Reserve room for just the nominees that are ahead of this pod, and give its cost."""
        snapshot = self.snapshot
        if snapshot.impact.has_any:
            ahead = _nominees_ahead_of(queued, self._nominees)
            snapshot.set_nominees({_nomination(each): each.pod for each in ahead})
        return cost_of(queued, snapshot)

    def reserve_for(self, waiting: SignatureGroup, candidates: Mask) -> None:
        """Reserve a waiting pod's draw wherever it could come to fit, among these nodes."""
        snapshot = self.snapshot
        layout = snapshot.budgets.layout
        if not layout.names:
            return
        queued = waiting.first
        cost = self.turn_to(queued).as_if_first()
        is_out_of_patience = snapshot.now - queued.waiting_since >= PATIENCE_SECONDS
        below = queued.pod.priority + 1 if is_out_of_patience else queued.pod.priority

        # Budgets by nodes.
        is_short = snapshot.budgets.refuses(cost) & candidates
        if not (is_short & ~self._already_reserved(below)[layout.site_of]).any():
            return
        sites = self._sites_within_reach(waiting, cost, candidates, is_short)
        if not sites.any():
            return  # A pod that could never fit blocks nobody.

        # Its draw on those nodes' other budgets is reserved too, or it could be starved by turns.
        nodes = any_row(sites[layout.site_of]) & candidates
        amounts = np.maximum(snapshot.budgets.most_drawn(cost, nodes), 0.0)
        reservation = Reservation(holder=queued.pod.uid, below=below, amounts=amounts)
        snapshot.reservations.add(reservation)
        self._reserved_for[queued] = reservation
        self._reserved_sites[below] = sites | self._reserved_sites.get(below, False)

    def still_reserved(self, publication: Publication) -> list[Reservation]:
        """After the cycle: for the pods that still wait, and that are not counted as nominees."""
        if publication.budgets.version != self.snapshot.publication.budgets.version:
            return []
        return [
            reservation
            for queued, reservation in self._reserved_for.items()
            if queued.state in (State.QUEUED, State.KEEPING_ROOM)
        ]

    def _already_reserved(self, below: int) -> Mask:
        """By site: whether it is shut to every pod under that priority, for one that goes first."""
        reserved = np.zeros(len(self.snapshot.budgets.is_over), dtype=bool)
        for other_below, sites in self._reserved_sites.items():
            if other_below >= below:
                reserved |= sites
        return reserved

    def _sites_within_reach(
        self, waiting: SignatureGroup, cost: PodCost, candidates: Mask, is_short: Mask
    ) -> Mask:
        """By site: those that it is short of, but would fit at if the pods behind it ended."""
        snapshot = self.snapshot
        layout = snapshot.budgets.layout
        would_fit = snapshot.would_admit(cost, self._loads_to_wait_for(waiting.first)) & candidates
        # A pod that has ended is behind it no more, yet stays in the reading for a window.
        until = snapshot.now + snapshot.impact.budget_windows[is_short].max()
        for site in np.unique(layout.site_of[is_short & would_fit]):
            waiting.could_fit_until[layout.site_keys[site]] = until

        sites = np.zeros(len(snapshot.budgets.is_over), dtype=bool)
        for site in np.unique(layout.site_of[is_short]):
            sites[site] = snapshot.now <= waiting.could_fit_until.get(
                layout.site_keys[site], -np.inf
            )
        return sites

    def _loads_to_wait_for(self, queued: QueuedPod) -> Mask:
        """Those of the placed loads whose end would make room for it.

        A pod may draw far less than it requests. So where nothing else says what they draw, they
        are counted on only for `warmUp`, and after that while pods there are seen to end.
        """
        snapshot = self.snapshot
        placed = snapshot.placed
        behind = placed.behind(queued.pod)
        warm_up = snapshot.impact.warm_up
        if not warm_up or snapshot.now - queued.waiting_since < warm_up:
            return behind
        has_ended = placed.ended_since(snapshot.now - warm_up)
        for budget, site_of in enumerate(snapshot.budgets.layout.site_of):
            sites = site_of[placed.column]
            is_draining = np.isin(sites, sites[has_ended])
            is_guessed = placed.is_guessed(snapshot.impact.budget_rows.start + budget)
            behind &= (
                is_draining | ~is_guessed | ~snapshot.budgets.layout.covers(budget)[placed.column]
            )
        return behind


def _nominees_ahead_of(queued: QueuedPod, nominees: Set[QueuedPod]) -> Iterable[QueuedPod]:
    if queued.nominated:
        # Two nominees of one priority go by age, or each could wait for the other.
        return (each for each in nominees if each.order < queued.order)
    return (each for each in nominees if each.pod.priority >= queued.pod.priority)


def _nomination(nominee: QueuedPod) -> Nomination:
    return Nomination(uid=nominee.pod.uid, node=nominee.node or "")
