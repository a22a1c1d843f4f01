"""`python -m bench.shedding`: holding pods alone beside evicting them, in simulation."""

import itertools
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from bench.placement import loads
from bench.placement.hardware import Traits
from bench.placement.policies import BY_HAND, WITH_HISTORY, Policy
from bench.placement.scenarios import SCENARIOS, Scenario
from bench.placement.shedding import Outcome, SheddingSimulation
from runtime.errors import InputError

_LONG_LIVED = (1800.0, 5400.0)
_CLOUDY = Scenario("cloudy", 1500, 6, 4 * 3600, budget_share=0.4, sky="gradual", lives=_LONG_LIVED)
_FAN = Scenario("fan", 200, 21, 3000, arrivals_per_second=0.4, fault="fan", lives=_LONG_LIVED)
_SCENARIOS = {
    each.name: each
    for each in (
        _CLOUDY,
        replace(_CLOUDY, name="sudden", sky="sudden"),
        replace(_CLOUDY, name="busy-pods", load=loads.busy),
        _FAN,
        *(SCENARIOS[name] for name in ("budget", "heat", "steady")),
    )
}
_COLUMNS = (
    "Seconds over, holding alone",
    "With shedding",
    "Of that",
    "Budget used",
    "Evictions",
    "Of those needed",
    "Of the fewest",
    "Moved twice",
)


def _run(scenario: Scenario, policy: Policy, seed: int) -> Outcome:
    return SheddingSimulation(scenario, policy, seed).judge()


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(_SCENARIOS)))
@click.option("--seeds", type=click.IntRange(1), default=12, show_default=True)
@click.option("--first-seed", type=click.IntRange(0), default=400, show_default=True)
@click.option("--measured", type=click.Path(path_type=Path), help="A folder of measured files.")
@click.option("--breach-for", default="15s", show_default=True)
@click.option("--by-hand", is_flag=True, help="Give true figures, in place of impact: auto.")
@click.option("--pod-usage/--no-pod-usage", default=True, help="Whether each pod's use is known.")
def main(
    *,
    names: tuple[str, ...],
    seeds: int,
    first_seed: int,
    measured: Path | None,
    breach_for: str,
    by_hand: bool,
    pod_usage: bool,
) -> None:
    """Each figure is over all seeds together."""
    try:
        traits = Traits.read(measured).with_skies(measured) if measured else Traits()
    except InputError as error:
        raise click.UsageError(str(error)) from None
    holding = BY_HAND if by_hand else WITH_HISTORY
    print(f"| | {' | '.join(_COLUMNS)} |\n|---|{'--:|' * len(_COLUMNS)}")
    with ProcessPoolExecutor() as pool:
        for name in names or _SCENARIOS:
            scenarios = itertools.repeat(replace(_SCENARIOS[name], traits=traits))
            chosen = range(first_seed, first_seed + seeds)
            held, relieved = (
                Outcome(*np.sum(list(pool.map(_run, scenarios, itertools.repeat(each), chosen)), 0))
                for each in (
                    holding,
                    holding._replace(breach_for=breach_for, sees_pod_usage=pod_usage),
                )
            )
            cells = [
                f"{held.seconds_over:,.0f}",
                f"{relieved.seconds_over:,.0f}",
                _ratio(relieved.seconds_over, held.seconds_over),
                f"{relieved.budget_used / seeds:.0%}" * bool(_SCENARIOS[name].budget_share),
                f"{relieved.evictions:,.0f}",
                _ratio(relieved.evictions, relieved.needed),
                _ratio(relieved.evictions, relieved.fewest),
                f"{relieved.moved_twice:.0f}",
            ]
            print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


def _ratio(part: float, whole: float) -> str:
    return f"{part / whole:.2f}" if whole else ""


if __name__ == "__main__":
    main()
