"""Looking for each exporter's series, and writing a query that counts each of them once."""

import json
import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from berth.init.exporters import HEAT, POWER, Exporter, Scope, Signal
from scoring.model.fleet import Fleet
from scoring.model.series import Series, host_of

Query = Callable[[str], list[Series]]

# Where it is not known which names the nodes, the first that is there is taken.
_NODE_LABELS = (
    *("node", "node_name", "nodename", "kubernetes_node"),
    *("Hostname", "hostname", "exported_instance", "instance"),
)
_LABELS_THAT_BERTH_READS = ("node", "instance")
_RANGE = "2m"
# A chip that reads past these is broken, and would win every `max`.
_MOST_WATTS = 50_000.0
_MOST_DEGREES = 125.0


class Found(NamedTuple):
    by_meter: str
    """A query with one series for each node, or each part of one."""
    node_label: str
    values: list[float]
    meters: set[str]
    nodes: set[str]
    """Those of the cluster's that it names."""


class PowerSource(NamedTuple):
    exporter: Exporter
    query: str
    watts: float
    meters: int
    nodes: set[str]
    pod_query: str | None


class Survey:
    def __init__(self, query: Query, fleet: Fleet) -> None:
        self._query = query
        self._fleet = fleet

    def power_sources(self) -> list[PowerSource]:
        """One that reads 0 everywhere measures nothing."""
        sources = filter(None, map(self._power_source, POWER))
        return [each for each in sources if each.watts > 0]

    def heat(self) -> Found | None:
        return next(filter(None, (self._find(each, _MOST_DEGREES) for each in HEAT)), None)

    def _power_source(self, exporter: Exporter) -> PowerSource | None:
        terms = []
        watts = 0.0
        first = None
        for signal in exporter.signals:
            found = self._find(signal, _MOST_WATTS * signal.in_a_watt)
            if found is None:
                break
            first = first or found
            scale = "" if signal.in_a_watt == 1 else f" / {signal.in_a_watt:.0f}"
            terms.append(f"sum({_naming_its_node(found)}){scale}")
            watts += sum(found.values) / signal.in_a_watt
        if first is None:
            return None
        return PowerSource(
            exporter=exporter,
            query=" + ".join(terms),
            watts=watts,
            meters=len(first.meters),
            nodes=first.nodes,
            pod_query=self._pod_query(exporter),
        )

    def _find(self, signal: Signal, most: float) -> Found | None:
        kept = ", ".join((*_NODE_LABELS, *signal.part_labels, "chip"))
        series = self._query(f"max by ({kept}) ({_values_now(signal)})")
        broken = {each.labels.get("chip") for each in series if each.value > most} - {None}
        series = [
            each
            for each in series
            if each.labels.get("chip") not in broken and 0 <= each.value <= most
        ]
        node_label = self._node_label(series)
        if node_label is None:
            return None

        # `max` counts a series once, however many jobs scrape it or pods share it.
        labels = [node_label, *_first_present(signal.part_labels, series)]
        values: dict[tuple[str, ...], float] = {}
        for each in series:
            key = tuple(each.labels.get(label, "") for label in labels)
            values[key] = max(each.value, values.get(key, -math.inf))
        sound = _without_chips(signal, sorted(filter(None, broken)))
        return Found(
            by_meter=f"max by ({', '.join(labels)}) ({_values(sound)})",
            node_label=node_label,
            values=list(values.values()),
            meters={key[0] for key in values},
            nodes=self._nodes_named(series, node_label),
        )

    def _node_label(self, series: Sequence[Series]) -> str | None:
        """A proxy's series all have its own node, so the most telling label wins."""
        present = [label for label in _NODE_LABELS if any(label in it.labels for it in series)]

        def merit(label: str) -> tuple[int, int]:
            hosts = {host_of(each.labels.get(label, "")) for each in series}
            named = len(self._nodes_named(series, label))
            return (named if len(hosts) > 1 or len(series) == 1 else 0), len(hosts)

        return max(present, key=merit, default=None)

    def _nodes_named(self, series: Sequence[Series], label: str) -> set[str]:
        nodes = (self._fleet.node_named(host_of(each.labels.get(label, ""))) for each in series)
        return {node.name for node in nodes if node}

    def _pod_query(self, exporter: Exporter) -> str | None:
        signal = exporter.by_pod
        if signal is None:
            return None
        kept = ", ".join(("pod", "exported_pod", *signal.part_labels))
        series = self._query(f"max by ({kept}) ({_selector(signal)})")
        if not series:
            return None
        parts = _first_present(signal.part_labels, series)
        if exporter.scope is Scope.GPU:
            return _gpus_by_pod(signal, parts, series)
        pod = ["container_namespace" if signal.is_a_counter else "pod_namespace", "pod_name"]
        if signal.is_a_counter:
            parts = ["container_name", "mode"]
        each_once = f"max by ({', '.join([*pod, *parts])}) ({_values(signal)})"
        return f"sum by ({', '.join(pod)}) ({each_once})"


def _gpus_by_pod(signal: Signal, device: list[str], series: Sequence[Series]) -> str | None:
    """Each pod on a shared GPU is reported all of its watts, so those are split between them."""
    pods = {each.labels["pod"] for each in series if "pod" in each.labels}
    has_exported = any("exported_pod" in each.labels for each in series)
    if not (device and (pods or has_exported)):
        return None
    # Where Prometheus puts the exporter's own pod in `pod`, it renames the measured one.
    is_renamed = has_exported or all("exporter" in name for name in pods)
    prefix = "exported_" if is_renamed else ""
    pod = f"{prefix}namespace, {prefix}pod"
    in_use = signal._replace(matcher=f'{prefix}pod!="", {prefix}pod!~".*exporter.*"')
    [gpu] = device
    each_once = f"max by ({gpu}, {pod}) ({_values(in_use)})"
    return f"sum by ({pod}) ({each_once} / on ({gpu}) group_left count by ({gpu}) ({each_once}))"


def _naming_its_node(found: Found) -> str:
    if found.node_label in _LABELS_THAT_BERTH_READS:
        return found.by_meter
    return f'label_replace({found.by_meter}, "node", "$1", "{found.node_label}", "(.*)")'


def _first_present(labels: Sequence[str], series: Sequence[Series]) -> list[str]:
    return [label for label in labels if any(label in each.labels for each in series)][:1]


def _without_chips(signal: Signal, chips: list[str]) -> Signal:
    if not chips:
        return signal
    pattern = json.dumps("|".join(map(re.escape, chips)))
    return signal._replace(matcher=", ".join(filter(None, [signal.matcher, f"chip!~{pattern}"])))


def _selector(signal: Signal) -> str:
    return f"{signal.name}{{{signal.matcher}}}" if signal.matcher else signal.name


def _values(signal: Signal) -> str:
    return f"rate({_selector(signal)}[{_RANGE}])" if signal.is_a_counter else _selector(signal)


def _values_now(signal: Signal) -> str:
    """Unlike `rate`, `irate` does not read low for an exporter that has just been installed."""
    return f"irate({_selector(signal)}[{_RANGE}])" if signal.is_a_counter else _selector(signal)
