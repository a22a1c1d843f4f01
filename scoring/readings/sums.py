"""Following the parts of a query's sums, and finding their flaws.

A part that has vanished, or cannot be believed, is *held*: it is taken to be what it last was.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from scoring.config.promql import Shape
from scoring.model.series import Series
from scoring.readings.ages import Age
from scoring.readings.doubles import doubles_among
from scoring.readings.expectations import Expectation
from scoring.readings.faults import Kind
from scoring.readings.measured_pods import MeasuredPods
from scoring.readings.meters import Meter, Outputs, Scene
from scoring.readings.parts import Flaw, Part
from scoring.readings.rhythm import Rhythm
from scoring.readings.vanished import Survivors, not_replaced
from scoring.readings.witnesses import Witnesses
from scoring.readings.zeros import Zeros

# A machine's meter that alone passes the whole tolerance cannot be this many times its own highest.
_MOST_OVER_ITS_HIGHEST = 20.0


class Bounds(NamedTuple):
    """In the result's unit."""

    scale: float
    ceiling: float


class Sums:
    def __init__(self, shape: Shape) -> None:
        self._operands = shape.operands
        self._fades_over = shape.averages_over
        self._known: dict[frozenset[tuple[str, str]], Part] = {}
        self._zeros = Zeros()
        self._measured_pods = MeasuredPods()
        self._has_begun = False
        self._has_recalled = False

    @property
    def is_by_pod(self) -> bool:
        return self._measured_pods.is_by_pod

    @property
    def parts(self) -> Iterator[Part]:
        return iter(self._known.values())

    def observe(
        self,
        witnesses: Witnesses,
        scene: Scene,
        expected: Expectation,
        *,
        bounds: Bounds,
        old: Sequence[Age],
    ) -> list[Flaw]:
        if witnesses.parts is None:
            return []
        present = [self._meet(each, scene, expected) for each in witnesses.parts]
        _place_by_their_samples(present, witnesses.stamps or (), scene, expected)
        self._has_begun = True
        self._measured_pods.find_among(present, scene)
        if witnesses.earlier_parts and not self._has_recalled:
            self._recall(witnesses, present, scene, expected)
            self._has_recalled = True

        dark = self._zeros.dark_among(present, scene) if expected.is_never_zero else set()
        impossible = [it for it in present if it in dark or not _could_be(it, expected, bounds)]
        left_out = set(impossible)
        possible = [part for part in present if part not in left_out]
        oldest_of = {age.meter.origin: age for age in sorted(old, key=lambda each: -each.since)}
        flaws = [*doubles_among(possible, scene)]
        for part in possible:
            age = None if part.is_of_an_ended_pod(scene) else oldest_of.get(part.meter.origin)
            flaws += self._weigh(part, age, scene)
        flaws += _held_for(impossible, possible)
        return [*flaws, *self._vanished(present, scene)]

    def _meet(self, series: Series, scene: Scene, expected: Expectation) -> Part:
        key = frozenset(series.labels.items())
        part = self._known.get(key)
        if part is None:
            part = self._new_part(series, scene, expected, at=scene.now)
            part.is_newcomer = self._has_begun
            self._known[key] = part
        elif part.meter.node is None:  # A series may come before its node does.
            part.meter = scene.meter_of(series.labels, expected.node_label)
        part.value = series.value
        return part

    def _new_part(self, series: Series, scene: Scene, expected: Expectation, at: float) -> Part:
        meter = scene.meter_of(series.labels, expected.node_label)
        return Part(
            labels=series.labels,
            meter=meter,
            operand=self._operands[meter.position],
            value=series.value,
            rhythm=Rhythm(series.value, changed_at=at),
            seen_at=at,
            appeared_at=at,
        )

    def _recall(
        self, witnesses: Witnesses, present: list[Part], scene: Scene, expected: Expectation
    ) -> None:
        """Take up the parts from before Berth began to look, as if it had seen them move or go."""
        clock_offset = witnesses.evaluated_at - scene.now
        earlier = sorted(witnesses.earlier_parts, key=lambda each: each.last_seen)
        began = min(each.first_seen for each in earlier)
        for each in present:
            each.is_newcomer = True

        gone: dict[tuple[Meter, str], Part] = {}
        fallen: dict[Part, float] = {}
        for labels, value, first_seen, last_seen, changes, last_above_0 in earlier:
            part = self._known.get(frozenset(labels.items()))
            if part is None and expected.could_be(value):
                part = self._new_part(Series(labels, value), scene, expected, at=scene.now)
                part.believe(last_seen - clock_offset, fades_over=0)
                gone[part.meter, part.target(scene)] = part
            elif part and part.value == 0 and last_above_0 > 0 and not part.believed > 0:
                fallen[part] = last_above_0
            if part:
                part.appeared_at = first_seen - clock_offset
                part.is_newcomer = first_seen > began
                windows = (last_seen - first_seen) / scene.window
                part.rhythm = part.rhythm.recalling(
                    changes=changes, windows=windows, window=scene.window
                )

        self._zeros.recall(fallen, scene, meters=len(present))
        recalled = sorted(gone.values(), key=lambda each: each.seen_at)
        missed = [*not_replaced(_not_of_deleted_nodes(recalled, present))]
        self._known |= {frozenset(part.labels.items()): part for part in missed}
        self._measured_pods.find_among(missed, scene)

    def _weigh(self, part: Part, age: Age | None, scene: Scene) -> Iterator[Flaw]:
        """For a value that could be true."""
        if age and age.is_overdue and part.meter.origin:
            if math.isnan(part.believed):
                part.believe(age.since, fades_over=0)
            part.seen_at = min(part.seen_at, age.since)
            yield part.flaw(Kind.OLD, counted=part.value, held=max(part.last, part.value))
            return
        # A range may have begun to fade a poll or two before its samples were seen to be overdue.
        fades_over = self._fades_over + scene.window if self._fades_over else 0.0
        sampled_at = age.since if age else scene.now
        part.believe(sampled_at, fades_over)
        part.rhythm = part.rhythm.after(part.value, scene.now, age=scene.now - sampled_at)
        if not part.follows and part.rhythm.is_stuck(scene, part.meter.node):
            part.seen_at = part.rhythm.changed_at
            yield part.flaw(Kind.STUCK, counted=part.value, held=part.value)

    def _vanished(self, present: list[Part], scene: Scene) -> Iterator[Flaw]:
        if len(present) == len(self._known):
            return
        survivors = Survivors(present, scene)
        here = set(present)
        for key, part in list(self._known.items()):
            if part in here:
                continue
            if survivors.leave_a_gap_for(part):
                yield part.flaw(Kind.SILENT, held=part.last)
            else:
                del self._known[key]


def _place_by_their_samples(
    parts: list[Part], stamps: Sequence[Series], scene: Scene, expected: Expectation
) -> None:
    """An inner `max by (UUID)` drops the node's label, which the samples behind it still have."""
    nameless = [each for each in parts if each.meter.labels and not each.meter.source]
    if not nameless:
        return
    outputs = Outputs([each.labels for each in nameless], (each.labels for each in stamps))
    if not outputs.shares_labels:
        return
    nodes = defaultdict(set)
    for labels, _ in stamps:
        for position in outputs.fed_by(labels):
            nodes[position].add(scene.meter_of(labels, expected.node_label).node)
    for position, found in nodes.items():
        if len(found) == 1:
            nameless[position].meter = nameless[position].meter._replace(node=found.pop())


def _could_be(part: Part, expected: Expectation, bounds: Bounds) -> bool:
    value = part.value
    factor = part.operand.factor
    if math.isnan(value) or (expected.is_never_zero and part.meter.node and value < 0):
        return False
    if factor is not None:
        most_of_its_own = _MOST_OVER_ITS_HIGHEST * part.highest
        has_leapt = expected.is_never_zero and 0 < most_of_its_own < abs(value)
        if abs(factor * value) > (bounds.scale if has_leapt else bounds.ceiling):
            return False
    # The bounds of a temperature are for the result's unit.
    is_in_another_unit = factor != 1 and math.isfinite(expected.highest)
    return is_in_another_unit or expected.could_be(value)


def _not_of_deleted_nodes(recalled: list[Part], present: list[Part]) -> list[Part]:
    """One that names no node of today's did once, if it is like those that do."""
    shapes = {(part.meter.position, *sorted(part.labels)) for part in present if part.meter.node}
    return [
        part
        for part in recalled
        if part.meter.node or (part.meter.position, *sorted(part.labels)) not in shapes
    ]


def _held_for(impossible: list[Part], possible: list[Part]) -> Iterator[Flaw]:
    """One that has never been believed is taken to be like the largest of the others."""
    if not impossible:
        return
    largest: dict[int, float] = {}
    for part in possible:
        largest[part.meter.position] = max(largest.get(part.meter.position, 0.0), part.value)
    for part in impossible:
        held = largest.get(part.meter.position, math.nan) if math.isnan(part.last) else part.last
        yield part.flaw(Kind.IMPOSSIBLE, counted=part.value, held=held)
