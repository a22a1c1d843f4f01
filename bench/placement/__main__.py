"""`python -m bench.placement` prints a Markdown table for each scenario and each load."""

from collections.abc import Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import click

from bench.placement.faults import FAULTS
from bench.placement.hardware import Traits
from bench.placement.policies import BY_HAND, POLICIES, QUERY_POLICIES, TRUE_FIGURES, WITH_HISTORY
from bench.placement.scenarios import LOADS, SCENARIOS
from bench.placement.tables import ENERGY, PEAK, TOO_HOT, WORK, Table
from runtime.errors import InputError

_NAMES = (*SCENARIOS, *LOADS, "faults")
_WITH_WATTS_RANKED = ("budget", "steady")


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(_NAMES))
@click.option("--seeds", type=click.IntRange(1), default=5, show_default=True)
@click.option("--first-seed", type=click.IntRange(0), default=16000, show_default=True)
@click.option("--measured", type=click.Path(path_type=Path), help="A folder of curves and jobs.")
@click.option("--plot", type=click.Path(path_type=Path), help="Draw the budget scenario instead.")
@click.option("--plot-cloud", type=click.Path(path_type=Path), help="Or a burst and a cloud.")
def main(
    *,
    names: tuple[str, ...],
    seeds: int,
    first_seed: int,
    measured: Path | None,
    plot: Path | None,
    plot_cloud: Path | None,
) -> None:
    """Compare placement policies in simulation. Each seed draws another fleet."""
    try:
        traits = Traits.read(measured) if measured else Traits()
    except InputError as error:
        raise click.UsageError(str(error)) from None
    if plot or plot_cloud:
        # Only the pictures need matplotlib.
        from bench.placement.plot import draw, draw_cloud

        if plot:
            draw(replace(SCENARIOS["budget"], traits=traits), first_seed, plot)
        if plot_cloud:
            draw_cloud(traits, first_seed, plot_cloud)
        return
    with ProcessPoolExecutor() as pool:
        for name in names or _NAMES:
            _print_table(name, traits, pool, range(first_seed, first_seed + seeds))


def _print_table(name: str, traits: Traits, pool: Executor, seeds: Sequence[int]) -> None:
    if name in LOADS:
        table = Table(name, PEAK | WORK, pool, seeds)
        table.add_rows(replace(LOADS[name], traits=traits), QUERY_POLICIES, TRUE_FIGURES)
    elif name in SCENARIOS:
        scenario = replace(SCENARIOS[name], traits=traits)
        columns = TOO_HOT | (PEAK if scenario.budget_share else {}) | WORK | ENERGY
        policies = [each for each in POLICIES if name in _WITH_WATTS_RANKED or not each.ranks_watts]
        Table(name, columns, pool, seeds).add_rows(scenario, policies, BY_HAND)
    else:
        table = Table(name, TOO_HOT | WORK, pool, seeds)
        for fault in FAULTS:
            scenario = replace(SCENARIOS["heat"], traits=traits, fault=fault)
            table.add_rows(scenario, (BY_HAND, WITH_HISTORY), BY_HAND, prefix=f"`{fault}`: ")


if __name__ == "__main__":
    main()
