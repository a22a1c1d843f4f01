"""What a pod draws. Admission, shedding, preemption and reports all ask here.

    draw = demand x impact

A pod's *demand* is how much of each resource it is taken to use. The *impact* is what one unit of
a resource adds to a metric or a budget, on each node. The first of these that is known serves:

1. The pod's own part of the value, from a `podQuery`.
2. Its measured use.
3. What the pods of its template have drawn: its *habit*, which the scorer learns.
4. Its requests. These are doubted at first where they are missing, or nothing has borne them out.
"""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from scoring.model.arrays import Floats, Mask, any_row, ratio
from scoring.model.impact import (
    CPU_AND_MEMORY,
    CPU_ENTRY,
    OWN_UNIT,
    Habits,
    Impact,
    Multiples,
    Uses,
)
from scoring.model.pod_info import Load, PodInfo
from scoring.model.publication import Publication

MILLICORES_IN_A_CORE = 1000
# A pod that leaves out CPU or memory still uses some. These are kube-scheduler's figures.
_WITHOUT_REQUESTS = {"cpu": 100, "memory": 200 * 2**20, "pods": 1}
# A pod with no CPU request that has yet to show anything is taken to use the lesser of these.
_UNSHOWN_MILLICORES = 4000
_UNSHOWN_SHARE_OF_A_NODE = 0.25
# Until a template's first pods have been seen, others may use this many times what they request.
_DOUBT_OF_A_REQUEST = 10
# Different workloads are seldom all as far off as one can be.
_DOUBT_OF_A_FIRST_POD = 4
# A figure that was learnt from requests is for cores that were mostly idle.
_REQUESTED_FOR_A_CORE_USED = 3
# A pod may draw this many times its charge, as nodes and loads differ.
_MOST_OF_A_CHARGE = 1.1
# Of a pod's charge. A likely draw below this only stands in for one that has yet to be learnt.
_TOKEN = 0.005
_MOST_REMEMBERED = 4096


class Demand(NamedTuple):
    """The first five are its *figures*, each rows by resources."""

    at_first: Floats
    """What it is charged to be admitted, and through its first window."""
    lasting: Floats
    """What it is charged from then on."""
    likely: Floats
    """With no allowance for doubt."""
    least: Floats
    most: Floats
    """What its start is taken to add at the least, and its end to free at the most."""
    took: Floats
    """By row: the seconds from its start for which its load is waited for."""
    requests: Floats
    """By resource: what it takes of its node."""
    excess: Floats
    """By resource: how far its template's pods have been seen to exceed that."""

    def negated(self) -> "Demand":
        return Demand._make(-each for each in self)


class Tariff:
    """Gives pods their demand, under one impact and one set of habits."""

    def __init__(self, impact: Impact, habits: Habits, allocatable: Floats) -> None:
        self.impact = impact
        self.habits = habits
        self._allocatable = allocatable
        self._largest_node = float(allocatable[0].max(initial=0))
        # Figures given by hand vouch for the requests that they multiply.
        self._doubts_requests = impact.is_held & impact.is_learnt
        self._doubts_requests[impact.metric_rows] = False
        # A figure that is mostly doubt already needs less of it added, so this scales that.
        likely = impact.likely_on_rows[CPU_ENTRY].sum(axis=1)
        cautious = impact.on_rows[CPU_ENTRY].sum(axis=1)
        self._sureness = ratio(likely, cautious)
        # At a token price a light pod comes to hundreds of cores, so there the cautious one serves.
        is_a_token = is_unlearnt(likely, cautious) & (self._sureness > 0)
        self._shares_of_real_use = np.where(is_a_token, self._sureness, 1.0)[:, np.newaxis]
        self._longest_waits = np.where(impact.is_held, impact.warm_up, 0.0)
        self._has_margins = bool((impact.first_window_margins != 1).any())
        self._has_multiples = bool(habits.revisions) or bool((impact.guess_over_figure != 1).any())
        self._known: dict[Hashable, Demand] = {}

    def suits(self, publication: Publication) -> bool:
        return (
            publication.impact.version == self.impact.version
            and publication.habits.version == self.habits.version
            and publication.criteria.allocatable is self._allocatable
        )

    def demand_of(self, pod: PodInfo, *, has_siblings: bool = False) -> Demand:
        """`has_siblings` says that other pods of its template are on nodes."""
        key = (pod.template, pod.charge_terms, has_siblings)
        if key not in self._known:
            if len(self._known) >= _MOST_REMEMBERED:
                self._known = {}
            self._known[key] = self._with_margin(self._demand_of(pod, has_siblings=has_siblings))
        return self._known[key]

    def _demand_of(self, pod: PodInfo, *, has_siblings: bool) -> Demand:
        demand = self.by_requests(pod)
        at = self.habits.positions.get(pod.template)
        if at is None:
            demand = self._as_unseen(demand, pod, has_siblings=has_siblings)
            if not self._requests_cpu(pod):
                return self._doubted(demand, self.impact.is_held, self._most_millicores(pod))
            return self._with_its_request_doubted(demand, pod, has_siblings=has_siblings)

        demand = self._by_habit(demand, at)
        if self.habits.is_doubted[at] and self._requests_cpu(pod):
            return self._with_its_request_doubted(demand, pod, has_siblings=has_siblings)
        return demand

    def _by_habit(self, by_requests: Demand, at: int) -> Demand:
        lasting, likely, least, most = self.habits.figures[at]
        used = likely * self._shares_of_real_use
        return by_requests._replace(
            at_first=lasting,
            lasting=lasting,
            likely=likely,
            least=least,
            most=most,
            took=self.habits.took[at],
            excess=np.maximum(used.max(axis=0) - by_requests.requests, 0.0),
        )

    def _with_its_request_doubted(
        self, demand: Demand, pod: PodInfo, *, has_siblings: bool
    ) -> Demand:
        request = demand.requests.item(CPU_ENTRY)
        # A figure from requests says how busy other workloads were, and this one may be busier.
        doubt = self.impact.guess_over_figure[:, CPU_ENTRY] * request
        of_its_use = self._doubt_of_a_request(request, has_siblings=has_siblings)
        of_its_use = np.minimum(of_its_use, self._most_millicores(pod))
        doubt = np.maximum(doubt, np.where(self._doubts_requests, of_its_use, 0.0))
        return self._doubted(demand, self.impact.is_held & self.impact.is_learnt, doubt)

    def multiples_of(self, pod: PodInfo) -> Multiples:
        if pod.revision not in self.habits.revisions:
            return self.impact.for_an_unknown_revision
        return Multiples._make(self.habits.multiples[self.habits.revisions.index(pod.revision)])

    def _as_unseen(self, demand: Demand, pod: PodInfo, *, has_siblings: bool) -> Demand:
        """Replicas would all be off together, whatever their revision has drawn before."""
        if not self._has_multiples:
            return demand
        charged, likely = self.multiples_of(pod)
        if has_siblings:
            charged = np.maximum(charged, self.impact.guess_over_figure)
        if (charged == 1).all() and (likely == 1).all():
            return demand
        lasting = np.maximum(demand.lasting, charged * demand.likely)
        return demand._replace(at_first=lasting, lasting=lasting, likely=likely * demand.likely)

    def by_requests(self, pod: PodInfo) -> Demand:
        """Of a pod whose template has no habit, but for the doubt of its first window."""
        impact = self.impact
        requests = impact.entries_of(use_of(pod, self.habits.uses))
        likely = requests[np.newaxis].repeat(len(impact.is_held), axis=0)
        if pod.has_devices:
            likely[any_row(impact.covers_the_pod[requests > 0]), CPU_AND_MEMORY] = 0

        lasting = likely
        if not self._requests_cpu(pod):
            unshown = min(_UNSHOWN_MILLICORES, _UNSHOWN_SHARE_OF_A_NODE * self._largest_node)
            unshown = min(unshown, self._most_millicores(pod))
            in_use = unshown * impact.guess_over_figure[:, CPU_ENTRY]
            lasting = _raised(likely, impact.is_held, in_use)
        return Demand(
            at_first=lasting,
            lasting=lasting,
            likely=likely,
            least=likely,
            most=_MOST_OF_A_CHARGE * lasting,
            took=self._longest_waits,
            requests=requests,
            excess=np.zeros(len(requests)),
        )

    def _with_margin(self, demand: Demand) -> Demand:
        if not self._has_margins:
            return demand
        margins = self.impact.first_window_margins[:, np.newaxis]
        return demand._replace(at_first=np.maximum(demand.at_first, margins * demand.lasting))

    def _doubt_of_a_request(self, request: float, *, has_siblings: bool) -> Floats:
        """By row: the millicores that a pod may use, until its template has been seen."""
        if not has_siblings:
            return self._sureness * _DOUBT_OF_A_FIRST_POD * request
        most = _DOUBT_OF_A_REQUEST * request
        up_to_a_core = min(most, MILLICORES_IN_A_CORE)
        as_requested = np.where(self.impact.is_per_core_used, 1, _REQUESTED_FOR_A_CORE_USED)
        doubt: Floats = self._sureness * np.maximum(most, as_requested * up_to_a_core)
        return np.maximum(doubt, up_to_a_core)

    def _requests_cpu(self, pod: PodInfo) -> bool:
        return pod.requests_cpu or "cpu" in self.habits.uses.get(pod.workload, ())

    def _most_millicores(self, pod: PodInfo) -> float:
        return min(pod.cpu_limit or np.inf, self._largest_node)

    def _doubted(self, demand: Demand, rows: Mask, millicores: Floats | float) -> Demand:
        return demand._replace(at_first=_raised(demand.lasting, rows, millicores))


def _raised(figure: Floats, rows: Mask, millicores: Floats | float) -> Floats:
    """With at least that much CPU in these rows, unless a device's figure covers it."""
    raised = figure.copy()
    cpu = figure[:, CPU_ENTRY]
    raised[:, CPU_ENTRY] = np.where(rows & (cpu > 0), np.maximum(cpu, millicores), cpu)
    return raised


def use_of(pod: PodInfo, uses: Uses) -> dict[str, int]:
    """By resource: its request, or what its workload has added to nodes' use, if that is more."""
    amounts = {**_WITHOUT_REQUESTS, **pod.requests}
    if not pod.requests_cpu:
        amounts["cpu"] = _WITHOUT_REQUESTS["cpu"]
    for name, seen in uses.get(pod.workload, {}).items():
        amounts[name] = max(amounts.get(name, 0), seen)
    return amounts


def loads_of(pod: PodInfo, uses: Uses) -> Iterator[Load]:
    """The same, split among the parts of the pod that started at different times.

    The first is its largest container's, and also carries `perPod` and what no container requests.
    """
    rest = use_of(pod, uses)
    for load in pod.other_loads:
        for name, amount in load.requests.items():
            rest[name] = max(rest.get(name, 0) - amount, 0)
    yield Load(rest, running_since=pod.running_since, is_stalled=pod.is_stalled)
    yield from pod.other_loads


def as_measured(figure: Floats, millicores: Floats, parts: Floats, impact: Impact) -> Floats:
    """A figure with what has been measured in its place. NaN stands for what has not.

    `parts` are by row, from `podQuery`. All may have a first axis of pods.
    """
    measured = figure.copy()
    by_row = millicores[..., np.newaxis]
    is_measured = np.isfinite(by_row) & impact.is_per_core_used & (figure[..., CPU_ENTRY] > 0)
    measured[..., CPU_ENTRY] = np.where(is_measured, by_row, figure[..., CPU_ENTRY])
    has_part = np.isfinite(parts)
    if has_part.any():
        measured[has_part] = 0
        measured[has_part, impact.resources.index(OWN_UNIT)] = parts[has_part]
    return measured


def draw_of(figure: Floats, impact: Floats) -> Floats:
    """`impact` is by resource and row, and perhaps by node. The result lacks its first axis."""
    if impact.ndim == 2:
        by_row: Floats = np.vecdot(figure, impact.T)
        return by_row
    by_row_and_node: Floats = (figure[:, np.newaxis] @ impact.swapaxes(0, 1))[:, 0]
    return by_row_and_node


def is_unlearnt(likely: Floats | float, charge: Floats | float) -> Mask:
    """Where nothing is known of a draw yet, so that the charge is all that there is to go by."""
    unlearnt: Mask = np.abs(likely) < _TOKEN * np.abs(charge)
    return unlearnt
