"""A part of a sum: one series of an operand, with what Berth remembers of it."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from scoring.config.promql import Operand
from scoring.model.series import host_of
from scoring.readings.faults import Fault, Kind
from scoring.readings.meters import Labels, Meter, Scene
from scoring.readings.rhythm import Rhythm

_DEVICE_LABELS = ("UUID", "gpu", "gpu_id")


class Flaw(NamedTuple):
    """One part that is not what it seems. Amounts are in the operand's unit."""

    labels: Labels
    operand: Operand
    fault: Fault
    counted: float = 0.0
    """What the result has of it, and should not."""
    held: float = 0.0
    """What it may be in place of that. NaN where nothing says."""


@dataclass(slots=True, kw_only=True, eq=False)
class Part:
    labels: Labels
    meter: Meter
    operand: Operand
    value: float
    """As last read, believed or not."""
    rhythm: Rhythm
    seen_at: float
    """The time of its last sample that was believed."""
    appeared_at: float
    is_newcomer: bool = False
    """It came after Berth began to look, and has not yet been taken for another's successor."""
    believed: float = math.nan
    highest: float = 0.0
    peaks: list[tuple[float, float]] = field(default_factory=list)
    """Under a range, a dying series fades out. These are the times and values from before that."""
    follows: str | None = None
    """The pod that it comes and goes with."""

    @property
    def last(self) -> float:
        return max([self.believed, *(value for _, value in self.peaks)])

    @property
    def is_a_device(self) -> bool:
        return any(key in self.labels for key in _DEVICE_LABELS)

    def believe(self, at: float, fades_over: float) -> None:
        self.believed = self.value
        self.highest = max(self.highest, abs(self.value))
        self.seen_at = at
        if fades_over:
            recent = (each for each in self.peaks if at - each[0] < fades_over)
            self.peaks = [*(each for each in recent if each[1] > self.value), (at, self.value)]

    def is_of_an_ended_pod(self, scene: Scene) -> bool:
        return self.follows is not None and scene.pods.pod(self.follows) is None

    def target(self, scene: Scene) -> str:
        """What is scraped for it. Two jobs may name one node by its name and by its address."""
        instance = self.labels.get("instance", "")
        node = scene.fleet.node_named(host_of(instance))
        return node.name if node else instance

    def flaw(self, kind: Kind, *, counted: float = 0.0, held: float = 0.0) -> Flaw:
        value = held if kind is Kind.SILENT else self.value
        fault = Fault(kind=kind, meter=self.meter, value=value, since=self.seen_at)
        return Flaw(self.labels, self.operand, fault, counted=counted, held=held)
