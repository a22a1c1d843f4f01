"""Which of a sum's meters at 0 have failed, and which are on a machine that is off.

A machine that is on draws something. Where a meter names its node, that node's readiness decides.
A BMC's or an outlet's names none, so its 0 is believed only if some node went off as it fell.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from scoring.model.fleet import Fleet
from scoring.readings.meters import Scene
from scoring.readings.parts import Part
from scoring.readings.witnesses import WINDOWS_RECALLED

# A node is marked not ready about a minute after it stops, and is deleted a little before.
_TOGETHER_SECONDS = 180.0


class Zeros:
    def __init__(self) -> None:
        self._fleet = Fleet([])
        self._went_off: list[float] = []
        """When nodes lately ceased to be ready, or to be. Each explains one meter."""
        self._doubted_until: dict[Part, float] = {}
        """For those that fell to 0 before Berth began to look."""

    def recall(self, fallen: Mapping[Part, float], scene: Scene, *, meters: int) -> None:
        """Take up the parts that are at 0, each with what it last read above that.

        Each node that is not ready explains one. Where the sum has more meters than there are
        nodes, one that was deleted may explain another, and has left no trace. There the rest are
        doubted only for as long as Berth looks back.
        """
        off = {node.name for node in scene.fleet.nodes} - _ready_in(scene.fleet)
        without_a_meter = off - {part.meter.node for part in fallen}
        unexplained = (part for part in fallen if part.meter.node not in off)
        for part in sorted(unexplained, key=fallen.__getitem__)[len(without_a_meter) :]:
            part.believed = fallen[part]
            if meters > len(scene.fleet.nodes):
                self._doubted_until[part] = scene.now + WINDOWS_RECALLED * scene.window

    def dark_among(self, parts: Sequence[Part], scene: Scene) -> set[Part]:
        self._follow_the_nodes(scene)
        self._doubted_until = {it: at for it, at in self._doubted_until.items() if not it.value}
        machines = [
            part
            for part in parts
            if not part.follows or (part.is_a_device and not part.is_of_an_ended_pod(scene))
        ]
        at_zero = [part for part in machines if not part.value]
        if not at_zero:
            return set()
        lit_targets = defaultdict(set)
        for part in machines:
            if part.value:
                lit_targets[part.meter.position, part.meter.node].add(part.target(scene))
        return {
            part
            for part in at_zero
            if self._is_dark(part, lit_targets[part.meter.position, part.meter.node], scene)
        }

    def _is_dark(self, part: Part, lit_targets: set[str], scene: Scene) -> bool:
        """`lit_targets` are those that name the same node, and read more."""
        node = scene.fleet.node_named(part.meter.node or "")
        if node and not lit_targets:
            return node.is_ready
        if node and part.target(scene) in lit_targets:
            return False  # One of a machine's several sensors.
        if scene.now > self._doubted_until.get(part, math.inf):
            return False
        # Any node that it names is only that of the proxy which it is scraped through.
        return part.believed > 0 and not self._claim_a_node(part.seen_at)

    def _claim_a_node(self, fell_at: float) -> bool:
        for at in self._went_off:
            if abs(at - fell_at) <= _TOGETHER_SECONDS:
                self._went_off.remove(at)
                return True
        return False

    def _follow_the_nodes(self, scene: Scene) -> None:
        self._went_off = [at for at in self._went_off if scene.now - at <= _TOGETHER_SECONDS]
        if scene.fleet is not self._fleet:
            went_off = _ready_in(self._fleet) - _ready_in(scene.fleet)
            self._went_off += [scene.now] * len(went_off)
            self._fleet = scene.fleet


def _ready_in(fleet: Fleet) -> set[str]:
    return {node.name for node in fleet.nodes if node.is_ready}
