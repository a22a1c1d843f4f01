"""The manual's pictures, each drawn from runs of the simulation."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from bench.placement.hardware import SUN_SECONDS, Traits
from bench.placement.policies import LEAST_ALLOCATED, POLICIES, WITH_HISTORY
from bench.placement.scenarios import FIRST_ARRIVAL, WORST_TEMPERATURE, Scenario
from bench.placement.simulation import Simulation
from bench.placement.throttling import ThrottlingSimulation
from bench.units import MINUTE

# Shares of the clear sky's supply above idle, every SUN_SECONDS.
_ONE_CLOUD = np.array([1, 1, 1, 0.35, 0.35, 1, 1, 1])
_BURST_AND_CLOUD = Scenario(
    "cloud",
    pods=2000,
    horizon=SUN_SECONDS * (len(_ONE_CLOUD) - 1),
    budget_share=0.3,
    sky="gradual",
    lives=(1800, 5400),
)
_SHEDDING = WITH_HISTORY._replace(has_limits=False, breach_for="2m")

_BLUE = "#2f7fd1"
_ORANGE = "#d9731a"
# Heights, as shares of the lowest power drawn.
_NOTES_AT = 0.88
_AXIS_AT = 0.8


def draw(scenario: Scenario, seed: int, path: Path) -> None:
    """Power and the hottest node over time, for each policy."""
    figure = Figure(figsize=(16, 5), layout="constrained")
    figure.suptitle(
        f"SIMULATED: scenario “{scenario.name}”, seed {seed}. Dashed lines are the limits."
    )
    axes = figure.subplots(2, len(POLICIES), sharex=True, sharey="row")
    for (power, heat), policy in zip(axes.T, POLICIES, strict=True):
        simulation = Simulation(scenario, policy, seed)
        _, trace = simulation.run()
        power.set_title(policy.name.replace("`", "").replace(", ", ",\n"), fontsize=10)
        heat.set_xlabel("minutes")
        for chart, values, limit, colour in (
            (power, trace.watts, simulation.world.budget, _BLUE),
            (heat, trace.hottest, WORST_TEMPERATURE, _ORANGE),
        ):
            chart.plot(trace.seconds / MINUTE, values, color=colour)
            if limit:
                chart.axhline(limit, color="black", linestyle="--", linewidth=0.8)
    axes[0, 0].set_ylabel("fleet power (W)")
    axes[1, 0].set_ylabel("hottest node (°C)")
    figure.savefig(path, dpi=90)


def draw_cloud(traits: Traits, seed: int, path: Path) -> None:
    """One fleet, burst and cloud: under kube-scheduler's policy, and under Berth."""
    scenario = replace(_BURST_AND_CLOUD, traits=replace(traits, skies=(_ONE_CLOUD,)))
    _, plain = Simulation(scenario, LEAST_ALLOCATED, seed).run()
    shedding = ThrottlingSimulation(scenario, _SHEDDING, seed)
    _, held = shedding.run()
    minutes = held.seconds / MINUTE

    figure = Figure(figsize=(9, 3.2), layout="constrained")
    chart = figure.subplots()
    for name, trace, thrown_away, colour in (
        ("kube-scheduler (least allocated)", plain, 0.0, _ORANGE),
        ("Berth", held, shedding.hours_thrown_away, _BLUE),
    ):
        label = f"{name}: {trace.work[-1] - thrown_away:.0f} core-hours of work"
        chart.plot(minutes, trace.watts, color=colour, label=label)
        is_over = trace.watts > trace.budget
        chart.fill_between(minutes, trace.budget, trace.watts, is_over, color=colour, alpha=0.15)
    chart.plot(minutes, held.budget, "k--", linewidth=1, label="budget")

    cloud = minutes[held.budget == held.budget.min()].mean()
    under_the_lines = _NOTES_AT * held.watts.min()
    chart.text(FIRST_ARRIVAL / MINUTE, under_the_lines, f"↑ {scenario.pods:,} pods arrive")
    chart.text(cloud, under_the_lines, "↑ a cloud cuts the solar supply", ha="center")
    chart.set(xlabel="minutes (simulated)", ylabel="fleet power (W)", xlim=(0, minutes[-1]))
    chart.set_ylim(bottom=_AXIS_AT * held.watts.min())
    chart.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize=9)
    figure.savefig(path, dpi=110)
