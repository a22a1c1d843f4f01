"""Each template's habit: what its pods are charged on each row, from the best evidence there is.

In order, that is the row's `podQuery`, the pods' measured CPU, and the row's own reading. Any of
them raises a charge as soon as it shows more. A charge falls, and its pods are waited for less than
`warmUp`, only once the template has been watched. Bare pods never are: they share only an image.
A device's load that has shown on its node's meter is charged as the hungriest that was seen.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scoring.learning.bounds import SAFETY_FACTOR
from scoring.learning.device_rises import Risen
from scoring.learning.drawn import Drawn
from scoring.learning.evidence import Evidence, Figures, Price, Template
from scoring.learning.newcomers import as_a_newcomer, is_a_newcomer, is_doubted
from scoring.learning.response import Response
from scoring.learning.waves import for_a_late_wave, for_a_small_wave
from scoring.model.arrays import Floats
from scoring.model.draw import MILLICORES_IN_A_CORE, Demand, Tariff, is_unlearnt
from scoring.model.impact import CPU_ENTRY, OWN_UNIT, Habits

# A load this many times its charge is more than an error of measurement.
_NOTABLE = 1.1
# The end of a slow rise is the hardest part to see, and some pods are slower than their template.
_SLOWEST_OVER_USUAL = 1.3
# In cores. A pod without requests that uses less may not have begun its work.
_AT_WORK = 0.2
# The same, as a share of the charge for such a pod.
_SHARE_AT_WORK = 0.02
# A figure for a core in use is from the load that has shown. Those to come may cost this share
# more, and a pod up to this many times as much.
_MORE_FOR_A_CORE_TO_COME = 0.8
_MOST_FOR_A_STEEPER_CURVE = 1.5
_PODS_ON_EVERY_CLASS = 20
# A budget adds up many pods, so each is charged their mean and this many standard deviations:
# the first for a burst of unusually busy ones, and the second over the root of the number seen.
_SPREADS_FOR_A_BURST = 0.25
_SPREADS_FOR_A_SAMPLE = 1.5


class Margins(NamedTuple):
    """A reading shows only the mean of its pods. These are the multiples of it that are allowed."""

    least: float
    most: float


_AT_A_SITE = Margins(least=0.95, most=1.1)
_ON_A_NODE = Margins(least=0.5, most=2.0)


def habits_of(
    templates: Sequence[Template], rows: Mapping[int, Evidence], tariff: Tariff
) -> Habits:
    """`tariff` has no template's habit. Its uses and its multiples are passed on."""
    demands = [_demand_of(each, rows, tariff) for each in templates]
    return Habits(
        templates=[each.name for each in templates],
        figures=np.array([[each.lasting, each.likely, each.least, each.most] for each in demands]),
        took=np.array([each.took for each in demands]),
        is_doubted=np.array([is_doubted(each, rows, tariff) for each in templates]),
        revisions=tariff.habits.revisions,
        multiples=tariff.habits.multiples,
        uses=tariff.habits.uses,
    )


def _demand_of(template: Template, rows: Mapping[int, Evidence], tariff: Tariff) -> Demand:
    asked = tariff.by_requests(template.pod)
    demand = Demand._make(each.copy() for each in asked)
    for row, evidence in rows.items():
        figures = Figures(
            lasting=asked.lasting[row],
            likely=asked.likely[row],
            least=asked.least[row],
            most=asked.most[row],
            took=asked.took.item(row),
        )
        figures = _on_one_row(template, evidence, figures, tariff, row)
        if is_a_newcomer(template, evidence):
            figures = as_a_newcomer(template, evidence, figures, asked.likely[row], tariff, row)
        demand.lasting[row] = figures.lasting
        demand.likely[row] = figures.likely
        demand.least[row] = figures.least
        demand.most[row] = figures.most
        demand.took[row] = min(figures.took, asked.took[row])
    return demand


def _on_one_row(
    template: Template, evidence: Evidence, asked: Figures, tariff: Tariff, row: int
) -> Figures:
    impact = tariff.impact
    if part := evidence.parts.get(template.name):
        own_unit = np.array([name == OWN_UNIT for name in impact.resources], dtype=float)
        return _by_its_part(template, evidence, asked, part, own_unit)

    figures = asked
    is_measured = False
    is_settled = False
    cores = template.cores.under(is_budget=evidence.is_budget) if template.cores else None
    if cores and impact.is_per_core_used[row] and asked.likely[CPU_ENTRY]:
        figures = _by_its_cores(template, evidence, asked, cores)
        # What a device draws, and when, does not show in CPU.
        is_measured = not template.pod.has_devices
        is_settled = is_measured and cores.took is not None
    response = evidence.responses.get(template.name)
    risen = evidence.risen.get(template.name) if impact.is_learnt[row] else None
    if risen and not (response and response.is_watched):
        figures = _by_its_rise(template, evidence, figures, risen)
        is_measured = True
    if response:
        figures = _by_the_reading(
            template, evidence, figures, response, is_measured=is_measured, is_settled=is_settled
        )
    is_extrapolated = evidence.is_budget and impact.is_learnt[row] and impact.is_per_core_used[row]
    if is_extrapolated and _is_still_coming_on(template, cores, response):
        margin = max(_for_a_steeper_curve(cores, asked) / evidence.steepening, 1.0)
        lasting = np.maximum(figures.lasting, margin * asked.lasting)
        return figures._replace(lasting=lasting)
    return figures


def _is_still_coming_on(template: Template, cores: Drawn | None, response: Response | None) -> bool:
    if template.pod.has_devices or template.lacks_requests or (response and response.is_watched):
        return False
    return cores is None or cores.took is None


def _for_a_steeper_curve(cores: Drawn | None, asked: Figures) -> float:
    """Less is to come where pods are not all in one light phase.

    That shows in use that differs widely, or in a pod that was busy from its start.
    """
    used = max(cores.mean + cores.spread, cores.highest_at_once) if cores else 0.0
    in_use = MILLICORES_IN_A_CORE * used
    share_to_come = 1 - in_use / max(asked.likely.item(CPU_ENTRY), 1.0)
    return min(1 + _MORE_FOR_A_CORE_TO_COME * share_to_come, _MOST_FOR_A_STEEPER_CURVE)


def _by_its_part(
    template: Template, evidence: Evidence, asked: Figures, part: Drawn, own_unit: Floats
) -> Figures:
    charge = evidence.charge_of(asked.lasting, template)
    most = _most_of(part, evidence)
    lasting = _in_a_wave(part, evidence, most=most, charge=charge) if evidence.is_budget else most
    figures = Figures(
        lasting=lasting * own_unit,
        likely=part.mean * own_unit,
        least=_least_of(part, evidence) * own_unit,
        most=_AT_A_SITE.most * most * own_unit,
        took=asked.took,
    )
    if part.took is not None and template.pod.workload:
        price = evidence.prices_of_parts.get(template.name)
        if price and _is_known_for(asked, price):
            # Charged by its requests, it costs more on the hardware that draws more.
            figures = _scaled(asked, price, evidence, most=lasting, mean=part.mean)
        return figures._replace(took=part.took)
    has_shown = part.took is not None or (part.is_steady and part.mean >= _SHARE_AT_WORK * charge)
    return figures if most > charge or (template.lacks_requests and has_shown) else asked


def _in_a_wave(part: Drawn, evidence: Evidence, *, most: float, charge: float) -> float:
    """A part says what a pod drew on its node as that was, and power curves steepen."""
    if part.took is not None and not (part.is_prompt or evidence.is_by_hand):
        most *= for_a_late_wave(evidence.room, drawn=max(part.mean, 0.0) * part.pods)
    if part.pods >= _PODS_ON_EVERY_CLASS:
        return most
    # These may all be on the hardware that draws least, so the next wave is kept small.
    return max(most, min(charge, for_a_small_wave(evidence.room, proven=part.pods)))


def _is_known_for(asked: Figures, price: Price) -> bool:
    """At a token price, a light pod's part would come to hundreds of cores."""
    likely = float(asked.likely @ price.likely)
    return likely > 0 and not is_unlearnt(likely, float(asked.likely @ price.cautious))


def _by_its_cores(template: Template, evidence: Evidence, asked: Figures, cores: Drawn) -> Figures:
    def with_cpu(figure: Floats, amount: float) -> Floats:
        changed = figure.copy()
        changed[CPU_ENTRY] = max(MILLICORES_IN_A_CORE * amount, 1.0)
        return changed

    figures = Figures(
        lasting=with_cpu(asked.lasting, _most_of(cores, evidence)),
        likely=with_cpu(asked.likely, cores.mean),
        least=with_cpu(asked.least, _least_of(cores, evidence)),
        most=with_cpu(asked.most, _most_of(cores, evidence)),
        took=asked.took,
    )
    if cores.took is not None and template.pod.workload:
        return figures if template.pod.has_devices else figures._replace(took=cores.took)
    is_more = figures.lasting[CPU_ENTRY] > _NOTABLE * asked.lasting[CPU_ENTRY]
    has_shown = cores.took is not None or (cores.is_steady and cores.mean >= _AT_WORK)
    return figures if is_more or (template.lacks_requests and has_shown) else asked


def _by_its_rise(template: Template, evidence: Evidence, figures: Figures, risen: Risen) -> Figures:
    charge = evidence.charge_of(figures.lasting, template)
    if charge <= 0:
        return figures
    most = SAFETY_FACTOR * risen.most * template.size
    if not template.pod.workload:
        most = max(most, charge)
    price = evidence.usual_prices[template.pool]
    return _scaled(figures, price, evidence, most=most, mean=risen.likely * template.size)


def _by_the_reading(
    template: Template,
    evidence: Evidence,
    figures: Figures,
    response: Response,
    *,
    is_measured: bool,
    is_settled: bool,
) -> Figures:
    """`is_settled` says that better evidence has set the figures, which this may only raise."""
    charge = evidence.charge_of(figures.lasting, template)
    if charge <= 0:
        return figures
    is_watched = response.is_watched and bool(template.pod.workload) and not is_settled
    most = response.cautious(charge, evidence.room)
    # A figure that the config gives, or that rests on measured use, yields only to firm evidence.
    is_vouched_for = evidence.is_by_hand or is_measured
    shown = response.least / _NOTABLE if is_vouched_for else response.likely
    is_more = response.has_shown and shown > charge
    is_guessed = template.lacks_requests and not is_settled
    if not (is_watched or is_more or is_guessed):
        return figures

    most = min(_margins_of(evidence).most * most, max(most, charge))
    if not is_guessed:
        # Templates that start together are hard to tell apart, and their errors cancel. So doubt
        # adds no more than a template has been seen to exceed its charge by.
        is_noise = evidence.is_by_hand and not is_more
        excess = 0.0 if is_noise else max(response.likely - charge, 0.0)
        most = min(most, charge + 2 * excess)
    # The errors of templates that start together cancel, so their sum needs no allowance for them.
    mean = max(response.likely, 0.0)
    took = _SLOWEST_OVER_USUAL * response.took * figures.took if is_watched else None
    price = evidence.usual_prices[template.pool]
    return _scaled(figures, price, evidence, most=most, mean=mean, took=took)


def _scaled(
    figures: Figures,
    price: Price,
    evidence: Evidence,
    *,
    most: float,
    mean: float,
    took: float | None = None,
) -> Figures:
    """So that they come to those draws at that price."""
    charge = float(figures.lasting @ price.cautious)
    likely = float(figures.likely @ price.likely)
    if likely <= 0:
        return figures._replace(lasting=figures.lasting * most / charge)
    margins = _margins_of(evidence)
    return Figures(
        lasting=figures.lasting * most / charge,
        likely=figures.likely * mean / likely,
        least=figures.likely * margins.least * mean / likely,
        most=figures.lasting * margins.most * mean / charge,
        took=figures.took if took is None else took,
    )


def _margins_of(evidence: Evidence) -> Margins:
    return _AT_A_SITE if evidence.is_budget else _ON_A_NODE


def _most_of(drawn: Drawn, evidence: Evidence) -> float:
    """A node has few pods, and they may all be the busy ones."""
    if not evidence.is_budget:
        return drawn.highest
    spreads = _SPREADS_FOR_A_SAMPLE / math.sqrt(drawn.pods)
    # A first window's margin allows for a burst already, if the load shows within it.
    if not (drawn.is_prompt and evidence.has_a_first_window_margin):
        spreads += _SPREADS_FOR_A_BURST
    return min(drawn.mean + spreads * drawn.spread, drawn.highest)


def _least_of(drawn: Drawn, evidence: Evidence) -> float:
    spreads = _SPREADS_FOR_A_BURST if evidence.is_budget else 1.0
    return max(drawn.mean - spreads * drawn.spread, 0.0)
