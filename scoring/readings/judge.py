"""From a query's result and its witnesses to what Berth goes by.

A reading that is in doubt is a range. Admission goes by the end that admits least, and shedding by
the other, so doubt neither opens a budget nor evicts a pod. A value that cannot be believed is NaN.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from scoring.config.promql import shape_of
from scoring.model.series import Series
from scoring.readings.ages import Ages, Stamps
from scoring.readings.by_node import values_by_node
from scoring.readings.expectations import Expectation
from scoring.readings.faults import Fault, Kind
from scoring.readings.meters import Labels, Origin, Outputs, Scene
from scoring.readings.parts import Flaw
from scoring.readings.rhythm import Rhythm
from scoring.readings.spoilt import SpoiltSums, spoils_a_sum
from scoring.readings.stillness import Source, last_to_move, sources_of
from scoring.readings.sums import Bounds, Sums
from scoring.readings.witnesses import Witnesses

# Where only a query gives the tolerance, that may be 0. Then this is the scale for each node.
_SCALE_FOR_A_NODE = 1000.0

EVERY_NODE = None


@dataclass
class Doubt:
    """About one series of a result."""

    labels: Labels
    surplus: float = 0.0
    """How far its value is from the end of its range that shedding goes by."""
    is_late: bool = False
    """Nothing may be shed for it, or learnt from it."""
    unseen_since: dict[str | None, float] = field(default_factory=dict)
    """By node, or for EVERY_NODE: it shows no pod that has started there since then."""
    silent: set[str | None] = field(default_factory=set)
    """Those of them that are not merely waiting for their next scrape."""
    still: dict[str | None, Fault] = field(default_factory=dict)
    """By the same: steady meters that stand still. That is a fault only with pods behind them."""

    def lose_sight_of(self, node: str | None, since: float, *, is_silent: bool = True) -> None:
        self.unseen_since[node] = min(since, self.unseen_since.get(node, since))
        if is_silent:
            self.silent.add(node)


class Reading(NamedTuple):
    series: Sequence[Series] = ()
    doubts: Sequence[Doubt] = ()
    faults: Sequence[Fault] = ()
    by_node: Mapping[str, float] = {}
    """Of a budget: what each node adds to it, where the nodes have meters of their own."""

    @property
    def is_old(self) -> bool:
        """In every series."""
        return 0 < len(self.series) <= sum(each.kind is Kind.OLD for each in self.faults)


class _Verdict:
    """A reading in the making."""

    def __init__(self, result: Sequence[Series]) -> None:
        self.result = result
        self.values = [each.value for each in result]
        self.faults: list[Fault] = []
        self._doubts: dict[int, Doubt] = {}

    def doubt(self, output: int) -> Doubt:
        return self._doubts.setdefault(output, Doubt(self.result[output].labels))

    def reading(self) -> Reading:
        if not (self._doubts or self.faults):
            return Reading(self.result)
        pairs = zip(self.result, self.values, strict=True)
        return Reading(
            series=[Series(each.labels, value) for each, value in pairs],
            doubts=list(self._doubts.values()),
            faults=self.faults,
        )


class Judge:
    """Of one query in one role. It remembers what it has seen."""

    def __init__(self, query: str, *, is_a_budget: bool) -> None:
        self._shape = shape_of(query)
        self._is_a_budget = is_a_budget
        self._stamps = Stamps(self._shape)
        self._sums = Sums(self._shape)
        self._spoilt = SpoiltSums(self._shape)
        self._rhythms: dict[frozenset[tuple[str, str]], Rhythm] = {}
        self._last_whole: dict[frozenset[tuple[str, str]], float] = {}
        self._most_believed = 0.0
        self._has_been_negative = False
        self.ceiling = math.inf
        """No load takes a value further from 0 than this."""

    def read(
        self, result: Sequence[Series], witnesses: Witnesses, expected: Expectation, scene: Scene
    ) -> Reading:
        if self._has_been_negative:  # It is a net meter, which passes through 0.
            expected = expected._replace(is_never_zero=False)
        scale = expected.scale or _SCALE_FOR_A_NODE * max(len(scene.fleet.nodes), 1)
        by_scale = expected.most_in_scales * max(scale, self._most_believed)
        self.ceiling = max(by_scale, expected.believed_up_to)

        verdict = _Verdict(result)
        ages = self._stamps.observe(result, witnesses, scene, expected.node_label)
        bounds = Bounds(scale=max(scale, expected.believed_up_to), ceiling=self.ceiling)
        flaws = self._sums.observe(witnesses, scene, expected, bounds=bounds, old=ages.under_sums)
        if not self._is_a_budget:
            flaws = [each for each in flaws if each.fault.kind is not Kind.STUCK]
        flaws = self._spoilt.rebuild(verdict.values, result, witnesses.parts or (), flaws)
        self._mend(verdict, flaws, ages, expected)
        self._date(verdict, ages, expected, scene)
        is_a_sum = bool(witnesses.parts)
        # Its parts have been checked, and a true total may be any number that an overflow is.
        of_the_total = expected._replace(is_a_sensor=False) if is_a_sum else expected
        self._screen(verdict, of_the_total, scene)
        if not self._is_a_budget:
            return verdict.reading()

        if not is_a_sum:
            self._find_the_stuck(verdict, scene)
        if expected.is_never_zero:
            self._find_the_still(verdict, scene, is_a_sum=is_a_sum)
        if is_a_sum and self._shape.only_sums:
            by_node = values_by_node(self._sums.parts, flaws, scene)
            return verdict.reading()._replace(by_node=by_node)
        return verdict.reading()

    def _mend(
        self, verdict: _Verdict, flaws: list[Flaw], ages: Ages, expected: Expectation
    ) -> None:
        """Put what each flawed part is held at in the place of what was counted for it."""
        by_output = defaultdict(list)
        if flaws:
            outputs = self._outputs(verdict)
            overdue = {output for output, age in ages.of_outputs.items() if age.is_overdue}
            for flaw in flaws:
                fed = outputs.fed_by(flaw.labels)
                # A value that is old as a whole is reported once, and not for each of its parts.
                if not (flaw.fault.kind is Kind.OLD and fed and overdue.issuperset(fed)):
                    verdict.faults.append(flaw.fault)
                for output in fed:
                    by_output[output].append(flaw)
        for output, own in by_output.items():
            for flaw in own:
                self._mend_one(verdict, output, flaw, expected)

        if any(each.factor is None for each in self._shape.operands):
            self._remember_the_whole(verdict, flawed=by_output.keys())

    def _remember_the_whole(self, verdict: _Verdict, *, flawed: Set[int]) -> None:
        """A series that has left the result is forgotten, once no part is missed."""
        if not verdict.faults:
            self._last_whole = {}
        for output, (labels, value) in enumerate(verdict.result):
            if output not in flawed:
                self._last_whole[frozenset(labels.items())] = value

    def _outputs(self, verdict: _Verdict) -> Outputs:
        return Outputs(
            [each.labels for each in verdict.result], (it.labels for it in self._sums.parts)
        )

    def _mend_one(self, verdict: _Verdict, output: int, flaw: Flaw, expected: Expectation) -> None:
        kind = flaw.fault.kind
        factor = flaw.operand.factor
        doubt = verdict.doubt(output)
        if kind is not Kind.DOUBLED:
            doubt.lose_sight_of(flaw.fault.meter.node, flaw.fault.since)

        if not flaw.operand.is_summed or spoils_a_sum(flaw.counted):
            verdict.values[output] = math.nan
        elif factor is None:
            # What the part is worth is not known, so the reading may not improve without it.
            last = self._last_whole.get(frozenset(doubt.labels.items()), math.nan)
            is_worse = expected.worse * (verdict.values[output] - last) > 0
            if kind is Kind.IMPOSSIBLE or not (is_worse or kind is Kind.DOUBLED):
                verdict.values[output] = last
            doubt.is_late = True
        else:
            held = factor * flaw.held
            is_a_credit = expected.worse * held < 0
            verdict.values[output] += (0.0 if is_a_credit else held) - factor * flaw.counted
            doubt.surplus += abs(held)

    def _date(self, verdict: _Verdict, ages: Ages, expected: Expectation, scene: Scene) -> None:
        for output, age in ages.of_outputs.items():
            doubt = verdict.doubt(output)
            doubt.lose_sight_of(EVERY_NODE, age.since, is_silent=age.is_overdue)
            if age.is_overdue:
                doubt.is_late = True
                if scene.now - age.since > expected.max_age:
                    verdict.values[output] = math.nan
                meter = scene.meter_of(doubt.labels, expected.node_label)
                value = verdict.result[output].value
                verdict.faults.append(Fault(Kind.OLD, meter, value=value, since=age.since))
        if ages.under_sums and not self._sums.is_by_pod:
            self._date_parts(verdict, ages)

    def _date_parts(self, verdict: _Verdict, ages: Ages) -> None:
        """For old meters under a sum that also has new ones."""
        # A join may give a part its site, which the samples behind it lack.
        of_parts = self._outputs(verdict)
        by_origin = defaultdict[Origin, set[int]](set)
        for part in self._sums.parts:
            by_origin[part.meter.origin].update(of_parts.fed_by(part.labels))
        labels = [each.labels for each in verdict.result]
        of_samples = Outputs(labels, (each.labels for each in ages.under_sums))

        for age in ages.under_sums:
            origin = age.meter.origin
            is_a_part = bool(origin) and origin in by_origin
            for output in by_origin[origin] if is_a_part else of_samples.fed_by(age.labels):
                if output in ages.of_outputs:
                    continue
                doubt = verdict.doubt(output)
                doubt.lose_sight_of(age.meter.node, age.since, is_silent=age.is_overdue)
                # An overdue part has been held already. Anything else is of an unknown size.
                if age.is_overdue and not is_a_part:
                    doubt.is_late = True
                    verdict.faults.append(Fault(Kind.OLD, age.meter, math.nan, age.since))

    def _screen(self, verdict: _Verdict, expected: Expectation, scene: Scene) -> None:
        """Leave out the values that no load could explain."""
        for output, value in enumerate(verdict.values):
            if not math.isfinite(value):
                continue
            labels, read = verdict.result[output]
            is_dark = expected.is_never_zero and not read
            if is_dark or abs(value) > self.ceiling or not expected.could_be(value):
                verdict.values[output] = math.nan
                meter = scene.meter_of(labels, expected.node_label)
                verdict.faults.append(Fault(Kind.IMPOSSIBLE, meter, value=read, since=scene.now))
            else:
                self._most_believed = max(self._most_believed, abs(value))
                self._has_been_negative |= value < 0

    def _find_the_stuck(self, verdict: _Verdict, scene: Scene) -> None:
        """For a reading that is one meter's. Those under a sum are watched as its parts."""
        before = self._rhythms
        self._rhythms = {}
        for output, (labels, value) in enumerate(verdict.result):
            key = frozenset(labels.items())
            rhythm = before.get(key, Rhythm(value, changed_at=scene.now)).after(value, scene.now)
            self._rhythms[key] = rhythm
            if rhythm.is_stuck(scene, node=None):
                doubt = verdict.doubt(output)
                doubt.lose_sight_of(EVERY_NODE, rhythm.changed_at)
                doubt.is_late = True
                meter = scene.meter_of(labels, node_label=None)
                verdict.faults.append(Fault(Kind.STUCK, meter, value, rhythm.changed_at))

    def _find_the_still(self, verdict: _Verdict, scene: Scene, *, is_a_sum: bool) -> None:
        if is_a_sum:
            sources = sources_of(self._sums.parts, self._outputs(verdict))
        else:
            sources = {
                Source(output, EVERY_NODE): [self._rhythms[frozenset(labels.items())]]
                for output, (labels, _) in enumerate(verdict.result)
            }
        for (output, node), rhythms in sources.items():
            if rhythm := last_to_move(rhythms, scene):
                doubt = verdict.doubt(output)
                if not doubt.silent & {node, EVERY_NODE}:  # Or a fault accounts for it.
                    meter = scene.meter_of({"node": node} if node else doubt.labels, None)
                    doubt.still[node] = Fault(Kind.STUCK, meter, rhythm.value, rhythm.changed_at)
