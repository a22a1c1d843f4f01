"""The `berth` command. A subcommand is imported only when it runs, so each process stays small."""

import gc
import importlib
import os
import sys

import click

from runtime.errors import InputError
from runtime.logs import configure_logs

_COMMANDS = (
    "init",
    "webhook",
    "scorer",
    "scheduler",
    "mutate",
    "status",
    "explain",
    "check",
    "ungate",
    "restore",
    "demo",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        gc.disable()  # Imports leave next to no garbage, and looking for it slows every start.
        command: click.Command = importlib.import_module(f"berth.commands.{cmd_name}").command
        gc.enable()
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="berth")
def berth() -> None:
    """Put each Kubernetes pod on the right node."""


def main() -> None:
    # The matrices are small, and a pool of BLAS threads would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    configure_logs(verbose=False)
    try:
        berth(prog_name="berth")
    except InputError as error:
        click.echo(f"berth: {error}", err=True)
        sys.exit(2)
