"""`python -m bench.meters`: a simulated budget that may evict, while its meters fail."""

import itertools
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import click
import numpy as np

from bench.markdown import print_header, print_row
from bench.placement import loads
from bench.placement.meters import METER_FAULTS
from bench.placement.policies import QUERY_ALONE, Past
from bench.placement.scenarios import SCENARIOS
from bench.placement.shedding import Outcome, SheddingSimulation

# Pods that use all that they request leave the least room for a mistake.
_SCENARIO = replace(SCENARIOS["budget"], load=loads.busy)
_POLICY = QUERY_ALONE._replace(past=Past.WATCHED, breach_for="15s")


def _run(fault: str | None, seed: int) -> Outcome:
    return SheddingSimulation(replace(_SCENARIO, meter_fault=fault), _POLICY, seed).judge()


@click.command()
@click.argument("faults", nargs=-1, type=click.Choice(METER_FAULTS))
@click.option("--seeds", type=click.IntRange(1), default=5, show_default=True)
@click.option("--first-seed", type=click.IntRange(0), default=500, show_default=True)
def main(faults: tuple[str, ...], seeds: int, first_seed: int) -> None:
    """Each fault strikes a quarter of the meters, or all, for a while."""
    numbers = range(first_seed, first_seed + seeds)
    print_header(["Fault", "Worst peak over budget", "Evictions", "With no true breach", "Work"])
    with ProcessPoolExecutor() as pool:
        sound = list(pool.map(_run, itertools.repeat(None), numbers))
        _print_outcomes("none", sound, sound)
        for fault in faults or METER_FAULTS:
            outcomes = list(pool.map(_run, itertools.repeat(fault), numbers))
            _print_outcomes(fault, outcomes, sound)


def _print_outcomes(name: str, outcomes: list[Outcome], sound: list[Outcome]) -> None:
    peak = max(each.peak_over_budget for each in outcomes)
    evictions = sum(each.evictions for each in outcomes)
    needless = evictions - sum(each.needed for each in outcomes)
    work = np.mean([own.work / other.work for own, other in zip(outcomes, sound, strict=True)])
    print_row([name, f"{peak:+.1%}", str(evictions), str(needless), f"{work:.2f}"])


if __name__ == "__main__":
    main()
