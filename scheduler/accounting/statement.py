"""Drawing up the leader's statement of its accounts."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from scheduler.queue.lifecycle import Lifecycle
from scheduler.queue.queued_pod import QueuedPod, State
from scoring.model.account import Account, Index
from scoring.model.reservations import Reservation
from scoring.model.snapshot import Snapshot
from scoring.model.statement import Commitments, NodeLine, Reserved, SiteLine, Statement

_MOST_ASSUMED = 100
_ReservedByAccount = defaultdict[Index, list[Reserved]]


def statement_of(
    snapshot: Snapshot,
    pods: Lifecycle,
    waiting: Iterable[Reservation],
    *,
    leader: str,
    made_at: float,
) -> Statement:
    """`snapshot` has the holdbacks, and nothing reserved yet for pods that wait."""
    at_sites: _ReservedByAccount = defaultdict(list)
    on_nodes: _ReservedByAccount = defaultdict(list)
    for holder, below, amounts in (*waiting, *snapshot.reservations.for_throttled_pods):
        for site in np.flatnonzero(amounts).tolist():
            at_sites[site,].append(Reserved(holder, below, amounts.item(site)))
    for nominee in pods.nominees:
        _add_nominee(nominee, snapshot, at_sites, on_nodes)
    awaiting_volumes = itertools.islice(pods.in_state[State.AWAITING_VOLUMES], _MOST_ASSUMED)
    return Statement(
        leader=leader,
        made_at=made_at,
        sites=_site_lines(snapshot, at_sites),
        nodes=_node_lines(snapshot, on_nodes),
        assumed={each.pod.uid: each.node for each in awaiting_volumes if each.node},
    )


def _add_nominee(
    nominee: QueuedPod,
    snapshot: Snapshot,
    at_sites: _ReservedByAccount,
    on_nodes: _ReservedByAccount,
) -> None:
    column = snapshot.criteria.columns.get(nominee.node or "")
    if column is None:
        return
    pod = nominee.pod
    demand = snapshot.demand_of(pod)
    sites = snapshot.budgets.layout.site_of[:, column].tolist()
    on_budgets = snapshot.budgets.prices.charge_on(demand, column).tolist()
    on_limits = snapshot.limits.charge_on(demand, column).tolist()
    for site, amount in zip(sites, on_budgets, strict=True):
        if amount > 0:
            at_sites[site,].append(Reserved(pod.uid, pod.priority + 1, amount))
    for row, amount in enumerate(on_limits):
        if amount > 0:
            on_nodes[row, column].append(Reserved(pod.uid, pod.priority + 1, amount))


def _site_lines(snapshot: Snapshot, reserved: _ReservedByAccount) -> list[SiteLine]:
    account = snapshot.budgets.account
    measured = snapshot.measured
    return [
        SiteLine(
            budget=budget,
            site=name,
            tolerance=_known(account.tolerance.item(site)),
            measured=_known(account.measured.item(site)),
            tolerance_is_whole=measured.tolerance_is_whole.item(site),
            value_is_whole=measured.value_is_whole.item(site),
            is_out=measured.budget_is_out.item(site),
            in_flight=account.in_flight.item(site),
            commitments=_commitments(account, (site,), reserved),
        )
        for site, (budget, name) in enumerate(snapshot.budgets.layout.site_keys)
    ]


def _node_lines(snapshot: Snapshot, reserved: _ReservedByAccount) -> list[NodeLine]:
    account = snapshot.limits.account
    held_back = np.argwhere(account.is_closed | (account.holdback > 0)).tolist()
    lines = []
    for row, column in dict.fromkeys([*map(tuple, held_back), *reserved]):
        if commitments := _commitments(account, (row, column), reserved):
            metric = snapshot.criteria.metrics[row]
            node = snapshot.criteria.nodes[column]
            lines.append(NodeLine(metric=metric, node=node, commitments=commitments))
    return lines


def _commitments(account: Account, at: Index, reserved: _ReservedByAccount) -> Commitments | None:
    holdback = account.holdback.item(at)
    is_closed = account.is_closed.item(at)
    if not (holdback or is_closed or at in reserved):
        return None
    return Commitments(reserved=reserved.get(at, []), holdback=holdback, is_closed=is_closed)


def _known(value: float) -> float | None:
    return value if math.isfinite(value) else None
