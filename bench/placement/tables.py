"""Running policies over seeds, and printing their outcomes as Markdown tables."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor

import numpy as np

from bench.markdown import print_header, print_row, print_title
from bench.placement.policies import Policy
from bench.placement.scenarios import Scenario
from bench.placement.simulation import Outcome, Simulation
from scoring.model.arrays import Floats

Outcomes = Mapping[str, Floats]
"""For each field of an Outcome, its values by seed."""

Column = Callable[[Outcomes, Outcomes], str]
"""From a policy's outcomes, and those of true figures."""


def _mean_and_worst(shares: Floats) -> str:
    return f"{shares.mean():.2f} ({shares.min():.2f})"


def _too_hot(own: Outcomes, _true: Outcomes) -> str:
    return f"{own['seconds_too_hot'].mean():,.0f}"


def _peak(own: Outcomes, _true: Outcomes) -> str:
    over = own["peak_over_budget"]
    return f"{over.mean():+.1%} ({over.max():+.1%})"


def _work(own: Outcomes, true: Outcomes) -> str:
    return _mean_and_worst(own["work"] / true["work"])


def _first_work(own: Outcomes, true: Outcomes) -> str:
    return _mean_and_worst(own["first_work"] / true["first_work"])


def _hours(own: Outcomes, _true: Outcomes) -> str:
    return f"{own['work'].mean():.1f}"


def _budget_used(own: Outcomes, _true: Outcomes) -> str:
    return f"{own['budget_used'].mean():.0%}"


def _energy(own: Outcomes, _true: Outcomes) -> str:
    return f"{own['watt_hours'].sum() / own['work'].sum():.1f}"


TOO_HOT: dict[str, Column] = {"Node-seconds too hot": _too_hot}
PEAK: dict[str, Column] = {"Peak over budget": _peak, "Budget used": _budget_used}
WORK: dict[str, Column] = {
    "Core-hours": _hours,
    "Of true figures'": _work,
    "In the first 15 windows": _first_work,
}
ENERGY: dict[str, Column] = {"Wh a core-hour": _energy}


class Table:
    def __init__(
        self, title: str, columns: Mapping[str, Column], pool: Executor, seeds: Sequence[int]
    ) -> None:
        self._columns = columns
        self._pool = pool
        self._seeds = seeds
        print_title(title)
        print_header(["", *columns])

    def add_rows(
        self, scenario: Scenario, policies: Iterable[Policy], true_figures: Policy, prefix: str = ""
    ) -> None:
        true = self._outcomes(scenario, true_figures)
        for policy in policies:
            own = true if policy == true_figures else self._outcomes(scenario, policy)
            cells = (column(own, true) for column in self._columns.values())
            print_row([f"{prefix}{policy.name}", *cells])

    def _outcomes(self, scenario: Scenario, policy: Policy) -> Outcomes:
        runs = self._pool.map(
            _run, itertools.repeat(scenario), itertools.repeat(policy), self._seeds
        )
        return dict(zip(Outcome._fields, np.array(list(runs)).T, strict=True))


def _run(scenario: Scenario, policy: Policy, seed: int) -> Outcome:
    return Simulation(scenario, policy, seed).run()[0]
