"""Which of the parts that have left a sum may still draw.

One does until another series takes its place, or its node is deleted or out of service. One that
follows a pod does only while that pod runs, and then only if it is a device's or its
whole exporter is down.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from scoring.readings.meters import Meter, Scene
from scoring.readings.parts import Part

# Prometheus goes on giving an ended series for up to this long, beside the one that succeeds it.
_OVERLAP_SECONDS = 300.0


class _Successors:
    """The newcomers to a sum. Each may have taken the place of one part."""

    def __init__(self, parts: Iterable[Part] = ()) -> None:
        self._by_seat = defaultdict[Meter, list[Part]](list)
        for part in parts:
            self.add(part)

    def add(self, part: Part) -> None:
        if part.is_newcomer:
            self._by_seat[_seat_of(part.meter)].append(part)

    def claim_for(self, gone: Part) -> bool:
        # Where only its address names a meter, one that comes much later is another.
        has_a_name = gone.meter.node or gone.meter.labels
        latest = math.inf if has_a_name else gone.seen_at + _OVERLAP_SECONDS
        for each in self._by_seat[_seat_of(gone.meter)]:
            if each.is_newcomer and gone.seen_at - _OVERLAP_SECONDS <= each.appeared_at <= latest:
                each.is_newcomer = False
                return True
        return False


class Survivors:
    """The parts that are still in the sum."""

    def __init__(self, present: Sequence[Part], scene: Scene) -> None:
        self._scene = scene
        self._meters = {(part.meter, part.target(scene)) for part in present}
        self._exporters = {_exporter_of(part.meter) for part in present}
        self._successors = _Successors(present)

    def leave_a_gap_for(self, gone: Part) -> bool:
        """Ask once for each, since a newcomer stands in for only one."""
        scene = self._scene
        if not (gone.operand.is_summed and math.isfinite(gone.last) and _may_be_on(gone, scene)):
            return False
        if gone.follows:
            is_missed = gone.is_a_device or _exporter_of(gone.meter) not in self._exporters
            if gone.is_of_an_ended_pod(scene) or not is_missed:
                return False
        if self._successors.claim_for(gone):
            return False
        return (gone.meter, gone.target(scene)) not in self._meters


def not_replaced(gone: Sequence[Part]) -> Iterator[Part]:
    """By one that left later. They come in the order in which they left."""
    successors = _Successors()
    for part in reversed(gone):
        if not successors.claim_for(part):
            yield part
        successors.add(part)


def _exporter_of(meter: Meter) -> tuple[int, str]:
    return meter.position, meter.node or meter.target


def _seat_of(meter: Meter) -> Meter:
    """What a successor has in common with it. Off the cluster's nodes only the address changes."""
    return meter._replace(labels=frozenset()) if meter.node else meter._replace(target="")


def _may_be_on(part: Part, scene: Scene) -> bool:
    """A node that is merely not ready may be."""
    if part.meter.node is None:
        return True
    node = scene.fleet.node_named(part.meter.node)
    return node is not None and not node.is_out_of_service
