"""Whether a tolerance is one that no eviction could meet, and so must be a mistake."""

from scheduler.shedding.overloads import Overload
from scheduler.shedding.rounds import Progress
from scheduler.shedding.step import Step

# Pods may draw this many times what they are taken to.
_DOUBT = 1.25


def is_below_idle(overload: Overload, progress: Progress, step: Step) -> bool:
    """Only a written one can be. A supply, or a curtailment, may really fall so far."""
    publication = step.snapshot.publication
    if not overload.key.is_site or progress.rounds:
        return False
    if overload.limit != publication.budgets.written_tolerances[overload.row]:
        return False
    past = publication.past.budget_values
    if len(past) and (past[:, overload.at[0]] <= overload.limit).any():
        return False

    drawn = overload.value
    if overload.has_impact:
        pods = step.pods_at(overload)
        drawn = sum(
            step.draw(overload, pod, column, step.millicores_measured(pod, column))
            for pod, column in pods
        )
    return _DOUBT * progress.yield_so_far(overload) * drawn < overload.excess
