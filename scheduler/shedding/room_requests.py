"""What waiting pods lack of their budgets, which pods of lower priority may have to give up."""

import math
from collections.abc import Iterator, Sequence, Set

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.queue.ordering import Cohort, Queue
from scheduler.queue.queued_pod import Entry
from scheduler.queue.waits import Cause
from scheduler.shedding.eviction import Batch
from scheduler.shedding.overloads import Key, Places
from scheduler.shedding.protections import Scene
from scheduler.shedding.victims import Goal, Victim
from scoring.model.publication import Action

_MOST_CLAIMS = 16
_MOST_SITES_TRIED = 3


def claimants(queue: Queue, cluster: Cluster) -> Iterator[tuple[Entry, Cohort]]:
    """In order. Of pods that may not preempt only a cohort's first, for what is kept for it."""
    count, lowest = 0, min(cluster.occupants.priorities.by_key, default=math.inf)
    for cohort in queue:
        if cohort.entries[0].pod.footprint.priority <= lowest:
            return
        if cohort.wait and cohort.wait.reason.cause is Cause.BUDGET:
            for entry in cohort.entries[
                : _MOST_CLAIMS if cohort.entries[0].pod.needs.may_preempt else 1
            ]:
                if (count := count + 1) <= _MOST_CLAIMS:
                    yield entry, cohort


def _options(
    entry: Entry, places: Places, scene: Scene, claimed: dict[int, float], waited: float
) -> Iterator[tuple[list[Goal], dict[int, float]]]:
    """For each node that might do, the cheapest first: what must go, and what the pod takes.

    Only what is measured counts against it, beside what is `claimed` of each site by pods ahead.
    What is in flight may never come.
    """
    board, own, seen = scene.board, entry.pod.footprint, entry.wait and entry.wait.on_board
    if (
        not (seen and entry.pod.needs.may_preempt)
        or seen.version != board.version
        or board.measured.outage
    ):
        return
    pod = board.applicant(own.requests, entry.pod.family, own.priority, own.labels, waited)
    site_of, spending = board.budgets.site_of, board.spending
    is_held = spending.holding(own.priority, own.labels, waited)[:, np.newaxis]
    takes, room = spending.takes(pod), spending.tolerances - spending.values
    room[list(claimed)] -= list(claimed.values())
    short = np.where(is_held & (takes > 0), np.fmax(takes - room[site_of], 0), 0)
    # Only a site that exports goes below 0, and no victim lifts a budget that it takes nothing of.
    is_too_small = (takes > spending.tolerances[site_of]) & (spending.values[site_of] >= 0)
    is_closed = spending.is_out[site_of] | is_too_small | (spending.is_over[site_of] & (takes <= 0))
    is_open = ~(is_held & is_closed).any(axis=0)
    coming = np.zeros_like(room)
    for key, record in scene.memory.records.items():
        if key.is_site and record.rounds and (place := places.find(key)):
            coming[place.at] = sum(each.worth for each in record.rounds)
    columns = np.flatnonzero(board.within_limits(pod, seen.candidates & is_open))
    columns = columns[
        np.argsort(np.fmax(short - coming[site_of], 0).sum(axis=0)[columns], kind="stable")
    ]
    _, firsts = np.unique(site_of[:, columns], axis=1, return_index=True)
    for column in columns[np.sort(firsts)[:_MOST_SITES_TRIED]].tolist():
        goals = [
            Goal(places.site(int(site)), float(amount), own.priority)
            for site, amount in zip(site_of[:, column], short[:, column], strict=True)
            if amount
        ]
        # Pods that have just ended may yet leave room enough.
        if all(
            place.is_fresh
            and place.action is Action.EVICT
            and waited >= min(place.breach_for, place.window)
            for place, *_ in goals
        ):
            yield goals, dict(zip(site_of[:, column].tolist(), takes[:, column], strict=True))


def serve(
    waiting: Sequence[tuple[Entry, Cohort]], batch: Batch, clock: float, lasting: Set[Key]
) -> None:
    """`lasting` are the breaches that have had their `breachFor`. No other is hurried."""
    claimed: dict[int, float] = {}
    kept: set[tuple[str, str]] = set()
    for entry, cohort in waiting:
        waited = clock - entry.waiting_since
        for goals, takes in _options(entry, batch.places, batch.scene, claimed, waited):
            is_early = any(e.place.is_over and e.place.key not in lasting for e in goals)
            if (
                not is_early
                and kept.isdisjoint(e.place.key[1:] for e in goals)
                and _make_room(entry, goals, batch)
            ):
                claimed |= {site: claimed.get(site, 0) + each for site, each in takes.items()}
                break
        else:  # Whatever frees there goes to this pod, and so is of no use to those behind it.
            kept.update(site for site, until in cohort.could_fit_until.items() if clock <= until)


def _make_room(entry: Entry, goals: list[Goal], batch: Batch) -> bool:
    """Whether room is there, or on its way. No pod goes unless all that is lacking can be had."""
    planned: list[tuple[Goal, list[Victim]]] = []
    for goal in goals:
        need, earlier = batch.need(goal), [each for _, victims in planned for each in victims]
        there = (each for each in earlier if each.column in goal.place.columns)
        brought = sum(batch.places.worth(goal.place, each.pod, each.column) for each in there)
        if need.delay and not need.is_on_its_way:
            return False
        if not (need.delay or 0 < brought >= need.amount):
            plan = batch.plan(goal, max(need.amount - brought, 0), earlier)
            if not plan.is_enough:
                return False
            planned.append((goal, plan.victims))
    for goal, victims in planned:
        batch.evict(goal, victims, f" to make room for pod {entry.pod.uid}", goals)
    return True
