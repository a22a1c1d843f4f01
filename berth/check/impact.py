"""Findings on impact: what history teaches, as YAML to paste, and where the config differs."""

import math
from collections.abc import Iterator

import numpy as np
import yaml

from berth.check.findings import Finding, counted
from kube.objects import Json
from scoring.config.schema import Args
from scoring.learning.charges import Learnt
from scoring.learning.estimator import Estimator, is_plausible
from scoring.learning.report import impact_report
from scoring.server.learning import read_history
from scoring.server.state import State

# Of the learnt figure. A configured one that is further from it is remarked on.
_FAR_OFF = 0.3


def impact_findings(state: State, now: float) -> Iterator[Finding]:
    """What history teaches stays in the state."""
    args = state.config.args
    if not (args.in_flight.window and args.sources() and state.view.fleet.nodes):
        return
    for name, query in args.in_flight.usage.items():
        result = state.result(query)
        if not result.good:
            why = f"failed: {result.error}" if result.error else "returned nothing."
            yield Finding("problem", f"inFlight.usage.{name}", f"The query {why}")
    usage = state.measurer.usage(now)
    for at in np.flatnonzero((np.isfinite(usage) & ~is_plausible(usage, state.view)).any(axis=1)):
        text = (
            f"It gives up to {np.nanmax(usage[at]):g}, which is more than a node has, or below 0."
        )
        remedy = "Such values are ignored. Give cores, GiB or devices."
        yield Finding("note", f"inFlight.usage.{state.view.resources[at]}", f"{text} {remedy}")
    estimator = Estimator(state.view)
    history = read_history(estimator, state.copy(), now)
    state.learnt = Learnt(estimator.knowledge)
    yield Finding(
        "ok" if history.is_read else "note", "learnt impact", f"History was {history.text}."
    )
    report = impact_report(state.view, estimator.knowledge)
    to_paste: Json = {}
    for section in ("metrics", "clusterMetrics"):
        for name, by_class in report[section].items():
            for hardware_class, entry in by_class.items():
                yield from _of_a_class(f"{section}.{name} on {hardware_class}", entry)
                _add_to(to_paste, _path_to(args, section, name, entry["group"]), entry)
    if to_paste:
        text = yaml.safe_dump(
            to_paste, default_flow_style=None, sort_keys=False, allow_unicode=True
        )
        yield Finding(
            "ok",
            "to paste",
            "The sure figures, the largest where hardware classes share a key:",
            ["", *text.split("\n")],
        )


def _of_a_class(subject: str, entry: Json) -> Iterator[Finding]:
    if not entry["observations"]:
        return
    figures = entry["perRequest"]
    parts = [f"{name} {_figure(each)}" for name, each in figures.items()]
    basis = f"{entry['observations']} observations of {counted(entry['nodes'], 'node')}"
    yield Finding(
        "ok", subject, f"{'; '.join(parts)}. It lags {entry['lagSeconds']:g}s. From {basis}."
    )
    for name, each in figures.items():
        configured = each["configured"]
        learnt = each["likely"]
        is_comparable = each["sure"] and configured is not None
        if is_comparable and abs(configured - learnt) > _FAR_OFF * abs(learnt):
            remedy = "Correct it, or set impact: auto."
            yield Finding(
                "note",
                subject,
                f"Its {name} is set to {configured:.3g}, but is {learnt:.3g} in history. {remedy}",
            )


def _figure(each: Json) -> str:
    doubt = "" if each["sure"] else ", unsure"
    return f"{each['likely']:.3g} (at most {each['cautious']:.3g}{doubt})"


def _path_to(args: Args, section: str, name: str, group: str | None) -> list[str]:
    if section == "clusterMetrics":
        return [section, name, "impact", *(("groups", group) if group else ())]
    is_the_groups = group and name in args.groups.get(group, ())
    return [*(("groups", str(group)) if is_the_groups else (section,)), name, "impact"]


def _add_to(config: Json, path: list[str], entry: Json) -> None:
    sure = {name: each["cautious"] for name, each in entry["perRequest"].items() if each["sure"]}
    if not any(sure.values()):
        return
    for key in path:
        config = config.setdefault(key, {})
    amounts = config.setdefault("perRequest", {})
    for name, amount in sure.items():
        amounts[name] = max(amounts.get(name, 0), float(f"{amount:.3g}"), key=abs)
    window = max(int(config.get("window", "0s")[:-1]), math.ceil(entry["windowSeconds"]))
    config["window"] = f"{window}s"
