"""`python -m bench.placement` prints a Markdown table for each scenario."""

import itertools
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from bench.placement.hardware import Traits
from bench.placement.policies import BY_HAND, LEAST_ALLOCATED, POLICIES, WITH_HISTORY, Policy
from bench.placement.scenarios import SCENARIOS, Scenario
from bench.placement.simulation import Simulation
from bench.placement.world import FAULTS
from runtime.errors import InputError
from scoring.model.arrays import Floats

_COLUMNS = (
    "Node-seconds too hot",
    "Of least allocated's",
    "Work, of by hand's",
    "Peak over budget",
    "Wh a core-hour",
)


def _run(scenario: Scenario, policy: Policy, seed: int) -> tuple[float, ...]:
    return Simulation(scenario, policy, seed).run()[0]


@click.command()
@click.argument("names", nargs=-1, type=click.Choice([*SCENARIOS, "faults"]))
@click.option("--seeds", type=click.IntRange(1), default=10, show_default=True)
@click.option("--first-seed", type=click.IntRange(0), default=300, show_default=True)
@click.option("--measured", type=click.Path(path_type=Path), help="A folder of curves and jobs.")
@click.option("--plot", type=click.Path(path_type=Path), help="Draw the budget scenario instead.")
def main(
    names: tuple[str, ...], seeds: int, first_seed: int, measured: Path | None, plot: Path | None
) -> None:
    """Compare placement policies in simulation. Each seed draws another fleet."""
    try:
        traits = Traits.read(measured) if measured else Traits()
    except InputError as error:
        raise click.UsageError(str(error)) from None
    scenarios = {name: replace(each, traits=traits) for name, each in SCENARIOS.items()}
    if plot:
        from bench.placement.plot import draw

        draw(scenarios["budget"], first_seed, plot)
        return
    chosen = range(first_seed, first_seed + seeds)
    with ProcessPoolExecutor() as pool:
        for name in names or (*scenarios, "faults"):
            print(f"\n### {name}\n\n| | {' | '.join(_COLUMNS)} |\n|---|{'--:|' * len(_COLUMNS)}")
            if name != "faults":
                policies = (
                    each
                    for each in POLICIES
                    if name in ("budget", "steady") or not each.ranks_watts
                )
                _print_rows(pool, scenarios[name], {each.name: each for each in policies}, chosen)
            for fault in FAULTS if name == "faults" else ():
                rows = {f"{fault}, by hand": BY_HAND, f"{fault}, `auto`": WITH_HISTORY}
                _print_rows(pool, replace(scenarios["heat"], fault=fault), rows, chosen)


def _print_rows(pool: Executor, scenario: Scenario, rows: dict[str, Policy], seeds: range) -> None:
    def outcomes(policy: Policy) -> Floats:
        return np.array(
            list(pool.map(_run, itertools.repeat(scenario), itertools.repeat(policy), seeds))
        )

    found = {each.name: outcomes(each) for each in {LEAST_ALLOCATED, BY_HAND, *rows.values()}}
    for label, policy in rows.items():
        hot, over, work, energy = found[policy.name].T
        per_core_hour, work = energy.sum() / work.sum(), work / found[BY_HAND.name][:, 2]
        cells = [
            f"{hot.mean():,.0f}",
            f"{hot.sum() / max(found[LEAST_ALLOCATED.name][:, 0].sum(), 1):.3f}",
            f"{work.mean():.2f} ({work.min():.2f})",
            f"{over.mean():+.1%} ({over.max():+.1%})" if scenario.budget_share else "",
            f"{per_core_hour:.1f}",
        ]
        print(f"| {label} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
