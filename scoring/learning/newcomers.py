"""How far a template is doubted until it has been watched.

A figure that was learnt from requests says only how busy other pods were. A *newcomer* may be far
busier, and its load may come too late for a reading to tell in time. So it is charged as its own
revision has proven, which for a new image or roll-out is the first guess.
"""

from collections.abc import Mapping

from scoring.learning.evidence import Evidence, Figures, Template
from scoring.learning.lives import LATER_BY
from scoring.learning.response import Response
from scoring.learning.shapes import CAUTION
from scoring.model.arrays import Floats
from scoring.model.draw import Tariff
from scoring.model.impact import CPU_ENTRY

# So many pods, or pods that request so much, would stand out if they used many times that.
_PODS_THAT_WOULD_SHOW = 4
_MILLICORES_THAT_WOULD_SHOW = 400


def is_a_newcomer(template: Template, evidence: Evidence) -> bool:
    """Whether its pool's figure rests on other templates, which were watched for longer."""
    part = evidence.parts.get(template.name)
    if template.lacks_requests or (part and part.took is not None):
        return False
    own = evidence.responses.get(template.name, Response())
    pool = evidence.pools[template.pool]
    return not own.is_watched and (pool.is_watched or pool.watched > own.watched + LATER_BY)


def as_a_newcomer(
    template: Template,
    evidence: Evidence,
    figures: Figures,
    asked: Floats,
    tariff: Tariff,
    row: int,
) -> Figures:
    """`asked` is its likely use by its requests."""
    as_asked = evidence.charge_of(asked, template)
    most = evidence.charge_of(asked * tariff.impact.guess_over_figure[row], template)
    if most <= as_asked:  # It is not learnt from requests, or is the first guess still.
        return figures
    own = evidence.responses.get(template.name, Response())
    if own.proven:
        most = min(most, own.if_it_goes_on)
    charge = evidence.charge_of(figures.lasting, template)
    if not 0 < charge < most:
        return figures

    multiples = tariff.multiples_of(template.pod).charged[row]
    as_its_revision = evidence.charge_of(asked * multiples, template)
    for_its_revision = min(charge * as_its_revision / as_asked, most)
    # Replicas would all be off together, so the more of them there are, the more it is doubted.
    for_its_replicas = most - (most - charge) / max(own.seen, 1)
    doubted = max(for_its_revision, for_its_replicas)
    return figures._replace(lasting=figures.lasting * doubted / charge)


def is_doubted(template: Template, rows: Mapping[int, Evidence], tariff: Tariff) -> bool:
    """In a budget's noise, a pod or two can use many times their request and not show."""
    if template.cores:
        return False
    request = max(template.pod.requests.get("cpu", 0), 1)
    enough = min(_PODS_THAT_WOULD_SHOW, _MILLICORES_THAT_WOULD_SHOW / request)
    for row, evidence in rows.items():
        response = evidence.responses.get(template.name)
        rests_on_the_reading = not (evidence.is_by_hand or template.name in evidence.parts)
        if not (evidence.is_budget and rests_on_the_reading and response):
            continue
        if response.is_clear or response.is_watched:
            continue
        if response.seen < enough or _may_draw_more(template, evidence, response, tariff, row):
            return True
    return False


def _may_draw_more(
    template: Template, evidence: Evidence, response: Response, tariff: Tariff, row: int
) -> bool:
    """Than its charge will come to, on a figure that is not clear yet."""
    impact = tariff.impact
    charge = evidence.charge_of(tariff.by_requests(template.pod).lasting[row], template)
    if impact.is_per_core_used[row]:
        # A figure for used cores does not follow it until it has shown.
        return response.likely > charge and not response.has_shown
    if template.pod.has_devices:
        return False
    # It may be using more than it requests, and then the first readings say little of how much.
    at_the_first_guess = charge * impact.guess_over_figure.item(row, CPU_ENTRY)
    return bool(response.likely + CAUTION * response.error > at_the_first_guess)
