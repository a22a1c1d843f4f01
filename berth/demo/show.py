"""The demo's acts. All that they print is read back from the cluster and the scorer."""

import json

from berth import terminal
from berth.demo import scenario
from berth.demo.stage import Stage
from kube.annotations import DECISION, THROTTLE, is_berths
from kube.objects import Json, annotations_of, condition, dig
from webhook.rules.summary import additions


def show_fleet(stage: Stage) -> None:
    ranking = stage.ranking()
    entries = {entry["name"]: entry for entry in (*ranking["nodes"], *ranking["rejected"])}
    rows = []
    for machine in scenario.FLEET:
        entry = entries[machine.name]
        cpu, temperature = (entry["metrics"][name]["measured"] for name in ("cpu", "temperature"))
        verdict = f"refused: {entry['reason']}" if "reason" in entry else f"{entry['score']:.0f}"
        readings = f"{cpu:.0f}%", f"{temperature:.0f} C"
        rows.append([machine.name, machine.site, machine.role, *readings, verdict])
    terminal.heading("The fleet (Node objects, with simulated metrics)")
    terminal.table(["Node", "Site", "Role", "CPU", "Temperature", "Score"], rows)


def show_placements(stage: Stage) -> None:
    rows = [_placement_row(sent, stage.place(sent)) for sent in scenario.PODS]
    terminal.heading('Pods, in a namespace whose default is happyedge.io/schedule: "true"')
    terminal.table(["Pod", "Asked for", "Injected", "Node", "Score"], rows, lines=True)


def show_denial(stage: Stage) -> None:
    terminal.heading(f"A pod with {_asked_for(scenario.MISSPELT_POD)[0]} is denied")
    terminal.say(stage.denial_of(scenario.MISSPELT_POD))


def show_burst(stage: Stage) -> None:
    count = scenario.BURST_SIZE
    budget = scenario.POWER_BUDGET
    terminal.heading(
        f"A burst of {count} one-core pods, against {budget} W in all and each site's supply"
    )
    pods = stage.burst()
    held = [pod for pod in pods if not pod["spec"].get("nodeName")]
    budgets = stage.ranking()["clusterMetrics"]
    rows = [
        [name, f"{site['measured']:.0f} W", f"{site['tolerance']:.0f} W"]
        for name, site in budgets["feed"]["sites"].items()
    ]
    terminal.table(["Site", "Draws", "Supply"], rows)
    power = budgets["power"]["measured"]
    terminal.say(f"{len(pods) - len(held)} are running, and the fleet draws {power:.0f} W.")
    learnt = stage.learnt_watts_per_core()
    terminal.say(
        f"That budget has impact: auto. Berth has learnt {learnt['likely']:.0f} W a core, "
        f"and charges {learnt['cautious']:.0f} W."
    )
    if held:
        terminal.say(f"{len(held)} wait: {dig(condition(held[0], 'PodScheduled'), 'message')}")


def show_cloud(stage: Stage) -> None:
    terminal.heading("A cloud passes over the solar site, whose budget has onBreach: evict")
    rows: list[list[terminal.Cell]] = []
    for sky, supply in scenario.SKIES:
        site = stage.settled_under(supply)
        slowed = [f"{name} to {cores:.2f} cores" for name, cores in stage.throttled().items()]
        rows.append([sky, f"{site['tolerance']:.0f} W", f"{site['measured']:.0f} W", slowed])
    terminal.table(["Sky", "Supply", "Draws", "Throttled"], rows)
    terminal.say(f"The burst's pods have {THROTTLE}, so they are slowed in place and restored.")
    terminal.say(f"{len(stage.evictions())} pods were evicted.")


ACTS = (show_fleet, show_placements, show_denial, show_burst, show_cloud)


def _placement_row(sent: Json, bound: Json) -> list[terminal.Cell]:
    injected = additions(sent, bound)
    decision = json.loads(annotations_of(bound)[DECISION])
    name = bound["metadata"]["name"]
    node = bound["spec"]["nodeName"]
    return [name, _asked_for(bound), injected, node, f"{decision['score']:.0f}"]


def _asked_for(pod: Json) -> list[str]:
    return [f"{key}: {text}" for key, text in annotations_of(pod).items() if is_berths(key)]
