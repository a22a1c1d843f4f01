"""Loads that are charged alike are of one *kind*, so a demand is worked out once for them all."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scoring.model.arrays import Floats, ratio
from scoring.model.draw import Tariff, loads_of, use_of
from scoring.model.impact import OWN_UNIT
from scoring.model.pod_info import PodInfo


class KindDemands(NamedTuple):
    """A `Demand`'s fields, with a first axis of kinds."""

    at_first: Floats
    lasting: Floats
    likely: Floats
    least: Floats
    most: Floats
    took: Floats
    excess: Floats


@dataclass
class _Kind:
    key: Hashable
    pod: PodInfo
    """Any that has such a load."""
    part: int
    """The load's position among the pod's."""
    has_siblings: bool
    loads: int = 0


class LoadKinds:
    def __init__(self) -> None:
        self._kinds: dict[int, _Kind] = {}
        self._numbers: dict[Hashable, int] = {}
        self._spare_numbers: list[int] = []
        self._unpriced: set[int] = set()
        self._priced: tuple[Tariff, KindDemands] | None = None

    def add(self, pod: PodInfo, template: str, part: int, *, has_siblings: bool) -> int:
        """Count one more load, and give the number of its kind."""
        split = tuple(tuple(each.requests.items()) for each in pod.other_loads)
        key = (template, pod.charge_terms, split, part, has_siblings)
        number = self._numbers.get(key)
        if number is None:
            number = self._spare_numbers.pop() if self._spare_numbers else len(self._kinds)
            self._numbers[key] = number
            self._kinds[number] = _Kind(key=key, pod=pod, part=part, has_siblings=has_siblings)
            self._unpriced.add(number)
        self._kinds[number].loads += 1
        return number

    def remove(self, number: int) -> None:
        kind = self._kinds[number]
        kind.loads -= 1
        if not kind.loads:
            del self._kinds[number]
            del self._numbers[kind.key]
            self._unpriced.discard(number)
            self._spare_numbers.append(number)

    def demands(self, tariff: Tariff) -> KindDemands:
        """Arrays that have been returned are never changed, so another thread may read them."""
        if self._priced is None or self._priced[0] is not tariff:
            self._priced = (tariff, _no_demands(tariff))
            self._unpriced = set(self._kinds)
        demands = self._priced[1]
        if self._unpriced:
            count = len(self._kinds) + len(self._spare_numbers)
            demands = KindDemands._make(np.resize(a, (count, *a.shape[1:])) for a in demands)
            for number in self._unpriced:
                _price(self._kinds[number], tariff, demands, number)
            self._unpriced = set()
            self._priced = (tariff, demands)
        return demands


def _no_demands(tariff: Tariff) -> KindDemands:
    rows = len(tariff.impact.is_held)
    figure = np.zeros((0, rows, len(tariff.impact.resources)))
    return KindDemands(
        at_first=figure,
        lasting=figure,
        likely=figure,
        least=figure,
        most=figure,
        took=np.zeros((0, rows)),
        excess=np.zeros((0, len(tariff.impact.resources))),
    )


def _price(kind: _Kind, tariff: Tariff, demands: KindDemands, number: int) -> None:
    demand = tariff.demand_of(kind.pod, has_siblings=kind.has_siblings)
    share = _share_of_its_pod(kind, tariff) if kind.pod.other_loads else 1.0
    demands.at_first[number] = share * demand.at_first
    demands.lasting[number] = share * demand.lasting
    demands.likely[number] = share * demand.likely
    demands.least[number] = share * demand.least
    demands.most[number] = share * demand.most
    demands.took[number] = demand.took
    demands.excess[number] = share * demand.excess


def _share_of_its_pod(kind: _Kind, tariff: Tariff) -> Floats:
    """By resource. What a `podQuery` gives is shared out as CPU is."""
    whole = use_of(kind.pod, uses={})
    own = list(loads_of(kind.pod, uses={}))[kind.part].requests
    return ratio(
        tariff.impact.entries_of({**own, OWN_UNIT: own.get("cpu", 0)}),
        tariff.impact.entries_of({**whole, OWN_UNIT: whole["cpu"]}),
    )
