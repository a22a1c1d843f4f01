"""`python -m bench.peers`, which `make bench` runs."""

from collections.abc import Callable
from pathlib import Path

import click

from bench.peers import admission, footprint, gate, preemption, scale, scheduling, unrest
from bench.peers.measuring import WrongResultError
from bench.peers.workload import from_trace, generated
from berth.sandbox.tools import SandboxError
from runtime.errors import InputError

_NAMES = (
    "admission",
    "1000",
    "5000",
    "ceiling",
    "growth",
    "idle",
    "churn",
    "backlog",
    "nodes",
    "preemption",
    "gate",
    "scale",
)
_PODS = 3000
_SMALL_FLEET = 1000
_LARGE_FLEET = 5000
_CHURN_MINUTES = 10


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(_NAMES))
@click.option("--rounds", type=click.IntRange(1), default=3, show_default=True)
@click.option(
    "--trace", type=click.Path(path_type=Path), help="A folder with nodes.csv and pods.csv."
)
def main(names: tuple[str, ...], rounds: int, trace: Path | None) -> None:
    """Run the named benchmarks, or all. With --trace and no names, run only the trace.

    \b
    admission    the webhook beside OPA
    1000, 5000   binds on that many nodes, and again with a spread and an anti-affinity
    ceiling      Berth's bindings and events replayed, with no scheduling at all
    growth       start-up and binds beside up to 50,000 pods
    idle         a small fleet's memory and CPU
    churn        ten minutes of short pods
    backlog      6,000 pods that wait
    nodes        nodes that come and go
    preemption   500 urgent pods on full nodes
    gate         kube-scheduler with and without the gate before it
    scale        a large fleet against a tenth of it
    """

    def on_fleet(nodes: int) -> None:
        workloads = [generated(nodes, _PODS), generated(nodes, _PODS, spread=True)]
        scheduling.run(workloads, rounds, all_nodes=nodes == _LARGE_FLEET)

    benchmarks: dict[str, Callable[[], None]] = {
        "admission": lambda: admission.run(rounds),
        "1000": lambda: on_fleet(_SMALL_FLEET),
        "5000": lambda: on_fleet(_LARGE_FLEET),
        "ceiling": lambda: scheduling.run_ceiling(generated(_SMALL_FLEET, _PODS), rounds),
        "growth": lambda: footprint.run_growth(rounds),
        "backlog": lambda: unrest.run_backlog(rounds),
        "nodes": lambda: unrest.run_node_churn(rounds),
        "preemption": lambda: preemption.run(rounds),
        "gate": lambda: gate.run(rounds),
        "scale": scale.run,
        "idle": footprint.run_idle,
        "churn": lambda: footprint.run_churn(_CHURN_MINUTES),
    }
    if not names and not trace:
        names = _NAMES
    try:
        if trace:
            scheduling.run([from_trace(trace, _PODS)], rounds)
        for name in names:
            benchmarks[name]()
    except (InputError, SandboxError, WrongResultError) as error:
        raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
