"""The scorer's snapshots: of the leading scheduler's accounts, where it has lately been told them.

Without a leader's statement, the accounts come from the pods that the scorer sees bound.
"""

from typing import NamedTuple

from kube.objects import Json
from scoring.model.ledger import Ledger
from scoring.model.pod_info import PodInfo
from scoring.model.publication import Publication
from scoring.model.snapshot import Snapshot
from scoring.model.statement import Statement


class _Received(NamedTuple):
    statement: Statement
    at: float
    good_until: float


class LeadersAccounts:
    def __init__(self) -> None:
        self._received: _Received | None = None

    def receive(self, statement: Statement, now: float, good_for: float) -> None:
        self._received = _Received(statement=statement, at=now, good_until=now + good_for)

    def source(self, now: float) -> Json | None:
        """Whose accounts a snapshot has. None where they are the scorer's own."""
        received = self._current(now)
        if received is None:
            return None
        return {"name": received.statement.leader, "ageSeconds": now - received.at}

    def snapshot(
        self, publication: Publication, ledger: Ledger, now: float, asking: PodInfo | None = None
    ) -> Snapshot:
        """The pod that is being asked about must not be in its own way, if it is bound."""
        received = self._current(now)
        if received:
            received.statement.set_readings(publication)
        whole = Snapshot(publication, ledger, now)
        snapshot = whole.without([asking]) if asking and ledger.has(asking) else whole
        if received:
            snapshot.budgets.account.in_flight += received.statement.unseen_in_flight(whole)
            received.statement.add_commitments(snapshot, asking)
        return snapshot

    def _current(self, now: float) -> _Received | None:
        received = self._received
        return received if received and now <= received.good_until else None
