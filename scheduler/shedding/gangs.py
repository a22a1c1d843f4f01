"""A gang is shed whole or not at all, since what is left of one does no work."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from scheduler.cache.pods import Pod
from scheduler.shedding.actions import Victim
from scheduler.shedding.step import Step


def in_gangs(
    candidates: Iterable[Victim], step: Step, may_go_along: Callable[[Pod], bool]
) -> tuple[list[Victim], list[Victim]]:
    """The candidates with one for each gang, and those whose gang has a pod that must stay."""
    found = []
    by_gang = defaultdict(list)
    for victim in candidates:
        if victim.pod.gang:
            by_gang[victim.pod.gang.key].append(victim)
        else:
            found.append(victim)

    blocked = []
    for here in by_gang.values():
        others = _other_members(here, step)
        if all(may_go_along(each.pod) for each in others):
            found.append(_as_one([*here, *others], step))
        else:
            blocked += here
    return found, blocked


def one_by_one(victims: Iterable[Victim]) -> Iterator[Victim]:
    for victim in victims:
        yield from victim.members or (victim,)


def _other_members(here: list[Victim], step: Step) -> list[Victim]:
    """Those that bring nothing here: they are elsewhere, or have not started."""
    gang = here[0].pod.gang
    known = {each.pod.uid for each in here}
    columns = step.snapshot.criteria.columns
    return [
        Victim(
            pod=pod,
            column=columns.get(step.cluster.nodes.names[slot], here[0].column),
            expected_reduction=0.0,
            likely_reduction=0.0,
            millicores=0.0,
        )
        for pod, slot in (step.cluster.members_of(gang) if gang else ())
        if pod.uid not in known
    ]


def _as_one(members: list[Victim], step: Step) -> Victim:
    lead = max(members, key=lambda each: (each.pod.priority, each.likely_reduction))
    job = step.job_to_suspend([each.pod for each in members])
    return lead._replace(
        expected_reduction=sum(each.expected_reduction for each in members),
        likely_reduction=sum(each.likely_reduction for each in members),
        millicores=sum(each.millicores for each in members),
        idle_reduction=None,
        members=tuple(each._replace(suspends=job) for each in members),
    )
