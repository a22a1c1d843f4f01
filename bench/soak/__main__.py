"""`python -m bench.soak`, which `make soak` runs."""

import random
import shutil
import sys
import tempfile
from pathlib import Path

import click

from bench.soak.report import print_report
from bench.soak.run import Soak
from bench.soak.verdicts import Outcome, judge
from bench.units import MINUTE
from berth.sandbox.core import Sandbox
from berth.sandbox.tools import SandboxError

_SEEDS = 10_000


@click.command()
@click.option("--minutes", type=click.FloatRange(1), default=30, show_default=True)
@click.option("--seed", type=int, help="Of the supply, the faults and the Jobs. Default: random.")
def main(minutes: float, seed: int | None) -> None:
    """Run Berth under a moving supply and random faults, and exit with 1 unless all is well.

    A run of under ten minutes may be too short to judge memory, or to hold every kind of fault.
    """
    if seed is None:
        seed = random.randrange(_SEEDS)
    print(f"Soaking for {minutes:g} minutes, with --seed {seed}", flush=True)
    has_passed = False
    with Sandbox() as sandbox:
        try:
            record = Soak(sandbox, seconds=MINUTE * minutes, seed=seed).run()
            verdicts = judge(record)
            print_report(record, verdicts)
            has_passed = all(each.outcome is Outcome.PASSED for each in verdicts)
        except SandboxError as error:
            raise click.ClickException(str(error)) from error
        finally:
            if not has_passed:
                print(f"\nThe diary and the logs are in {_keep_logs(sandbox)}")
    sys.exit(0 if has_passed else 1)


def _keep_logs(sandbox: Sandbox) -> Path:
    folder = Path(tempfile.mkdtemp(prefix="berth-soak-"))
    for log in sandbox.folder.glob("*.log"):
        shutil.copy(log, folder)
    return folder


if __name__ == "__main__":
    main()
