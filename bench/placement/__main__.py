"""`python -m bench.placement` prints a Markdown table for each scenario."""

import itertools
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from bench.placement.policies import POLICIES, Policy
from bench.placement.scenarios import SCENARIOS, Scenario
from bench.placement.simulation import Outcome, Simulation

_COLUMNS = {
    "seconds_past_worst": ("Node-seconds past `worst`", "{:,.0f}"),
    "peak_over_budget": ("Peak over budget", "{:+.1%}"),
    "budget_used": ("Budget used", "{:.1%}"),
    "mean_wait": ("Mean wait, s", "{:,.1f}"),
    "finished": ("Finished", "{:.0%}"),
    "kilojoules_per_pod": ("kJ per finished pod", "{:,.2f}"),
}


def _run(scenario: Scenario, policy: Policy, seed: int) -> Outcome:
    return Simulation(scenario, policy, seed).run()[0]


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(SCENARIOS)))
@click.option("--seeds", type=click.IntRange(2), default=10, show_default=True)
@click.option("--first-seed", type=click.IntRange(0), default=0, show_default=True)
@click.option("--exact-usage", is_flag=True, help="Pods use exactly what they request.")
@click.option("--plot", type=click.Path(path_type=Path), help="Draw the budget scenario instead.")
def main(
    names: tuple[str, ...], seeds: int, first_seed: int, exact_usage: bool, plot: Path | None
) -> None:
    """Compare placement policies in simulation: mean ± standard deviation over seeds."""
    if plot:
        from bench.placement.plot import draw

        draw(SCENARIOS["budget"], first_seed, plot)
        return
    with ProcessPoolExecutor() as pool:
        for chosen in names or SCENARIOS:
            scenario = SCENARIOS[chosen]
            if exact_usage:
                scenario = replace(scenario, usage_spread=0.0)
            fields = [name for name in _COLUMNS if scenario.budget_watts or "budget" not in name]
            print(f"\n### {scenario.name}\n")
            print(f"| Policy | {' | '.join(_COLUMNS[name][0] for name in fields)} |")
            print(f"|---|{'--:|' * len(fields)}")
            for policy in POLICIES:
                same = itertools.repeat(scenario), itertools.repeat(policy)
                outcomes = list(pool.map(_run, *same, range(first_seed, first_seed + seeds)))
                cells = (_cell(name, outcomes) for name in fields)
                print(f"| {policy.name} | {' | '.join(cells)} |", flush=True)


def _cell(field: str, outcomes: list[Outcome]) -> str:
    values, style = [getattr(each, field) for each in outcomes], _COLUMNS[field][1]
    return f"{style.format(np.mean(values))} ± {style.format(np.std(values, ddof=1)).lstrip('+')}"


if __name__ == "__main__":
    main()
