"""What is wrong with the parts of a sum. Each part is one series of an operand.

A part that has vanished, or cannot be believed, is *held*: it is taken to be what it last was. That
ends when it returns, when another series takes its place, or when its node is deleted or out of
service. A part that follows a pod is held only while that pod runs and its whole exporter is down.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from scoring.model.fleet import Series, host_of, pod_named_by
from scoring.readings.ages import Age
from scoring.readings.expectations import Expectation
from scoring.readings.faults import Fault, Kind
from scoring.readings.meters import SCRAPE_LABELS, SCRAPERS, Labels, Meter, Scene
from scoring.readings.promql import Operand, Shape
from scoring.readings.rhythm import Rhythm
from scoring.readings.witnesses import EARLIER, Witnesses

# Prometheus goes on giving an ended series for up to this long, beside the one that succeeds it.
_OVERLAP_SECONDS = 300.0
# How far back the earlier parts go, in windows.
_EARLIER_WINDOWS = 60

_Key = frozenset[tuple[str, str]]


class Flaw(NamedTuple):
    """One part that is not what it seems. Amounts are in the operand's unit."""

    labels: Labels
    node: str | None
    operand: Operand
    fault: Fault
    counted: float = 0.0
    """What the result has of it, and should not."""
    held: float = 0.0
    """What it may be in place of that. NaN where nothing says."""


@dataclass(slots=True)
class _Part:
    labels: Labels
    meter: Meter
    appeared_at: float
    """Minus infinity for one that was there from the first, or has taken another's place."""
    rhythm: Rhythm
    seen_at: float
    """The time of its last sample that was believed."""
    believed: float = math.nan
    peaks: list[tuple[float, float]] = field(default_factory=list)
    """Under a range, a dying series fades out. These are the times and values from before that."""
    follows: str | None = None
    """The pod that it comes and goes with."""

    @property
    def last(self) -> float:
        return max([self.believed, *(value for _, value in self.peaks)])

    def believe(self, value: float, at: float, fades_over: float) -> None:
        self.believed = value
        self.seen_at = at
        if fades_over:
            kept = [each for each in self.peaks if at - each[0] < fades_over and each[1] > value]
            self.peaks = [*kept, (at, value)]

    def flaw(self, operand: Operand, kind: Kind, value: float, **amounts: float) -> Flaw:
        fault = Fault(kind=kind, place=self.meter.place, value=value, since=self.seen_at)
        return Flaw(self.labels, self.meter.node, operand, fault, **amounts)


class Parts:
    def __init__(self, shape: Shape) -> None:
        self._operands = shape.operands
        self._fades_over = shape.averages_over
        self._known: dict[_Key, _Part] = {}
        self._has_begun = False
        self.is_by_pod = False
        """Whether some exporter has had series of several pods at once."""

    @property
    def labels(self) -> Iterator[Labels]:
        return (each.labels for each in self._known.values())

    def observe(
        self,
        witnesses: Witnesses,
        scene: Scene,
        expected: Expectation,
        *,
        could_be: Callable[[float, Operand], bool],
        old: Sequence[Age],
    ) -> list[Flaw]:
        if witnesses.parts is None:
            return []
        present = self._meet(witnesses.parts, scene, expected)
        if not self._has_begun:
            self._recall(witnesses.earlier_parts, present, scene, expected)
            self._has_begun = True
        self._find_pods(present, scene)

        old_on = {age.meter.node: age for age in sorted(old, key=lambda each: -each.since)}
        dark = _dark_nodes(present, scene) if expected.is_never_zero else set()
        flaws = list(self._doubled(present, scene))
        for part, value in present:
            operand = self._operands[part.meter.position]
            age = None if self.is_by_pod else old_on.get(part.meter.node)
            if (part.meter.position, part.meter.node) in dark:
                held = 0.0 if math.isnan(part.last) else part.last
                flaws.append(part.flaw(operand, Kind.IMPOSSIBLE, value, held=held))
            elif not could_be(value, operand):
                flaws.append(
                    part.flaw(operand, Kind.IMPOSSIBLE, value, counted=value, held=part.last)
                )
            else:
                flaws += self._weigh(part, value, age, scene)
        return [*flaws, *self._vanished([part for part, _ in present], scene)]

    def _meet(
        self, series: Sequence[Series], scene: Scene, expected: Expectation
    ) -> list[tuple[_Part, float]]:
        present = []
        for labels, value in series:
            key = frozenset(labels.items())
            part = self._known.get(key)
            if part is None:
                part = _Part(
                    labels=labels,
                    meter=scene.meter_of(labels, expected.node_label),
                    appeared_at=scene.now if self._has_begun else -math.inf,
                    rhythm=Rhythm(value, changed_at=scene.now),
                    seen_at=scene.now,
                )
                self._known[key] = part
            elif part.meter.node is None:  # A series may come before its node does.
                part.meter = scene.meter_of(labels, expected.node_label)
            present.append((part, value))
        return present

    def _recall(
        self,
        earlier: Sequence[Series],
        present: list[tuple[_Part, float]],
        scene: Scene,
        expected: Expectation,
    ) -> None:
        """Only nodes that are wholly silent. Anything else may since have been replaced."""
        heard = {(part.meter.position, part.meter.node) for part, _ in present}
        recalled = {}
        for marked, value in earlier:
            labels = {key: text for key, text in marked.items() if key != EARLIER}
            meter = scene.meter_of(labels, expected.node_label)
            if (
                meter.node
                and (meter.position, meter.node) not in heard
                and expected.could_be(value)
            ):
                began = scene.now - _EARLIER_WINDOWS * scene.window
                rhythm = Rhythm(value, changed_at=began)
                recalled[meter] = _Part(labels, meter, -math.inf, rhythm, began, believed=value)
        self._known |= {frozenset(part.labels.items()): part for part in recalled.values()}
        self._find_pods([(part, part.believed) for part in recalled.values()], scene)

    def _find_pods(self, present: list[tuple[_Part, float]], scene: Scene) -> None:
        """A `pod` label names either what is measured, or only the exporter's own pod."""
        unsure = []
        pods_of_exporters = defaultdict(set)
        for part, _ in present:
            name = None if part.follows else pod_named_by(part.labels)
            pod = scene.bound_pod(name) if name else None
            if name is None or (pod and pod.is_daemon):
                continue
            if "exported_pod" in part.labels or (pod and pod.node == part.meter.node):
                part.follows = name
            else:
                unsure.append((part, name))
            exporter = (part.meter.node, *map(part.labels.get, ("instance", "job")))
            pods_of_exporters[exporter].add(name)
        self.is_by_pod |= any(len(pods) > 1 for pods in pods_of_exporters.values())
        for part, name in unsure:
            if self.is_by_pod or (part.meter.node is None and _is_its_own_target(part, scene)):
                part.follows = name

    def _weigh(self, part: _Part, value: float, age: Age | None, scene: Scene) -> Iterator[Flaw]:
        """For a value that could be true."""
        operand = self._operands[part.meter.position]
        if age and age.is_overdue and part.meter.node:
            part.seen_at = min(part.seen_at, age.since)
            part.believed = value if math.isnan(part.believed) else part.believed
            yield part.flaw(operand, Kind.OLD, value, counted=value, held=part.last)
            return
        # A range may have begun to fade a poll or two before its samples were seen to be overdue.
        fades_over = self._fades_over and self._fades_over + scene.window
        part.believe(value, age.since if age else scene.now, fades_over)
        part.rhythm = part.rhythm.after(value, scene.now)
        if not part.follows and part.rhythm.is_stuck(scene.now, scene.window):
            part.seen_at = part.rhythm.changed_at
            yield part.flaw(operand, Kind.STUCK, value)

    def _doubled(self, present: list[tuple[_Part, float]], scene: Scene) -> Iterator[Flaw]:
        """Of the series that two jobs scrape from one target, the highest stands."""
        if len({_scraper_of(part) for part, _ in present}) == 1:
            return
        alike = defaultdict(list)
        for part, value in present:
            own = frozenset(each for each in part.labels.items() if each[0] not in SCRAPE_LABELS)
            instance = part.labels.get("instance", "")
            target = scene.fleet.node_named(host_of(instance))
            key = (part.meter, target.name if target else instance, own if part.follows else None)
            alike[key].append((part, value))
        for group in alike.values():
            [(first, _), *others] = sorted(group, key=lambda each: -each[1])
            operand = self._operands[first.meter.position]
            # Any other factor may be the query's own way to count them once.
            if operand.is_summed and operand.factor and math.log10(abs(operand.factor)) % 1 == 0:
                for part, value in others:
                    if _scraper_of(part) != _scraper_of(first):
                        yield part.flaw(operand, Kind.DOUBLED, value, counted=value)

    def _vanished(self, present: list[_Part], scene: Scene) -> Iterator[Flaw]:
        if len(present) == len(self._known):
            return
        here = set(map(id, present))
        meters = {part.meter for part in present}
        exporters = {_exporter_of(part.meter) for part in present}
        newcomers = defaultdict(list)
        for part in present:
            if math.isfinite(part.appeared_at):
                newcomers[_seat_of(part.meter)].append(part)

        for key, part in list(self._known.items()):
            if id(part) in here:
                continue
            operand = self._operands[part.meter.position]
            if part.follows:
                is_down = _exporter_of(part.meter) not in exporters
                is_held = is_down and scene.bound_pod(part.follows) is not None
            else:
                is_replaced = _takes_its_place(newcomers[_seat_of(part.meter)], part)
                is_held = not (is_replaced or part.meter in meters)
            if (
                is_held
                and operand.is_summed
                and _may_draw(part, scene)
                and math.isfinite(part.last)
            ):
                yield part.flaw(operand, Kind.SILENT, part.last, held=part.last)
            else:
                del self._known[key]


def _scraper_of(part: _Part) -> tuple[str | None, ...]:
    return tuple(map(part.labels.get, SCRAPERS))


def _exporter_of(meter: Meter) -> tuple[int, str]:
    return meter.position, meter.node or meter.target


def _seat_of(meter: Meter) -> Meter:
    """What a successor has in common with it. Off the cluster's nodes only the address changes."""
    return meter._replace(labels=frozenset()) if meter.node else meter._replace(target="")


def _takes_its_place(newcomers: list[_Part], gone: _Part) -> bool:
    """Each newcomer stands in for one part."""
    for each in newcomers:
        if each.appeared_at >= gone.seen_at - _OVERLAP_SECONDS:
            each.appeared_at = -math.inf
            return True
    return False


def _is_its_own_target(part: _Part, scene: Scene) -> bool:
    """A pod that reports its own draw is scraped at an address, and a meter elsewhere by name."""
    name = pod_named_by(part.labels)
    return bool(name and scene.bound_pod(name) and not part.meter.labels)


def _may_draw(part: _Part, scene: Scene) -> bool:
    """A node that is merely not ready may."""
    if part.meter.node is None:
        return True
    node = scene.fleet.node_named(part.meter.node)
    return node is not None and not node.is_out_of_service


def _dark_nodes(present: list[tuple[_Part, float]], scene: Scene) -> set[tuple[int, str | None]]:
    """By operand: the nodes that are ready, though every one of their meters reads 0."""
    own = [(part, value) for part, value in present if part.meter.node and not part.follows]
    at_zero = {(part.meter.position, part.meter.node) for part, value in own if not value}
    at_zero -= {(part.meter.position, part.meter.node) for part, value in own if value}
    nodes = ((each, scene.fleet.node_named(each[1] or "")) for each in at_zero)
    return {each for each, node in nodes if node and node.is_ready}
