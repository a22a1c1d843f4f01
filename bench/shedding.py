"""`python -m bench.shedding`: holding pods, evicting them and throttling them, in simulation."""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import click
import numpy as np

from bench.markdown import print_header, print_row
from bench.placement import loads
from bench.placement.hardware import Traits
from bench.placement.policies import BY_HAND, WITH_HISTORY, Policy
from bench.placement.scenarios import SCENARIOS, Scenario, by_name
from bench.placement.shedding import Outcome, SheddingSimulation
from bench.placement.throttling import ThrottlingSimulation
from bench.units import HOUR, MINUTE
from runtime.errors import InputError

_LONG_LIVED = (30 * MINUTE, 90 * MINUTE)
_CLOUDY = Scenario(
    "cloudy",
    pods=1500,
    nodes=6,
    horizon=4 * HOUR,
    budget_share=0.4,
    sky="gradual",
    lives=_LONG_LIVED,
)
_FAN = Scenario(
    "fan",
    pods=200,
    nodes=21,
    horizon=50 * MINUTE,
    arrivals_per_second=0.4,
    fault="fan",
    lives=_LONG_LIVED,
)
_SCENARIOS = by_name(
    _CLOUDY,
    replace(_CLOUDY, name="sudden", sky="sudden"),
    replace(_CLOUDY, name="busy-pods", load=loads.busy),
    _FAN,
    SCENARIOS["budget"],
    SCENARIOS["heat"],
    SCENARIOS["steady"],
)
_COLUMNS = (
    "Seconds over",
    "Longest spell",
    "Work done",
    "Thrown away",
    "Evictions",
    "Needed",
    "Moved twice",
)


def _run(kind: type[SheddingSimulation], scenario: Scenario, policy: Policy, seed: int) -> Outcome:
    return kind(scenario, policy, seed).judge()


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(_SCENARIOS)))
@click.option("--seeds", type=click.IntRange(1), default=12, show_default=True)
@click.option("--first-seed", type=click.IntRange(0), default=400, show_default=True)
@click.option("--measured", type=click.Path(path_type=Path), help="A folder of measured files.")
@click.option("--breach-for", default="15s", show_default=True)
@click.option("--evictions-per-minute", type=click.IntRange(1), default=10, show_default=True)
@click.option("--floor", type=click.IntRange(1, 100), default=25, help="Percent of a request.")
@click.option("--by-hand", is_flag=True, help="Give true figures, in place of impact: auto.")
@click.option("--pod-usage/--no-pod-usage", default=True, help="Whether each pod's use is known.")
def main(
    *,
    names: tuple[str, ...],
    seeds: int,
    first_seed: int,
    measured: Path | None,
    breach_for: str,
    evictions_per_minute: int,
    floor: int,
    by_hand: bool,
    pod_usage: bool,
) -> None:
    """Each figure is over all seeds together."""
    try:
        traits = Traits.read(measured).with_skies(measured) if measured else Traits()
    except InputError as error:
        raise click.UsageError(str(error)) from None
    holding = BY_HAND if by_hand else WITH_HISTORY
    holding = holding._replace(sees_pod_usage=pod_usage)
    shedding = holding._replace(
        breach_for=breach_for, evictions_per_minute=evictions_per_minute, throttle_share=floor / 100
    )
    responses = {
        "holding": (SheddingSimulation, holding),
        "evicting": (SheddingSimulation, shedding),
        "throttling, then evicting": (ThrottlingSimulation, shedding),
    }
    print_header(["", *_COLUMNS])
    with ProcessPoolExecutor() as pool:
        for name in names or _SCENARIOS:
            scenario = replace(_SCENARIOS[name], traits=traits)
            for response, (kind, policy) in responses.items():
                run = partial(_run, kind, scenario, policy)
                outcomes = list(pool.map(run, range(first_seed, first_seed + seeds)))
                print_row([f"`{name}`, {response}", *_cells(outcomes)])


def _cells(outcomes: list[Outcome]) -> list[str]:
    total = Outcome(*np.sum(outcomes, axis=0))
    longest = max(each.longest_over for each in outcomes)
    return [
        f"{total.seconds_over:,.0f}",
        f"{longest:,.0f}" if longest else "",
        f"{total.work - total.thrown_away:,.1f}",
        f"{total.thrown_away:,.1f}",
        f"{total.evictions:,.0f}",
        f"{total.needed:,.0f}",
        f"{total.moved_twice:.0f}",
    ]


if __name__ == "__main__":
    main()
