"""How old the samples behind a reading are. A result bears the query's time, and not theirs.

Half a window is allowed for scraping. Past that a sample is *old*, and shows no pod that started
since. It is *overdue* once its meter has missed its usual rhythm, and then nothing rests on it.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from scoring.config.promql import Shape
from scoring.model.series import Series
from scoring.readings.meters import Labels, Meter, Outputs, Scene
from scoring.readings.rhythm import Rhythm
from scoring.readings.witnesses import Witnesses

# With no result for longer than this, Berth has not seen when samples came.
_POLLS_IN_A_LAPSE = 2


class Age(NamedTuple):
    meter: Meter
    labels: Labels
    since: float
    """The time of its newest sample, by Berth's clock."""
    is_old: bool
    is_overdue: bool


class Ages(NamedTuple):
    of_outputs: dict[int, Age]
    """By position in the result, where it is old as a whole."""
    under_sums: list[Age]
    """The old meters among those that are summed."""


class _Stamp(NamedTuple):
    labels: Labels
    rhythm: Rhythm
    since: float


class Stamps:
    def __init__(self, shape: Shape) -> None:
        self._selectors = shape.selectors
        self._known: dict[Meter, _Stamp] = {}
        self._looked_at = -math.inf

    def observe(
        self, result: Sequence[Series], witnesses: Witnesses, scene: Scene, node_label: str | None
    ) -> Ages:
        self._note(witnesses, scene, node_label)
        allowed = max(scene.window / 2, 2 * scene.poll_interval)
        if all(scene.now - each.since <= allowed for each in self._known.values()):
            return Ages(of_outputs={}, under_sums=[])

        by_selector = defaultdict(list)
        for meter, (labels, rhythm, since) in self._known.items():
            is_old = scene.now - since > allowed
            is_overdue = is_old and rhythm.is_overdue(scene.now, scene.poll_interval)
            by_selector[meter.position].append(Age(meter, labels, since, is_old, is_overdue))

        # A result is as old as the oldest of its selectors.
        of_outputs: dict[int, Age] = {}
        under_sums = []
        nodes = [scene.meter_of(each.labels, node_label).node for each in result]
        for position, ages in by_selector.items():
            for output, age in enumerate(_newest_of_each(result, nodes, ages)):
                if age.is_old and age.since <= of_outputs.get(output, age).since:
                    of_outputs[output] = age
            if self._selectors[position].is_summed:
                under_sums += [each for each in ages if each.is_old]
        return Ages(of_outputs=of_outputs, under_sums=under_sums)

    def _note(self, witnesses: Witnesses, scene: Scene, node_label: str | None) -> None:
        has_lapsed = scene.now - self._looked_at > _POLLS_IN_A_LAPSE * scene.poll_interval
        self._looked_at = scene.now
        before = self._known
        # A series that has ended still counts for as long as a range goes on answering for it.
        self._known = {
            meter: each
            for meter, each in before.items()
            if scene.now - each.since < self._selectors[meter.position].outlived_by
        }
        # Where a meter has several series, the newest comes last.
        for labels, stamp in sorted(witnesses.stamps or (), key=lambda each: each.value):
            meter = scene.meter_of(labels, node_label)
            since = scene.now - max(witnesses.evaluated_at - stamp, 0.0)
            old = before.get(meter)
            if old:
                came_at = _arrival(stamp, old.rhythm, scene.now) if has_lapsed else scene.now
                rhythm = old.rhythm.after(stamp, came_at)
            else:
                rhythm = Rhythm(stamp, changed_at=since)
            self._known[meter] = _Stamp(labels=labels, rhythm=rhythm, since=since)


def _arrival(stamp: float, last: Rhythm, now: float) -> float:
    """A sample that is first seen after a lapse is taken to have come with its usual delay.

    A Prometheus that has been down answers at first with the last samples from before that.
    """
    if stamp > last.value:
        return min(last.changed_at + stamp - last.value, now)
    return now


def _newest_of_each(
    result: Sequence[Series], nodes: list[str | None], ages: list[Age]
) -> Iterator[Age]:
    """Of the meters that have its labels, or are on its node. Without any, of them all."""
    oldest_first = sorted(ages, key=lambda each: each.since)
    outputs = Outputs([each.labels for each in result], (each.labels for each in ages))
    by_labels = {outputs.key_of(age.labels): age for age in oldest_first}
    by_node = {age.meter.node: age for age in oldest_first if age.meter.node}
    for series, node in zip(result, nodes, strict=True):
        newest = by_labels.get(outputs.key_of(series.labels), oldest_first[-1])
        yield min(newest, by_node.get(node or "", newest), key=lambda each: each.since)
