"""The leader's statement of its accounts, from which every scorer shows the same ones.

The leader sends it to the scorer beside it, and puts it on its Lease. A standby reads it there and
passes it to its own scorer. Accounts are named, since two scorers may number them differently.
"""

import math
from typing import TypeVar

import msgspec
import numpy as np

from scoring.model.account import Holdback, Index
from scoring.model.arrays import Floats
from scoring.model.pod_info import PodInfo
from scoring.model.publication import Publication
from scoring.model.reservations import Reservation
from scoring.model.snapshot import Snapshot

T = TypeVar("T")

# For the scorer beside the leader; and for the Lease, whose annotations hold twice this.
MOST_BYTES = 8 * 2**20
MOST_BYTES_ON_A_LEASE = 128 * 2**10
# Lines differ in length, so a little more than the excess is cut at a time.
_CUT_TO = 0.9


class Reserved(msgspec.Struct, array_like=True):
    """A reservation's part in one account."""

    holder: str
    below: int
    amount: float


class Commitments(msgspec.Struct, array_like=True):
    """The terms of an account that only the leader knows."""

    reserved: list[Reserved]
    holdback: float
    is_closed: bool


class SiteLine(msgspec.Struct, array_like=True, kw_only=True):
    budget: str
    site: str
    tolerance: float | None
    measured: float | None
    """None stands for NaN, which JSON lacks."""
    tolerance_is_whole: bool
    value_is_whole: bool
    is_out: bool
    in_flight: float
    commitments: Commitments | None


class NodeLine(msgspec.Struct, array_like=True, kw_only=True):
    """There are too many limits to list, so only those with commitments have a line."""

    metric: str
    node: str
    commitments: Commitments


class Statement(msgspec.Struct, kw_only=True):
    leader: str
    made_at: float
    """By the API server's clock, which every replica knows to within a second."""
    sites: list[SiteLine]
    nodes: list[NodeLine]
    assumed: dict[str, str]
    """By UID: the nodes of pods that stay in flight, unbound, while they wait for volumes."""

    def encode(self, most_bytes: int) -> bytes:
        """Lines that do not fit are left out, and for those a scorer shows its own count."""
        statement = self
        text = msgspec.json.encode(statement)
        while len(text) > most_bytes and (statement.sites or statement.nodes or statement.assumed):
            statement = statement._cut_to(_CUT_TO * most_bytes / len(text))
            text = msgspec.json.encode(statement)
        return text

    def _cut_to(self, share: float) -> "Statement":
        def first(lines: list[T]) -> list[T]:
            return lines[: int(share * len(lines))]

        # A scorer can count the other terms for itself, so lines with commitments go last.
        committed = [line for line in self.sites if line.commitments]
        if plain := [line for line in self.sites if not line.commitments]:
            return msgspec.structs.replace(self, sites=[*committed, *first(plain)])
        assumed = dict(first(list(self.assumed.items())))
        return msgspec.structs.replace(
            self, sites=first(committed), nodes=first(self.nodes), assumed=assumed
        )

    def set_readings(self, publication: Publication) -> None:
        """Put the leader's readings of the budgets in place of the scorer's own."""
        measured = publication.measurements
        for site, line in self._known_sites(publication):
            measured.tolerances[site] = math.nan if line.tolerance is None else line.tolerance
            measured.budget_values[site] = math.nan if line.measured is None else line.measured
            measured.tolerance_is_whole[site] = line.tolerance_is_whole
            measured.value_is_whole[site] = line.value_is_whole
            measured.budget_is_out[site] = line.is_out

    def in_flight(self, snapshot: Snapshot) -> Floats:
        """By site: the leader's figure, or the snapshot's own where there is no line."""
        in_flight = snapshot.budgets.account.in_flight.copy()
        for site, line in self._known_sites(snapshot.publication):
            in_flight[site] = line.in_flight
        return in_flight

    def add_commitments(self, snapshot: Snapshot, asking: PodInfo | None) -> None:
        """What is reserved for the pod that is being asked about is not in its way."""
        for site, line in self._known_sites(snapshot.publication):
            if line.commitments:
                snapshot.budgets.account.holdback[site] = 0  # The leader's has the next cut too.
                snapshot.hold_back(_holdbacks(line.commitments, (site,), is_site=True))
                for each in _against(line.commitments, asking):
                    amounts = np.zeros_like(snapshot.budgets.account.reserved)
                    amounts[site] = each.amount
                    snapshot.reservations.add(Reservation(each.holder, each.below, amounts))

        criteria = snapshot.criteria
        for limit in self.nodes:
            if limit.metric in criteria.metrics and limit.node in criteria.columns:
                row = criteria.metrics.index(limit.metric)
                column = criteria.columns[limit.node]
                snapshot.hold_back(_holdbacks(limit.commitments, (row, column), is_site=False))
                for each in _against(limit.commitments, asking):
                    snapshot.limits.reserve(row, column, each.amount)

    def _known_sites(self, publication: Publication) -> list[tuple[int, SiteLine]]:
        numbers = publication.budgets.site_numbers
        return [
            (numbers[line.budget, line.site], line)
            for line in self.sites
            if (line.budget, line.site) in numbers
        ]


def _holdbacks(commitments: Commitments, index: Index, *, is_site: bool) -> list[Holdback]:
    if not (commitments.holdback or commitments.is_closed):
        return []
    amount = commitments.holdback
    return [Holdback(at=index, is_site=is_site, amount=amount, closes=commitments.is_closed)]


def _against(commitments: Commitments, pod: PodInfo | None) -> list[Reserved]:
    if pod is None:
        return commitments.reserved
    others = (each for each in commitments.reserved if each.holder != pod.uid)
    return [each for each in others if pod.priority < each.below]
