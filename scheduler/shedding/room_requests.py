"""What waiting pods lack of their budgets, which pods of lower priority may have to give up."""

import math
from collections.abc import Iterator, Sequence, Set

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.queue.ordering import Queue, SignatureGroup
from scheduler.queue.queued_pod import QueuedPod
from scheduler.queue.waits import Cause
from scheduler.shedding.eviction import Batch
from scheduler.shedding.overloads import Key, Overloads
from scheduler.shedding.protections import Scene
from scheduler.shedding.victims import Goal, Victim
from scoring.model.publication import Action

_MOST_CLAIMS = 16
_MOST_SITES_TRIED = 3


def claimants(queue: Queue, cluster: Cluster) -> Iterator[tuple[QueuedPod, SignatureGroup]]:
    """In order. Of pods that may not preempt only a cohort's first, for what is kept for it."""
    count, lowest = 0, min(cluster.occupants.priorities.by_key, default=math.inf)
    for signature_group in queue:
        if signature_group.entries[0].pod.footprint.priority <= lowest:
            return
        if signature_group.wait and signature_group.wait.reason.cause is Cause.BUDGET:
            for queued in signature_group.entries[
                : _MOST_CLAIMS if signature_group.entries[0].pod.needs.may_preempt else 1
            ]:
                if (count := count + 1) <= _MOST_CLAIMS:
                    yield queued, signature_group


def _options(
    queued: QueuedPod, overloads: Overloads, scene: Scene, claimed: dict[int, float], waited: float
) -> Iterator[tuple[list[Goal], dict[int, float]]]:
    """For each node that might do, the cheapest first: what must go, and what the pod takes.

    Only what is measured counts against it, beside what is `claimed` of each site by pods ahead.
    What is in flight may never come.
    """
    snapshot, own, seen = (
        scene.snapshot,
        queued.pod.footprint,
        queued.wait and queued.wait.on_snapshot,
    )
    if (
        not (seen and queued.pod.needs.may_preempt)
        or seen.version != snapshot.version
        or snapshot.measured.outage
    ):
        return
    pod = snapshot.cost_of(own.requests, queued.pod.workload, own.priority, own.labels, waited)
    site_of, spending = snapshot.budgets.site_of, snapshot.spending
    is_held = spending.holding(own.priority, own.labels, waited)[:, np.newaxis]
    takes, room = spending.takes(pod), spending.tolerances - spending.values
    room[list(claimed)] -= list(claimed.values())
    short = np.where(is_held & (takes > 0), np.fmax(takes - room[site_of], 0), 0)
    # Only a site that exports goes below 0, and no victim lifts a budget that it takes nothing of.
    is_too_small = (takes > spending.tolerances[site_of]) & (spending.values[site_of] >= 0)
    is_closed = spending.is_out[site_of] | is_too_small | (spending.is_over[site_of] & (takes <= 0))
    is_open = ~(is_held & is_closed).any(axis=0)
    coming = np.zeros_like(room)
    for key, record in scene.checkpoint.records.items():
        if key.is_site and record.rounds and (overload := overloads.find(key)):
            coming[overload.at] = sum(each.expected_reduction for each in record.rounds)
    columns = np.flatnonzero(snapshot.within_limits(pod, seen.candidates & is_open))
    columns = columns[
        np.argsort(np.fmax(short - coming[site_of], 0).sum(axis=0)[columns], kind="stable")
    ]
    _, firsts = np.unique(site_of[:, columns], axis=1, return_index=True)
    for column in columns[np.sort(firsts)[:_MOST_SITES_TRIED]].tolist():
        goals = [
            Goal(overloads.site(int(site)), float(amount), own.priority)
            for site, amount in zip(site_of[:, column], short[:, column], strict=True)
            if amount
        ]
        # Pods that have just ended may yet leave room enough.
        if all(
            overload.is_fresh
            and overload.action is Action.EVICT
            and waited >= min(overload.breach_for, overload.window)
            for overload, *_ in goals
        ):
            yield goals, dict(zip(site_of[:, column].tolist(), takes[:, column], strict=True))


def serve(
    waiting: Sequence[tuple[QueuedPod, SignatureGroup]],
    batch: Batch,
    clock: float,
    lasting: Set[Key],
) -> None:
    """`lasting` are the breaches that have had their `breachFor`. No other is hurried."""
    claimed: dict[int, float] = {}
    kept: set[tuple[str, str]] = set()
    for queued, signature_group in waiting:
        waited = clock - queued.waiting_since
        for goals, takes in _options(queued, batch.overloads, batch.scene, claimed, waited):
            is_early = any(e.overload.is_over and e.overload.key not in lasting for e in goals)
            if (
                not is_early
                and kept.isdisjoint(e.overload.key[1:] for e in goals)
                and _make_room(queued, goals, batch)
            ):
                claimed |= {site: claimed.get(site, 0) + each for site, each in takes.items()}
                break
        else:  # Whatever frees there goes to this pod, and so is of no use to those behind it.
            kept.update(
                site for site, until in signature_group.could_fit_until.items() if clock <= until
            )


def _make_room(queued: QueuedPod, goals: list[Goal], batch: Batch) -> bool:
    """Whether room is there, or on its way. No pod goes unless all that is lacking can be had."""
    planned: list[tuple[Goal, list[Victim]]] = []
    for goal in goals:
        need, earlier = batch.need(goal), [each for _, victims in planned for each in victims]
        there = (each for each in earlier if each.column in goal.overload.columns)
        brought = sum(
            batch.overloads.expected_reduction(goal.overload, each.pod, each.column)
            for each in there
        )
        if need.delay and not need.is_on_its_way:
            return False
        if not (need.delay or 0 < brought >= need.amount):
            plan = batch.plan(goal, max(need.amount - brought, 0), earlier)
            if not plan.is_enough:
                return False
            planned.append((goal, plan.victims))
    for goal, victims in planned:
        batch.evict(goal, victims, f" to make room for pod {queued.pod.uid}", goals)
    return True
