"""Power and the hottest node over time, for each policy."""

from pathlib import Path

from matplotlib.figure import Figure

from bench.placement.policies import POLICIES
from bench.placement.scenarios import WORST_TEMPERATURE, Scenario
from bench.placement.simulation import Simulation


def draw(scenario: Scenario, seed: int, path: Path) -> None:
    figure = Figure(figsize=(16, 5), layout="constrained")
    figure.suptitle(
        f"SIMULATED: scenario “{scenario.name}”, seed {seed}. Dashed lines are the limits."
    )
    axes = figure.subplots(2, len(POLICIES), sharex=True, sharey="row")
    for (power, heat), policy in zip(axes.T, POLICIES, strict=True):
        _, trace = (simulation := Simulation(scenario, policy, seed)).run()
        power.set_title(policy.name.replace("`", "").replace(", ", ",\n"), fontsize=10)
        heat.set_xlabel("minutes")
        for chart, values, limit, colour in (
            (power, trace.watts, simulation.world.budget, "#2f7fd1"),
            (heat, trace.hottest, WORST_TEMPERATURE, "#d9731a"),
        ):
            chart.plot(trace.seconds / 60, values, color=colour)
            if limit:
                chart.axhline(limit, color="black", linestyle="--", linewidth=0.8)
    axes[0, 0].set_ylabel("fleet power (W)")
    axes[1, 0].set_ylabel("hottest node (°C)")
    figure.savefig(path, dpi=90)
