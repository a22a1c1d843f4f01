"""The scorer's snapshots: of the leading scheduler's accounts, where it has lately been told them.

Without a leader's statement, the accounts come from the pods that the scorer sees bound.
"""

from collections.abc import Callable

import numpy as np

from kube.objects import Json
from scoring.model.arrays import Floats
from scoring.model.ledger import Ledger
from scoring.model.pod_info import PodInfo
from scoring.model.publication import Publication
from scoring.model.snapshot import Snapshot
from scoring.model.statement import Statement

# A bind's time is cut to the second, and so is what two replicas know of the API server's clock.
_CLOCK_DOUBT_SECONDS = 2.0


class LeadersAccounts:
    def __init__(self, api_clock: Callable[[], float]) -> None:
        self._api_clock = api_clock
        self._latest: tuple[Statement, float] | None = None
        """With the seconds for which it is good, from when it was made."""

    def receive(self, statement: Statement, good_for: float) -> None:
        self._latest = (statement, good_for)

    def source(self) -> Json | None:
        """Whose accounts a snapshot has. None where they are the scorer's own."""
        statement = self._current()
        if statement is None:
            return None
        age = max(self._api_clock() - statement.made_at, 0.0)
        return {"name": statement.leader, "ageSeconds": age}

    def snapshot(
        self, publication: Publication, ledger: Ledger, now: float, asking: PodInfo | None = None
    ) -> Snapshot:
        """The pod that is being asked about must not be in its own way."""
        statement = self._current()
        if statement:
            statement.set_readings(publication)
        own = Snapshot(publication, ledger, now)
        snapshot = own.without([asking]) if asking and ledger.has(asking) else own
        if statement is None:
            return snapshot

        account = snapshot.budgets.account
        askers_part = own.budgets.account.in_flight - account.in_flight
        account.in_flight = _in_flight(statement, own, ledger) - askers_part
        if asking and statement.assumed.get(asking.uid) in snapshot.criteria.columns:
            column = snapshot.criteria.columns[statement.assumed[asking.uid]]
            snapshot.budgets.add(account.in_flight, snapshot.demand_of(asking).negated(), column)
        statement.add_commitments(snapshot, asking)
        return snapshot

    def _current(self) -> Statement | None:
        latest = self._latest
        if latest is None:
            return None
        statement, good_for = latest
        age = self._api_clock() - statement.made_at
        return statement if age <= good_for + _CLOCK_DOUBT_SECONDS else None


def _in_flight(statement: Statement, own: Snapshot, ledger: Ledger) -> Floats:
    """By site: the leader's figure, and more where binds since its statement account for that."""
    leaders = statement.in_flight(own)
    beyond = own.budgets.account.in_flight - leaders
    if not (beyond > 0).any():
        return leaders
    newer = ledger.bound_since(statement.made_at - _CLOCK_DOUBT_SECONDS)
    of_newer = own.budgets.account.in_flight - own.without(newer).budgets.account.in_flight
    return leaders + np.maximum(np.minimum(beyond, of_newer), 0.0)
