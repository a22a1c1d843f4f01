"""`berth demo`."""

import shlex
import signal
import sys
from types import FrameType

import click

from berth import terminal
from berth.demo import show
from berth.demo.stage import Stage
from berth.sandbox.core import Sandbox
from berth.sandbox.tools import SandboxError, tool
from kube.client import ApiError

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# As a shell reports it.
_INTERRUPTED = 128 + signal.SIGINT


@click.command("demo")
@click.option("--keep", is_flag=True, help="Leave everything running until Ctrl-C.")
def command(keep: bool) -> None:
    """Run all of Berth on a throwaway local control plane."""
    for number in _STOP_SIGNALS:
        signal.signal(number, _interrupt)
    try:
        kubectl = tool("kubectl") if keep else None
        with Sandbox() as sandbox:
            terminal.say("Starting etcd, kube-apiserver, Prometheus and Berth on 127.0.0.1...")
            stage = Stage(sandbox)
            for act in show.ACTS:
                act(stage)
            if kubectl:
                _keep(stage, str(kubectl))
    except (SandboxError, ApiError) as error:
        raise click.ClickException(str(error)) from error
    except KeyboardInterrupt:
        terminal.say(["", "Stopped. Nothing is left running."])
        sys.exit(_INTERRUPTED)


def _interrupt(_number: int, _frame: FrameType | None) -> None:
    for number in _STOP_SIGNALS:  # A second Ctrl-C must not cut the clean-up short.
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def _keep(stage: Stage, kubectl: str) -> None:
    berth = [sys.executable, "-m", "berth"]
    terminal.heading("Still running. Press Ctrl-C to stop. In another terminal, try:")
    for words in (
        [kubectl, "get", "pods", "-n", "demo", "-o", "wide"],
        [*berth, "status", "--scorer-url", stage.scorer.url],
        [*berth, "explain", "api", "-n", "demo", "--scorer-url", stage.scorer.url],
        [*berth, "check", "--config", str(stage.scorer_config_file)],
    ):
        terminal.say(f"  {shlex.join([*words, '--kubeconfig', str(stage.plane.kubeconfig)])}")
    terminal.say(f"The scorer's page is at {stage.scorer.url}/")
    signal.pause()
