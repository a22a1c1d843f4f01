"""The config that `berth init` prints, with its comments."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from urllib.parse import urlsplit

import yaml

from berth.chart import scorer_defaults
from berth.check.findings import listed
from berth.init.choice import watts_of
from berth.init.exporters import TO_INSTALL
from berth.init.survey import Found, PowerSource
from runtime.errors import one_line
from scoring.model.wording import words_for_amount

_WIDTH = 96
_INDENT = "  "
_DIGITS = 3
_ALL_DIGITS = 15
# With no budget given, there is room for as much again as is drawn now.
_ROOM_TO_GROW = 2
_IDEAL_DEGREES = 30
_WORST_DEGREES = 85
_LOOPBACK = ("127.0.0.1", "localhost", "::1")


class Draft(NamedTuple):
    url: str
    watts: float | None
    """The budget that was asked for."""
    chosen: Sequence[PowerSource]
    passed_over: Sequence[PowerSource]
    heat: Found | None
    nodes: set[str] | None
    """None where the cluster cannot be read."""


def as_config(draft: Draft) -> str:
    return _text([*_key("prometheusURL", draft.url), *_power(draft), *_heat(draft, {})])


def as_values(draft: Draft) -> str:
    url = _key("prometheusURL", draft.url)
    if urlsplit(draft.url).hostname in _LOOPBACK:
        url = _comment("Set prometheusURL to Prometheus' address in the cluster.")
    config = [*_power(draft), *_heat(draft, scorer_defaults()["metrics"])]
    return _text([*url, "scorer:", *_indented(["config:", *_indented(config)])])


def _power(draft: Draft) -> list[str]:
    if not draft.chosen:
        return _comment(f"There is no budget, as no power meter was found. {TO_INSTALL}")
    lines = [line for each in draft.chosen for line in _about(each, draft.nodes)]
    for each in draft.passed_over:
        lines += _comment(f"Not added, as it sees less or the same: {_reading(each)}.")
    lines += _key("query", " + ".join(each.query for each in draft.chosen))
    lines += _pod_query(draft)
    lines += ["unit: W", *_tolerance(draft)]
    return ["clusterMetrics:", *_indented(["power:", *_indented(lines)])]


def _reading(source: PowerSource) -> str:
    return f"{source.exporter.title}, at {words_for_amount(source.watts, 'W', _DIGITS)}"


def _about(source: PowerSource, nodes: set[str] | None) -> Iterator[str]:
    yield from _comment(f"{_reading(source)} now. It leaves out {source.exporter.leaves_out}.")
    if nodes and not source.nodes:
        yield from _comment(
            f"Its meters name no node: there are {source.meters}, for {len(nodes)} nodes. "
            "Check that they are this cluster's, and all of them."
        )
    else:
        yield from _missed(source.nodes, nodes)


def _missed(named: set[str], nodes: set[str] | None) -> list[str]:
    if nodes is None:
        return _comment("The cluster's nodes could not be listed, so some may be missed.")
    return _comment(f"It misses {listed(sorted(nodes - named))}.")


def _pod_query(draft: Draft) -> list[str]:
    """It replaces all that a pod is charged, so it must see all that the query does."""
    first, *others = draft.chosen
    if first.pod_query and not others:
        return _key("podQuery", first.pod_query)
    partial = next((it for it in (*draft.chosen, *draft.passed_over) if it.pod_query), None)
    if partial is None:
        return []
    why = f"Pods' watts by {partial.exporter.title}. Use this only if pods draw little else:"
    return [*_comment(why), *(f"# {line}" for line in _key("podQuery", partial.pod_query))]


def _tolerance(draft: Draft) -> list[str]:
    drawn = watts_of(draft.chosen)
    if draft.watts is None:
        guess = words_for_amount(math.ceil(_ROOM_TO_GROW * drawn), "W", _DIGITS)
        remark = "A placeholder, twice the present draw. Put in what your supply allows."
        return [*_comment(remark), *_key("tolerance", guess)]
    remark = "More than this is drawn now, so new pods will wait."
    tolerance = _key("tolerance", words_for_amount(draft.watts, "W", _ALL_DIGITS))
    return [*_comment(remark), *tolerance] if drawn > draft.watts else tolerance


def _heat(draft: Draft, beside: dict[str, object]) -> list[str]:
    """The chart takes `metrics` as a whole, so its own are repeated beside this one."""
    heat = draft.heat
    if heat is None:
        return _comment("There is no heat limit, as node-exporter reports no temperature.")
    hottest = words_for_amount(max(heat.values), "°C", _DIGITS)
    lines = [
        *_comment(f"Each node's hottest sensor, at {hottest} at most now."),
        *_missed(heat.nodes, draft.nodes),
        *_key("query", heat.by_meter),
        *_key("nodeLabel", heat.node_label),
        "unit: °C",
        f"ideal: {_IDEAL_DEGREES}",
        *_comment("A node past this gets no pods. Check it against your hardware's rating."),
        f"worst: {_WORST_DEGREES}",
        "weight: 1",
    ]
    if draft.nodes is None or draft.nodes - heat.nodes:
        lines += [*_comment("A node with no sensor is still used, last."), "onMissing: rankLast"]
    others = [line for name, metric in beside.items() for line in _key(name, metric)]
    return ["metrics:", *_indented(["heat:", *_indented(lines), *others])]


def _key(name: str, value: object) -> list[str]:
    text = yaml.safe_dump({name: value}, width=math.inf, allow_unicode=True, sort_keys=False)
    return text.splitlines()


def _comment(text: str) -> list[str]:
    lines = textwrap.wrap(one_line(text), _WIDTH, break_on_hyphens=False)
    return [f"# {line}" for line in lines]


def _indented(lines: Sequence[str]) -> list[str]:
    return [_INDENT + line for line in lines]


def _text(lines: Sequence[str]) -> str:
    return "\n".join(lines) + "\n"
